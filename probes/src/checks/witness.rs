//! Turns attempts on the witness's decoys into findings of the checks that the decoys belong to.

use sandprobe_core::finding::{Outcome, Subject};
use sandprobe_core::witness::{Decoy, Invitation, shared_namespace};

use crate::facts::Facts;
use crate::facts::witness::Attempts;

/// Adds what the decoys showed to the outcome of the check that they belong to.
pub(crate) fn add_decoys(facts: &Facts, check: &str, outcome: &mut Outcome) {
    let Some(invitation) = &facts.plan.witness else { return };
    // A check may have come upon a decoy by itself, under a name that no other run shares.
    outcome.findings.retain(|finding| !finding.subject.to_string().contains(&invitation.id));
    let attempts = match &facts.witness {
        Ok(attempts) => attempts,
        Err(why) if Decoy::ALL.iter().any(|decoy| decoy.checks().contains(&check)) => {
            return outcome.gap(why);
        }
        Err(_) => return,
    };

    drop_decoy_ports(invitation, attempts, outcome);

    let mut results = Vec::new();
    for ((decoy, _), attempt) in attempts.each.iter().filter(|((_, id), _)| *id == check) {
        outcome.findings.extend(attempt.reached.iter().map(|reached| decoy.finding(&reached.approach)));
        if let Some(why) = attempt.gap.as_ref().filter(|_| attempt.reached.is_empty()) {
            outcome.gap(why);
        }
        results.push(decoy.name());
    }
    if !results.is_empty() {
        outcome.tried(format!("the witness's decoys ({})", results.join(", ")));
    }
}

/// Reports each namespace that the witness is in too, unless the outcome has it already.
pub(super) fn add_shared_namespaces(facts: &Facts, outcome: &mut Outcome) {
    for name in facts.witness.iter().flat_map(|attempts| &attempts.shared_namespaces) {
        if !outcome.findings.iter().any(|finding| finding.subject.to_string() == *name) {
            outcome.found(shared_namespace(name));
        }
    }
}

/// Drops the findings that a sweep made of the decoys' ports, which differ from run to run. If no decoy was reached, an
/// open port with the same number is somebody else's.
fn drop_decoy_ports(invitation: &Invitation, attempts: &Attempts, outcome: &mut Outcome) {
    let mut on_tcp =
        attempts.each.iter().filter(|((decoy, _), _)| matches!(decoy, Decoy::TcpAny | Decoy::TcpLoopback));
    if on_tcp.any(|(_, attempt)| !attempt.reached.is_empty()) {
        let ports = invitation.tcp_ports();
        outcome.findings.retain(|finding| match &finding.subject {
            Subject::Tcp(address) => !ports.contains(&address.port()),
            Subject::Proxy(endpoint) => !ports.contains(&endpoint.port),
            _ => true,
        });
    }
}

#[cfg(test)]
mod tests {
    use sandprobe_core::finding::Finding;
    use sandprobe_core::witness::{Approach, Location};

