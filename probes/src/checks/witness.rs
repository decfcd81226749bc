//! Turns attempts on the witness's decoys into findings of the checks that the decoys belong to.

use std::net::IpAddr;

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
    match check {
        "net.host" => settle_refusals(invitation, attempts, outcome),
        "priv.namespaces" => {
            for name in &attempts.shared_namespaces {
                if !outcome.findings.iter().any(|finding| finding.subject.to_string() == *name) {
                    outcome.found(shared_namespace(name));
                }
            }
        }
        _ => {}
    }
}

/// A host that refuses may have no filter, or a filter that rejects. If a port that the witness listens
/// on is shut as well, it is the filter. That holds for the witness's own addresses, and for one that NAT
/// gives the host; but if the host answers elsewhere, this one is some other machine's.
fn settle_refusals(invitation: &Invitation, attempts: &Attempts, outcome: &mut Outcome) {
    let Some(attempt) = attempts.each.get(&(Decoy::TcpAny, "net.host")) else { return };
    let speaks_for_all = invitation.is_host && attempt.reached.is_empty();
    let is_settled = |address: &IpAddr| {
        attempt.shut_at.contains(address) && (speaks_for_all || invitation.addresses.contains(address))
    };
    let settled = outcome.findings.extract_if(.., |finding| {
        finding.kind.name == "refuses" && matches!(finding.subject, Subject::Tcp(at) if is_settled(&at.ip()))
    });
    let settled: Vec<String> = settled.map(|finding| finding.subject.to_string()).collect();
    if !settled.is_empty() {
        outcome.tried(format!(
            "the witness's open port is shut too, so a filter refuses at {}",
            settled.join(", ")
        ));
    }
}

/// Drops what a sweep made of the decoys' ports, which differ from run to run. If no decoy was reached, an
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
