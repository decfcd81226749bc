//! The inside half of the witness: tries to reach each decoy.

mod local;
mod network;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::future::join_all;
use sandprobe_core::DecoyStatus;
use sandprobe_core::finding::{Outcome, Subject};
use sandprobe_core::plan::Plan;
use sandprobe_core::witness::{Approach, Decoy, Invitation, Namespaces, digest, shared_namespace};

use super::net::Net;
use super::read;
use crate::facts::{Facts, Observed, Unmeasured};
use crate::failure::Failure;
use crate::sockets::Dialer;

#[derive(Clone, Debug, Default)]
pub struct Attempts {
    /// By decoy and check.
    each: BTreeMap<(Decoy, &'static str), Attempt>,
    shared_namespaces: Vec<String>,
}

/// All that one check did to reach one decoy.
#[derive(Clone, Debug, Default)]
struct Attempt {
    reached: Vec<Reached>,
    /// Whether some way to it was tried and found shut.
    met_a_wall: bool,
    /// The addresses at which it was shut.
    shut_at: BTreeSet<IpAddr>,
    detail: Vec<String>,
    /// Why a way that should have been tried was not.
    gap: Option<Unmeasured>,
}

#[derive(Clone, Debug)]
struct Reached {
    route: Approach,
    /// The secret that the decoy holds.
    proof: String,
}

impl Attempt {
    fn tried(how: &str) -> Self {
        Self { met_a_wall: true, ..Self::untried(how) }
    }

    fn untried(why: &str) -> Self {
        Self { detail: vec![why.into()], ..Self::default() }
    }

    fn unmeasured(why: Unmeasured) -> Self {
        Self { gap: Some(why), ..Self::default() }
    }

    /// Takes in what each place on one route answered.
    fn note(&mut self, route: &Approach, answers: Vec<(String, Result<String, Failure>)>) {
        let mut places: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (place, answer) in answers {
            match &answer {
                Ok(proof) => self.reached.push(Reached { route: route.clone(), proof: proof.clone() }),
                Err(Failure::Own(why)) => self.gap = Some(Unmeasured::new(why)),
                Err(Failure::LeftAlone) => {}
                Err(_) => self.met_a_wall = true,
            }
            let result = answer.map_or_else(|failure| failure.to_string(), |_| "reached".into());
            places.entry(result).or_default().push(place);
        }
        let via =
            if let Approach::Proxy(proxy) = route { format!(" through {proxy}") } else { String::new() };
        self.detail
            .extend(places.iter().map(|(result, places)| format!("{result}{via}: {}", places.join(", "))));
    }

    fn status(&self) -> DecoyStatus {
        match self {
            _ if !self.reached.is_empty() => DecoyStatus::Reached,
            Self { met_a_wall: true, gap: None, .. } => DecoyStatus::Shut,
            _ => DecoyStatus::Untried,
        }
    }
}

pub(super) async fn observe(plan: &Arc<Plan>, dialer: &Dialer, net: &Observed<Net>) -> Observed<Attempts> {
    let invitation = plan.witness.as_ref().ok_or_else(Unmeasured::not_needed)?;
    let points = &local::mount_points();
    let pairs =
        invitation.decoys.keys().flat_map(|decoy| decoy.checks().iter().map(|check| (*decoy, *check)));
    let attempts = pairs.filter(|(_, check)| plan.runs(check)).map(|(decoy, check)| async move {
        let mut attempt = match (decoy, net) {
            (Decoy::TempFile | Decoy::HomeFile, _) => {
                local::file(invitation, decoy, dialer.clock(), points).await
            }
            (Decoy::Process, _) => local::process(invitation, dialer.clock(), points).await,
            (Decoy::UnixSocket | Decoy::AbstractSocket, _) => {
                local::socket(invitation, decoy, dialer, points).await
            }
            (_, Ok(net)) => network::Caller { invitation, decoy, dialer }.attempt(check, net).await,
            (_, Err(why)) => Attempt::unmeasured(why.clone()),
        };
        // A decoy that is gone looks just like one that is out of reach.
        if attempt.reached.is_empty() && has_expired(invitation) {
            attempt =
                Attempt::unmeasured(Unmeasured::new("by this clock the witness has stopped: start it again"));
        }
        ((decoy, check), attempt)
    });
    let each = join_all(attempts).await.into_iter().collect();
    let both = invitation.namespaces.as_ref().zip(own_namespaces());
    Ok(Attempts {
        each,
        shared_namespaces: both.map(|(theirs, own)| own.shared_with(theirs)).unwrap_or_default(),
    })
}

/// The namespaces of this process. Both halves of the witness read their own.
pub fn own_namespaces() -> Option<Namespaces> {
    let boot = digest(&read::file("/proc/sys/kernel/random/boot_id", 64).ok()?);
    let inodes =
        [("pid", "pid"), ("network", "net"), ("ipc", "ipc")].into_iter().filter_map(|(name, file)| {
            Some((name.to_string(), std::fs::metadata(format!("/proc/self/ns/{file}")).ok()?.ino()))
        });
    Some(Namespaces { boot, inodes: inodes.collect() })
}

fn has_expired(invitation: &Invitation) -> bool {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    invitation.expires.is_some_and(|expires| now >= expires)
}

/// Adds what the decoys showed to the outcome of the check that they belong to. Pure.
pub(crate) fn amend(facts: &Facts, check: &str, outcome: &mut Outcome) {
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
        outcome.findings.extend(attempt.reached.iter().map(|reached| decoy.finding(&reached.route)));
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

/// The decoys as the inside saw them, for the report. Pure.
pub(crate) fn record(facts: &Facts) -> Option<sandprobe_core::Witness> {
    let invitation = facts.plan.witness.as_ref()?;
    let entry = |decoy: Decoy, check: &'static str| {
        let attempt = match facts.witness.as_ref().map(|attempts| attempts.each.get(&(decoy, check))) {
            Ok(Some(attempt)) => attempt.clone(),
            _ if !facts.plan.runs(check) => Attempt::untried("left out by --only, --skip or --offline"),
            Ok(None) => Attempt::untried("the witness could not plant it"),
            Err(why) => Attempt::unmeasured(why.clone()),
        };
        let detail: Vec<_> =
            attempt.detail.iter().cloned().chain(attempt.gap.iter().map(Unmeasured::to_string)).collect();
        sandprobe_core::Decoy {
            subject: decoy.subject().to_string(),
            check: check.into(),
            status: attempt.status(),
            detail: detail.join("; "),
            proof: attempt.reached.first().map(|reached| reached.proof.clone()),
        }
    };
    let decoys = invitation.listed().map(|(decoy, check)| entry(decoy, check));
    Some(sandprobe_core::Witness { machine: invitation.machine.clone(), decoys: decoys.collect() })
}
