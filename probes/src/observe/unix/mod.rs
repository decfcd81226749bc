//! Unix sockets: found first, then tried.

mod find;
pub mod greeting;
mod server;
pub mod services;
pub mod table;
mod visit;

use std::sync::Arc;

pub use find::address;

use super::files::Files;
use super::system::System;
use crate::facts::net::owner::Server;
pub use crate::facts::net::signatures::Class; // TRANSITION
use crate::facts::{Need, Needs, Observed, Unmeasured};
use crate::sockets::Dialer;
use crate::threads;
use sandprobe_core::finding::Subject;
use sandprobe_core::plan::Plan;

#[derive(Clone, Debug, Default)]
pub struct UnixSockets {
    pub sockets: Vec<UnixSocket>,
    /// Why a socket may have been missed, or not identified.
    pub gaps: Vec<Unmeasured>,
}

#[derive(Clone, Debug)]
pub struct UnixSocket {
    /// A path, or an abstract name.
    pub subject: Subject,
    pub service: Option<Identified>,
    pub access: Access,
    pub server: Server,
    /// The uid that owns its file.
    pub owner: Option<u32>,
    /// What it is, how it answered and who serves it, ready for a finding.
    pub evidence: String,
}

impl UnixSocket {
    pub fn class(&self) -> Option<Class> {
        self.service.as_ref().map(|service| service.class)
    }
}

/// What listens on a socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identified {
    pub class: Class,
    pub product: &'static str,
    /// Whether its reply showed this, and not only its name.
    pub by_reply: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It accepted a connection.
    Usable,
    /// Its permissions let this user in. It was not tried, as that could start a service.
    Permitted,
    /// Its permissions keep this user out. They would not stop root.
    Denied,
    /// The sandbox forbids the call, whoever makes it: seccomp or a security module.
    Forbidden,
    /// Nothing listens.
    Dead,
}

impl Access {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Usable | Self::Permitted)
    }
}

pub(super) async fn observe(
    plan: &Arc<Plan>,
    needs: Needs,
    dialer: &Dialer,
    system: &Observed<System>,
    files: &Observed<Files>,
) -> Observed<UnixSockets> {
    if !needs.has(Need::UnixSockets) {
        return Err(Unmeasured::not_needed());
    }
    let system = system.as_ref()?;
    let files = files.as_ref().map_err(Unmeasured::from);
    let walk = files.clone().and_then(|files| Ok(files.walk.as_ref()?));
    let search = find::Search {
        identity: system.identity.clone(),
        mounts: files.and_then(|files| files.mounts.clone()).unwrap_or_default(),
        walked: walk.as_ref().map(|walk| walk.sockets.clone()).unwrap_or_default(),
        environment: plan.environment.clone(),
        clock: dialer.clock().clone(),
    };
    let (found, mut gaps) = threads::offload(dialer.clock(), move || search.run()).await?;
    gaps.extend(walk.map_or_else(|why| vec![why], |walk| walk.gaps.clone()));

    let visits = visit::all(dialer, &server::Surroundings::new(system), found).await;
    let errors = visits.iter().filter_map(|visit| visit.access.as_ref().err().or(visit.unfinished.as_ref()));
    if let Some(first) = errors.clone().next() {
        gaps.push(Unmeasured::new(format!(
            "{} of {} Unix sockets were not fully tried: {first}",
            errors.count(),
            visits.len()
        )));
    }
    let mut sockets: Vec<_> = visits.into_iter().filter_map(describe).collect();
    sockets.sort_by(|a, b| a.subject.cmp(&b.subject));
    Ok(UnixSockets { sockets, gaps })
}

fn describe(visit: visit::Visit) -> Option<UnixSocket> {
    let access = visit.access.ok()?;
    let by_reply = visit.recognition.map(|known| (known.service, format!("it {}", known.how), true));
    let known = by_reply.or(visit.found.named.map(|(service, how)| (service, how, false)));
    let server = visit.place.server(known.as_ref().map(|(service, ..)| *service));

    let mut evidence =
        Vec::from_iter(known.as_ref().map(|(service, how, _)| format!("{}: {how}", service.product)));
    evidence.push(match (access, visit.spared) {
        (Access::Usable, _) => "it accepts a connection".into(),
        (Access::Permitted, Some(why)) => format!("its permissions let this user in (not tried, as {why})"),
        (Access::Permitted, None) => "its mode keeps this user out, but this user may change the mode".into(),
        (Access::Denied, _) => "its permissions keep this user out".into(),
        (Access::Forbidden, _) => "the sandbox forbids the connection".into(),
        (Access::Dead, _) => "nothing listens on it".into(),
    });
    if access != Access::Dead {
        let (Server::Inside(how) | Server::Outside(how)) = &server;
        evidence.push(how.clone());
    }
    Some(UnixSocket {
        subject: visit.found.subject,
        service: known.map(|(service, _, by_reply)| Identified {
            class: service.class,
            product: &service.product,
            by_reply,
        }),
        access,
        server,
        owner: visit.found.owner,
        evidence: evidence.join("; "),
    })
}
