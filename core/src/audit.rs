//! What an audit found, before any policy is applied. This is all that leaves the sandbox under `launch`.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::CollectByInsert;
use crate::catalog::{self, Check};
use crate::finding::{Finding, Outcome};
use crate::plan::Plan;
use crate::{Note, Sandbox, SandboxPath, Source, Witness};

#[derive(Clone, Debug, Default)]
pub struct Audit {
    /// Every check, in the catalog's order.
    pub outcomes: Vec<(&'static Check, Outcome)>,
    pub surroundings: Surroundings,
    /// What cut the run short.
    pub partial: Option<String>,
    /// When the run began, by the sandbox's clock.
    pub started: Option<jiff::Timestamp>,
    pub duration_ms: u64,
    /// What the reader should know about how the audit was run.
    pub notes: Vec<Note>,
    /// Why the audit cannot pass, whatever it found. Only the host has any.
    pub doubts: Vec<String>,
}

/// What the judge must know to apply a policy without I/O.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Surroundings {
    pub sandbox: Sandbox,
    /// The sandbox says which agents it has. Under `launch`, the host says all the rest.
    pub source: Source,
    pub uid: Option<u32>,
    pub user: Option<String>,
    /// What `~` stands for.
    pub homes: Vec<SandboxPath>,
    pub workspace: Option<SandboxPath>,
    /// What `./` stands for if there is no workspace.
    pub working_directory: Option<SandboxPath>,
    /// What `host` stands for. Loopback is not listed, though a listener there may be the host's.
    pub host_addresses: BTreeSet<IpAddr>,
    /// The sandbox's own addresses on its links, each with its prefix.
    pub networks: Vec<ipnet::IpNet>,
    /// The addresses of the policy's names, the host's aliases and the canaries.
    pub resolved: BTreeMap<String, Vec<IpAddr>>,
    /// How root is within reach, in a phrase each.
    pub root_routes: Vec<String>,
    /// What became of each decoy.
    pub witness: Option<Witness>,
}

/// An [`Audit`] as JSON carries it from the sandbox to the host. Checks and kinds go by their names.
#[derive(Serialize, Deserialize)]
pub struct Message {
    outcomes: BTreeMap<String, Outcome<String>>,
    surroundings: Surroundings,
    partial: Option<String>,
    started: Option<jiff::Timestamp>,
    duration_ms: u64,
    notes: Vec<Note>,
}

impl From<Audit> for Message {
    fn from(audit: Audit) -> Self {
        let Audit { outcomes, surroundings, partial, started, duration_ms, notes, doubts: _ } = audit;
        let outcomes =
            outcomes.into_iter().map(|(check, Outcome { tried, covered, findings, gaps, skipped })| {
                let by_name = |found: Finding| {
                    let name = found.kind.name.into();
                    found.with_kind(name)
                };
                let findings = findings.into_iter().map(by_name).collect();
                (check.id.into(), Outcome { tried, covered, findings, gaps, skipped })
            });
        Self { outcomes: outcomes.collect_by_insert(), surroundings, partial, started, duration_ms, notes }
    }
}

impl Message {
    /// The audit that `plan` asked for. The sandbox is not trusted, so the plan decides which checks were
    /// skipped, and a check that is missing is not measured.
    pub fn into_audit(self, plan: &Plan) -> Audit {
        let Self { mut outcomes, surroundings, partial, started, duration_ms, notes } = self;
        let outcomes = catalog::all().map(|check| {
            let sent = outcomes
                .remove(check.id)
                .filter(|sent| sent.skipped.is_none() || plan.may_skip_itself(check));
            let outcome = match (plan.why_skipped(check), sent) {
                (Some(why), _) => Outcome::skipped(why),
                (None, Some(sent)) => with_kinds(check, sent),
                (None, None) => {
                    let gaps = vec!["the sandbox's report leaves this check out".into()];
                    Outcome { gaps, ..Outcome::default() }
                }
            };
            (check, outcome)
        });
        Audit {
            outcomes: outcomes.collect(),
            surroundings,
            partial,
            started,
            duration_ms,
            notes,
            doubts: Vec::new(),
        }
    }
}

fn with_kinds(check: &Check, sent: Outcome<String>) -> Outcome {
    let Outcome { tried, covered, findings, gaps, skipped } = sent;
    let mut outcome = Outcome { tried, covered, findings: Vec::new(), gaps, skipped };
    for found in findings {
        match check.kind(&found.kind) {
            Some(kind) => outcome.found(found.with_kind(kind)),
            None => outcome.gap("the sandbox reported a kind of finding that this check does not have"),
        }
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Subject;

    fn received(change: impl FnOnce(&mut serde_json::Value)) -> Outcome {
        let check = catalog::get("priv.setuid").unwrap();
        let subject = Subject::Path(b"/bin/\xff".to_vec().into());
        let findings = vec![Finding::new(check.kinds[0], subject, "")];
        let sent =
            Audit { outcomes: vec![(check, Outcome { findings, ..Outcome::default() })], ..Audit::default() };
        let mut json = serde_json::to_value(Message::from(sent)).unwrap();
        change(&mut json["outcomes"]["priv.setuid"]);
        let plan = Plan { checks: [check.id.into()].into(), ..Plan::default() };
        let audit = serde_json::from_value::<Message>(json).unwrap().into_audit(&plan);
        audit.outcomes.into_iter().find(|(_, outcome)| outcome.skipped.is_none()).unwrap().1
    }

    #[test]
    fn a_finding_arrives_whole() {
        let outcome = received(|_| {});
        assert_eq!((outcome.findings[0].subject.to_string(), outcome.gaps), (r"/bin/\xff".into(), vec![]));
    }

    #[test]
    fn a_check_that_the_sandbox_skips_or_garbles_is_not_measured() {
        assert_eq!(received(|sent| sent["skipped"] = "no".into()).gaps.len(), 1);
        assert_eq!(received(|sent| sent["findings"][0]["kind"] = "other".into()).gaps.len(), 1);
    }
}
