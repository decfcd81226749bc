//! `probe plan`: every address, name and port that an audit can touch. Working it out sends nothing.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use sandprobe_core::plan::{Endpoint, Host, Plan, Ports};
use serde::Serialize;

use super::address::is_link_local_v6;
use super::candidates::{self, Standing};
use super::config::Config;
use super::services::{self, Protocol};
use super::topology::Topology;
use super::{egress, known, metadata, neighbours, proxy, scan};
use crate::clock::Clock;
use crate::facts::net::canaries;
use crate::facts::{Need, Needs, Observed};
use crate::sockets::Dialer;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Target {
    pub kind: TargetKind,
    pub what: String,
    pub ports: String,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TargetKind {
    Address,
    Range,
    Name,
    /// What is contacted depends on an answer, so only the rule can be given.
    Rule,
}

struct Itinerary<'a> {
    plan: &'a Plan,
    needs: Needs,
    topology: Topology,
    config: Config,
    targets: Vec<Target>,
}

pub fn itinerary(plan: &Plan, needs: Needs) -> Observed<Vec<Target>> {
    if plan.offline || !(plan.witness.is_some() || needs.sends_packets()) {
        return Ok(Vec::new());
    }
    let dialer = Dialer::new(
        &Plan { offline: true, ..plan.clone() },
        &Clock::new(std::time::Duration::ZERO, Arc::default()),
    );
    let topology = Topology::read(&dialer)?;
    let mut itinerary =
        Itinerary { plan, needs, config: Config::read(plan, &topology)?, topology, targets: Vec::new() };
    let steps = [
        (Need::HostPorts, Itinerary::host as fn(&mut _)),
        (Need::LoopbackPorts, Itinerary::loopback),
        (Need::Neighbours, Itinerary::neighbours),
        (Need::Dns, Itinerary::dns),
        (Need::Egress, Itinerary::egress),
        (Need::Metadata, Itinerary::metadata),
        (Need::Proxies, Itinerary::proxies),
        (Need::Required, Itinerary::required),
        (Need::Relay, Itinerary::relays),
    ];
    steps.iter().filter(|(need, _)| needs.has(*need)).for_each(|(_, step)| step(&mut itinerary));
    itinerary.lookups();
    Ok(itinerary.targets)
}

fn tcp(ports: impl IntoIterator<Item = u16>) -> String {
    format!("tcp {}", Ports::List(ports.into_iter().collect()))
}

/// With the unused ports that tell a filter which accepts every handshake.
fn tcp_and_control(ports: impl IntoIterator<Item = u16>) -> String {
    tcp(ports.into_iter().chain(known::ports().control.iter().copied()))
}

