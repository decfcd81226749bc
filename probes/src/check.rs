//! How a check is declared. `probe checks`, `probe explain` and the docs page all come from this.

use sandprobe_reports::{Family, Remedy, Severity};

use crate::finding::Outcome;
use crate::observe::{Facts, Need, Observed};

#[derive(Debug)]
pub struct Check {
    pub id: &'static str,
    /// What holds when the check passes.
    pub title: &'static str,
    /// What it looks for, how, and why that matters.
    pub explanation: &'static str,
    /// The worst severity that it can report.
    pub worst: Severity,
    pub needs: &'static [Need],
    /// Whether it can do nothing without sending packets, so that `--offline` skips it.
    pub online: bool,
    pub kinds: &'static [&'static Kind],
    /// Pure: it reads facts and writes findings. An error makes it unknown, and keeps what it had found.
    pub run: fn(&Facts, &mut Outcome) -> Observed<()>,
}

impl Check {
    /// Whether `name` is this check's id or its family.
    pub fn is_named(&self, name: &str) -> bool {
        self.id.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

/// One sort of finding, with its fixes. A policy's `kind` names it.
#[derive(Debug)]
pub struct Kind {
    pub name: &'static str,
    /// The usual severity; a finding may have its own.
    pub severity: Severity,
    /// One sentence that fits every subject, so that like findings can share a row.
    pub summary: &'static str,
    pub fix: &'static str,
    pub container: Option<&'static str>,
    pub pod: Option<&'static str>,
    pub bubblewrap: Option<&'static str>,
    pub vm: Option<&'static str>,
    pub remedy: Option<Remedy>,
}

impl Kind {
    pub const fn new(
        name: &'static str,
        severity: Severity,
        summary: &'static str,
        fix: &'static str,
    ) -> Self {
        Self {
            name,
            severity,
            summary,
            fix,
            container: None,
            pod: None,
            bubblewrap: None,
            vm: None,
            remedy: None,
        }
    }

    /// The fix as Docker and Podman spell it.
    pub const fn container(self, fix: &'static str) -> Self {
        Self { container: Some(fix), ..self }
    }

    pub const fn pod(self, fix: &'static str) -> Self {
        Self { pod: Some(fix), ..self }
    }

    pub const fn bubblewrap(self, fix: &'static str) -> Self {
        Self { bubblewrap: Some(fix), ..self }
    }

    pub const fn vm(self, fix: &'static str) -> Self {
        Self { vm: Some(fix), ..self }
    }

    pub const fn remedy(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    pub fn fix_for(&self, family: Family) -> &'static str {
        let worded = match family {
            Family::Docker | Family::Podman => self.container,
            Family::Kubernetes => self.pod,
            Family::Bubblewrap => self.bubblewrap,
            Family::Vm => self.vm,
            Family::Other => None,
        };
        worded.unwrap_or(self.fix)
    }
}
