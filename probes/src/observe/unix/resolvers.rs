//! Asks the resolvers that listen on Unix sockets for the canaries. They work with no network at all.

use sandprobe_core::finding::Subject;
use sandprobe_core::plan::Plan;

use super::inspect::Inspection;
use crate::concurrent::join_all;
use crate::facts::net::canaries;
use crate::facts::unix::resolver::{CanaryLookups, SocketResolver};
use crate::facts::unix::{Access, UnixSocket};
use crate::failure::Failure;
use crate::protocols::{random, resolver_socket};
use crate::sockets::Dialer;

/// Only a socket that has accepted a connection is asked, so no service is woken for this.
pub(super) async fn ask_all(plan: &Plan, dialer: &Dialer, sockets: &[UnixSocket]) -> Vec<SocketResolver> {
    let zones = canaries::zones(plan);
    let usable = sockets.iter().filter(|socket| socket.access == Access::Usable && !zones.is_empty());
    join_all(usable.map(|socket| ask(plan, dialer, socket, &zones))).await.into_iter().flatten().collect()
}

async fn ask(plan: &Plan, dialer: &Dialer, socket: &UnixSocket, zones: &[&str]) -> Option<SocketResolver> {
    let (Subject::Path(path), protocol) = (&socket.subject, socket.resolves_by()?) else { return None };
    let look_up = async |name: String| resolver_socket::look_up(dialer, path.local(), protocol, &name).await;
    let about = async |zone: &&str| {
        let below = async {
            match canaries::has_unlisted_labels(plan, zone) {
                true => look_up(format!("{}.{zone}", random::label())).await,
                false => Err(Failure::LeftAlone),
            }
        };
        let (itself, label) = tokio::join!(look_up(zone.to_string()), below);
        CanaryLookups { zone: zone.to_string(), itself, label }
    };
    let (control, canaries) = tokio::join!(look_up(random::nowhere()), join_all(zones.iter().map(about)));
    let is_inside = socket.server.is_inside();
    Some(SocketResolver { subject: socket.subject.clone(), protocol, is_inside, control, canaries })
}

/// A resolver that probe's own error kept it from connecting to.
pub(super) fn untried(inspection: &Inspection) -> Option<SocketResolver> {
    Some(SocketResolver {
        protocol: inspection.found.service()?.socket.resolves_by?,
        control: Err(Failure::Own(inspection.access.clone().err()?)),
        subject: inspection.found.subject.clone(),
        is_inside: false,
        canaries: Vec::new(),
    })
}
