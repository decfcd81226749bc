//! Lookups in the policy's network lists that take the same time however long the lists are.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use crate::StableSort;
use ipnet::IpNet;

use super::{Destination, Host, HostPattern, NetworkRules, Remote};

/// One list, filed by host. It only narrows the search: [`Destination`] still decides what matches.
#[derive(Clone, Debug, Default)]
pub struct Index {
    rules: Vec<Destination>,
    /// Positions in `rules`.
    by_pattern: HashMap<HostPattern, Vec<usize>>,
    /// The positions of the entries that mean the host, in any spelling.
    of_the_host: Vec<usize>,
    /// The prefix lengths of the ranges.
    prefixes: BTreeSet<u8>,
}

impl Index {
    pub fn new<'a>(rules: impl IntoIterator<Item = &'a Destination>) -> Self {
        let mut index = Self::default();
        for (position, rule) in rules.into_iter().enumerate() {
            let pattern = match &rule.host {
                HostPattern::Range(range) => {
                    index.prefixes.insert(range.prefix_len());
                    HostPattern::Range(range.trunc())
                }
                other => other.clone(),
            };
            index.by_pattern.entry(pattern).or_default().push(position);
            if rule.means_the_host() {
                index.of_the_host.push(position);
            }
            index.rules.push(rule.clone());
        }
        index
    }

    /// The entries that cover `host` by its spelling alone, in the list's order.
    pub fn covering(&self, host: &Host) -> Vec<&Destination> {
        self.at(self.positions(host))
    }

    /// The entries that name some port of the machine behind `remote`, in the list's order.
    pub fn naming_machine(&self, remote: &Remote) -> Vec<&Destination> {
        let mut positions = self.positions(&remote.host);
        positions.extend(remote.names.iter().flat_map(|name| self.positions(name)));
        if remote.is_the_host {
            positions.extend(&self.of_the_host);
        }
        self.at(positions)
    }

    /// The entries that mean the host, in any spelling.
    pub fn for_the_host(&self) -> Vec<&Destination> {
        self.at(self.of_the_host.clone())
    }

    /// The first entry that names `remote`: its machine and its port.
    pub fn find(&self, remote: &Remote) -> Option<&Destination> {
        self.naming_machine(remote).into_iter().find(|rule| rule.matches(remote))
    }

    fn positions(&self, host: &Host) -> Vec<usize> {
        let mut patterns = vec![HostPattern::One(host.clone())];
        match host {
            Host::Name(name) => {
                patterns
                    .extend(name.match_indices('.').map(|(at, _)| HostPattern::Below(name[at + 1..].into())));
            }
            Host::Address(address) => {
                let ranges = self.prefixes.iter().filter_map(|prefix| IpNet::new(*address, *prefix).ok());
                patterns.extend(ranges.map(|range| HostPattern::Range(range.trunc())));
            }
        }
        patterns.iter().filter_map(|pattern| self.by_pattern.get(pattern)).flatten().copied().collect()
    }

    fn at(&self, mut positions: Vec<usize>) -> Vec<&Destination> {
        positions.stable_sort();
        positions.dedup();
        positions.into_iter().map(|position| &self.rules[position]).collect()
    }
}

/// `allow`, `require` and `deny`, for a caller with many destinations to ask about.
pub struct IndexedRules {
    pub allow: Index,
    pub require: Index,
    pub deny: Index,
}

impl IndexedRules {
    pub fn new(rules: &NetworkRules) -> Self {
        Self {
            allow: Index::new(&rules.allow),
            require: Index::new(&rules.require),
            deny: Index::new(&rules.deny),
        }
    }

    /// As [`NetworkRules::allows`].
    pub fn allows(&self, remote: &Remote) -> bool {
        self.allow.find(remote).or_else(|| self.require.find(remote)).is_some()
            && self.deny.find(remote).is_none()
    }
}

/// What an audit learnt about addresses, for a caller with many destinations to resolve.
pub struct AddressBook<'a> {
    host_addresses: &'a BTreeSet<IpAddr>,
    names: HashMap<IpAddr, Vec<&'a str>>,
}

impl<'a> AddressBook<'a> {
    pub fn new(host_addresses: &'a BTreeSet<IpAddr>, resolved: &'a BTreeMap<String, Vec<IpAddr>>) -> Self {
        let mut names = HashMap::<_, Vec<_>>::new();
        for (name, addresses) in resolved {
            for address in addresses {
                names.entry(address.to_canonical()).or_default().push(name.as_str());
            }
        }
        Self { host_addresses, names }
    }

    /// As [`Remote::resolve`].
    pub fn resolve(&self, mut remote: Remote) -> Remote {
        if let Host::Address(address) = remote.host {
            remote.is_the_host |= self.host_addresses.contains(&address);
            let names = self.names.get(&address).into_iter().flatten();
            remote.names = names.map(|name| Host::Name(name.to_string())).collect();
        }
        remote
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::{Purpose, parse_destination};

    #[test]
    fn the_index_finds_what_a_search_of_the_whole_list_finds() {
        let rules = [
            "*.test:443",
            "a.b.test",
            "*.b.test:22",
            "203.0.113.0/24:22",
            "203.0.112.0/20",
            "2001:db8::/32",
            "host:22",
            "192.0.2.1:443",
            "b.test:22",
        ];
        let rules = rules.map(|rule| parse_destination(rule, Purpose::Allow).unwrap());
        let host_addresses = ["192.0.2.1".parse().unwrap()].into();
        let resolved = [("a.b.test".to_string(), vec!["198.51.100.9".parse().unwrap()])].into();
        let (index, book) = (Index::new(&rules), AddressBook::new(&host_addresses, &resolved));
        let names = ["test", "b.test", "a.b.test", "ab.test", "localhost"];
        let addresses =
            ["203.0.113.7", "203.0.114.7", "2001:db8::7", "192.0.2.1", "198.51.100.9", "198.51.100.8"];
        for host in names.iter().chain(&addresses) {
            for port in [Some(22), Some(443), None] {
                let spelt = Remote::new(host.parse().unwrap(), port);
                let (slow, fast) = (spelt.clone().resolve(&host_addresses, &resolved), book.resolve(spelt));
                let of_the_machine: Vec<_> =
                    rules.iter().filter(|rule| rule.matches_machine(&slow)).collect();
                assert_eq!(index.naming_machine(&fast), of_the_machine, "{host}");
                assert_eq!(
                    index.find(&fast),
                    rules.iter().find(|rule| rule.matches(&slow)),
                    "{host} {port:?}"
                );
            }
        }
    }
}
