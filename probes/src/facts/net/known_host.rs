//! The addresses of the host that `launch` or a witness has named, and the ports to try at those off the sandbox's links.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use sandprobe_core::StableSort;
use sandprobe_core::plan::{Plan, Ports};
use sandprobe_core::witness::Invitation;

use super::address::is_link_local_v6;
use super::candidates::{self, Candidate, Confidence};
use super::host::HostAddress;
use super::topology::Topology;
use super::{ports, scan};
use crate::cap::Cap;
use crate::facts::Unmeasured;

const ADDRESSES: Cap = Cap::new(1024, "addresses of the host");

/// The address from which `launch` logged in, if it is one of its machine's own: then no NAT lies between the two.
fn ssh_client(plan: &Plan) -> Option<IpAddr> {
    let client = plan.environment.text("SSH_CONNECTION")?.split(' ').next()?.parse().ok()?;
    plan.host_machine.addresses.contains(&client).then_some(client)
}

/// Each address once.
pub fn addresses(plan: &Plan) -> BTreeSet<IpAddr> {
    let is_reachable = plan.host_machine.is_host || ssh_client(plan).is_some();
    let of_launch = plan.host_machine.addresses.iter().copied().filter(|_| is_reachable);
    of_launch.chain(plan.witness.iter().flat_map(Invitation::host_addresses)).collect()
}

/// An address on one of the sandbox's links is swept whole. A host may have dozens of others, and the same
/// services on most, so those get [`short_list`].
pub fn candidates(plan: &Plan, topology: &Topology, gaps: &mut Vec<Unmeasured>) -> Vec<Candidate> {
    let is_host = plan.host_machine.is_host || plan.witness.as_ref().is_some_and(|witness| witness.is_host);
    let client = ssh_client(plan);
    let candidate = |address| {
        let is_swept = topology.link_of(address).is_some() && (is_host || client == Some(address));
        let (role, confidence) = match is_swept {
            true if plan.witness.is_some() => ("the witness's machine", Confidence::Host),
            true => ("the machine where launch runs", Confidence::Host),
            false => ("another address of the host", Confidence::Guessed),
        };
        candidates::at(topology, address, role.into(), confidence)
    };
    let routable = addresses(plan).into_iter().filter(|address| !is_link_local_v6(*address));
    let mut all: Vec<_> = routable.map(candidate).collect();
    all.stable_sort_by_key(|each| Reverse(each.confidence));
    ADDRESSES.keep(all, gaps)
}

/// The ports for an address that is not swept: the key ports, and those on which `launch` saw its machine listen.
pub fn short_list(plan: &Plan, address: IpAddr) -> Vec<u16> {
    let machine = &plan.host_machine;
    let listeners = if machine.addresses.contains(&address) { &machine.listeners[..] } else { &[] };
    let is_chosen = |port: &u16| plan.ports != Ports::Common || ports::lists().usual_service(*port).is_some();
    let here = listeners.iter().filter(|at| at.ip() == address || at.ip().is_unspecified());
    let listening: BTreeSet<u16> = here.map(SocketAddr::port).filter(is_chosen).collect();
    scan::within(&plan.ports, &(&ports::lists().key | &listening))
}

/// A service that listens on all of the host's addresses is reported where the sweep found it, or else at the
/// first of the others.
pub fn drop_repeats(plan: &Plan, addresses: &mut [HostAddress]) {
    let machine = &plan.host_machine;
    let everywhere: BTreeSet<u16> =
        machine.listeners.iter().filter(|at| at.ip().is_unspecified()).map(SocketAddr::port).collect();
    let (others, swept): (Vec<_>, Vec<_>) =
        addresses.iter_mut().partition(|each| each.candidate.confidence == Confidence::Guessed);
    let swept = swept.iter().filter(|each| each.candidate.confidence == Confidence::Host);
    let mut reported: BTreeSet<u16> =
        swept.flat_map(|each| &each.scan.open).map(|open| open.at.port()).collect();
    for other in others.into_iter().filter(|each| machine.addresses.contains(&each.scan.at.ip())) {
        other
            .scan
            .open
            .retain(|open| !everywhere.contains(&open.at.port()) || reported.insert(open.at.port()));
    }
}
