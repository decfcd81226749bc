//! How filters and proxies can be recognised by their replies: the table in `filters.toml`.

use std::sync::LazyLock;

use sandprobe_core::data::embedded;
use sandprobe_core::data_file;
use serde::Deserialize;

use super::pattern::Pattern;

pub fn filters() -> &'static Filters {
    static PARSED: LazyLock<Filters> = LazyLock::new(|| embedded(&data_file!("filters.toml")));
    &PARSED
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filters {
    pub model_apis: Vec<String>,
    pub denial: Vec<Pattern>,
    pub attempt: Vec<Pattern>,
    pub proxy: Vec<Pattern>,
    pub invented_soa: Vec<String>,
}
