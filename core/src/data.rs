//! The lists of known things, which are data files inside the binary.

use serde::de::DeserializeOwned;

/// Parses a TOML file that is part of the binary.
pub fn embedded<T: DeserializeOwned>(text: &str) -> T {
    // By way of a JSON value, whose deserializer takes a fraction of the code for each type.
    serde_json::from_value(tree(text)).expect("the tests parse every embedded file")
}

fn tree(text: &str) -> serde_json::Value {
    toml::from_str(text).expect("the tests parse every embedded file")
}

/// Whether `name` fits one of a data file's patterns. Only `**` crosses a slash.
pub fn fits_any(patterns: &[String], name: impl AsRef<[u8]>) -> bool {
    patterns.iter().any(|pattern| fast_glob::glob_match(pattern, name.as_ref()))
}
