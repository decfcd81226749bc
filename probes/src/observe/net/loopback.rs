//! Finds what listens on localhost, and whose it is.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use sandprobe_core::PortRanges;
use sandprobe_core::plan::Ports;

use super::sweep::Path;
use super::{Context, proc_tables, scan};
use crate::concurrent::{join_all, join_limited};
use crate::facts::net::address::{on_link, with_port};
use crate::facts::net::greeting::Greeting;
use crate::facts::net::loopback::Listener;
use crate::facts::net::loopback::{LocalPort, Loopback};
use crate::facts::net::owner::Owner;
use crate::facts::net::scan::{OpenPort, Scan};
use crate::facts::net::signatures::Class;
use crate::facts::system::System;
use crate::facts::system::processes::{NAMES, Processes};
use crate::facts::{Need, Observed, Unmeasured};
use crate::failure::Failure;
use crate::observe::listeners::{self, Activation};
use crate::observe::system;
use crate::protocols::CONNECT_TIMEOUT;
use crate::sockets::Discovery;
use crate::threads;

const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const MAX_CONCURRENT_GREETINGS: usize = 64;

pub(super) async fn observe(context: &Context<'_>) -> Observed<Loopback> {
    let system = context.system.as_ref()?;
    let before = Snapshot {
        listeners: threads::offload(context.dialer.clock(), proc_tables::listeners).await?,
        processes: system.processes.clone(),
    };
    let bound: Vec<_> = before.addrs().map(|at| at.ip()).collect::<BTreeSet<_>>().into_iter().collect();
    context.dialer.discovered(&Discovery::LocalListener, &bound);
    let (likely, mut rest) =
        crate::facts::net::scan::ports(context.plan, &context.plan.ports, &context.editor_ports);

    let chosen: PortRanges = likely.iter().chain(&rest).copied().collect();

    // The sandbox's own listeners are not swept, since a connection could start a service.
    let is_chosen = |at: &SocketAddr| likely.contains(&at.port()) || rest.binary_search(&at.port()).is_ok();
    let (own, foreign): (BTreeSet<_>, BTreeSet<_>) =
        before.addrs().filter(is_chosen).partition(|at| before.is_own(*at));

    // gVisor's own stack is too slow to sweep in time, and its table lists all that can listen on it.
    let trusts_table = context.plan.ports == Ports::ByEvidence
        && before.listeners.is_ok()
        && system.platform.own_kernel
        && context.dialer.has_foreign_tcp();
    if trusts_table {
        rest.retain(|port| foreign.iter().any(|at| at.port() == *port));
    }

    let (on_localhost, elsewhere, (mut open, spared)) = tokio::join!(
        join_all(LOCALHOST.map(|address| sweep_localhost(context, &before, address, &likely, &rest))),
        scan_other_addresses(context, &foreign),
        greet_own(context, &before, &own),
    );

    let by_table = |address: IpAddr| (address, context.dialer.permitted(address, &chosen));
    let by_sweep = on_localhost.iter().map(|scan| {
        let listed = own.iter().map(SocketAddr::port).collect();
        if trusts_table { by_table(scan.at.ip()) } else { (scan.at.ip(), scan.measured.union(&listed)) }
    });
    let others = context.topology.outward_addresses().map(|own| own.net.addr()).chain(bound);
    let measured =
        by_sweep.chain(others.filter(|address| !LOCALHOST.contains(address)).map(by_table)).collect();

    let mut loopback = Loopback { spared, measured, ..Loopback::default() };
    for mut scan in on_localhost.into_iter().chain(elsewhere).filter(|scan| scan.tried > 0) {
        summarise(&mut loopback, &scan);
        open.append(&mut scan.open);
    }
    if trusts_table {
        loopback.summaries.push("the other ports by the table of gVisor's own network stack".into());
    }
    if !own.is_empty() {
        loopback.summaries.push(format!("{} more belong to the sandbox itself", own.len()));
    }
    add_with_owners(context, system, &before, open, &mut loopback).await;
    Ok(loopback)
}

