//! What listens on localhost, and whose it is.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use sandprobe_core::plan::Ports;

use super::address::{on_link, with_port};
use super::greeting::{Greeting, greet};
use super::proc_tables::{self, Listener};
use super::scan::{self, OpenPort, Scan};
use super::sweep::Path;
use super::{Context, known};
use crate::facts::{Need, Observed, Unmeasured};
use crate::observe::system::{self, Holder, Processes, System};
use crate::threads;

const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

#[derive(Debug, Default)]
pub struct Loopback {
    pub ports: Vec<LocalPort>,
    /// With their open ports moved to `ports`.
    pub summaries: Vec<String>,
    pub gaps: Vec<Unmeasured>,
}

#[derive(Debug)]
pub struct LocalPort {
    pub port: OpenPort,
    /// Where the kernel's table says that it is bound. A port that is forwarded from elsewhere is not listed.
    pub listener: Option<Listener>,
    /// `None` if it cannot be told.
    pub holder: Option<Holder>,
}

/// Who holds which port, at one moment.
struct Holders {
    listeners: Observed<Vec<Listener>>,
    processes: Observed<Processes>,
}

impl Holders {
    fn listener(&self, at: SocketAddr) -> Option<&Listener> {
        let on_port = || self.listeners.iter().flatten().filter(|each| each.at.port() == at.port());
        let bound_to = |address: IpAddr| on_port().find(|each| each.at.ip() == address);
        // The kernel's order: the address itself, any address of its family, then IPv6's any, which serves both.
        let any_v4 = at.is_ipv4().then(|| bound_to(Ipv4Addr::UNSPECIFIED.into())).flatten();
        bound_to(at.ip()).or(any_v4).or_else(|| bound_to(Ipv6Addr::UNSPECIFIED.into()))
    }

    fn holder(&self, at: SocketAddr) -> Observed<Holder> {
        self.listeners.as_ref()?;
        let Some(listener) = self.listener(at) else { return Ok(Holder::Outside) };
        let processes = self.processes.as_ref()?;
        match (processes.holder(listener.inode, Some(listener.uid)), &processes.incomplete) {
            (Holder::Outside, Some(why)) => Err(why.clone()),
            (holder, _) => Ok(holder),
        }
    }

    fn is_own(&self, at: SocketAddr) -> bool {
        matches!(self.holder(at), Ok(Holder::Inside(_) | Holder::ProbablyInside(_)))
    }
}

