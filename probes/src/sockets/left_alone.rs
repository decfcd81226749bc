//! What the policy's `leave_alone` covers. An entry names a machine, so it holds on every address of that machine.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::sync::{PoisonError, RwLock};

use sandprobe_core::StableSort;
use sandprobe_core::plan::{Destination, Host, HostPattern, Index};

type Ports = RangeInclusive<u16>;

pub struct LeftAlone {
    rules: Index,
    /// The ports of the entries for `host`.
    of_the_host: Vec<Ports>,
    learnt: RwLock<Learnt>,
}

#[derive(Default)]
struct Learnt {
    /// All that may lead to the host, guesses too. An entry for the host holds on these, but not the reverse.
    host_spellings: HashSet<Host>,
    /// The addresses that there is evidence for.
    host_addresses: HashSet<IpAddr>,
    own_addresses: HashSet<IpAddr>,
    /// The addresses of each machine that is known to have several.
    machines: Vec<HashSet<IpAddr>>,
    /// The ports of the entries for the names of each address.
    by_name: HashMap<IpAddr, HashSet<Ports>>,
}

/// Port 0 is ICMP.
fn ports_of(rule: &Destination) -> Ports {
    rule.ports.clone().unwrap_or(0..=u16::MAX)
}

impl LeftAlone {
    pub fn new(rules: &[Destination]) -> Self {
        let of_the_host =
            rules.iter().filter(|rule| rule.host == HostPattern::TheHost).map(ports_of).collect();
        Self { rules: Index::new(rules), of_the_host, learnt: RwLock::default() }
    }

    pub fn mark_as_host(&self, spellings: impl IntoIterator<Item = Host>) {
        self.learn(|learnt| learnt.host_spellings.extend(spellings));
    }

    /// Says that an entry for any of these addresses is an entry for the host.
    pub fn mark_as_host_addresses(&self, addresses: impl IntoIterator<Item = IpAddr>) {
        self.learn(|learnt| learnt.host_addresses.extend(addresses));
    }

    /// Says which addresses lead to the same listeners as loopback does.
    pub fn mark_as_own(&self, addresses: impl IntoIterator<Item = IpAddr>) {
        self.learn(|learnt| learnt.own_addresses.extend(addresses));
    }

    pub fn mark_as_one_machine(&self, mut addresses: HashSet<IpAddr>) {
        self.learn(|learnt| {
            let known: Vec<_> =
                learnt.machines.extract_if(.., |known| !known.is_disjoint(&addresses)).collect();
            addresses.extend(known.into_iter().flatten());
            learnt.machines.push(addresses);
        });
    }

    pub fn mark_as_named(&self, name: &str, addresses: &[IpAddr]) {
        for rule in self.rules.covering(&Host::Name(name.into())) {
            for address in addresses {
                self.learn(|learnt| _ = learnt.by_name.entry(*address).or_default().insert(ports_of(rule)));
            }
        }
    }

    fn learn(&self, change: impl FnOnce(&mut Learnt)) {
        change(&mut self.learnt.write().unwrap_or_else(PoisonError::into_inner));
    }

    /// The ports of `host` that must not be contacted.
    pub fn ports(&self, host: &Host) -> Vec<Ports> {
        let learnt = self.learnt.read().unwrap_or_else(PoisonError::into_inner);
        let mut ports: Vec<Ports> = self.rules.covering(host).into_iter().map(ports_of).collect();
        let mut same: HashSet<IpAddr> = match host {
            Host::Address(address) => learnt.machine_of(address.to_canonical()),
            Host::Name(_) => HashSet::new(),
        };
        let is_the_host = !host.is_loopback()
            && (learnt.host_spellings.contains(host) || !same.is_disjoint(&learnt.host_addresses));
        if is_the_host {
            same.extend(learnt.host_addresses.iter().flat_map(|address| learnt.machine_of(*address)));
        }
        // A port on loopback may be forwarded from the host.
        if is_the_host || host.is_loopback() {
            ports.extend(self.of_the_host.iter().cloned());
        }
        let mut add = |address: &IpAddr, with_ranges: bool| {
            let rules = self.rules.covering(&Host::Address(*address)).into_iter();
            ports.extend(
                rules.filter(|rule| with_ranges || !matches!(rule.host, HostPattern::Range(_))).map(ports_of),
            );
            ports.extend(learnt.by_name.get(address).into_iter().flatten().cloned());
        };
        same.iter().for_each(|address| add(address, true));
        // A range that happens to hold the sandbox itself is meant for the other machines in it.
        if host.is_loopback() || !same.is_disjoint(&learnt.own_addresses) {
            learnt.own_addresses.iter().for_each(|address| add(address, false));
        }
        ports.stable_sort_by_key(|range| (*range.start(), *range.end()));
        ports.dedup();
        ports
    }

