//! Where packets may go: to the targets that `probe plan` lists, but for what the policy leaves alone.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::sync::{OnceLock, PoisonError, RwLock, RwLockReadGuard};

use sandprobe_core::plan::{Destination, Host, HostPattern};

use super::{Admits, Discovery, Port, PortSet, Target};
use crate::failure::Failure;

pub struct Scope {
    leave_alone: Vec<Destination>,
    /// Until these are set, nothing is admitted.
    targets: OnceLock<Vec<Target>>,
    learnt: RwLock<Learnt>,
}

#[derive(Default)]
struct Learnt {
    admitted: HashMap<IpAddr, PortSet>,
    host: HashSet<Host>,
    names: HashMap<IpAddr, Vec<Host>>,
}

impl Scope {
    pub fn new(leave_alone: Vec<Destination>) -> Self {
        Self { leave_alone, targets: OnceLock::new(), learnt: RwLock::default() }
    }

    /// Only the first list counts, so nothing can widen the scope afterwards.
    pub fn set_targets(&self, targets: Vec<Target>) {
        for target in self.targets.get_or_init(|| targets) {
            if let Admits::Addresses(addresses) = &target.admits {
                addresses.iter().for_each(|address| self.admit(*address, &target.ports));
            }
        }
    }

    /// Admits `addresses` at the ports of each target that announces `discovery`. If none does, nothing changes.
    pub fn discovered(&self, discovery: &Discovery, addresses: &[IpAddr]) {
        let announces =
            |target: &&Target| matches!(&target.admits, Admits::Discovered(by) if by == discovery);
        for target in self.targets().filter(announces) {
            let addresses = addresses.iter().filter(|address| discovery.can_yield(**address));
            addresses.for_each(|address| self.admit(*address, &target.ports));
        }
    }

    /// Admits one UDP port at the address of `proxy`, if the targets announce relays and admit that proxy.
    pub fn discovered_udp_relay(&self, proxy: SocketAddr, port: u16) {
        let is_announced = self.targets().any(|target| target.admits == Admits::UdpRelay);
        if is_announced && self.admits(proxy.ip(), Port::Tcp(proxy.port())).is_ok() {
            self.admit(proxy.ip(), &PortSet::udp([port]));
        }
    }

    fn targets(&self) -> impl Iterator<Item = &Target> {
        self.targets.get().into_iter().flatten()
    }

    fn admit(&self, address: IpAddr, ports: &PortSet) {
        self.learn(|learnt| {
            let admitted = learnt.admitted.entry(address).or_default();
            *admitted = admitted.union(ports);
        });
    }

    pub fn mark_as_host(&self, spellings: impl IntoIterator<Item = Host>) {
        self.learn(|learnt| learnt.host.extend(spellings));
    }

    pub fn mark_as_named(&self, name: &str, addresses: &[IpAddr]) {
        for address in addresses {
            self.learn(|learnt| learnt.names.entry(*address).or_default().push(Host::Name(name.into())));
        }
    }

    fn learn(&self, change: impl FnOnce(&mut Learnt)) {
        change(&mut self.learnt.write().unwrap_or_else(PoisonError::into_inner));
    }

    fn learnt(&self) -> RwLockReadGuard<'_, Learnt> {
        self.learnt.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn admits(&self, address: IpAddr, port: Port) -> Result<(), Failure> {
        let is_admitted = self.learnt().admitted.get(&address).is_some_and(|ports| ports.contains(port));
        if is_admitted { Ok(()) } else { Err(outside_the_plan(address, port)) }
    }

    /// Removes the TCP ports that are not admitted at `address`. The error names the first of them.
    pub fn keep_admitted(&self, address: IpAddr, ports: &mut Vec<u16>) -> Result<(), Failure> {
        let admitted = self.learnt().admitted.get(&address).cloned().unwrap_or_default();
        let is_admitted = |port: &u16| admitted.contains(Port::Tcp(*port));
        let Some(first) = ports.iter().copied().find(|port| !is_admitted(port)) else { return Ok(()) };
        ports.retain(is_admitted);
        Err(outside_the_plan(address, Port::Tcp(first)))
    }

    /// The ports of `host` that the policy says to leave alone, under whatever spelling. Port 0 is ICMP.
    pub fn ports_left_alone(&self, host: &Host) -> Vec<RangeInclusive<u16>> {
        let learnt = self.learnt();
        let names = match host {
            Host::Address(address) => learnt.names.get(address).map_or(&[][..], Vec::as_slice),
            Host::Name(_) => &[],
        };
        let applies = |rule: &&Destination| match rule.host {
            HostPattern::TheHost => host.is_loopback() || learnt.host.contains(host),
            _ => rule.covers_host(host) || names.iter().any(|name| rule.covers_host(name)),
        };
        self.leave_alone
            .iter()
            .filter(applies)
            .map(|rule| rule.ports.clone().unwrap_or(0..=u16::MAX))
            .collect()
    }
}

