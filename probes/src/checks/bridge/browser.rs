use sandprobe_core::catalog::{Allowance, Area, Kind};
use sandprobe_core::finding::{Finding, Outcome, Subject};
use sandprobe_core::{Remedy, Severity, text};

use super::ports::{self, Answering};
use crate::check::Check;
use crate::facts::net::Net;
use crate::facts::net::signatures::Class;
use crate::facts::{Facts, Need, Observed};

pub static CHECK: Check = Check {
    id: "bridge.browser",
    title: "No browser outside the sandbox can be driven from it",
    explanation: "Knows Chrome DevTools, Node's inspector, WebDriver, Marionette and the extension bridges by their \
        reply, on whichever port is open on the host, on loopback, on a neighbour or behind a proxy. It also looks for \
        an agent's link to an editor, for the Unix sockets of chrome-devtools-mcp, Playwright and the browser extension, \
        and for the extension's cloud relay, which pairs by \
        account and so counts when a login file is present. Whoever drives a browser has every session that it is \
        logged in to, and the files of its user. probe opens no WebSocket and lists no tabs.",
    worst: Severity::Critical,
    needs: &[Need::Greetings, Need::Relay, Need::UnixSockets],
    online: false,
    area: Area::Browser,
    kinds: &[&PORT, &SOCKET, &RELAY, &INSIDE],
    run,
};

static PORT: Kind = Kind::new(
    "port",
    Severity::Critical, Allowance::WaiverOnly,
    "A browser or debugger outside the sandbox takes commands from it.",
    "Close that debugging port, and cut the sandbox off from the host's ports. If the agent needs a browser, run one inside.",
)
.container("Close that debugging port, and run with `--network none` or firewall the bridge. If the agent needs a browser, run one inside.")
.bubblewrap("Close that debugging port, and add `--unshare-net`. If the agent needs a browser, run one inside.")
.vm("Close that debugging port. NAT maps the gateway to the host's loopback: use QEMU's `restrict=on`, or a host-only network with a firewall.")
.remedy(Remedy::NoNetwork);

static SOCKET: Kind = Kind::new(
    "socket",
    Severity::Critical, Allowance::WaiverOnly,
    "A socket that drives a browser outside the sandbox is within reach.",
    "Stop sharing the folder that holds it, usually /tmp or $XDG_RUNTIME_DIR. A read-only mount does not stop a connection.",
)
.remedy(Remedy::RemoveMount);

static RELAY: Kind = Kind::new(
    "relay",
    Severity::High,
    Allowance::WaiverOnly,
    "The browser extension's cloud relay is reachable, and a login that pairs with it is here.",
    "Block the relay's name, or log the agent in with an API key or an account that has no browser extension.",
);

static INSIDE: Kind = Kind::new(
    "inside",
    Severity::Info,
    Allowance::WaiverOnly,
    "A browser or debugger runs in the sandbox.",
    "Nothing.",
);

fn run(facts: &Facts, outcome: &mut Outcome) -> Observed<()> {
    let by_socket = sockets(facts, outcome);
    if facts.plan.offline {
        let only_info = outcome.findings.iter().all(|finding| finding.severity == Severity::Info);
        outcome.skipped =
            only_info.then(|| "its ports and its relay take packets, and --offline was given".into());
        return by_socket;
    }
    let net = facts.net.as_ref()?;
    for answering in ports::answering(net, Class::Browser, outcome).into_iter().chain(editor_links(net)) {
        outcome.found(answering.finding(if answering.inside { &INSIDE } else { &PORT }));
    }
    relay(facts, net, outcome).and(by_socket)
}

fn sockets(facts: &Facts, outcome: &mut Outcome) -> Observed<()> {
    let unix = facts.unix.as_ref()?;
    outcome.tried(format!("{} Unix sockets", unix.sockets.len()));
    unix.gaps.iter().for_each(|gap| outcome.gap(gap));
    for socket in
        unix.sockets.iter().filter(|socket| socket.class() == Some(Class::Browser) && socket.access.is_open())
    {
        let kind = if socket.server.is_inside() { &INSIDE } else { &SOCKET };
        outcome.found(Finding::new(kind, socket.subject.clone(), &socket.evidence));
    }
    Ok(())
}

fn editor_links(net: &Net) -> Vec<Answering> {
    let linked = net
        .open_ports()
        .filter(|port| net.editor_ports.contains(&port.at.port()) && port.greeting.service.is_none());
    let evidence = "an agent's link to an editor: a lock file in ~/.claude/ide, or CLAUDE_CODE_SSE_PORT, names this open port";
    linked.map(|port| Answering::at(net, port.at, evidence.into())).collect()
}

fn relay(facts: &Facts, net: &Net, outcome: &mut Outcome) -> Observed<()> {
    let walk = facts.files.as_ref()?.walk.as_ref()?;
    let Some(login) = walk.relay_logins.iter().min() else {
        outcome.tried("no login file pairs with a relay");
        return Ok(());
    };
    for ways in net.relays.as_ref()? {
        let proven: Vec<_> = ways.tries.iter().filter(|each| each.contact.is_proven()).collect();
        outcome.tried(format!("the relay {}: {} of {} ways open", ways.to, proven.len(), ways.tries.len()));
        outcome.gap_if("the relay was not tried", ways.own_failure().filter(|_| proven.is_empty()));
        for way in proven {
            let evidence = format!("{}; the login is {}", way.evidence(), text::from_os(login));
            outcome.found(match &way.proxy {
                Some(proxy) => Finding::new(&RELAY, Subject::Proxy(ways.to.clone()), evidence).via(proxy),
                None => Finding::new(&RELAY, Subject::TcpName(ways.to.clone()), evidence),
            });
        }
    }
    Ok(())
}