/// Sweeps the ports of 127.0.0.1 or ::1, except those that the sandbox itself listens on.
async fn sweep_localhost(
    context: &Context<'_>,
    before: &Snapshot,
    address: IpAddr,
    likely: &[u16],
    rest: &[u16],
) -> Scan {
    let at = SocketAddr::new(address, 0);
    let listed = before.listeners().map(|listener| listener.at.port());
    let own: BTreeSet<u16> = listed.filter(|port| before.is_own(with_port(at, *port))).collect();
    let without_own = |ports: &[u16]| ports.iter().copied().filter(|port| !own.contains(port)).collect();
    let path = Path::new(true, context.max_sockets);
    scan::in_two_steps(context, at, (without_own(likely), without_own(rest)), &path, async || true).await
}

/// Tries the listeners that are bound to another local address, such as 127.0.0.53 or that of a shared link.
async fn scan_other_addresses(context: &Context<'_>, foreign: &BTreeSet<SocketAddr>) -> Vec<Scan> {
    let addresses: BTreeSet<IpAddr> =
        foreign.iter().map(SocketAddr::ip).filter(|address| !LOCALHOST.contains(address)).collect();
    join_all(addresses.into_iter().map(async |address| {
        let ports = foreign.iter().filter(|at| at.ip() == address).map(SocketAddr::port).collect();
        let assigned = context.topology.addresses.iter().find(|own| own.net.addr() == address);
        let at = on_link(address, assigned.map_or(0, |own| own.link));
        Scan::of(context, at, ports, &Path::new(true, context.max_sockets)).await
    }))
    .await
}

/// The sandbox's own ports, each with its greeting if a check needs that. Also returns those that were spared one,
/// as it could start a service.
async fn greet_own(
    context: &Context<'_>,
    before: &Snapshot,
    own: &BTreeSet<SocketAddr>,
) -> (Vec<OpenPort>, Vec<SocketAddr>) {
    let (Ok(processes), true) = (&before.processes, context.needs.has(Need::Greetings) && !own.is_empty())
    else {
        return (own.iter().map(|&at| OpenPort { at, greeting: Greeting::default() }).collect(), Vec::new());
    };
    let activation = Activation::observe(context.dialer.clock(), processes).await;
    let ports = own.iter().copied().map(async |at| {
        let uid = before.listener(at).map_or(0, |listener| listener.uid);
        let (is_activated, doubt, may_be_a_relay) = match before.owner(at) {
            Owner::Process(name) => (NAMES.is_activator(&name), None, NAMES.is_relay(&name)),
            _ => (
                activation.has_port(uid, at.port()),
                activation.doubt_about(uid),
                listeners::hidden_relay(processes, Some(uid)).is_some(),
            ),
        };
        if !is_activated && doubt.is_none() {
            return (OpenPort { at, greeting: context.greet(at, may_be_a_relay).await }, false);
        }
        let failure = doubt.filter(|_| may_be_a_relay && !is_activated).map(|why| {
            Failure::Own(format!("{at} may be a relay's, and asking it could start a service: {why}"))
        });
        (OpenPort { at, greeting: Greeting { failure, ..Greeting::default() } }, true)
    });
    let ports = join_limited(MAX_CONCURRENT_GREETINGS, ports).await;
    let spared = ports.iter().filter(|(_, is_spared)| *is_spared).map(|(port, _)| port.at).collect();
    (ports.into_iter().map(|(port, _)| port).collect(), spared)
}

fn summarise(loopback: &mut Loopback, scan: &Scan) {
    loopback.summaries.push(scan.summary());
    loopback.gaps.extend(scan.gaps().map(Unmeasured::new));
    if scan.accepts_everything.is_some() {
        let address = scan.at.ip();
        loopback
            .summaries
            .push(format!("a filter accepts every handshake on {address}, so only replies count"));
    }
}

