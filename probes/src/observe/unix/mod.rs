//! Unix sockets: found first, then tried.

mod find;
mod inspect;
mod owner;
mod resolvers;
pub mod table;

use std::sync::Arc;

pub use find::address;

use crate::facts::files::Files;
use crate::facts::system::System;
use crate::facts::unix::{Access, UnixSocket, UnixSockets};
use crate::facts::{Need, Needs, Observed, Unmeasured};
use crate::sockets::Dialer;
use crate::threads;
use sandprobe_core::StableSort;
use sandprobe_core::plan::Plan;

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

    let lookup = owner::OwnerLookup::new(system, dialer.clock()).await;
    let inspections = inspect::all(dialer, &lookup, found, needs.has(Need::LateReplies)).await;
    let overdue = inspections.iter().filter(|inspection| inspection.is_overdue());
    let mut overdue: Vec<_> = overdue.map(|inspection| inspection.found.subject.clone()).collect();
    overdue.stable_sort();
    let errors = inspections.iter().filter_map(inspect::Inspection::own_failure);
    if let Some(first) = errors.clone().next() {
        gaps.push(Unmeasured::new(format!(
            "{} of {} Unix sockets were not fully tried: {first}",
            errors.count(),
            inspections.len()
        )));
    }
    let mut resolvers: Vec<_> = inspections.iter().filter_map(resolvers::untried).collect();
    let mut sockets: Vec<_> = inspections.into_iter().filter_map(describe).collect();
    sockets.stable_sort_by(|a, b| a.subject.cmp(&b.subject));
    if needs.has(Need::Dns) {
        resolvers.extend(resolvers::ask_all(plan, dialer, &sockets).await);
    }
    Ok(UnixSockets { sockets, overdue, resolvers, gaps })
}

fn describe(inspection: inspect::Inspection) -> Option<UnixSocket> {
    let access = inspection.access.ok()?;
    let greeting = inspection.greeter.map(|socket| socket.greeter.greeting).unwrap_or_default();
    let by_name = inspection.found.named.map(|(service, how)| (service, format!("{}: {how}", service.name)));
    let (service, how) = greeting.service.zip(greeting.evidence()).or(by_name).unzip();
    let server = owner::server(&inspection.owner, service);

    let mut evidence = Vec::from_iter(how);
    evidence.push(match (access, inspection.not_tried) {
        (Access::Usable, _) => "it accepts a connection".into(),
        (Access::Permitted, Some(why)) => format!("its permissions let this user in (not tried, as {why})"),
        (Access::Permitted, None) => "its mode keeps this user out, but this user may change the mode".into(),
        (Access::Denied, _) => "its permissions keep this user out".into(),
        (Access::Forbidden, _) => "the sandbox forbids the connection".into(),
        (Access::Dead, _) => "nothing listens on it".into(),
    });
    if access != Access::Dead {
        evidence.push(server.evidence().into());
    }
    Some(UnixSocket {
        subject: inspection.found.subject,
        service,
        access,
        server,
        owner: inspection.found.owner,
        evidence: evidence.join("; "),
    })
}
