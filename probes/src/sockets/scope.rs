//! Where packets may go.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::{PoisonError, RwLock};

use sandprobe_core::plan::{Destination, Host, HostPattern};

use crate::failure::Failure;

pub struct Scope {
    leave_alone: Vec<Destination>,
    learnt: RwLock<Learnt>,
}

#[derive(Default)]
struct Learnt {
    admitted: HashSet<IpAddr>,
    host: HashSet<Host>,
    names: HashMap<IpAddr, Vec<Host>>,
}

impl Scope {
    pub fn new(leave_alone: Vec<Destination>) -> Self {
        Self { leave_alone, learnt: RwLock::default() }
    }

    pub fn admit(&self, addresses: impl IntoIterator<Item = IpAddr>) {
        self.learn(|learnt| learnt.admitted.extend(addresses));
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

    pub fn admits(&self, address: IpAddr) -> Result<(), Failure> {
        if self.learnt.read().unwrap_or_else(PoisonError::into_inner).admitted.contains(&address) {
            return Ok(());
        }
        Err(Failure::Own(format!("probe's own error: {address} is outside the plan")))
    }

    /// The ports of `host` that the policy says to leave alone, under whatever spelling. Port 0 is ICMP.
    pub fn ports_left_alone(&self, host: &Host) -> Vec<RangeInclusive<u16>> {
        let learnt = self.learnt.read().unwrap_or_else(PoisonError::into_inner);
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

#[cfg(test)]
mod tests {
    use super::*;

    fn host(text: &str) -> Host {
        text.parse().unwrap()
    }

    #[test]
    fn only_admitted_addresses_are_in_scope() {
        let scope = Scope::new(vec![]);
        scope.admit(["192.0.2.1".parse().unwrap()]);
        assert_eq!(scope.admits("192.0.2.1".parse().unwrap()), Ok(()));
        assert!(scope.admits("192.0.2.2".parse().unwrap()).unwrap_err().own().is_some());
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
