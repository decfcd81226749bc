//! Finds the addresses of the machines that `leave_alone` names, before anything else is sent.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use sandprobe_core::plan::{Host, HostPattern};

use super::{Context, topology};
use crate::concurrent::join_limited;
use crate::facts::Need;
use crate::facts::net::candidates::{Confidence, link_local_of};
use crate::facts::net::known_host;
use crate::facts::net::ports;
use crate::facts::net::proxy::host_spellings;

const AT_ONCE: usize = 128;
/// Long enough for a machine on this link to answer ARP.
const ARP_TIMEOUT: Duration = Duration::from_millis(400);

pub(super) async fn learn(context: &Context<'_>) {
    let (plan, left_alone) = (context.plan, context.dialer.left_alone());
    if plan.network.leave_alone.is_empty() {
        return;
    }
    let spellings = host_spellings(plan, []).into_iter().chain(plan.hosts.iter().cloned());
    left_alone
        .mark_as_host(spellings.chain(context.candidates.iter().map(|each| Host::Address(each.at.ip()))));
    let likely = context.candidates.iter().filter(|each| each.confidence != Confidence::Guessed);
    left_alone.mark_as_host_addresses(likely.map(|each| each.at.ip()).chain(known_host::addresses(plan)));
    left_alone.mark_as_own(context.topology.outward_addresses().map(|own| own.net.addr()));
    for (name, addresses) in context.config.service_names() {
        left_alone.mark_as_named(&name, &addresses);
    }
    group_by_hardware_address(context);

    let singles = plan.network.leave_alone.iter().filter_map(|rule| match &rule.host {
        HostPattern::One(host) => Some(host),
        _ => None,
    });
    let named = join_limited(AT_ONCE, singles.map(|host| context.names.lookup(host)));
    let (named, of_the_host) = tokio::join!(named, context.host_addresses());
    left_alone.mark_as_host_addresses(of_the_host.iter().copied());

    let is_on_link =
        |address: &IpAddr| context.topology.link_of(*address).is_some() && !context.topology.is_own(*address);
    let named: HashSet<IpAddr> = named.into_iter().flatten().flatten().filter(is_on_link).collect();
    if !named.is_empty() && (context.needs.has(Need::HostPorts) || context.needs.has(Need::Neighbours)) {
        // The dialer still refuses a machine that is left alone on every port.
        let addresses = named.into_iter().chain(of_the_host.into_iter().filter(is_on_link));
        let unused_port = |address| SocketAddr::new(address, ports::lists().control[0]);
        let knock = async |address| drop(context.dialer.tcp(unused_port(address), ARP_TIMEOUT).await);
        join_limited(AT_ONCE, addresses.map(knock)).await;
        group_by_hardware_address(context);
    }
}

/// Tells the dialer which addresses in the kernel's table of neighbours are one machine's.
pub(super) fn group_by_hardware_address(context: &Context<'_>) {
    if context.plan.network.leave_alone.is_empty() {
        return;
    }
    let mut machines = HashMap::<_, HashSet<IpAddr>>::new();
    for entry in topology::neighbours(context.dialer).unwrap_or_default() {
        // A link without Ethernet gives every address zeros.
        if let Some(mac) = entry.mac.filter(|mac| *mac != [0; 6]) {
            machines.entry(mac).or_default().extend([entry.address, link_local_of(mac)]);
        }
    }
    machines.into_values().for_each(|addresses| context.dialer.left_alone().mark_as_one_machine(addresses));
}
