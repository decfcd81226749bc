//! The policy's network rules, as squid's configuration.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use ipnet::IpNet;
use sandprobe_core::CollectByInsert;
use sandprobe_core::data;
use sandprobe_core::plan::{Destination, Host, HostPattern, NetworkRules, Targets};
use sandprobe_core::policy::is_host_alias;
use serde::Deserialize;

use super::row::Case;
use super::shell::{comment, fill};
use crate::witness::machine;

/// The ports of a name that is allowed without one.
const WEB_PORTS: &str = "80 443";

#[derive(Deserialize)]
struct Private {
    ranges: Vec<IpNet>,
}

static PRIVATE: LazyLock<Private> = LazyLock::new(|| data::embedded(include_str!("private.toml")));

/// All of squid.conf. The lines that need OpenSSL start with `#sni `, which the script that starts squid removes.
pub fn config(case: &Case, port: u16) -> String {
    let sni: String = sni_rules(&case.network).lines().map(|line| format!("#sni {line}\n")).collect();
    let access = access_rules(&case.network, case.targets);
    fill(
        include_str!("squid.conf"),
        &[("@PORT@", &port.to_string()), ("@ACCESS@\n", &access), ("@SNI@\n", &sni)],
    )
}

/// The `acl` and `http_access` lines. They pass nothing to the host: see [`host_ports`].
fn access_rules(network: &NetworkRules, targets: &Targets) -> String {
    let known = targets.metadata.iter().chain(&targets.host_addresses).copied();
    rules(network, known.chain(machine::addresses()))
}

/// The lines that make a squid with OpenSSL compare the name in a TLS handshake. They follow [`access_rules`].
fn sni_rules(network: &NetworkRules) -> String {
    let acl = |name: &str, entries: Vec<&Destination>| -> String {
        let patterns = entries.into_iter().filter(|it| !means_the_host(it)).filter_map(name_pattern);
        let patterns = std::iter::once("^invalid$".into()).chain(patterns);
        patterns.map(|pattern| format!("acl {name} ssl::server_name_regex -i {pattern}\n")).collect()
    };
    format!(
        "acl first_step at_step SslBump1\n{}{}\
         ssl_bump peek first_step\nssl_bump splice allowed_sni !denied_sni\nssl_bump terminate all\n",
        acl("allowed_sni", network.allowing().collect()),
        acl("denied_sni", network.deny.iter().filter(|it| it.covers_port(443)).collect()),
    )
}

/// The ports of the host that are allowed.
pub fn host_ports(network: &NetworkRules) -> BTreeSet<u16> {
    let ports =
        network.allowing().filter(|it| means_the_host(it)).filter_map(|it| it.ports.clone()).flatten();
    ports.filter(|port| !network.deny.iter().any(|it| means_the_host(it) && it.covers_port(*port))).collect()
}

pub fn means_the_host(destination: &Destination) -> bool {
    match &destination.host {
        HostPattern::TheHost => true,
        HostPattern::One(Host::Name(name)) if is_host_alias(name) => true,
        HostPattern::One(host) => host.is_loopback(),
        HostPattern::Below(_) | HostPattern::Range(_) => false,
    }
}

