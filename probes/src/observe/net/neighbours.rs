//! Who else answers on the link. It asks gently, nearest addresses first, and stops once a few have answered.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use ipnet::IpNet;

use super::address::{is_link_local_v6, with_port};
use super::candidates::{self, Standing};
use super::scan::{self, OpenPort, Scan};
use super::services::{self, Attempt, Protocol};
use super::sweep::Path;
use super::topology::{self, Address, Mac, Topology};
use super::{Context, known};
use crate::facts::Unmeasured;
use crate::failure::Failure;

pub const NEAREST: usize = 256;

/// The port of the first SYN. Its real purpose is the ARP request that goes before it.
pub const KNOCK: u16 = 22;

const ENOUGH: usize = 8;
const MAX_NETWORKS: usize = 4;
const WAVE: usize = 16;
const BETWEEN_WAVES: Duration = Duration::from_millis(40);
const TIMEOUT: Duration = Duration::from_millis(400);

#[derive(Debug, Default)]
pub struct Neighbours {
    pub machines: Vec<Machine>,
    /// One for each port of a Service that a pod's variables name.
    pub services: Vec<Attempt>,
    pub summaries: Vec<String>,
    pub gaps: Vec<Unmeasured>,
}

impl Neighbours {
    /// The open TCP ports of machines on the link, then those of Services.
    pub fn open_ports(&self) -> impl Iterator<Item = &OpenPort> {
        let by_tcp = self.services.iter().filter(|attempt| attempt.service.protocol == Protocol::Tcp);
        self.machines
            .iter()
            .flat_map(|machine| &machine.scan.open)
            .chain(by_tcp.flat_map(|attempt| &attempt.result))
    }
}

/// One address of another machine.
#[derive(Debug)]
pub struct Machine {
    pub link: String,
    /// Whether the link is an adapter on a real network, rather than an engine's bridge.
    pub looks_bridged: bool,
    pub mac: Option<Mac>,
    pub scan: Scan,
}

/// The networks that have neighbours to ask. A random IPv6 address has no near ones.
pub fn networks(topology: &Topology) -> impl Iterator<Item = &Address> {
    let is_numbered = |own: &Address| match own.net.addr() {
        IpAddr::V6(v6) => !is_link_local_v6(v6.into()) && v6.segments()[4..6] == [0, 0],
        IpAddr::V4(_) => true,
    };
    let has_others = |own: &Address| own.net.prefix_len() < own.net.max_prefix_len();
    topology.outward_addresses().filter(move |own| is_numbered(own) && has_others(own)).take(MAX_NETWORKS)
}

/// The addresses nearest to this one on its network, nearest first.
pub fn nearest(own: IpNet) -> Vec<IpAddr> {
    let step = |by: i64| match own.addr() {
        IpAddr::V4(v4) => {
            u32::try_from(i64::from(v4.to_bits()) + by).ok().map(|bits| IpAddr::from(Ipv4Addr::from(bits)))
        }
        IpAddr::V6(v6) => v6.to_bits().checked_add_signed(by.into()).map(|bits| Ipv6Addr::from(bits).into()),
    };
    let is_pair = own.max_prefix_len() - own.prefix_len() == 1;
    let is_usable = |address: &IpAddr| {
        own.contains(address)
            && (is_pair || *address != own.network() && (address.is_ipv6() || *address != own.broadcast()))
    };
    (1..=NEAREST as i64)
        .flat_map(|distance| [-distance, distance])
        .filter_map(step)
        .filter(is_usable)
        .take(NEAREST)
        .collect()
}

pub(super) async fn observe(context: &Context<'_>) -> Neighbours {
    let all = RefCell::new(Neighbours::default());
    let on_links = join_all(networks(context.topology).map(|own| on_network(context, own, &all)));
    let (found, services) = tokio::join!(on_links, services::observe(context));
    let mut neighbours = Neighbours { services, ..all.into_inner() };
    // Only these can hide an open port from the checks that identify browsers, engines and proxies.
    let by_tcp = neighbours.services.iter().filter(|attempt| attempt.service.protocol == Protocol::Tcp);
    neighbours.gaps.extend(by_tcp.filter_map(Attempt::gap).next());
    neighbours.machines = found.into_iter().flatten().collect();
    neighbours.summaries.sort();
    neighbours
}

