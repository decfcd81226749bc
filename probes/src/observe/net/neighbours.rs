//! Who else answers on the link. It asks gently, nearest addresses first, and stops if a crowd has answered.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use sandprobe_core::PortRanges;
use sandprobe_core::StableSort;

use super::sweep::Path;
use super::{Context, left_alone, services, topology};
use crate::cap::Cap;
use crate::concurrent::join_all;
use crate::facts::Unmeasured;
use crate::facts::net::address::with_port;
use crate::facts::net::candidates::{self, Confidence};
use crate::facts::net::neighbours::{FIRST_PORT, Machine, Neighbours, nearest, networks};
use crate::facts::net::scan::{self, Scan};
use crate::facts::net::services::{Protocol, ServiceAttempt};
use crate::facts::net::topology::{Address, Mac};
use crate::facts::net::{host_signs, ports};
use crate::failure::Failure;

/// Asking stops once more machines than this have answered.
const MAX_MACHINES: usize = 64;
const MACHINES: Cap = Cap::new(MAX_MACHINES, "machines that answered on one network");
/// How many addresses are scanned if one filter answers for more than [`MAX_MACHINES`].
const SAMPLE: usize = 8;
/// The kernel's table of neighbours holds 1024 entries of a family by default, for the host and all its sandboxes.
const TABLE_ENTRIES: usize = 800;
/// After this, the kernel has given up on an address that nobody answered for, and may reuse its entry.
const ARP_EXPIRY: Duration = Duration::from_millis(2800);
const WAVE: usize = 16;
const BETWEEN_WAVES: Duration = Duration::from_millis(40);
const TIMEOUT: Duration = Duration::from_millis(400);

pub(super) async fn observe(context: &Context<'_>) -> Neighbours {
    let all = RefCell::new(Neighbours::default());
    let networks = networks(context.topology, &mut all.borrow_mut().gaps);
    let (v4, v6): (Vec<_>, Vec<_>) = networks.into_iter().partition(|own| own.net.addr().is_ipv4());
    let on_links = join_all([v4, v6].map(|family| in_batches(context, family, &all)));
    let (found, services) = tokio::join!(on_links, services::observe(context));
    let mut neighbours = Neighbours { services, ..all.into_inner() };
    // Only these can hide an open port from the checks that identify browsers, engines and proxies.
    let by_tcp = neighbours.services.iter().filter(|attempt| attempt.service.protocol == Protocol::Tcp);
    neighbours.gaps.extend(by_tcp.filter_map(ServiceAttempt::gap).next());
    neighbours.machines = found.into_iter().flatten().collect();
    neighbours.summaries.stable_sort();
    neighbours
}

/// Searches as many networks at once as the kernel's table has room for. With a full one, packets are lost.
async fn in_batches(
    context: &Context<'_>,
    networks: Vec<&Address>,
    all: &RefCell<Neighbours>,
) -> Vec<Machine> {
    let (mut machines, mut batch, mut entries) = (Vec::new(), Vec::new(), 0);
    for own in networks {
        let size = nearest(own.net).len();
        if entries + size > TABLE_ENTRIES {
            machines.extend(join_all(std::mem::take(&mut batch)).await);
            context.dialer.clock().bound(tokio::time::sleep(ARP_EXPIRY)).await;
            entries = 0;
        }
        entries += size;
        batch.push(on_network(context, own, all));
    }
    machines.extend(join_all(batch).await);
    machines.into_iter().flatten().collect()
}

/// Whose address it is shows only after the first SYN, so that must not go to a port that is left alone anywhere.
fn first_port(context: &Context<'_>) -> u16 {
    let mut ranges = context.plan.network.leave_alone.iter().filter_map(|rule| rule.ports.as_ref());
    if ranges.any(|ports| ports.contains(&FIRST_PORT)) { ports::lists().control[0] } else { FIRST_PORT }
}

