//! The lists of known things, which are data files inside the binary.

use serde::de::DeserializeOwned;

use crate::glob::Glob;

/// Parses a TOML file that is part of the binary.
pub fn embedded<T: DeserializeOwned>(text: &str) -> T {
    // By way of a JSON value, whose deserializer takes a fraction of the code for each type.
    serde_json::from_value(tree(text)).expect("the tests parse every embedded file")
}

fn tree(text: &str) -> serde_json::Value {
    toml::from_str(text).expect("the tests parse every embedded file")
}

/// Whether all of `name` matches one of a data file's globs.
pub fn fits_any(patterns: &[String], name: impl AsRef<[u8]>) -> bool {
    patterns.iter().any(|pattern| pattern.parse::<Glob>().is_ok_and(|glob| glob.matches(&name)))
}