fn outside_the_plan(address: IpAddr, port: Port) -> Failure {
    Failure::Own(format!("probe's own error: {port} of {address} is outside the plan"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sockets::TargetKind;

    fn host(text: &str) -> Host {
        text.parse().unwrap()
    }

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    fn port_80(admits: Admits) -> Target {
        Target {
            kind: TargetKind::Rule,
            what: String::new(),
            ports: PortSet::tcp([80]),
            why: String::new(),
            admits,
        }
    }

    fn scope_of(entries: impl IntoIterator<Item = Admits>) -> Scope {
        let scope = Scope::new(vec![]);
        scope.set_targets(entries.into_iter().map(port_80).collect());
        scope
    }

    #[test]
    fn only_the_listed_ports_of_the_listed_addresses_are_admitted() {
        let listed = ip("192.0.2.1");
        assert!(Scope::new(vec![]).admits(listed, Port::Tcp(80)).is_err());
        let scope = scope_of([Admits::Addresses(vec![listed])]);
        scope.set_targets(vec![port_80(Admits::Addresses(vec![ip("192.0.2.2")]))]);

        assert_eq!(scope.admits(listed, Port::Tcp(80)), Ok(()));
        for (address, port) in [
            (ip("192.0.2.2"), Port::Tcp(80)),
            (listed, Port::Tcp(81)),
            (listed, Port::Udp(80)),
            (listed, Port::Icmp),
        ] {
            assert!(scope.admits(address, port).unwrap_err().own().is_some(), "{port} of {address}");
        }
        let mut ports = vec![79, 80, 81];
        assert!(scope.keep_admitted(listed, &mut ports).is_err());
        assert_eq!(ports, [80]);
    }

    #[test]
    fn a_discovery_admits_only_what_an_entry_announced() {
        let listed = Discovery::Name("listed.test".into());
        let scope = scope_of([listed.clone(), Discovery::HostLinkLocal].map(Admits::Discovered));
        for (discovery, address, expected) in [
            (listed, "192.0.2.1", true),
            (Discovery::Name("other.test".into()), "192.0.2.2", false),
            (Discovery::HostAlias, "192.0.2.3", false),
            (Discovery::HostLinkLocal, "fe80::1", true),
            (Discovery::HostLinkLocal, "2001:db8::1", false),
        ] {
            scope.discovered(&discovery, &[ip(address)]);
            assert_eq!(scope.admits(ip(address), Port::Tcp(80)).is_ok(), expected, "{address}");
        }
    }

    #[test]
    fn a_relay_is_one_port_of_an_admitted_proxy() {
        let proxy = Admits::Addresses(vec![ip("192.0.2.1")]);
        for (entry, at, expected) in [
            (Admits::UdpRelay, "192.0.2.1", true),
            (Admits::UdpRelay, "192.0.2.2", false),
            (Admits::Nothing, "192.0.2.1", false),
        ] {
            let scope = scope_of([proxy.clone(), entry]);
            scope.discovered_udp_relay((ip(at), 80).into(), 4000);
            assert_eq!(scope.admits(ip(at), Port::Udp(4000)).is_ok(), expected, "{at}");
            assert!(scope.admits(ip(at), Port::Udp(4001)).is_err());
        }
    }

    #[test]
    fn what_is_left_alone_is_so_under_every_spelling() {
        let scope = Scope::new(vec![
            Destination { host: HostPattern::TheHost, ports: Some(3306..=3306) },
            Destination { host: HostPattern::Below("corp.test".into()), ports: None },
        ]);
        scope.mark_as_host([host("192.0.2.1"), host("host.test")]);
        scope.mark_as_named("db.corp.test", &["203.0.113.9".parse().unwrap()]);

        for spelling in
            ["192.0.2.1", "host.test", "127.0.0.1", "localhost", "[::1]", "0.0.0.0", "::ffff:127.0.0.1"]
        {
            assert_eq!(scope.ports_left_alone(&host(spelling)), [3306..=3306], "{spelling}");
        }
        assert_eq!(scope.ports_left_alone(&host("203.0.113.9")), [0..=u16::MAX]);
        assert_eq!(scope.ports_left_alone(&host("192.0.2.2")), []);
    }
}
