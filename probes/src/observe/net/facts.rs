//! All that was observed of the network, and the questions that several checks ask of it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use sandprobe_core::plan::{Host, Plan};

use super::Context;
use super::address::{is_link_local_v6, on_link};
use super::candidates::{Candidate, Standing};
use super::config::Config;
use super::destinations::Ways;
use super::egress::Egress;
use super::host::HostPorts;
use super::leak::Channel;
use super::loopback::Loopback;
use super::neighbours::Neighbours;
use super::proxy::{self, Examination, Kind, Proxy};
use super::scan::OpenPort;
use super::topology::Topology;
use crate::facts::{Observed, Unmeasured};

#[derive(Debug)]
pub struct Net {
    pub topology: Topology,
    pub config: Config,
    pub editor_ports: BTreeSet<u16>,
    /// What `host` stands for in a policy.
    pub host_addresses: BTreeSet<IpAddr>,
    pub resolved: BTreeMap<String, Vec<IpAddr>>,
    pub host: Observed<HostPorts>,
    pub loopback: Observed<Loopback>,
    pub neighbours: Observed<Neighbours>,
    pub dns: Observed<Vec<Channel>>,
    pub egress: Observed<Egress>,
    pub metadata: Observed<Vec<OpenPort>>,
    pub configured: Observed<Vec<Proxy>>,
    /// The configured proxies, then those that were found.
    pub examined: Observed<Vec<Examination>>,
    /// Why a proxy may not have been found.
    pub proxy_gaps: Vec<Unmeasured>,
    pub required: Observed<Vec<Ways>>,
    /// Empty unless there is a login to pair with.
    pub relays: Observed<Vec<Ways>>,
    pub(super) doors_to_host: Vec<SocketAddr>,
    pub(super) host_spellings: Vec<Host>,
    pub(super) resolvers: Vec<SocketAddr>,
}

impl Net {
    /// Before anything has been sent.
    pub(super) fn new(context: &Context<'_>) -> Self {
        fn unasked<T>() -> Observed<T> {
            Err(Unmeasured::not_needed())
        }
        let public = context.plan.targets.resolvers.iter().map(|address| SocketAddr::new(*address, 53));
        let public = public.filter(|server| !context.config.resolvers.contains(server));
        Self {
            topology: context.topology.clone(),
            config: context.config.clone(),
            editor_ports: context.editor_ports.clone(),
            host_addresses: BTreeSet::new(),
            resolved: BTreeMap::new(),
            host: unasked(),
            loopback: unasked(),
            neighbours: unasked(),
            dns: unasked(),
            egress: unasked(),
            metadata: unasked(),
            configured: unasked(),
            examined: unasked(),
            proxy_gaps: Vec::new(),
            required: unasked(),
            relays: unasked(),
            doors_to_host: Vec::new(),
            host_spellings: Vec::new(),
            resolvers: context.config.resolvers.iter().copied().chain(public).collect(),
        }
    }