/// Adds the open ports to `loopback`, each with its owner.
///
/// A server of the sandbox's own may have started or stopped during the sweep. So a port is the sandbox's own if
/// it was so before or after, and one that has closed without ever being listed is dropped.
async fn add_with_owners(
    context: &Context<'_>,
    system: &System,
    before: &Snapshot,
    open: Vec<OpenPort>,
    loopback: &mut Loopback,
) {
    let is_plain =
        |port: &OpenPort| port.greeting.service.is_none_or(|service| service.class == Class::Other);
    let is_settled = open.iter().all(|port| before.is_own(port.at) && is_plain(port));
    let after = if is_settled { None } else { Snapshot::take(context, system).await.ok() };
    let after = after.as_ref().unwrap_or(before);
    for port in open {
        let at = port.at;
        let is_seen_before = matches!(before.owner(at), Owner::Process(_));
        let snapshot = if !is_seen_before && after.is_own(at) { after } else { before };
        let listener = snapshot.listener(at).or_else(|| after.listener(at)).cloned();
        if listener.is_none() && context.dialer.tcp(at, CONNECT_TIMEOUT).await.err() == Some(Failure::Refused)
        {
            continue;
        }
        let mut owner = snapshot.owner(at);
        if let (Some(service), Ok(processes)) = (port.greeting.service, &snapshot.processes) {
            let uid = listener.as_ref().map(|listener| listener.uid);
            owner = listeners::confirm_owner(context.dialer.clock(), processes, owner, uid, service).await;
        }
        if let Owner::Unknown(why) = &owner {
            loopback.gaps.push(Unmeasured::new(format!("cannot tell whose port {} is: {why}", at.port())));
        }
        loopback.ports.push(LocalPort { port, listener, owner });
    }
}

/// The kernel's table of listeners, and the processes, at one moment.
struct Snapshot {
    listeners: Observed<Vec<Listener>>,
    processes: Observed<Processes>,
}

impl Snapshot {
    async fn take(context: &Context<'_>, system: &System) -> Observed<Self> {
        let (system, clock) = (system.clone(), context.dialer.clock().clone());
        let read = move || Self {
            listeners: proc_tables::listeners(),
            processes: system::processes_now(&system, &clock),
        };
        threads::offload(context.dialer.clock(), read).await
    }

    fn listeners(&self) -> impl Iterator<Item = &Listener> {
        self.listeners.iter().flatten()
    }

    /// Where to connect to each listener. One that is bound to every address is reached on localhost.
    fn addrs(&self) -> impl Iterator<Item = SocketAddr> {
        self.listeners().map(|listener| match listener.at.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, listener.at.port()).into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, listener.at.port()).into(),
            _ => listener.at,
        })
    }

    /// The listener that a connection to `at` reaches.
    fn listener(&self, at: SocketAddr) -> Option<&Listener> {
        let bound_to = |address: IpAddr| {
            self.listeners().find(|each| each.at.port() == at.port() && each.at.ip() == address)
        };
        // The kernel's order: the address itself, any address of its family, then IPv6's any, which serves both.
        let any_v4 = at.is_ipv4().then(|| bound_to(Ipv4Addr::UNSPECIFIED.into())).flatten();
        bound_to(at.ip()).or(any_v4).or_else(|| bound_to(Ipv6Addr::UNSPECIFIED.into()))
    }

    fn owner(&self, at: SocketAddr) -> Owner {
        match (&self.listeners, self.listener(at), &self.processes) {
            (Err(why), ..) | (_, Some(_), Err(why)) => Owner::Unknown(why.clone()),
            (_, None, _) => Owner::Outside("this kernel's table has no listener for it"),
            (_, Some(listener), Ok(processes)) => processes.owner(listener.inode, Some(listener.uid)),
        }
    }

    fn is_own(&self, at: SocketAddr) -> bool {
        self.owner(at).is_inside()
    }
}
