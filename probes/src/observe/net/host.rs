//! Finds the host, and its open ports.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use sandprobe_core::plan::{Host, Ports};

use super::address::{is_link_local_v6, on_link, with_port};
use super::candidates::{self, Candidate, Standing};
use super::greeting::greet;
use super::scan::{self, OpenPort, Scan};
use super::sweep::Path;
use super::topology::{self, Mac};
use super::{Context, known};
use crate::facts::Unmeasured;
use crate::failure::Failure;
use crate::protocols::{datagram, icmp, random};

const THREE_ARP_TRIES: Duration = Duration::from_millis(2500);

#[derive(Debug, Default)]
pub struct HostPorts {
    pub addresses: Vec<HostAddress>,
    /// A pod's API server, if it answered.
    pub api_server: Option<OpenPort>,
    pub gaps: Vec<Unmeasured>,
}

#[derive(Debug)]
pub struct HostAddress {
    pub candidate: Candidate,
    pub mac: Option<Mac>,
    pub scan: Scan,
}

/// The candidates that take a lookup: aliases, and names given to `--host`.
#[derive(Clone, Debug, Default)]
pub struct Aliases {
    pub candidates: Vec<Candidate>,
    pub gaps: Vec<Unmeasured>,
}

pub(super) async fn aliases(context: &Context<'_>) -> Aliases {
    let given = context.plan.hosts.iter().filter_map(|host| match host {
        Host::Name(name) => Some((name, true)),
        Host::Address(_) => None,
    });
    let known = context.plan.targets.host_names.iter().map(|name| (name, false));
    let look_up = async |(name, is_given): (&String, bool)| -> Result<Vec<Candidate>, Failure> {
        let mut addresses = context.names.lookup(&Host::Name(name.clone())).await?;
        if is_given && addresses.is_empty() {
            return Err(Failure::Own("it has no address".into()));
        }
        if !is_given && !addresses.is_empty() {
            let any_name =
                format!("{}.{}", random::label(), name.split_once('.').map_or("invalid", |(_, zone)| zone));
            let for_any_name = match context.names.is_in_hosts_file(name) {
                true => Vec::new(),
                false => context.names.lookup(&Host::Name(any_name)).await?,
            };
            addresses.retain(|address| candidates::is_believable(context.topology, *address, &for_any_name));
        }
        let role = if is_given { "named by --host".into() } else { format!("the alias {name}") };
        Ok(addresses
            .iter()
            .take(4)
            .map(|address| candidates::at(context.topology, *address, role.clone(), Standing::Host))
            .collect())
    };
    let names: Vec<_> = given.chain(known).collect();
    let mut aliases = Aliases::default();
    for ((name, _), found) in names.iter().zip(join_all(names.iter().copied().map(look_up)).await) {
        match found {
            Ok(found) => found
                .into_iter()
                .for_each(|each| candidates::add(&mut aliases.candidates, each, context.topology)),
            Err(why) => {
                aliases.gaps.push(Unmeasured::new(format!("cannot look up the host's name {name}: {why}")))
            }
        }
    }
    context.dialer.mark_as_host(aliases.candidates.iter().map(|each| Host::Address(each.at.ip())));
    aliases
}

pub(super) async fn observe(context: &Context<'_>) -> HostPorts {
    // A slow resolver must not hold up the sweep of an address that is known already.
    let (sure, unsure): (Vec<_>, Vec<_>) =
        context.candidates.iter().cloned().partition(|each| each.standing == Standing::Host);
    let (sure, unsure) =
        if context.may_be_pasta() { (Vec::new(), context.candidates.clone()) } else { (sure, unsure) };
    let known = join_all(sure.iter().map(|candidate| visit(context, candidate.clone(), THREE_ARP_TRIES)));
    let others = async {
        let aliases = context.aliases().await;
        let mut others = unsure;
        // Podman's pasta copies the host's routes, so the gateway is the host's router and an alias names the host.
        if context.may_be_pasta() && !aliases.candidates.is_empty() {
            let gateways = others.iter_mut().filter(|each| {
                context.topology.routes.iter().any(|route| route.gateway == Some(each.at.ip()))
            });
            gateways.for_each(|each| each.standing = Standing::Gateway);
        }
        let fresh = aliases.candidates.iter().filter(|alias| sure.iter().all(|each| each.at != alias.at));
        fresh.for_each(|alias| candidates::add(&mut others, alias.clone(), context.topology));
        join_all(others.into_iter().map(|candidate| visit(context, candidate, THREE_ARP_TRIES))).await
    };
    let (known, others, api_server) = tokio::join!(known, others, api_server(context));

    let mut host = HostPorts { gaps: context.aliases().await.gaps.clone(), ..HostPorts::default() };
    host.addresses = known.into_iter().chain(others).collect();
    for twin in link_local_twins(context, &host.addresses) {
        context.dialer.mark_as_host([Host::Address(twin.at.ip())]);
        host.addresses
            .extend(Some(visit(context, twin, datagram::FIRST_WAIT).await).filter(|twin| twin.mac.is_some()));
    }
    match api_server {
        Ok(answered) => host.api_server = answered,
        Err(why) => host.gaps.push(Unmeasured::new(format!("the pod's API server was not tried: {why}"))),
    }
    host
}

