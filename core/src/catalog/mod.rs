//! Every check, and the kinds of finding that it can report.
//!
//! A check is declared once, beside its code in the `probes` crate. `scripts/generate` copies those
//! declarations to `data/catalog.json`, so that a host which cannot build that crate can still judge and explain.

mod kind;
pub mod remedies;

use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, Serialize};

pub use kind::{Allowance, Kind};

use crate::{Severity, text, witness};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Check {
    pub id: &'static str,
    /// What holds when the check passes.
    pub title: &'static str,
    /// What it looks at, in two or three words. The HTML picture has room for 20 characters.
    pub label: &'static str,
    /// What it looks for, how, and why that matters.
    pub explanation: &'static str,
    /// The worst severity that it can report.
    pub worst: Severity,
    /// Whether it can do nothing without sending packets, so that `--offline` skips it.
    pub online: bool,
    pub area: Area,
    #[serde(deserialize_with = "static_kinds")]
    pub kinds: &'static [&'static Kind],
}

/// What a check's findings give access to. The HTML report's picture has one card for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Area {
    Host,
    Browser,
    Internet,
    Files,
    Neighbours,
    /// Nothing outside: the check is about how the sandbox itself is confined.
    Sandbox,
}

impl Check {
    /// Whether `name` is this check's id or its family.
    pub fn is_named(&self, name: &str) -> bool {
        self.id.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// The kind with this name: one of the check's own, or one that a witness adds.
    pub fn kind(&self, name: &str) -> Option<&'static Kind> {
        self.kinds.iter().chain(witness::KINDS).copied().find(|kind| kind.name == name)
    }
}

/// Holds the strings that [`CHECKS`] borrows.
static PARSED: LazyLock<serde_json::Value> = LazyLock::new(|| {
    serde_json::from_str(&crate::data_file!("catalog.json")).expect("a test parses the catalog")
});
static CHECKS: LazyLock<Vec<Check>> =
    LazyLock::new(|| crate::tree::read(&PARSED).expect("a test parses the catalog"));

/// Leaks the list, which is right for a catalog that is read once and used until the process ends.
fn static_kinds<D: Deserializer<'static>>(from: D) -> Result<&'static [&'static Kind], D::Error> {
    Ok(Vec::from_iter(&*Vec::<Kind>::deserialize(from)?.leak()).leak())
}

/// Every check, in the order of every report.
pub fn all() -> impl Iterator<Item = &'static Check> {
    CHECKS.iter()
}

pub fn get(id: &str) -> Option<&'static Check> {
    all().find(|check| check.id == id)
}

/// A check's id or a family's name, in lower case.
pub fn parse_name(typed: &str) -> Result<String, String> {
    let name = typed.trim().to_ascii_lowercase();
    if all().any(|check| check.is_named(&name)) {
        return Ok(name);
    }
    // Drops no work: this is the id's family.
    let known = all().flat_map(|check| check.id.split('.').take(1).chain([check.id]));
    let hint = match text::nearest(&name, known) {
        Some(near) => format!("did you mean `{near}`?"),
        None => "`probe checks` lists them".into(),
    };
    Err(format!("there is no check or family `{}`; {hint}", typed.escape_debug()))
}