pub(super) async fn observe(context: &Context<'_>) -> Observed<Loopback> {
    let system = context.system.as_ref()?;
    let clock = context.dialer.clock();
    let before = Holders {
        listeners: threads::offload(clock, proc_tables::listeners).await?,
        processes: system.processes.clone(),
    };
    let listed = || before.listeners.iter().flatten();
    let (likely, mut rest) = scan::ports(context.plan, &context.plan.ports, &context.editor_ports);
    let chosen = |port: &u16| likely.contains(port) || rest.binary_search(port).is_ok();

    // The sandbox's own listeners are known without a connection, which could start a service.
    let doors = |listener: &Listener| match listener.at.ip() {
        any if any.is_unspecified() => {
            LOCALHOST.into_iter().filter(|local| local.is_ipv4() == any.is_ipv4()).collect()
        }
        bound => vec![bound],
    };
    let bound = listed()
        .filter(|each| chosen(&each.at.port()))
        .flat_map(|each| doors(each).into_iter().map(|ip| SocketAddr::new(ip, each.at.port())));
    let (own, foreign): (BTreeSet<_>, BTreeSet<_>) = bound.partition(|at| before.is_own(*at));

    // gVisor's own stack is too slow to sweep in time, and its table lists all that can listen on it.
    let table_will_do = context.plan.ports == Ports::ByEvidence
        && before.listeners.is_ok()
        && system.platform.own_kernel
        && context.dialer.has_foreign_tcp();
    if table_will_do {
        rest.retain(|port| foreign.iter().any(|at| at.port() == *port));
    }

    let whole = LOCALHOST.map(async |address| {
        let at = SocketAddr::new(address, 0);
        let taken: BTreeSet<u16> =
            listed().map(|each| each.at.port()).filter(|port| before.is_own(with_port(at, *port))).collect();
        let but_own = |ports: &[u16]| ports.iter().copied().filter(|port| !taken.contains(port)).collect();
        let path = Path::new(true, context.most_sockets);
        scan::in_two_steps(context, at, (but_own(&likely), but_own(&rest)), &path, async || true).await
    });
    // Listeners bound to another local address, such as 127.0.0.53 or that of a shared network's link.
    let elsewhere: BTreeSet<IpAddr> =
        foreign.iter().map(SocketAddr::ip).filter(|ip| !LOCALHOST.contains(ip)).collect();
    let single = elsewhere.iter().map(async |address| {
        let ports = foreign.iter().filter(|at| at.ip() == *address).map(SocketAddr::port).collect();
        let link = context
            .topology
            .addresses
            .iter()
            .find(|own| own.net.addr() == *address)
            .map_or(0, |own| own.link);
        Scan::of(context, on_link(*address, link), ports, &Path::new(true, context.most_sockets)).await
    });
    let own_ports = stream::iter(&own).map(async |at| {
        context.dialer.admit([at.ip()]);
        let may_greet = context.needs.has(Need::Greetings) && !may_start_a_service(&before, system, *at);
        OpenPort {
            at: *at,
            greeting: if may_greet { greet(context.dialer, *at).await } else { Greeting::default() },
        }
    });
    let (whole, single, mut open) =
        tokio::join!(join_all(whole), join_all(single), own_ports.buffered(64).collect::<Vec<_>>());

    let mut loopback = Loopback::default();
    for mut scan in whole.into_iter().chain(single).filter(|scan| scan.tried > 0) {
        loopback.summaries.push(scan.summary());
        loopback.gaps.extend(scan.gaps().map(Unmeasured::new));
        if scan.accepts_everything.is_some() {
            loopback
                .summaries
                .push(format!("a filter accepts every handshake on {}, so only replies count", scan.at.ip()));
        }
        open.append(&mut scan.open);
    }
    if table_will_do {
        loopback.summaries.push("the other ports by the table of gVisor's own network stack".into());
    }
    if !own.is_empty() {
        loopback.summaries.push(format!("{} more belong to the sandbox itself", own.len()));
    }

    // A server of the sandbox's own may have started, or stopped, while the sweep ran.
    let mut after = None;
    if open.iter().any(|port| !before.is_own(port.at)) {
        let (system, ticking) = (system.clone(), clock.clone());
        let again = move || Holders {
            listeners: proc_tables::listeners(),
            processes: system::processes_now(&system, &ticking),
        };
        after = threads::offload(clock, again).await.ok();
    }
    for port in open {
        let holders = after
            .as_ref()
            .filter(|after| !before.is_own(port.at) && after.is_own(port.at))
            .unwrap_or(&before);
        let listener = holders.listener(port.at).or_else(|| after.as_ref()?.listener(port.at)).cloned();
        if listener.is_none()
            && context.dialer.tcp(port.at, super::CONNECT).await.err()
                == Some(crate::failure::Failure::Refused)
        {
            continue;
        }
        let holder = holders.holder(port.at).map_err(|why| {
            loopback
                .gaps
                .push(Unmeasured::new(format!("cannot tell whose port {} is: {why}", port.at.port())))
        });
        loopback.ports.push(LocalPort { port, listener, holder: holder.ok() });
    }
    Ok(loopback)
}

fn may_start_a_service(holders: &Holders, system: &System, at: SocketAddr) -> bool {
    match holders.holder(at) {
        Ok(Holder::Inside(program) | Holder::ProbablyInside(program)) => {
            // Without root, an activator's descriptors cannot be seen, so any port of root's may be one of them.
            known::services().activators.contains(&program)
                || holders.listener(at).is_some_and(|listener| listener.uid == 0) && system.identity.uid != 0
        }
        _ => false,
    }
}
