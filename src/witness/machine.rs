//! The machine that the witness runs on.

use std::collections::BTreeSet;
use std::net::IpAddr;

use sandprobe_core::CollectByInsert;
use sandprobe_core::plan::HostMachine;
use sandprobe_core::text;
use sandprobe_core::witness::MAX_ADDRESSES;

use crate::system;

pub fn name() -> String {
    text::from_bytes(rustix::system::uname().nodename().to_bytes())
}

pub fn kernel() -> String {
    text::from_bytes(rustix::system::uname().release().to_bytes())
}

/// All of its addresses and listeners, for the audit of a sandbox that may run on it.
pub fn describe(is_host: bool) -> HostMachine {
    let listeners: BTreeSet<_> =
        system::tcp_listeners().into_iter().filter(|at| !at.ip().is_loopback()).collect_by_insert();
    HostMachine { is_host, addresses: all_addresses(), listeners: listeners.into_iter().collect() }
}

/// As many of its addresses as an invitation holds.
pub fn addresses() -> Vec<IpAddr> {
    // Each family keeps its part of the room, as a firewall often covers only one.
    let (mut ipv4, ipv6): (Vec<_>, Vec<_>) = all_addresses().into_iter().partition(IpAddr::is_ipv4);
    ipv4.truncate(MAX_ADDRESSES - ipv6.len().min(MAX_ADDRESSES / 3));
    ipv4.into_iter().chain(ipv6).take(MAX_ADDRESSES).collect()
}

/// Its addresses on every interface, without loopback's.
fn all_addresses() -> Vec<IpAddr> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    routable(interfaces.iter().map(if_addrs::Interface::ip))
}

fn routable(all: impl Iterator<Item = IpAddr>) -> Vec<IpAddr> {
    // A link-local address means nothing without its link, and the inside knows its own link's.
    let is_link_local = |address: &IpAddr| matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local());
    let found: BTreeSet<_> =
        all.filter(|address| !address.is_loopback() && !is_link_local(address)).collect();
    found.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_routable_addresses_are_listed() {
        let all = ["2001:db8:b::1", "127.0.0.1", "192.0.2.1", "fe80::1", "::1", "192.0.2.1"];
        let listed = routable(all.into_iter().map(|address| address.parse().unwrap()));
        assert_eq!(Vec::from_iter(listed.iter().map(IpAddr::to_string)), ["192.0.2.1", "2001:db8:b::1"]);
    }
}