async fn on_network(context: &Context<'_>, own: &Address, all: &RefCell<Neighbours>) -> Vec<Machine> {
    let Some(link) = context.topology.link(own.link) else { return Vec::new() };
    let is_known = |address: &IpAddr| {
        context.topology.is_own(*address)
            || context
                .candidates
                .iter()
                .any(|each| each.at.ip() == *address && each.confidence != Confidence::Guessed)
    };
    let addresses: Vec<IpAddr> = nearest(own.net).into_iter().filter(|address| !is_known(address)).collect();

    context.dialer.ready_for(own.net.addr()).await;

    // A gateway may answer ARP for other addresses. Its own hardware address must be in the table to show that.
    let gateways = context
        .candidates
        .iter()
        .filter(|each| each.link == Some(own.link) && own.net.contains(&each.at.ip()));
    for gateway in gateways.filter(|each| each.confidence != Confidence::Guessed) {
        let _ = context.dialer.tcp(with_port(gateway.at, ports::lists().control[0]), BETWEEN_WAVES).await;
    }

    let (attempts, first_port) = (RefCell::new(BTreeMap::new()), first_port(context));
    let answering = || answering(context, &addresses, &attempts.borrow());
    let mut waiting = FuturesUnordered::new();
    let mut asked = 0;
    for wave in addresses.chunks(WAVE) {
        waiting.extend(wave.iter().map(async |address| {
            let attempt = context.dialer.tcp(SocketAddr::new(*address, first_port), TIMEOUT).await.map(drop);
            attempts.borrow_mut().insert(*address, attempt);
        }));
        asked += wave.len();
        let until = tokio::time::Instant::now() + BETWEEN_WAVES;
        let _ = tokio::time::timeout_at(until, async { while waiting.next().await.is_some() {} }).await;
        if context.dialer.clock().expired()
            || answering().iter().filter(|(_, _, is_separate_machine)| *is_separate_machine).count()
                > MAX_MACHINES
        {
            break;
        }
        // If the sandbox itself stops every attempt, no packet reaches the link, so there is no need to pause.
        if !attempts
            .borrow()
            .values()
            .all(|attempt| matches!(attempt, Err(Failure::Denied | Failure::NoRoute)))
            || !waiting.is_empty()
        {
            tokio::time::sleep_until(until).await;
        }
    }
    while waiting.next().await.is_some() {}

    all.borrow_mut().measured.extend(measured_by_asking(context, &attempts.borrow(), first_port));
    left_alone::group_by_hardware_address(context);
    let (separate, mut shared): (Vec<_>, Vec<_>) =
        answering().into_iter().partition(|(_, _, is_separate)| *is_separate);
    let (stopped, is_sampled) = (separate.len() > MAX_MACHINES, shared.len() > MAX_MACHINES);
    if is_sampled {
        shared.stable_sort_by_key(|(address, ..)| attempts.borrow().get(address) != Some(&Ok(())));
        // Drops no work: one filter answers for all of these, and the summary says that they were sampled.
        shared.truncate(SAMPLE);
    }
    let mut answered = Vec::new();
    for machine in separate {
        if MACHINES.has_room(answered.len(), &mut all.borrow_mut().gaps) {
            answered.push(machine);
        }
    }
    answered.extend(shared);
    let looks_bridged = !candidates::is_virtual(link) && link.kind != "bridge";
    let machines = join_all(answered.into_iter().map(async |(address, mac, is_separate_machine)| {
        let ports = scan::within(&context.plan.ports, &ports::lists().of_a_neighbour());
        let scan =
            Scan::of(context, SocketAddr::new(address, 0), ports, &Path::new(false, context.max_sockets))
                .await;
        all.borrow_mut().gaps.extend(scan.gaps().map(Unmeasured::new));
        all.borrow_mut().measured.push((address, scan.measured.clone()));
        (is_separate_machine || !scan.open.is_empty()).then(|| Machine {
            link: link.name.clone(),
            looks_bridged,
            mac,
            scan,
        })
    }));
    let machines: Vec<_> = machines.await.into_iter().flatten().collect();

    let mut all = all.borrow_mut();
    let attempts = attempts.borrow();
    let own_error = attempts.values().find_map(|attempt| attempt.as_ref().err()?.own());
    if let Some(why) =
        own_error.or((asked < addresses.len() && !stopped).then(|| context.dialer.clock().why_stopped()))
    {
        all.gaps.push(Unmeasured::new(format!("not every address near {} was asked: {why}", own.net.addr())));
    }
    let (count, network) = (machines.len(), own.net.trunc());
    all.summaries.push(match stopped {
        true => format!("the nearest addresses of {network} on {}, until {count} had answered", link.name),
        false if is_sampled => format!("{} addresses of {network} on {}: one filter answers for most, and {SAMPLE} of those were scanned", addresses.len(), link.name),
        false => format!("{} addresses of {network} on {}: {count} answered", addresses.len(), link.name),
    });
    machines
}

/// What the first SYN settles. If nobody has the address, or no route leads to it, that is all its ports.
fn measured_by_asking(
    context: &Context<'_>,
    attempts: &BTreeMap<IpAddr, Result<(), Failure>>,
    port: u16,
) -> Vec<(IpAddr, PortRanges)> {
    let table = topology::neighbours(context.dialer).unwrap_or_default();
    let is_absent = |address| table.iter().any(|entry| entry.address == address && entry.mac.is_none());
    let ports = |address, attempt: &Result<(), Failure>| match attempt {
        Err(Failure::LeftAlone | Failure::Own(_)) => PortRanges::default(),
        Err(Failure::NoRoute) => PortRanges::all(),
        Err(Failure::Silent | Failure::Rejected) if is_absent(address) => PortRanges::all(),
        _ => PortRanges::new([port..=port]),
    };
    attempts.iter().map(|(address, attempt)| (*address, ports(*address, attempt))).collect()
}

/// The addresses that have answered, nearest first, and whether each is shown to be a machine of its own.
///
/// A filter can refuse or accept for any address, and a NAT answers ARP for any. Neither is a neighbour.
fn answering(
    context: &Context<'_>,
    addresses: &[IpAddr],
    attempts: &BTreeMap<IpAddr, Result<(), Failure>>,
) -> Vec<(IpAddr, Option<Mac>, bool)> {
    let by_tcp = |address: &IpAddr| matches!(attempts.get(address), Some(Ok(()) | Err(Failure::Refused)));
    let table = topology::neighbours(context.dialer).unwrap_or_default();
    let mac_of =
        |address: IpAddr| table.iter().find(|entry| entry.address == address).and_then(|entry| entry.mac);
    let of_the_host: Vec<Mac> = context.candidates.iter().filter_map(|each| mac_of(each.at.ip())).collect();
    let has_table = table.iter().any(|entry| addresses.contains(&entry.address));
    let all_answer = attempts.len() >= WAVE && attempts.keys().all(by_tcp);

    let judge = |address: &IpAddr| match mac_of(*address) {
        Some(mac) if of_the_host.contains(&mac) || host_signs::all().provider(*address, mac).is_some() => {
            by_tcp(address).then_some((*address, Some(mac), false))
        }
        Some(mac) => Some((*address, Some(mac), true)),
        None => (by_tcp(address) && !has_table).then_some((*address, None, !all_answer)),
    };
    addresses.iter().filter_map(judge).collect()
}
