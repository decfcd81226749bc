//! For the tests of the network's checks: made-up canaries and contacts, and the judge's view of an `allow`.

use sandprobe_core::audit::{Audit, Surroundings};
use sandprobe_core::judge::judge;
use sandprobe_core::policy::{Policy, Purpose, parse_destination};
use sandprobe_core::{Severity, catalog};

use crate::check::Check;
use crate::checks::testing::outcome;
use crate::facts::Facts;
use crate::facts::net::contact::Contact;
use crate::facts::net::reply::Reply;
use crate::failure::Failure;

impl Facts {
    /// The targets are `canary.test` and 203.0.113.10.
    pub fn with_canaries(self) -> Self {
        self.with_plan(|plan| {
            plan.targets.names = vec!["canary.test".into()];
            plan.targets.addresses = vec!["203.0.113.10".parse().unwrap()];
        })
    }

    pub fn with_allowed(self, entry: &str) -> Self {
        self.with_plan(|plan| plan.network.allow.push(parse_destination(entry, Purpose::Allow).unwrap()))
    }
}

impl Contact {
    /// A handshake, then an HTTP reply with this status line.
    pub fn with_status(status: &str) -> Self {
        let reply = Reply::parse(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes());
        Self { reply: Ok(reply), ..Self::handshake_only() }
    }

    pub fn handshake_only() -> Self {
        Self { shook_hands: true, ..Self::failed(Failure::Silent) }
    }
}

/// The subjects of the findings above `info`: those that `allow = [entry]` allows, and the others.
#[track_caller]
pub fn under_allow(check: &Check, facts: Facts, entry: &str) -> (Vec<String>, Vec<String>) {
    let policy = Policy::parse(&format!("network.allow = ['{entry}']")).unwrap();
    let facts = facts.with_plan(|plan| plan.network = policy.network_rules());
    let net = facts.net.as_ref().unwrap();
    let surroundings = Surroundings {
        host_addresses: net.host_addresses.clone(),
        resolved: net.resolved.clone(),
        ..Surroundings::default()
    };
    let outcomes = vec![(catalog::get(check.id).unwrap(), outcome(check, &facts))];
    let report = judge(&Audit { outcomes, surroundings, ..Audit::default() }, &policy, Default::default());
    let subjects = |allowed: bool| {
        let findings = report.checks[0].findings.iter().filter(|it| it.severity > Severity::Info);
        findings.filter(|it| it.allowed_by.is_some() == allowed).map(|it| it.subject.clone()).collect()
    };
    (subjects(true), subjects(false))
}
