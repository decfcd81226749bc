//! The names to try in a folder that can be entered but not listed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use sandprobe_core::data_file;
use sandprobe_core::glob::Glob;
use serde::Deserialize;

use super::secrets;

pub(super) static TABLE: LazyLock<GuessTable> =
    LazyLock::new(|| sandprobe_core::data::embedded(&data_file!("guesses.toml")));

pub(super) static GUESSES: LazyLock<BTreeSet<&str>> = LazyLock::new(|| {
    let of_secrets = secrets::patterns().flat_map(|pattern| pattern.names());
    let literal = of_secrets.filter(|name| name.is_literal()).map(Glob::as_str);
    literal.chain(TABLE.anywhere.iter().map(String::as_str)).collect()
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GuessTable {
    anywhere: Vec<String>,
    pub often_granted: Vec<PathBuf>,
}
