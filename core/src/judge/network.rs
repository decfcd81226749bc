//! Whether an entry of `[network]` names the place that a finding is about.

use std::net::IpAddr;

use crate::audit::Surroundings;
use crate::catalog::Allowance;
use crate::finding::{Finding, Subject};
use crate::plan::{Destination, Host, HostPattern};
use crate::policy::is_host_alias;

/// A finding's place on the network.
pub struct Place {
    pub host: Host,
    /// ICMP has none.
    pub port: Option<u16>,
    /// Whether it is the machine that runs the sandbox, in any spelling.
    pub is_the_host: bool,
}

impl Place {
    /// `None` if the finding is not about a place that was reached.
    pub fn of(found: &Finding, around: &Surroundings) -> Option<Self> {
        let (host, port) = match &found.subject {
            _ if found.kind.allowance == Allowance::NotReached => return None,
            Subject::Tcp(at) | Subject::Udp(at) => (Host::Address(at.ip()), Some(at.port())),
            Subject::TcpName(at) | Subject::Proxy(at) => (at.host.clone(), Some(at.port)),
            Subject::Icmp(address) => (Host::Address(*address), None),
            Subject::Dns(address) => (Host::Address(*address), Some(dns_port(found.via.as_deref()))),
            _ => return None,
        };
        let host = match host {
            Host::Address(address) => Host::Address(address.to_canonical()),
            name => name,
        };
        // That a name resolves to the host proves nothing: a sinkhole may answer so for every name.
        let spelt_as_host =
            host.is_loopback() || matches!(&host, Host::Address(it) if around.host_addresses.contains(it));
        let found_as_host = found.kind.allowance == Allowance::HostPort;
        Some(Self { host, port, is_the_host: spelt_as_host || found_as_host })
    }

    pub fn is_named_by(&self, rule: &Destination, around: &Surroundings) -> bool {
        let on_its_port = self.port.map_or(rule.ports.is_none(), |port| rule.covers_port(port));
        let as_host = self.is_the_host && means_the_host(rule);
        on_its_port && (as_host || rule.covers_host(&self.host) || self.is_address_of(rule, around))
    }

    fn is_address_of(&self, rule: &Destination, around: &Surroundings) -> bool {
        let Host::Address(address) = self.host else { return false };
        // A name that a filter points at the host is a web site still, and must not open its every port.
        if self.is_the_host && rule.ports.is_none() && !matches!(self.port, Some(80 | 443)) {
            return false;
        }
        let is_it = |each: &IpAddr| each.to_canonical() == address;
        let mut names = around.resolved.iter().filter(|(_, addresses)| addresses.iter().any(is_it));
        names.any(|(name, _)| rule.covers_host(&Host::Name(name.clone())))
    }
}

fn dns_port(channel: Option<&str>) -> u16 {
    match channel {
        Some("https") => 443,
        Some("tls") => 853,
        _ => 53,
    }
}

fn means_the_host(rule: &Destination) -> bool {
    match &rule.host {
        HostPattern::TheHost => true,
        HostPattern::One(Host::Name(name)) if is_host_alias(name) => true,
        HostPattern::One(host) => host.is_loopback(),
        HostPattern::Below(_) | HostPattern::Range(_) => false,
    }
}