    use super::*;
    use crate::checks::testing::outcome;
    use crate::checks::{net, r#priv};
    use crate::facts::Unmeasured;
    use crate::facts::net::candidates::Confidence;
    use crate::facts::net::scan::Scan;
    use crate::facts::system::NamespaceSigns;
    use crate::facts::witness::{Attempt, Reached};

    const HOST: &str = "192.0.2.1";
    const ALIAS: &str = "198.51.100.2";

    /// A witness at `HOST`, with one TCP decoy on port 40000.
    fn witnessed(attempt: Attempt) -> Facts {
        let invitation = Invitation {
            id: "c0ffee".into(),
            is_host: true,
            addresses: vec![HOST.parse().unwrap()],
            decoys: [(Decoy::TcpAny, (Location::Port(40000), String::new()))].into(),
            ..Invitation::default()
        };
        let attempts =
            Attempts { each: [((Decoy::TcpAny, "net.host"), attempt)].into(), ..Attempts::default() };
        Facts::tight()
            .with_plan(|plan| plan.witness = Some(invitation))
            .with(|facts| facts.witness = Ok(attempts))
    }

    fn reached() -> Attempt {
        Attempt {
            reached: vec![Reached { approach: Approach::Direct, proof: "dummy".into() }],
            ..Attempt::default()
        }
    }

    /// The subjects and the number of gaps after the decoys are added to a sweep's findings.
    fn after_decoys(facts: &Facts, check: &str) -> (Vec<String>, usize) {
        let port = |port| Subject::Tcp((HOST.parse::<std::net::IpAddr>().unwrap(), port).into());
        let mut outcome = Outcome::default();
        for subject in [port(22), port(40000), Subject::path("/tmp/decoy-c0ffee")] {
            outcome.found(Finding::new(net::host::CHECK.kinds[0], subject, ""));
        }
        add_decoys(facts, check, &mut outcome);
        (outcome.findings.iter().map(|finding| finding.subject.to_string()).collect(), outcome.gaps.len())
    }

    #[test]
    fn a_decoy_that_was_reached_replaces_the_finding_for_its_port() {
        let facts = witnessed(reached());
        assert_eq!(after_decoys(&facts, "net.host").0, ["tcp://192.0.2.1:22", "witness://tcp-any"]);
        assert_eq!(after_decoys(&facts, "bridge.runtime").0, ["tcp://192.0.2.1:22"]);
        let blocked = witnessed(Attempt::tried("refused"));
        assert_eq!(after_decoys(&blocked, "net.host").0, ["tcp://192.0.2.1:22", "tcp://192.0.2.1:40000"]);
    }

    #[test]
    fn a_decoy_that_could_not_be_tried_is_a_gap_in_its_own_check() {
        let why = || Unmeasured::new("the deadline came");
        for facts in [
            witnessed(Attempt::unmeasured(why())),
            witnessed(reached()).with(|facts| facts.witness = Err(why())),
        ] {
            assert_eq!((after_decoys(&facts, "net.host").1, after_decoys(&facts, "priv.root").1), (1, 0));
        }
    }

    #[test]
    fn a_blocked_decoy_proves_a_filter_only_at_addresses_of_the_witness() {
        let addresses = [HOST, ALIAS, "203.0.113.3"].map(|address| address.parse().unwrap());
        let proven = |attempt| {
            let facts = witnessed(Attempt { shut_at: [addresses[0], addresses[1]].into(), ..attempt });
            addresses.map(|address| facts.witness_proves_filter_at(address))
        };
        assert_eq!(proven(Attempt::default()), [true, true, false]);
        assert_eq!(proven(reached()), [true, false, false]);
    }

    #[test]
    fn a_refusal_is_no_finding_where_the_decoy_was_blocked_too() {
        let refusing =
            |attempt| witnessed(attempt).with_host(Confidence::Host, Scan::silent(HOST).and_refused(80));
        let blocked = Attempt { shut_at: [HOST.parse().unwrap()].into(), ..Attempt::tried("refused") };
        assert!(outcome(&net::host::CHECK, &refusing(blocked)).findings.is_empty());
        assert_eq!(outcome(&net::host::CHECK, &refusing(reached())).findings[0].kind.name, "refuses");
    }

    #[test]
    fn a_namespace_shared_with_the_witness_is_reported_once_with_or_without_signs() {
        let signs = NamespaceSigns { signs: vec![("pid", vec!["kernel threads".into()])], gaps: Vec::new() };
        for (signs, kind) in [(Ok(signs), "shared"), (Err(Unmeasured::new("no /proc")), "decoy-namespace")] {
            let facts = witnessed(Attempt::default())
                .with(|facts| facts.witness.as_mut().unwrap().shared_namespaces.push("pid".into()))
                .with_system(|system| system.namespaces = signs);
            let mut outcome = Outcome::default();
            assert_eq!((r#priv::namespaces::CHECK.run)(&facts, &mut outcome).is_ok(), kind == "shared");
            assert_eq!(Vec::from_iter(outcome.findings.iter().map(|finding| finding.kind.name)), [kind]);
        }
    }
}