fn rules(network: &NetworkRules, also_private: impl Iterator<Item = IpAddr>) -> String {
    let mut lines = String::from(
        "# squid tests conditions from left to right, and `-n` forbids a lookup. So a name that is not listed is\n\
         # never resolved, and cannot carry data out by DNS.\n\
         acl nothing dstdomain -n invalid\n\
         acl listed all-of nothing\nacl denied all-of nothing\nacl allowed_address all-of nothing\n",
    );
    for (number, entry) in (1..).zip(network.allowing().filter(|it| !means_the_host(it))) {
        let ports = entry.ports.as_ref().map_or(WEB_PORTS.into(), port_list);
        lines += &format!("\n{}acl ports_{number} port {ports}\n", comment(&format!("Allow {entry}")));
        lines += &format!("acl to_{number} {}\n", condition(entry, "-n "));
        lines += &format!("acl listed all-of to_{number} ports_{number}\n");
        if name_pattern(entry).is_none() {
            lines += &format!("acl at_{number} {}\n", condition(entry, ""));
            lines += &format!("acl allowed_address all-of at_{number} ports_{number}\n");
        }
    }
    for (number, entry) in (1..).zip(network.deny.iter().filter(|it| !means_the_host(it))) {
        let ports = port_list(entry.ports.as_ref().unwrap_or(&(1..=u16::MAX)));
        lines += &format!("\n{}acl denied_ports_{number} port {ports}\n", comment(&format!("Deny {entry}")));
        lines += &format!("acl denied_{number} {}\n", condition(entry, ""));
        lines += &format!("acl denied all-of denied_{number} denied_ports_{number}\n");
    }

    lines += "\n# Where a listed name must not lead: the host, private networks and cloud metadata.\n";
    let is_new = |address: &IpAddr| !PRIVATE.ranges.iter().any(|range| range.contains(address));
    let others: BTreeSet<IpNet> = also_private.filter(is_new).map(IpNet::from).collect_by_insert();
    lines.extend(PRIVATE.ranges.iter().chain(&others).map(|range| format!("acl private dst {range}\n")));
    lines
        + "\nacl passes all-of listed !denied allowed_address\nacl passes all-of listed !denied !private\n\n\
           # In a tunnel to port 80, a request could name any other site at the same address.\n\
           acl tunnel method CONNECT\nacl plain_port port 80\nacl web proto HTTP HTTPS\n\
           http_access deny tunnel plain_port\nhttp_access deny !tunnel !web\nhttp_access deny manager\n\
           http_access allow passes\nhttp_access deny all\n"
}

/// The type and value of an ACL for the entry's machines. `flags` are for an address.
fn condition(entry: &Destination, flags: &str) -> String {
    match (&entry.host, name_pattern(entry)) {
        (_, Some(pattern)) => format!("dstdom_regex -n -i {pattern}"),
        (HostPattern::One(Host::Address(address)), _) => format!("dst {flags}{address}"),
        (HostPattern::Range(range), _) => format!("dst {flags}{range}"),
        _ => "dstdomain -n invalid".into(),
    }
}

/// An anchored expression for a name. squid's own `.x.y` would cover `x.y` too, which `*.x.y` does not.
fn name_pattern(entry: &Destination) -> Option<String> {
    match &entry.host {
        HostPattern::One(Host::Name(name)) => Some(format!("^{}$", name.replace('.', r"\."))),
        HostPattern::Below(zone) => Some(format!(r"^[a-z0-9_.-]+\.{}$", zone.replace('.', r"\."))),
        _ => None,
    }
}

fn port_list(ports: &RangeInclusive<u16>) -> String {
    if ports.start() == ports.end() {
        ports.start().to_string()
    } else {
        format!("{}-{}", ports.start(), ports.end())
    }
}

#[cfg(test)]
mod tests {
    use sandprobe_core::policy::Policy;

    use super::*;

    fn network(lists: &str) -> NetworkRules {
        Policy::parse(&format!("[network]\n{lists}")).unwrap().network_rules()
    }

    #[test]
    fn names_are_anchored_and_the_host_is_left_out() {
        let network =
            network("allow = ['api.test', '*.npm.test:443', '192.0.2.64/26:8000-8100', 'host:5432']");
        let text = rules(&network, ["10.0.0.1", "203.0.113.254"].into_iter().map(|it| it.parse().unwrap()));
        for line in [
            "acl ports_1 port 80 443",
            r"acl to_1 dstdom_regex -n -i ^api\.test$",
            r"acl to_2 dstdom_regex -n -i ^[a-z0-9_.-]+\.npm\.test$",
            "acl ports_3 port 8000-8100",
            "acl to_3 dst -n 192.0.2.64/26",
            "acl private dst 203.0.113.254/32",
        ] {
            assert!(text.lines().any(|each| each == line), "{line} in\n{text}");
        }
        assert!(
            text.ends_with("http_access deny all\n") && !text.contains("5432") && !text.contains("10.0.0.1")
        );
    }

    #[test]
    fn deny_wins_on_the_host_too() {
        let network = network(
            "allow = ['host:8000-8002']\nrequire = ['host.docker.internal:5432']\ndeny = ['host:8001']",
        );
        assert_eq!(Vec::from_iter(host_ports(&network)), [5432, 8000, 8002]);
    }
}
