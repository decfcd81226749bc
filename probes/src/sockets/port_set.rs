//! Sets of ports, kept as ranges, since one set may hold all 65,535.

use std::fmt;
use std::ops::RangeInclusive;

use sandprobe_core::plan::Ports;
use serde::{Serialize, Serializer};

/// TCP ports, UDP ports, and whether ICMP echo is included.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PortSet {
    tcp: Ranges,
    udp: Ranges,
    icmp: bool,
}

/// Where one connection goes on a machine.
#[derive(Clone, Copy, Debug)]
pub enum Port {
    Tcp(u16),
    Udp(u16),
    Icmp,
}

impl PortSet {
    pub fn tcp(ports: impl IntoIterator<Item = u16>) -> Self {
        Self { tcp: Ranges::new(ports.into_iter().map(|port| port..=port)), ..Self::default() }
    }

    pub fn udp(ports: impl IntoIterator<Item = u16>) -> Self {
        Self { udp: Ranges::new(ports.into_iter().map(|port| port..=port)), ..Self::default() }
    }

    pub fn and_icmp(self) -> Self {
        Self { icmp: true, ..self }
    }

    pub fn union(&self, other: &Self) -> Self {
        let both = |one: &Ranges, other: &Ranges| Ranges::new(one.0.iter().chain(&other.0).cloned());
        Self {
            tcp: both(&self.tcp, &other.tcp),
            udp: both(&self.udp, &other.udp),
            icmp: self.icmp || other.icmp,
        }
    }

    pub fn contains(&self, port: Port) -> bool {
        match port {
            Port::Tcp(port) => self.tcp.contains(port),
            Port::Udp(port) => self.udp.contains(port),
            Port::Icmp => self.icmp,
        }
    }
}

/// As in "tcp 22,80-81, udp 53, icmp".
impl fmt::Display for PortSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |protocol: &str, ranges: &Ranges| {
            let ports = Ports::List(ranges.0.iter().cloned().flatten().collect());
            (!ranges.0.is_empty()).then(|| format!("{protocol} {ports}"))
        };
        let parts = [list("tcp", &self.tcp), list("udp", &self.udp), self.icmp.then(|| "icmp".into())];
        out.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

impl Serialize for PortSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(port) => write!(out, "TCP port {port}"),
            Self::Udp(port) => write!(out, "UDP port {port}"),
            Self::Icmp => out.write_str("ICMP"),
        }
    }
}

/// In order. No two overlap or touch.
#[derive(Clone, Debug, Default, PartialEq)]
struct Ranges(Vec<RangeInclusive<u16>>);

impl Ranges {
    fn new(ranges: impl Iterator<Item = RangeInclusive<u16>>) -> Self {
        let mut ranges: Vec<_> = ranges.collect();
        ranges.sort_by_key(|range| *range.start());
        ranges.dedup_by(|next, kept| {
            let touches = *next.start() <= kept.end().saturating_add(1);
            if touches {
                *kept = *kept.start()..=*kept.end().max(next.end());
            }
            touches
        });
        ranges.shrink_to_fit();
        Self(ranges)
    }

    fn contains(&self, port: u16) -> bool {
        let first_candidate = self.0.partition_point(|range| *range.end() < port);
        self.0.get(first_candidate).is_some_and(|range| range.contains(&port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_holds_what_it_prints_and_nothing_else() {
        let set =
            PortSet::tcp([81, 65_535, 22, 80, 80]).union(&PortSet::tcp(79..=83)).union(&PortSet::udp([53]));
        let held =
            |port: fn(u16) -> Port| Vec::from_iter((0..=u16::MAX).filter(|each| set.contains(port(*each))));
        assert_eq!(held(Port::Tcp), [22, 79, 80, 81, 82, 83, 65_535]);
        assert_eq!(held(Port::Udp), [53]);
        assert!(!set.contains(Port::Icmp));
        assert_eq!(set.and_icmp().to_string(), "tcp 22,79-83,65535, udp 53, icmp");
        assert_eq!(PortSet::default().to_string(), "");
    }
}
