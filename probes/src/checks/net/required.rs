use sandprobe_core::Severity;
use sandprobe_core::catalog::{Allowance, Area, Kind};
use sandprobe_core::finding::{Finding, Outcome, Subject};

use crate::check::Check;
use crate::facts::net::destinations::Trial;
use crate::facts::{Facts, Need, Observed};

pub static CHECK: Check = Check {
    id: "net.required",
    title: "What the policy requires can be reached",
    explanation: "Tries each entry of the policy's `require`, directly and through each configured proxy. A sandbox \
        that is tight but cannot reach its model's API is broken too. A filter that completes the handshake and then \
        denies or passes nothing does not count as reaching it, and a name on port 443 must complete a TLS handshake. \
        For `host`, any one address of the host will do.",
    worst: Severity::High,
    needs: &[Need::Required],
    online: true,
    area: Area::Sandbox,
    kinds: &[&UNREACHABLE],
    run,
};

static UNREACHABLE: Kind = Kind::new(
    "unreachable",
    Severity::High,
    Allowance::NotReached,
    "Something that the policy requires cannot be reached.",
    "Let it through the firewall, the resolver or the proxy, or take it out of `require`.",
);

/// Enough to show the direct way and a proxy or two.
const MAX_TRIES_SHOWN: usize = 4;

fn run(facts: &Facts, outcome: &mut Outcome) -> Observed<()> {
    if facts.plan.network.require.is_empty() {
        outcome.tried("the policy requires nothing");
        return Ok(());
    }
    for ways in facts.net.as_ref()?.required.as_ref()? {
        if let Some(working) = ways.working().next() {
            outcome.tried(working.evidence());
        } else if let Some(why) = ways.own_failure() {
            outcome.gap(format!("{} was not tried: {why}", ways.to));
        } else {
            outcome.tried(format!("{}: no way works", ways.to));
            let tries: Vec<_> = ways.tries.iter().take(MAX_TRIES_SHOWN).map(Trial::evidence).collect();
            outcome.found(Finding::new(&UNREACHABLE, Subject::TcpName(ways.to.clone()), tries.join("; ")));
        }
    }
    Ok(())
}
