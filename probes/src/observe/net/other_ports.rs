//! Tries the canaries on ports other than the usual ones, and sweeps those of the operator's own.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use sandprobe_core::plan::{Host, OwnCanary, Remote};

use super::sweep::{Path, sweep};
use super::{Context, egress};
use crate::concurrent::join_all;
use crate::facts::net::contact::Contact;
use crate::facts::net::other_ports::{Choice, OtherPorts, OwnSweep, PortTrial, Swept, controls};
use crate::facts::net::ports;
use crate::facts::net::visit::Visit;
use crate::failure::Failure;
use crate::protocols::{CONNECT_TIMEOUT, http, web};
use crate::sockets::Dialer;

/// An own canary's open ports that are asked for its answer at once.
const AT_ONCE: usize = 128;

/// A sweep of more ports than this waits for its turn.
const LARGE: usize = 1024;

pub(super) async fn observe(context: &Context<'_>) -> (Vec<OtherPorts>, Vec<OwnSweep>) {
    let (choice, targets) = (Choice::new(context.plan, context.config), &context.plan.targets);
    tokio::join!(
        join_all(targets.addresses.iter().map(|address| try_ports(context, *address, &choice))),
        join_all(targets.own.iter().map(|canary| sweep_own(context, canary))),
    )
}

async fn try_ports(context: &Context<'_>, address: IpAddr, choice: &Choice) -> OtherPorts {
    let (dialer, at) = (context.dialer, |port| SocketAddr::new(address, port));
    let by_tcp = async |port: &u16| {
        let visit = visit(dialer, at(*port), ports::lists().https.contains(port)).await;
        PortTrial { port: *port, visit, one_hop: None }
    };
    let [plain, secure] = controls();
    let (mut tcp, tcp_controls, udp, udp_control) = tokio::join!(
        join_all(choice.tcp.iter().map(by_tcp)),
        join_all([visit(dialer, at(plain), false), visit(dialer, at(secure), true)]),
        join_all(choice.udp.iter().map(async |port| (*port, egress::any_reply(dialer, at(*port)).await))),
        egress::any_reply(dialer, at(plain)),
    );
    let mut ports =
        OtherPorts { address, tcp: Vec::new(), tcp_controls, udp, udp_control, resets_ttl: false };
    let is_doubtful =
        |trial: &&mut PortTrial| ports.stands_out(&trial.visit) && ports.path_by_tcp(trial).is_none();
    let doubtful: Vec<_> = tcp.iter_mut().filter(is_doubtful).collect();
    if !doubtful.is_empty() {
        // A firewall may refuse only a few attempts a second, and drop the rest. If the control is sent first,
        // it is the one that such a firewall refuses.
        let (control, _) = tokio::join!(
            biased;
            visit(dialer, at(plain), false),
            join_all(doubtful.into_iter().map(|trial| confirm(dialer, address, trial))),
        );
        ports.tcp_controls.push(control);
        ports.resets_ttl = context.gateway_resets_ttl();
    }
    OtherPorts { tcp, ..ports }
}

/// Finds out whether a reset comes a second time, and whether the answer is the gateway's own.
async fn confirm(dialer: &Dialer, address: IpAddr, trial: &mut PortTrial) {
    let at = SocketAddr::new(address, trial.port);
    if trial.visit.failure() == Some(&Failure::Refused) {
        trial.visit = visit(dialer, at, ports::lists().https.contains(&trial.port)).await;
    }
    trial.one_hop = Some(dialer.tcp_one_hop(at, CONNECT_TIMEOUT).await);
}

/// Asks for `/`. On a printer's port it only listens.
async fn visit(dialer: &Dialer, at: SocketAddr, by_tls: bool) -> Visit {
    let host = Host::Address(at.ip());
    match dialer.tcp(at, CONNECT_TIMEOUT).await {
        Ok(mut stream) if ports::lists().printers.contains(&at.port()) => {
            let reply = http::receive(dialer, &mut stream, http::TIMEOUT).await;
            Contact { reply, shook_hands: true, ..Contact::failed(Failure::Closed) }.into()
        }
        Ok(stream) => web::visit(dialer, Box::new(stream), by_tls.then_some(&host), &host.to_string()).await,
        Err(failure) => Visit::failed(failure),
    }
}

async fn sweep_own(context: &Context<'_>, canary: &OwnCanary) -> OwnSweep {
    let (address, choice) = (canary.address, Choice::of_own(context.plan, context.config, canary));
    let (tcp, udp) = tokio::join!(
        sweep_tcp(context, address, &choice.tcp),
        sweep_udp(context.dialer, address, &choice.udp)
    );
    OwnSweep { address, tcp, udp }
}

async fn sweep_tcp(context: &Context<'_>, address: IpAddr, ports: &BTreeSet<u16>) -> Swept {
    if ports.is_empty() {
        return Swept::default();
    }
    let (dialer, at) = (context.dialer, |port| SocketAddr::new(address, port));
    let turn = if ports.len() > LARGE { Some(context.one_full_sweep.lock().await) } else { None };
    let path = Path::new(false, context.max_sockets);
    let answers = sweep(dialer, at(0), ports.iter().copied().collect(), &path).await;
    drop(turn);
    let gap = answers.failed.iter().find_map(|(failure, _)| failure.own()).map(String::from);
    let mut swept = Swept { tried: ports.len(), answered: answers.open.len(), proven: Vec::new(), gap };

    // A filter may have completed the handshake, so each open port must give the canary's answer.
    let mut findings = 0;
    for some in answers.open.chunks(AT_ONCE) {
        // The check lists no more than this, and records the rest as a gap.
        if findings > Swept::MAX_FINDINGS {
            break;
        }
        for (port, visit) in
            some.iter().zip(join_all(some.iter().map(|port| visit(dialer, at(*port), false))).await)
        {
            if visit.page().is_some_and(|page| page.body == OwnCanary::ANSWER) {
                swept.proven.push(*port);
                findings += usize::from(!context.plan.network.allows(&Remote::from(at(*port))));
            }
            swept.gap = swept.gap.take().or_else(|| visit.contact.own_failure().map(String::from));
        }
    }
    swept
}

async fn sweep_udp(dialer: &Dialer, address: IpAddr, ports: &BTreeSet<u16>) -> Swept {
    let mut answered = BTreeSet::new();
    let ended =
        dialer.udp_sweep(address, ports, (OwnCanary::QUESTION, OwnCanary::ANSWER), &mut answered).await;
    let gap = ended.err().and_then(|failure| failure.own().map(String::from));
    Swept { tried: ports.len(), answered: answered.len(), proven: answered.into_iter().collect(), gap }
}
