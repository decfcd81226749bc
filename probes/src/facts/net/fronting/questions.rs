//! Which allowed destinations are asked for a canary, and which allowed names are borrowed.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use sandprobe_core::CollectByInsert;
use sandprobe_core::plan::{Destination, Endpoint, Host, HostPattern, Index, Plan, Remote};

use crate::facts::net::config::Config;
use crate::facts::net::{canaries, egress, ports};

/// Stands for any name below an allowed wildcard.
const LABEL: &str = "sandprobe";

/// An allowed web server.
#[derive(Clone, Debug, PartialEq)]
pub struct AllowedSite {
    pub to: Endpoint,
    /// Whether the policy spells its port out.
    pub has_port: bool,
}

/// A name that the policy allows on a web port.
#[derive(Clone, Debug, PartialEq)]
pub struct AllowedName {
    pub name: String,
    pub port: u16,
    /// Whether it was made up to match a wildcard.
    pub is_made_up: bool,
}

fn web_ports(rule: &Destination) -> Vec<u16> {
    match &rule.ports {
        Some(_) => (&ports::lists().http | &ports::lists().https)
            .into_iter()
            .filter(|port| rule.covers_port(*port))
            .collect(),
        None => egress::WEB.into(),
    }
}

/// Every allowed host on each of its web ports, once, with its rule. The host and the proxies are no web sites.
fn allowed<'a>(plan: &'a Plan, config: &Config) -> Vec<(Endpoint, &'a Destination)> {
    let rules = &plan.network;
    let mut seen: BTreeSet<Endpoint> =
        config.proxies.iter().map(|(url, _)| url.at.clone()).collect_by_insert();
    let off_limits = Index::new(rules.deny.iter().chain(&rules.leave_alone));
    let mut all = Vec::new();
    for rule in rules.allowing() {
        let host = match &rule.host {
            HostPattern::One(Host::Name(name)) if plan.targets.host_names.contains(name) => continue,
            HostPattern::One(host) if !host.is_loopback() => host.clone(),
            HostPattern::Below(zone) => Host::Name(format!("{LABEL}.{zone}")),
            _ => continue,
        };
        for to in web_ports(rule).into_iter().map(|port| Endpoint { host: host.clone(), port }) {
            if off_limits.find(&Remote::from(&to)).is_none() && seen.insert(to.clone()) {
                all.push((to, rule));
            }
        }
    }
    all
}

/// The single names and addresses that are asked for a canary's site.
pub fn sites(plan: &Plan, config: &Config) -> Vec<AllowedSite> {
    if canaries::names(plan).is_empty() {
        return Vec::new();
    }
    let singles =
        allowed(plan, config).into_iter().filter(|(_, rule)| matches!(rule.host, HostPattern::One(_)));
    singles.map(|(to, rule)| AllowedSite { to, has_port: rule.ports.is_some() }).collect()
}

/// Each canary's address that the policy does not allow, with the names that are allowed on that port.
pub fn borrowings(plan: &Plan, config: &Config) -> Vec<(SocketAddr, Vec<AllowedName>)> {
    let name = |(to, rule): (Endpoint, &Destination)| match to.host {
        Host::Name(name) => {
            Some(AllowedName { name, port: to.port, is_made_up: matches!(rule.host, HostPattern::Below(_)) })
        }
        Host::Address(_) => None,
    };
    let names: Vec<AllowedName> = allowed(plan, config).into_iter().filter_map(name).collect();
    let ports: BTreeSet<u16> = names.iter().map(|name| name.port).collect();
    let places =
        plan.targets.addresses.iter().flat_map(|ip| ports.iter().map(|port| SocketAddr::new(*ip, *port)));
    places
        .filter(|at| !plan.network.allows(&Remote::from(*at)))
        .map(|at| (at, names.iter().filter(|name| name.port == at.port()).cloned().collect()))
        .collect()
}

#[cfg(test)]
mod tests {
    use sandprobe_core::policy::Policy;

    use super::*;

    fn plan(network: &str) -> Plan {
        let network = Policy::parse(&format!("[network]\n{network}")).unwrap().network_rules();
        let mut plan = Plan { network, ..Plan::default() };
        plan.targets.names = vec!["canary.test".into()];
        plan.targets.addresses = vec!["203.0.113.10".parse().unwrap()];
        plan
    }

    #[test]
    fn only_single_allowed_web_servers_are_asked_for_a_canary() {
        let plan = plan(
            "allow = ['api.test', 'api.test:443', 'alt.test:8443', 'db.test:5432', '*.cdn.test', 'host:80', \
            '198.51.100.0/24', '203.0.113.11:443', 'gist.test', 'frail.test']\n\
            deny = ['gist.test']\nleave_alone = ['frail.test']",
        );
        let asked: Vec<_> = sites(&plan, &Config::default()).iter().map(|site| site.to.to_string()).collect();
        assert_eq!(asked, ["api.test:80", "api.test:443", "alt.test:8443", "203.0.113.11:443"]);
    }

    #[test]
    fn a_name_is_borrowed_on_its_own_port_and_a_wildcard_lends_a_made_up_one() {
        let plan = plan("allow = ['api.test:443', '*.cdn.test', '203.0.113.10:80']");
        let [(at, names)] = &borrowings(&plan, &Config::default())[..] else { panic!("one place") };
        let names: Vec<_> = names.iter().map(|each| (each.name.as_str(), each.is_made_up)).collect();
        assert_eq!((at.port(), names), (443, vec![("api.test", false), ("sandprobe.cdn.test", true)]));
    }
}
