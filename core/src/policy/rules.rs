//! What one policy file says.

use std::fmt;

use jiff::civil::Date;

use super::profiles::Profile;
use super::{PathRule, SubjectPattern};
use crate::SandboxPath;
use crate::plan::{NetworkRules, PathPattern, PathRules};
use crate::{Finding, Severity};

#[derive(Clone, Default)]
pub struct Rules {
    pub profile: Option<&'static Profile>,
    pub fail_on: Option<Severity>,
    pub user: Option<User>,
    /// Sentences for the reader of every report.
    pub notes: Vec<String>,
    pub network: NetworkRules,
    pub writable: Vec<PathRule>,
    pub writable_mounts: Vec<PathPattern>,
    pub readable: Vec<PathRule>,
    pub paths: PathRules,
    /// As in `CAP_CHOWN`.
    pub capabilities: Vec<String>,
    pub severities: Vec<SeverityRule>,
    pub waivers: Vec<Waiver>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum User {
    Name(String),
    Id(u32),
}

impl fmt::Display for User {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => out.write_str(name),
            Self::Id(uid) => write!(out, "uid {uid}"),
        }
    }
}

/// Which findings a severity rule or a waiver is about.
#[derive(Clone)]
pub struct Selector {
    /// An id or a family.
    pub check: String,
    pub kind: Option<String>,
    pub subject: Option<SubjectPattern>,
}

impl Selector {
    pub fn names_check(&self, id: &str) -> bool {
        self.check == id || id.split_once('.').is_some_and(|(family, _)| self.check == family)
    }

    /// Whether it selects this kind of finding, for some subjects at least.
    pub fn names_kind(&self, id: &str, kind: &str) -> bool {
        self.names_check(id) && self.kind.as_ref().is_none_or(|own| own == kind)
    }

    pub fn selects(&self, id: &str, finding: &Finding, homes: &[SandboxPath]) -> bool {
        self.names_kind(id, &finding.kind)
            && self.subject.as_ref().is_none_or(|pattern| pattern.matches(&finding.subject, homes))
    }

    /// Greater is narrower.
    pub fn narrowness(&self) -> impl Ord + use<> {
        let exact = self.subject.as_ref().map(SubjectPattern::is_exact);
        (exact, self.kind.is_some(), self.check.contains('.'))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.check)?;
        self.kind.iter().try_for_each(|kind| write!(out, " ({kind})"))?;
        self.subject.iter().try_for_each(|subject| write!(out, " {subject}"))
    }
}

#[derive(Clone)]
pub struct SeverityRule {
    pub selector: Selector,
    pub level: Severity,
}

#[derive(Clone)]
pub struct Waiver {
    pub selector: Selector,
    pub reason: String,
    /// The last day on which it counts.
    pub expires: Option<Date>,
}

impl Waiver {
    pub fn counts_on(&self, today: Date) -> bool {
        self.expires.is_none_or(|last| today <= last)
    }
}

impl fmt::Display for Waiver {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.selector.fmt(out)?;
        self.expires.iter().try_for_each(|last| write!(out, " until {last}"))?;
        write!(out, ": {}", self.reason)
    }
}