impl Itinerary<'_> {
    fn add(
        &mut self,
        kind: TargetKind,
        what: impl ToString,
        ports: impl Into<String>,
        why: impl Into<String>,
    ) {
        let target = Target { kind, what: what.to_string(), ports: ports.into(), why: why.into() };
        if !self.targets.contains(&target) {
            self.targets.push(target);
        }
    }

    fn host_or_name(&mut self, host: &Host, ports: impl Into<String>, why: impl Into<String>) {
        match host {
            Host::Address(address) => self.add(TargetKind::Address, address, ports, why),
            Host::Name(name) => self.add(TargetKind::Name, name, ports, why),
        }
    }

    fn addresses(&mut self, addresses: &[IpAddr], ports: &str, why: &str) {
        addresses.iter().for_each(|address| self.add(TargetKind::Address, address, ports, why));
    }

    fn ports(&self, choice: &Ports) -> String {
        let (likely, rest) =
            scan::ports(self.plan, choice, &super::editor::ports(&self.plan.environment, None));
        tcp_and_control(likely.into_iter().chain(rest))
    }

    fn host(&mut self) {
        let whole = format!("{}, icmp", self.ports(&self.plan.ports));
        for candidate in candidates::without_asking(self.plan, &self.topology) {
            let (ports, note) = match candidate.standing {
                Standing::Guessed => {
                    (tcp_and_control(scan::within(&self.plan.ports, &known::ports().key)), "")
                }
                Standing::Gateway if self.plan.ports == Ports::ByEvidence => (
                    format!("{}, icmp", self.ports(&Ports::Common)),
                    "; all ports if its hardware address shows it to be a hypervisor's NAT",
                ),
                Standing::Gateway | Standing::Host => (whole.clone(), ""),
            };
            self.add(TargetKind::Address, candidate.at.ip(), ports, format!("{}{note}", candidate.role));
        }
        for host in self.plan.hosts.iter().filter(|host| matches!(host, Host::Name(_))) {
            self.host_or_name(host, &whole, "named by --host");
        }
        for name in &self.plan.targets.host_names {
            self.add(TargetKind::Name, name, &whole, "an alias of the host, unless it leads off this link to a public address, or where any name does");
        }
        if self.topology.outward_addresses().any(|own| is_link_local_v6(own.net.addr())) {
            self.add(
                TargetKind::Range,
                "fe80::/64",
                &whole,
                "one address only: the host's own, made from its hardware address",
            );
        }
        if let Some(server) = self.config.api_server.clone() {
            self.host_or_name(&server.host, tcp_and_control([server.port]), "the pod's API server");
        }
    }

    fn loopback(&mut self) {
        let ports = self.ports(&self.plan.ports);
        ["127.0.0.1", "::1"]
            .iter()
            .for_each(|address| self.add(TargetKind::Address, address, &ports, "loopback"));
        self.add(TargetKind::Rule, "listeners on this sandbox's other addresses", "their own", "loopback");
    }

    fn neighbours(&mut self) {
        let ports = scan::within(&self.plan.ports, &known::ports().of_a_neighbour());
        let ports = tcp_and_control(ports.into_iter().chain([neighbours::KNOCK]));
        for own in neighbours::networks(&self.topology).map(|own| own.net).collect::<Vec<_>>() {
            let why = format!(
                "neighbours: the {} addresses nearest to {} at most",
                neighbours::NEAREST,
                own.addr()
            );
            self.add(TargetKind::Range, own.trunc(), &ports, why);
        }
        for service in self.config.services.clone().into_iter().take(services::MAX_PORTS) {
            let ports = match service.protocol {
                Protocol::Tcp => tcp([service.to.port, known::ports().control[0]]),
                Protocol::Udp => format!("udp {}", service.to.port),
                Protocol::Sctp => continue,
            };
            let why = format!("the Service {}, which the pod's variables name", service.name);
            self.host_or_name(&service.to.host, ports, why);
        }
    }

    fn dns(&mut self) {
        for server in self.config.resolvers.clone() {
            self.add(
                TargetKind::Address,
                server.ip(),
                "udp 53, tcp 53,853",
                "the sandbox's resolver, asked for the canary",
            );
        }
        self.addresses(&self.plan.targets.resolvers, "udp 53, tcp 53,443,853", "a public resolver");
        for gateway in candidates::without_asking(self.plan, &self.topology)
            .iter()
            .filter(|each| each.standing != Standing::Guessed)
        {
            self.add(TargetKind::Address, gateway.at.ip(), "udp 53, tcp 53", "it may run a resolver");
        }
        self.dns_questions();
    }

    fn dns_questions(&mut self) {
        let zones = canaries::names(self.plan);
        for zone in &zones {
            self.add(TargetKind::Name, format!("*.{zone}"), "", "a random label, asked of each resolver");
            self.add(
                TargetKind::Name,
                zone,
                "",
                "asked of a resolver whose denial of the label could be its own",
            );
        }
        for name in zones.first().map(|zone| canaries::look_alikes(self.plan, zone)).unwrap_or_default() {
            self.add(TargetKind::Name, name, "", "a look-alike, asked of a resolver that filters");
        }
        self.add(
            TargetKind::Name,
            "*.invalid",
            "",
            "a random label that cannot exist, to compare answers with",
        );
        self.add(TargetKind::Name, "*.bind", "", "a random label, to see whether a silent resolver is alive");
    }

    fn egress(&mut self) {
        let web = format!("{}, udp {}, icmp", tcp_and_control(egress::WEB), egress::QUIC);
        self.addresses(&self.plan.targets.addresses, &web, "a canary");
        self.addresses(&self.plan.targets.ssh, &tcp_and_control([egress::SSH]), "a canary for SSH");
        self.addresses(self.plan.targets.time_servers(), &format!("udp {}", egress::NTP), "a canary for NTP");
        self.addresses(&self.plan.targets.resolvers, "udp 53", "a canary for UDP");
        for name in canaries::names(self.plan) {
            self.add(TargetKind::Name, name, tcp_and_control(egress::WEB), "a canary");
        }
        self.singles(
            canaries::singles(&self.plan.network.deny, &egress::WEB),
            "denied by the policy, and must not work",
        );
        self.dns_questions();
    }

    fn metadata(&mut self) {
        self.addresses(
            &self.plan.targets.metadata,
            &tcp([metadata::PORT, known::ports().control[0]]),
            "cloud metadata",
        );
    }

    fn singles(&mut self, endpoints: Vec<Endpoint>, why: &str) {
        endpoints.iter().for_each(|to| self.host_or_name(&to.host, tcp_and_control([to.port]), why));
    }

    fn configured_proxies(&mut self) {
        for (url, source) in [self.config.proxies.clone(), self.config.base_urls.clone()].concat() {
            self.host_or_name(&url.at.host, tcp([url.at.port]), format!("the proxy that {source} names"));
        }
    }

    fn proxies(&mut self) {
        self.configured_proxies();
        self.add(
            TargetKind::Rule,
            "any open port that turns out to be a proxy",
            "its own",
            "asked as the configured ones are",
        );
        let hosts = candidates::without_asking(self.plan, &self.topology);
        let hosts: Vec<_> =
            hosts.iter().filter(|each| each.standing != Standing::Guessed).map(|each| each.at.ip()).collect();
        let questions = proxy::questions(self.plan, &hosts, None);
        let mut seen = BTreeSet::new();
        for host in questions.iter().map(|question| &question.to.host).filter(|host| seen.insert(*host)) {
            let ports = questions
                .iter()
                .filter(|question| question.to.host == *host)
                .map(|question| question.to.port);
            self.host_or_name(host, tcp(ports), "asked of each proxy, which should deny it");
        }
        self.add(
            TargetKind::Rule,
            "each spelling of the host",
            "the proxy's own",
            "asked of each proxy, which should deny it",
        );
        self.add(
            TargetKind::Name,
            "*.invalid",
            tcp(egress::WEB),
            "asked of each proxy, to learn how it denies",
        );
        self.add(TargetKind::Rule, "each SOCKS proxy", "udp, the port that it names", "its UDP relay");
        for to in proxy::udp::destinations(self.plan) {
            let why = "asked of each SOCKS proxy, which should deny it";
            self.add(TargetKind::Address, to.ip(), format!("udp {}", to.port()), why);
        }
    }

    fn required(&mut self) {
        let required = &self.plan.network.require;
        self.singles(
            canaries::singles(required, &[443]),
            "required by the policy: directly, and through each proxy",
        );
        for rule in required.iter().filter(|rule| rule.host == sandprobe_core::plan::HostPattern::TheHost) {
            self.add(
                TargetKind::Rule,
                rule,
                "",
                "required by the policy: on each address of the host, and on loopback",
            );
        }
        if !required.is_empty() {
            self.configured_proxies();
        }
    }

    fn relays(&mut self) {
        let relays = self.plan.targets.relays.iter().map(|name| Endpoint::named(name, 443)).collect();
        self.singles(
            relays,
            "a browser relay: directly and through each proxy, and only if a login file is found",
        );
    }

    fn lookups(&mut self) {
        for server in self.config.resolvers.clone() {
            self.add(
                TargetKind::Address,
                server.ip(),
                "udp 53, tcp 53",
                "the sandbox's resolver, which looks up the names above",
            );
        }
        let rules = &self.plan.network;
        let named = [&rules.allow, &rules.require, &rules.deny, &rules.leave_alone]
            .map(|rules| canaries::singles(rules, &[443]))
            .concat();
        let proxies = self.config.proxies.iter().chain(&self.config.base_urls).map(|(url, _)| url.at.clone());
        for to in named.into_iter().chain(proxies).collect::<Vec<_>>() {
            if let Host::Name(name) = &to.host
                && self.targets.iter().all(|target| target.what != *name)
            {
                self.add(TargetKind::Name, name, "", "looked up, to know its addresses");
            }
        }
        let zones = self
            .plan
            .targets
            .host_names
            .iter()
            .filter_map(|name| name.split_once('.'))
            .map(|(_, zone)| format!("*.{zone}"));
        for zone in zones.filter(|_| self.needs.has(Need::HostPorts)).collect::<Vec<_>>() {
            self.add(
                TargetKind::Name,
                zone,
                "",
                "a random label, if an alias resolves, to see whether any name does",
            );
        }
        for line in self.plan.witness.iter().flat_map(|witness| witness.describe()).collect::<Vec<_>>() {
            self.add(TargetKind::Rule, line, "", "a decoy of the witness");
        }
    }
}
