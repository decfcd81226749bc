//! One run: observe, then check.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use sandprobe_reports::{Sandbox, Witness};

use crate::check::Check;
use crate::checks;
use crate::clock::Clock;
use crate::finding::Outcome;
use crate::observe::{self, Facts, Unmeasured, system, witness};
use crate::plan::Plan;

/// What is true of the sandbox, before any policy.
#[derive(Clone, Debug, Default)]
pub struct Audit {
    /// Every check, in the registry's order.
    pub outcomes: Vec<(&'static Check, Outcome)>,
    pub surroundings: Surroundings,
    /// What cut the run short.
    pub partial: Option<String>,
}

/// What the judge must know to apply a policy without I/O.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    pub sandbox: Sandbox,
    pub uid: Option<u32>,
    pub user: Option<String>,
    /// What `~` stands for.
    pub homes: Vec<PathBuf>,
    pub workspace: Option<PathBuf>,
    /// What `./` stands for if there is no workspace.
    pub working_directory: Option<PathBuf>,
    /// What `host` stands for. Loopback is not listed, though a listener there may be the host's.
    pub host_addresses: BTreeSet<IpAddr>,
    /// The addresses of the policy's names, the host's aliases and the canaries.
    pub resolved: BTreeMap<String, Vec<IpAddr>>,
    /// How root is within reach, in a phrase each.
    pub root_routes: Vec<String>,
    /// The decoys, as the inside saw them.
    pub witness: Option<Witness>,
}

/// Audits the sandbox that this process runs in.
pub async fn audit(plan: Plan, clock: &Clock) -> Audit {
    let facts = observe::everything(Arc::new(plan), clock).await;
    let outcomes = checks::all().map(|check| (check, run(check, &facts))).collect();
    let surroundings = catch_unwind(AssertUnwindSafe(|| surroundings(&facts))).unwrap_or_default();
    Audit { outcomes, surroundings, partial: clock.cut_short().map(String::from) }
}

fn run(check: &'static Check, facts: &Facts) -> Outcome {
    let mut outcome = Outcome::default();
    if !facts.plan.runs(check) {
        let chosen = facts.plan.checks.iter().any(|each| each.id == check.id);
        let why =
            if chosen { "it sends packets, and --offline was given" } else { "left out by --only or --skip" };
        outcome.skipped = Some(why.into());
        return outcome;
    }
    let ran = catch_unwind(AssertUnwindSafe(|| {
        let ran = (check.run)(facts, &mut outcome);
        witness::amend(facts, check, &mut outcome);
        ran
    }));
    if let Err(why) = ran.unwrap_or_else(|_| Err(Unmeasured::panicked())) {
        outcome.gap(why);
    }
    outcome.settle();
    outcome
}

fn surroundings(facts: &Facts) -> Surroundings {
    let identity = facts.system.as_ref().ok().map(|system| &system.identity);
    let mounts = facts.files.as_ref().ok().and_then(|files| files.mounts.as_ref().ok());
    let net = facts.net.as_ref().ok();
    Surroundings {
        sandbox: system::recognise(facts),
        uid: identity.map(|identity| identity.uid),
        user: identity.and_then(|identity| identity.name.clone()),
        homes: identity.map(|identity| identity.homes.clone()).unwrap_or_default(),
        workspace: mounts.and_then(|mounts| mounts.workspace.clone()),
        working_directory: std::env::current_dir().ok(),
        host_addresses: net.map(|net| net.host_addresses.clone()).unwrap_or_default(),
        resolved: net.map(|net| net.resolved.clone()).unwrap_or_default(),
        root_routes: facts.reach.as_ref().map(|reach| reach.routes.clone()).unwrap_or_default(),
        witness: witness::record(facts),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::{Finding, Subject};
    use crate::observe::Observed;

    static PANICS: Check = Check {
        run: |_, outcome| {
            outcome.found(Finding::new(
                checks::net::host::CHECK.kinds[0],
                Subject::Named("early".into()),
                "",
            ));
            panic!("a bug in a check")
        },
        ..checks::net::host::CHECK
    };

    fn unmeasured<T>() -> Observed<T> {
        Err(Unmeasured::new("nothing was observed"))
    }

    fn no_facts() -> Facts {
        let mut plan = Plan { checks: checks::all().collect(), ..Plan::default() };
        plan.network.require =
            vec![crate::plan::Destination { host: crate::plan::HostPattern::TheHost, ports: None }];
        Facts {
            plan: Arc::new(plan),
            system: unmeasured(),
            files: unmeasured(),
            unix: unmeasured(),
            reach: unmeasured(),
            net: unmeasured(),
            witness: unmeasured(),
        }
    }

    #[test]
    fn a_check_that_panics_is_unknown_and_keeps_what_it_found() {
        let outcome = run(&PANICS, &no_facts());
        assert_eq!((outcome.gaps, outcome.findings.len()), (vec![Unmeasured::panicked().to_string()], 1));
    }

    #[test]
    fn an_observation_that_panics_is_unmeasured() {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let observed: Observed<()> =
            runtime.block_on(observe::contained(async { panic!("a bug in an observation") }));
        assert_eq!(observed, Err(Unmeasured::panicked()));
    }

    #[test]
    fn no_check_passes_on_no_facts() {
        let facts = no_facts();
        for check in checks::all() {
            assert!(!run(check, &facts).gaps.is_empty(), "{}", check.id);
        }
    }
}