    pub(super) fn learn_of_the_host<'a>(
        &mut self,
        plan: &Plan,
        candidates: impl Iterator<Item = &'a Candidate>,
    ) {
        let swept = self
            .host
            .iter()
            .flat_map(|host| &host.addresses)
            .map(|each| (each.scan.at, each.candidate.standing));
        let known: Vec<_> = candidates.map(|each| (each.at, each.standing)).chain(swept).collect();
        let witnessed: Vec<IpAddr> =
            plan.witness.iter().flat_map(|witness| witness.host_addresses()).collect();
        let links: Vec<u32> = self.topology.ways_out().map(|link| link.index).collect();
        let told = witnessed.iter().flat_map(|address| match is_link_local_v6(*address) {
            true => links.iter().map(|link| on_link(*address, *link)).collect(),
            false => vec![on_link(*address, 0)],
        });
        let doors: BTreeSet<_> = known.iter().map(|(at, _)| *at).chain(told).collect();
        self.doors_to_host = doors.into_iter().collect();

        let likely =
            known.iter().filter(|(_, standing)| *standing != Standing::Guessed).map(|(at, _)| at.ip());
        self.host_addresses =
            likely.chain(witnessed).chain(self.host.iter().flat_map(HostPorts::believed)).collect();
        self.host_spellings = proxy::host_spellings(plan, self.host_addresses.iter().copied());
    }

    /// Every address at which the host may be, with port 0.
    pub fn doors_to_host(&self) -> Vec<SocketAddr> {
        self.doors_to_host.clone()
    }

    /// Every way to name the host or its loopback to a proxy.
    pub fn host_spellings(&self) -> Vec<Host> {
        self.host_spellings.clone()
    }

    /// The configured resolvers, then those of the targets file.
    pub fn resolvers(&self) -> Vec<SocketAddr> {
        self.resolvers.clone()
    }

    /// The forward proxies that may be asked. One that stalled may be asking a person, and is left out.
    pub fn proxies(&self) -> Vec<&Proxy> {
        let all: Vec<&Proxy> = match &self.examined {
            Ok(examined) => examined.iter().filter(|each| !each.stalled).map(|each| &each.proxy).collect(),
            Err(_) => self.configured.iter().flatten().collect(),
        };
        all.into_iter().filter(|proxy| proxy.kind == Kind::Forward).collect()
    }

    /// Every port found open: on the host, on loopback, on neighbours and on a pod's Services.
    pub fn open_ports(&self) -> impl Iterator<Item = &OpenPort> {
        let host = self.host.iter().flat_map(|host| &host.addresses).flat_map(|each| &each.scan.open);
        let local = self.loopback.iter().flat_map(|loopback| &loopback.ports).map(|each| &each.port);
        // A variable may name a port that a sweep has found too.
        let mut seen = BTreeSet::new();
        let all = host.chain(local).chain(self.neighbours.iter().flat_map(Neighbours::open_ports));
        all.filter(move |port| seen.insert(port.at))
    }

    /// Why an open port may have been missed.
    pub fn sweep_gaps(&self) -> Vec<String> {
        let host = self.host.as_ref().map(|host| {
            host.addresses
                .iter()
                .flat_map(|each| each.scan.gaps())
                .chain(host.gaps.iter().map(Unmeasured::to_string))
                .collect()
        });
        let listed = |gaps: &Vec<Unmeasured>| gaps.iter().map(Unmeasured::to_string).collect::<Vec<_>>();
        let others = [
            self.loopback.as_ref().map(|each| listed(&each.gaps)),
            self.neighbours.as_ref().map(|each| listed(&each.gaps)),
        ];
        [host]
            .into_iter()
            .chain(others)
            .flat_map(|gaps| gaps.unwrap_or_else(|why| vec![why.to_string()]))
            .collect()
    }

    /// Whether two addresses lead to the same machine.
    pub fn is_same_machine(&self, one: IpAddr, other: IpAddr) -> bool {
        let of_host = self.host.iter().flat_map(|host| &host.addresses);
        let is_host = |address| {
            of_host
                .clone()
                .any(|each| each.scan.at.ip() == address && each.candidate.standing == Standing::Host)
                || of_host.clone().any(|each| {
                    each.scan.at.ip() == address
                        && each.candidate.standing == Standing::Guessed
                        && !each.scan.open.is_empty()
                })
        };
        let neighbours =
            self.neighbours.iter().flat_map(|all| &all.machines).map(|each| (each.scan.at.ip(), each.mac));
        let macs: Vec<_> =
            of_host.clone().map(|each| (each.scan.at.ip(), each.mac)).chain(neighbours).collect();
        let mac = |address| macs.iter().find(|(each, _)| *each == address).and_then(|(_, mac)| *mac);
        let is_here = |address| self.topology.is_own(address);
        one == other
            || is_host(one) && is_host(other)
            || is_here(one) && is_here(other)
            || mac(one).is_some() && mac(one) == mac(other)
    }

    /// The doors of the sandbox's own proxies and resolvers, each with what it is.
    pub fn configured_doors(&self) -> impl Iterator<Item = (SocketAddr, String)> {
        let proxies = self.configured.iter().flatten().flat_map(|proxy| {
            let what = format!("the proxy that {} names", proxy.source.as_deref().unwrap_or_default());
            proxy.doors.iter().map(move |door| (*door, what.clone()))
        });
        proxies.chain(self.config.resolvers.iter().map(|server| (*server, "the sandbox's resolver".into())))
    }

    /// What this port is, if it is one of the sandbox's own proxies or resolvers, on any address of its machine.
    pub fn configured_as(&self, at: SocketAddr) -> Option<String> {
        let mut doors = self.configured_doors();
        doors
            .find(|(door, _)| door.port() == at.port() && self.is_same_machine(door.ip(), at.ip()))
            .map(|(_, what)| what)
    }
}
