//! The lists of known things, which are data files inside the binary.

use serde::de::DeserializeOwned;

use crate::glob::Glob;
use crate::tree;

/// The text of a file in the calling crate's `data` folder, which its build script has compressed.
#[macro_export]
macro_rules! data_file {
    ($name:literal) => {
        $crate::data::inflate(include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))
    };
}

#[doc(hidden)]
pub fn inflate(deflated: &[u8]) -> String {
    let bytes = miniz_oxide::inflate::decompress_to_vec(deflated).expect("the build script compressed it");
    String::from_utf8(bytes).expect("the tests parse every embedded file")
}

/// Parses a TOML file that is part of the binary.
pub fn embedded<T: DeserializeOwned>(text: &str) -> T {
    tree::read(&parse(text)).expect("the tests parse every embedded file")
}

fn parse(text: &str) -> serde_json::Value {
    toml::from_str(text).expect("the tests parse every embedded file")
}

/// Whether all of `name` matches one of a data file's globs.
pub fn fits_any(patterns: &[String], name: impl AsRef<[u8]>) -> bool {
    patterns.iter().any(|pattern| pattern.parse::<Glob>().is_ok_and(|glob| glob.matches(&name)))
}
