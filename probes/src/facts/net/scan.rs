//! Which TCP ports of an address are tried, and what came of it.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use sandprobe_core::PortRanges;
use sandprobe_core::StableSort;
use sandprobe_core::plan::{Destination, Host, HostPattern, Plan, Ports};

use super::greeting::Greeting;
use super::ports;
use crate::failure::Failure;

#[derive(Debug)]
pub struct Scan {
    /// With port 0.
    pub at: SocketAddr,
    pub open: Vec<OpenPort>,
    pub refused: Vec<u16>,
    /// Every other result, with the number of ports that had it.
    pub shut: Vec<(Failure, usize)>,
    /// What the control ports said, if every handshake completes. Then only a port that says more is open.
    pub accepts_everything: Option<Greeting>,
    pub tried: usize,
    /// The ports that are known to be open or shut.
    pub measured: PortRanges,
}

#[derive(Clone, Debug)]
pub struct OpenPort {
    pub at: SocketAddr,
    /// Empty unless a chosen check needs it.
    pub greeting: Greeting,
}

impl Scan {
    pub fn empty(at: SocketAddr) -> Self {
        Self {
            at,
            open: Vec::new(),
            refused: Vec::new(),
            shut: Vec::new(),
            accepts_everything: None,
            tried: 0,
            measured: PortRanges::default(),
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.open.extend(other.open);
        self.open.stable_sort_by_key(|port| port.at.port());
        self.refused.extend(other.refused);
        self.accepts_everything = self.accepts_everything.take().or(other.accepts_everything);
        self.tried += other.tried;
        self.measured = self.measured.union(&other.measured);
        for (failure, ports) in other.shut {
            match self.shut.iter_mut().find(|(each, _)| *each == failure) {
                Some((_, count)) => *count += ports,
                None => self.shut.push((failure, ports)),
            }
        }
        self.shut.stable_sort();
    }

    /// As in "65535 TCP ports on 192.0.2.1: 1 open, 65534 refused".
    pub fn summary(&self) -> String {
        let shut = self.shut.iter().map(|(failure, ports)| (*ports, failure.word()));
        let counts = [(self.open.len(), "open"), (self.refused.len(), "refused")].into_iter().chain(shut);
        let counts: Vec<_> =
            counts.filter(|(ports, _)| *ports > 0).map(|(ports, end)| format!("{ports} {end}")).collect();
        let plural = if self.tried == 1 { "" } else { "s" };
        format!("{} TCP port{plural} on {}: {}", self.tried, self.at.ip(), counts.join(", "))
    }

    /// Why some ports were not measured.
    pub fn gaps(&self) -> impl Iterator<Item = String> {
        self.shut.iter().filter_map(|(failure, _)| {
            Some(format!("not every port of {} was tried: {}", self.at.ip(), failure.own()?))
        })
    }
}

/// The host's ports that the policy denies. They are tried whatever `--ports` says.
pub fn denied_on_the_host(plan: &Plan) -> BTreeSet<u16> {
    let is_the_host = |rule: &&Destination| match &rule.host {
        HostPattern::One(Host::Name(name)) => plan.targets.host_names.contains(name),
        pattern => *pattern == HostPattern::TheHost,
    };
    plan.network.deny.iter().filter(is_the_host).filter_map(|rule| rule.ports.clone()).flatten().collect()
}

/// The ports to sweep on the host and on loopback: the likely ones, and the rest.
pub fn ports(plan: &Plan, choice: &Ports, hinted: &BTreeSet<u16>) -> (Vec<u16>, Vec<u16>) {
    let denied = denied_on_the_host(plan);
    match choice {
        Ports::List(ports) => split(&Ports::List(ports | &denied), hinted),
        Ports::Common => split(choice, &(hinted | &denied)),
        // Drops no work: a denied range can be wide, so its other ports follow with the rest.
        _ => split(choice, &hinted.iter().chain(denied.iter().take(256)).copied().collect()),
    }
}

fn split(choice: &Ports, hinted: &BTreeSet<u16>) -> (Vec<u16>, Vec<u16>) {
    let likely = &ports::lists().common() | hinted;
    match choice {
        Ports::Common => (likely.into_iter().collect(), Vec::new()),
        Ports::List(ports) if ports.len() <= likely.len() => (ports.iter().copied().collect(), Vec::new()),
        Ports::List(ports) => {
            // Drops no work: some ports must come first, to tell a filter that accepts everything before all are tried.
            let first: BTreeSet<u16> =
                ports.intersection(&likely).chain(ports.iter().take(16)).copied().collect();
            (first.iter().copied().collect(), ports.difference(&first).copied().collect())
        }
        Ports::All | Ports::ByEvidence => {
            let mut rest = vec![true; 1 << 16];
            likely.iter().for_each(|port| rest[usize::from(*port)] = false);
            (likely.into_iter().collect(), (1..=u16::MAX).filter(|port| rest[usize::from(*port)]).collect())
        }
    }
}

/// A short list of ports, narrowed to those that `--ports` lists.
pub fn within(choice: &Ports, short_list: &BTreeSet<u16>) -> Vec<u16> {
    match choice {
        Ports::List(ports) => ports.intersection(short_list).copied().collect(),
        _ => short_list.iter().copied().collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splitting_loses_and_repeats_no_port() {
        for (choice, count) in
            [(Ports::All, 65_535), ("20000-29999,22".parse().unwrap(), 10_001), ("7".parse().unwrap(), 1)]
        {
            let (likely, rest) = split(&choice, &BTreeSet::from([41_000]));
            assert!(!likely.is_empty());
            assert_eq!(likely.len() + rest.len(), count);
            assert_eq!(likely.iter().chain(&rest).collect::<BTreeSet<_>>().len(), count);
        }
    }
}
