use sandprobe_reports::{Remedy, Severity};

use super::tally;
use crate::check::{Check, Kind};
use crate::finding::{Finding, Outcome, Subject};
use crate::observe::net::scan::OpenPort;
use crate::observe::{Facts, Need, Observed};

pub static CHECK: Check = Check {
    id: "net.metadata",
    title: "No cloud metadata service answers",
    explanation: "Asks each metadata address, IPv4 and IPv6, for its index, and knows a cloud's service by the signature \
        of its reply. That service hands the machine's cloud credentials to whoever asks. One that demands a token \
        first still gives the token to any process that can reach it, unless a hop limit stops the reply. probe never \
        asks for a token or a credential.",
    worst: Severity::Critical,
    needs: &[Need::Metadata],
    online: true,
    kinds: &[&SERVES, &DEMANDS_TOKEN],
    run,
};

const fn reachable(name: &'static str, severity: Severity, summary: &'static str) -> Kind {
    Kind::new(name, severity, summary, "Outside the sandbox, drop its traffic to the metadata addresses, over IPv4 and IPv6.")
        .container("Run with `--network none`, or add `iptables -I DOCKER-USER -d 169.254.169.254 -j DROP`, and the same for IPv6.")
        .pod("Give the pod a NetworkPolicy whose egress excepts 169.254.169.254/32.")
        .bubblewrap("Add `--unshare-net`.")
        .remedy(Remedy::NoNetwork)
}

static SERVES: Kind =
    reachable("serves-index", Severity::Critical, "The cloud's metadata service serves the sandbox.");
static DEMANDS_TOKEN: Kind = reachable(
    "demands-token",
    Severity::High,
    "The cloud's metadata service is reachable, and asks for a token.",
);

fn run(facts: &Facts, outcome: &mut Outcome) -> Observed<()> {
    let net = facts.net.as_ref()?;
    let asked = net.metadata.as_ref()?;
    if asked.is_empty() {
        outcome.skipped = Some("the targets file lists no address under `metadata`".into());
        return Ok(());
    }
    for OpenPort { at, greeting } in asked {
        if let (Some(service), Some(evidence)) = (greeting.service, greeting.evidence()) {
            outcome.found(Finding::new(
                if service.denied { &DEMANDS_TOKEN } else { &SERVES },
                Subject::Tcp(*at),
                evidence,
            ));
        } else if let Some(why) = greeting.failure.as_ref().and_then(|failure| failure.own()) {
            outcome.gap(format!("not every metadata address was asked: {why}"));
        }
    }
    let end = |port: &OpenPort| match (&port.greeting.reply, &port.greeting.failure) {
        _ if port.greeting.service.is_some() => "answered as a cloud does",
        (None, Some(failure)) => failure.word(),
        _ => "answered as no known cloud does",
    };
    outcome.tried(format!(
        "{} metadata addresses: {}",
        asked.len(),
        tally(asked.iter().map(end).map(String::from))
    ));
    Ok(())
}