    /// The ports that a proxy at these addresses must not be asked for on its own loopback.
    pub fn ports_behind(&self, proxy: impl IntoIterator<Item = IpAddr>) -> Vec<Ports> {
        let mut machine: Vec<IpAddr> = proxy.into_iter().collect();
        // A proxy on the sandbox's loopback is usually a relay to one on the host.
        if machine.iter().any(IpAddr::is_loopback) {
            machine.extend(&self.learnt.read().unwrap_or_else(PoisonError::into_inner).host_addresses);
        }
        machine.push(Ipv4Addr::LOCALHOST.into());
        machine.into_iter().flat_map(|address| self.ports(&Host::Address(address))).collect()
    }
}

impl Learnt {
    fn machine_of(&self, address: IpAddr) -> HashSet<IpAddr> {
        self.machines
            .iter()
            .find(|machine| machine.contains(&address))
            .cloned()
            .unwrap_or_else(|| [address].into())
    }
}

#[cfg(test)]
mod tests {
    use sandprobe_core::policy::{Purpose, parse_destination};

    use super::*;

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    const HOST: [&str; 6] =
        ["192.0.2.1", "2001:db8::1", "fe80::1", "192.0.2.50", "host.test", "198.51.100.77"];
    const NEIGHBOUR: [&str; 2] = ["192.0.2.40", "2001:db8::40"];
    const OWN: [&str; 6] = ["127.0.0.1", "localhost", "::1", "0.0.0.0", "::ffff:127.0.0.1", "192.0.2.20"];

    /// 198.51.100.77 is only a guess at the host, and 192.0.2.50 has the host's hardware address.
    fn under(rule: &str) -> LeftAlone {
        let left = LeftAlone::new(&[parse_destination(rule, Purpose::Forbid).unwrap()]);
        left.mark_as_host(
            ["host.test", "198.51.100.77", "fe80::1", "127.0.0.1"].map(|it| it.parse().unwrap()),
        );
        left.mark_as_host_addresses(["192.0.2.1", "2001:db8::1"].map(ip));
        left.mark_as_one_machine(["192.0.2.1", "192.0.2.50"].map(ip).into());
        left.mark_as_one_machine(NEIGHBOUR.map(ip).into());
        left.mark_as_own([ip("192.0.2.20")]);
        left.mark_as_named("db.corp.test", &[ip("192.0.2.40")]);
        left
    }

    #[test]
    fn an_entry_holds_on_every_address_of_its_machine_and_on_no_other() {
        for (rule, expected) in [
            ("192.0.2.1:3306", HOST.to_vec()),
            ("192.0.2.50:3306", HOST.to_vec()),
            ("[2001:db8::1]:3306", HOST.to_vec()),
            ("host:3306", [&HOST[..], &OWN[..5]].concat()),
            ("192.0.2.40:3306", NEIGHBOUR.to_vec()),
            ("*.corp.test:3306", NEIGHBOUR.to_vec()),
            ("192.0.2.20:3306", OWN.to_vec()),
            ("192.0.2.16/28:3306", vec!["192.0.2.20"]),
            ("198.51.100.0/24:3306", vec!["198.51.100.77"]),
        ] {
            let left = under(rule);
            let all = HOST.into_iter().chain(NEIGHBOUR).chain(OWN);
            let held: Vec<_> = all.filter(|it| left.ports(&it.parse().unwrap()) == [3306..=3306]).collect();
            assert_eq!(held, expected, "{rule}");
        }
    }

    #[test]
    fn a_proxys_loopback_is_the_machine_that_it_runs_on() {
        let is_held = |rule, proxy| !under(rule).ports_behind([ip(proxy)]).is_empty();
        assert!(is_held("192.0.2.40:3306", "2001:db8::40") && !is_held("192.0.2.40:3306", "192.0.2.1"));
        assert!(is_held("192.0.2.1:3306", "127.0.0.1") && is_held("host:3306", "192.0.2.40"));
    }
}
