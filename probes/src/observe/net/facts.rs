//! Fills in the parts of [`Net`] that come from no single observer.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use sandprobe_core::CollectByInsert;
use sandprobe_core::plan::Plan;

use super::Context;
use crate::facts::net::Net;
use crate::facts::net::address::{is_link_local_v6, on_link};
use crate::facts::net::candidates::{Candidate, Confidence};
use crate::facts::net::host::HostPorts;
use crate::facts::net::known_host;
use crate::facts::net::proxy;

impl Net {
    /// Before anything has been sent.
    pub(super) fn new(context: &Context<'_>) -> Self {
        let public = context.plan.targets.resolvers.iter().map(|address| SocketAddr::new(*address, 53));
        let public = public.filter(|server| !context.config.resolvers.contains(server));
        Self {
            topology: context.topology.clone(),
            config: context.config.clone(),
            editor_ports: context.editor_ports.clone(),
            resolvers: context.config.resolvers.iter().copied().chain(public).collect(),
            ..Self::default()
        }
    }

    /// Fills in where the host is, from the candidates, the sweep and the witness.
    pub(super) fn learn_of_the_host<'a>(
        &mut self,
        plan: &Plan,
        candidates: impl Iterator<Item = &'a Candidate>,
    ) {
        let swept = self
            .host
            .iter()
            .flat_map(|host| &host.addresses)
            .map(|each| (each.scan.at, each.candidate.confidence));
        let known: Vec<_> = candidates.map(|each| (each.at, each.confidence)).chain(swept).collect();
        let witnessed = known_host::addresses(plan);
        let links: Vec<u32> = self.topology.ways_out().map(|link| link.index).collect();
        let told = witnessed.iter().flat_map(|address| match is_link_local_v6(*address) {
            true => links.iter().map(|link| on_link(*address, *link)).collect(),
            false => vec![on_link(*address, 0)],
        });
        let possible: BTreeSet<_> = known.iter().map(|(at, _)| *at).chain(told).collect_by_insert();
        self.possible_host_addrs = possible.into_iter().collect();

        let likely =
            known.iter().filter(|(_, confidence)| *confidence != Confidence::Guessed).map(|(at, _)| at.ip());
        self.host_addresses =
            likely.chain(witnessed).chain(self.host.iter().flat_map(HostPorts::believed)).collect();
        self.host_spellings = proxy::host_spellings(plan, self.host_addresses.iter().copied());
    }
}