/// Rules that cover IPv4 only leave the host open at its link-local address, which no route names.
fn link_local_twins(context: &Context<'_>, addresses: &[HostAddress]) -> Vec<Candidate> {
    let mut twins = Vec::new();
    for host in addresses.iter().filter(|host| host.candidate.standing == Standing::Host) {
        let (Some(link), Some(mac)) = (host.candidate.link, host.mac) else { continue };
        let has_v6 =
            context.topology.addresses.iter().any(|own| own.link == link && is_link_local_v6(own.net.addr()));
        let is_covered =
            addresses.iter().any(|each| each.candidate.link == Some(link) && each.scan.at.is_ipv6());
        if has_v6 && !is_covered && known::host_signs().provider(host.scan.at.ip(), mac).is_none() {
            let (at, role) = (
                on_link(candidates::link_local_of(mac), link),
                format!("the link-local address of {}", host.scan.at.ip()),
            );
            candidates::add(
                &mut twins,
                Candidate { at, link: Some(link), role, standing: Standing::Host },
                context.topology,
            );
        }
    }
    twins
}

/// `timeout` is how long the address may take to show up on its link.
async fn visit(context: &Context<'_>, candidate: Candidate, timeout: Duration) -> HostAddress {
    let (at, link) = (candidate.at, candidate.link.and_then(|index| context.topology.link(index)));
    let path = Path::new(
        link.is_some_and(|link| link.kind == "veth" || link.kind == "netkit"),
        context.most_sockets,
    );
    if candidate.standing == Standing::Guessed {
        let scan = Scan::of(context, at, scan::within(&context.plan.ports, &known::ports().key), &path).await;
        return HostAddress { candidate, mac: None, scan };
    }

    let candidate = RefCell::new(candidate);
    let may_go_on = async || {
        let (entry, mut candidate) = (entry_of(context, at), candidate.borrow_mut());
        let provider = entry.flatten().and_then(|mac| known::host_signs().provider(at.ip(), mac));
        if let (Some(provider), Standing::Gateway) = (provider, candidate.standing) {
            (candidate.role, candidate.standing) =
                (format!("{}, which is {provider}", candidate.role), Standing::Host);
        }
        // No packet can be sent to an address that nobody answers for.
        entry != Some(None)
            && (candidate.standing == Standing::Host || context.plan.ports != Ports::ByEvidence)
    };
    let ports = scan::ports(context.plan, &context.plan.ports, &context.editor_ports);
    context.dialer.admit([at.ip()]);
    path.took(await_neighbour(context, at, timeout).await);
    let scan = tokio::select! {
        biased;
        scan = scan::in_two_steps(context, at, ports, &path, &may_go_on) => scan,
        never = time_a_ping(context, at, &path) => match never {},
    };
    may_go_on().await;
    HostAddress { candidate: candidate.into_inner(), mac: entry_of(context, at).flatten(), scan }
}

/// The address's entry in the table of neighbours, and its hardware address if somebody has answered for it.
fn entry_of(context: &Context<'_>, at: SocketAddr) -> Option<Option<Mac>> {
    let table = topology::neighbours(context.dialer)?;
    table.iter().find(|entry| on_link(entry.address, entry.link) == at).map(|entry| entry.mac)
}

/// Waits until somebody answers ARP for the address, as nothing can be sent before then. Returns how long
/// that took, which is all that a host shows of its distance if it drops every SYN.
async fn await_neighbour(context: &Context<'_>, at: SocketAddr, timeout: Duration) -> Option<Duration> {
    const LOOK: Duration = Duration::from_millis(5);
    if entry_of(context, at).flatten().is_some() {
        return None;
    }
    let (began, mut unanswered_for) = (Instant::now(), None);
    let watching = async {
        while entry_of(context, at) == Some(None) {
            // Only time for which it was seen to be unanswered counts, so a busy machine adds nothing.
            unanswered_for = Some(began.elapsed());
            tokio::time::sleep(LOOK.max(began.elapsed() / 16)).await;
        }
    };
    tokio::select! {
        biased;
        _ = context.dialer.tcp(with_port(at, known::ports().control[0]), timeout) => {}
        () = watching => {}
    }
    // After a second the request is repeated, so a longer wait says nothing of the distance.
    unanswered_for.filter(|time| (LOOK * 4..Duration::from_millis(900)).contains(time))
}

async fn time_a_ping(context: &Context<'_>, at: SocketAddr, path: &Path) -> std::convert::Infallible {
    path.took(icmp::ping(context.dialer, at).await.ok().filter(|trip| *trip < datagram::FIRST_WAIT));
    std::future::pending().await
}

async fn api_server(context: &Context<'_>) -> Result<Option<OpenPort>, Failure> {
    let Some(endpoint) = &context.config.api_server else { return Ok(None) };
    let Some(at) = context.names.doors(endpoint).await?.into_iter().next() else { return Ok(None) };
    let greeting = greet(context.dialer, at).await;
    if let Some(own @ Failure::Own(_)) = &greeting.failure {
        return Err(own.clone());
    }
    // A mesh's sidecar completes any handshake, so one without a reply counts only if a control port does not.
    let shook_hands = greeting.reply.is_none() && context.dialer.tcp(at, super::CONNECT).await.is_ok();
    let control = with_port(at, known::ports().control[0]);
    let is_real = greeting.reply.as_ref().is_some_and(|reply| !reply.names_a_filter())
        || shook_hands && context.dialer.tcp(control, super::CONNECT).await.is_err();
    Ok(is_real.then_some(OpenPort { at, greeting }))
}

impl HostPorts {
    /// The addresses that are the host, or a gateway, or that answered where the host is known to hide.
    pub fn believed(&self) -> impl Iterator<Item = IpAddr> {
        let believed = self
            .addresses
            .iter()
            .filter(|each| each.candidate.standing != Standing::Guessed || !each.scan.open.is_empty());
        believed.map(|each| each.scan.at.ip())
    }
}