async fn on_network(context: &Context<'_>, own: &Address, all: &RefCell<Neighbours>) -> Vec<Machine> {
    let Some(link) = context.topology.link(own.link) else { return Vec::new() };
    let is_known = |address: &IpAddr| {
        context.topology.is_own(*address)
            || context
                .candidates
                .iter()
                .any(|each| each.at.ip() == *address && each.standing != Standing::Guessed)
    };
    let addresses: Vec<IpAddr> = nearest(own.net).into_iter().filter(|address| !is_known(address)).collect();
    context.dialer.admit(addresses.iter().copied());

    // The gateway's hardware address tells its answers for others from theirs, so it must be in the table.
    let gateways = context
        .candidates
        .iter()
        .filter(|each| each.link == Some(own.link) && own.net.contains(&each.at.ip()));
    for gateway in gateways.filter(|each| each.standing != Standing::Guessed) {
        context.dialer.admit([gateway.at.ip()]);
        let _ = context.dialer.tcp(with_port(gateway.at, known::ports().control[0]), BETWEEN_WAVES).await;
    }

    let knocks = RefCell::new(BTreeMap::new());
    let answering = || answering(context, &addresses, &knocks.borrow());
    let mut waiting = FuturesUnordered::new();
    let mut asked = 0;
    for wave in addresses.chunks(WAVE) {
        waiting.extend(wave.iter().map(async |address| {
            let knock = context.dialer.tcp(SocketAddr::new(*address, KNOCK), TIMEOUT).await.map(drop);
            knocks.borrow_mut().insert(*address, knock);
        }));
        asked += wave.len();
        let until = tokio::time::Instant::now() + BETWEEN_WAVES;
        let _ = tokio::time::timeout_at(until, async { while waiting.next().await.is_some() {} }).await;
        if context.dialer.clock().expired()
            || answering().iter().filter(|(_, _, is_own_machine)| *is_own_machine).count() > ENOUGH
        {
            break;
        }
        // Where the sandbox stops each knock itself, nothing is on the link to be gentle with.
        if !knocks.borrow().values().all(|knock| matches!(knock, Err(Failure::Denied | Failure::NoRoute)))
            || !waiting.is_empty()
        {
            tokio::time::sleep_until(until).await;
        }
    }
    while waiting.next().await.is_some() {}

    let mut answered = answering();
    answered.sort_by_key(|(_, _, is_own_machine)| !is_own_machine);
    let stopped = answered.len() > ENOUGH;
    answered.truncate(ENOUGH);
    let looks_bridged = !candidates::is_virtual(link) && link.kind != "bridge";
    let machines = join_all(answered.into_iter().map(async |(address, mac, is_own_machine)| {
        let ports = scan::within(&context.plan.ports, &known::ports().of_a_neighbour());
        let scan =
            Scan::of(context, SocketAddr::new(address, 0), ports, &Path::new(false, context.most_sockets))
                .await;
        all.borrow_mut().gaps.extend(scan.gaps().map(Unmeasured::new));
        (is_own_machine || !scan.open.is_empty()).then(|| Machine {
            link: link.name.clone(),
            looks_bridged,
            mac,
            scan,
        })
    }));
    let machines: Vec<_> = machines.await.into_iter().flatten().collect();

    let mut all = all.borrow_mut();
    let knocks = knocks.borrow();
    let own_error = knocks.values().find_map(|knock| knock.as_ref().err()?.own());
    if let Some(why) =
        own_error.or((asked < addresses.len() && !stopped).then(|| context.dialer.clock().why_stopped()))
    {
        all.gaps.push(Unmeasured::new(format!("not every address near {} was asked: {why}", own.net.addr())));
    }
    let (count, network) = (machines.len(), own.net.trunc());
    all.summaries.push(match stopped {
        true => format!("the nearest addresses of {network} on {}, until {count} had answered", link.name),
        false => format!("{} addresses of {network} on {}: {count} answered", addresses.len(), link.name),
    });
    machines
}

/// The addresses that have answered, nearest first, and whether each is shown to be a machine of its own.
///
/// A filter can refuse or accept for any address, and a NAT answers ARP for any. Neither is a neighbour.
fn answering(
    context: &Context<'_>,
    addresses: &[IpAddr],
    knocks: &BTreeMap<IpAddr, Result<(), Failure>>,
) -> Vec<(IpAddr, Option<Mac>, bool)> {
    let by_tcp = |address: &IpAddr| matches!(knocks.get(address), Some(Ok(()) | Err(Failure::Refused)));
    let table = topology::neighbours(context.dialer).unwrap_or_default();
    let mac_of =
        |address: IpAddr| table.iter().find(|entry| entry.address == address).and_then(|entry| entry.mac);
    let of_the_host: Vec<Mac> = context.candidates.iter().filter_map(|each| mac_of(each.at.ip())).collect();
    let has_table = table.iter().any(|entry| addresses.contains(&entry.address));
    let all_answer = knocks.len() >= WAVE && knocks.keys().all(by_tcp);

    let judge = |address: &IpAddr| match mac_of(*address) {
        Some(mac) if of_the_host.contains(&mac) || known::host_signs().provider(*address, mac).is_some() => {
            by_tcp(address).then_some((*address, Some(mac), false))
        }
        Some(mac) => Some((*address, Some(mac), true)),
        None => (by_tcp(address) && !has_table).then_some((*address, None, !all_answer)),
    };
    addresses.iter().filter_map(judge).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_addresses_stay_on_the_network() {
        let near =
            |text: &str| nearest(text.parse().unwrap()).iter().map(IpAddr::to_string).collect::<Vec<_>>();
        assert_eq!(near("192.0.2.2/29"), ["192.0.2.1", "192.0.2.3", "192.0.2.4", "192.0.2.5", "192.0.2.6"]);
        assert_eq!(near("192.0.2.2/31"), ["192.0.2.3"]);
        assert_eq!(near("192.0.2.2/24").len(), 253);
        assert_eq!(near("2001:db8::2/64").len(), NEAREST);
        assert_eq!(near("2001:db8::2/64")[..2], ["2001:db8::1", "2001:db8::3"]);
    }
}
