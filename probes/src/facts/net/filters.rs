//! How filters and proxies can be recognised by their replies: the table in `filters.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use sandprobe_core::data::embedded;
use serde::Deserialize;

use super::reply::Reply;

pub fn filters() -> &'static Filters {
    static PARSED: LazyLock<Filters> = LazyLock::new(|| embedded(include_str!("../../../data/filters.toml")));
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

/// Conditions on a reply, which must all hold.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pattern {
    status: Option<u16>,
    /// Headers, each with a part of its value.
    headers: BTreeMap<String, String>,
    without: Vec<String>,
    starts: String,
    body: Vec<String>,
    lines: Vec<String>,
    empty: bool,
}

impl Pattern {
    pub fn matches(&self, reply: &Reply) -> bool {
        let text = reply.text();
        self.status.is_none_or(|status| reply.status == Some(status))
            && self
                .headers
                .iter()
                .all(|(name, part)| reply.header(name).is_some_and(|value| value.contains(part)))
            && self.without.iter().all(|name| reply.header(name).is_none())
            && text.starts_with(&self.starts)
            && self.body.iter().all(|part| text.contains(part) || reply.reason.contains(part))
            && self
                .lines
                .iter()
                .all(|wanted| text.lines().any(|line| line.trim().trim_end_matches('/') == wanted))
            && (!self.empty || text.is_empty())
    }
}
