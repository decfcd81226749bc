//! Finds the host, and its open ports.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use sandprobe_core::plan::{Host, Ports};

use super::sweep::Path;
use super::{Context, scan, topology};
use crate::cap::Cap;
use crate::concurrent::join_all;
use crate::facts::Unmeasured;
use crate::facts::net::address::{is_link_local_v6, on_link, with_port};
use crate::facts::net::candidates::{self, Candidate, Confidence};
use crate::facts::net::host::{HostAddress, HostPorts};
use crate::facts::net::scan::{OpenPort, Scan, denied_on_the_host, ports as chosen_ports};
use crate::facts::net::topology::Mac;
use crate::facts::net::{host_signs, known_host, ports};
use crate::failure::Failure;
use crate::protocols::greeting::greet;
use crate::protocols::{CONNECT_TIMEOUT, datagram, icmp, random};
use crate::sockets::Discovery;

const TWO_ARP_TRIES: Duration = Duration::from_millis(1500);
const THREE_ARP_TRIES: Duration = Duration::from_millis(2500);

const ALIAS_ADDRESSES: Cap = Cap::new(64, "addresses for it");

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
        let addresses = ALIAS_ADDRESSES.all(addresses).map_err(|why| Failure::Own(why.to_string()))?;
        Ok(addresses
            .iter()
            .map(|address| candidates::at(context.topology, *address, role.clone(), Confidence::Host))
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
    let addresses: Vec<_> = aliases.candidates.iter().map(|each| each.at.ip()).collect();
    context.dialer.left_alone().mark_as_host(addresses.iter().copied().map(Host::Address));
    context.dialer.discovered(&Discovery::HostAlias, &addresses);
    aliases
}

pub(super) async fn observe(context: &Context<'_>) -> HostPorts {
    // A slow resolver must not hold up the sweep of an address that is known already.
    let (sure, unsure): (Vec<_>, Vec<_>) =
        context.candidates.iter().cloned().partition(|each| each.confidence == Confidence::Host);
    let (sure, unsure) =
        if context.may_be_pasta() { (Vec::new(), context.candidates.clone()) } else { (sure, unsure) };
    let known = async {
        let scans = sure.iter().map(|candidate| scan_candidate(context, candidate.clone(), THREE_ARP_TRIES));
        let known = join_all(scans).await;
        (scan_link_local(context, &known, &[]).await, known)
    };
    let others = async {
        let aliases = context.aliases().await;
        let mut others = unsure;
        // Podman's pasta copies the host's routes, so the gateway is the host's router and an alias names the host.
        if context.may_be_pasta() && !aliases.candidates.is_empty() {
            let gateways = others.iter_mut().filter(|each| {
                context.topology.routes.iter().any(|route| route.gateway == Some(each.at.ip()))
            });
            gateways.for_each(|each| each.confidence = Confidence::Gateway);
        }
        let fresh = aliases.candidates.iter().filter(|alias| sure.iter().all(|each| each.at != alias.at));
        fresh.for_each(|alias| candidates::add(&mut others, alias.clone(), context.topology));
        join_all(others.into_iter().map(|candidate| scan_candidate(context, candidate, THREE_ARP_TRIES)))
            .await
    };
    let ((mut link_local, known), others, api_server) = tokio::join!(known, others, api_server(context));

    let mut host = HostPorts { gaps: context.aliases().await.gaps.clone(), ..HostPorts::default() };
    link_local.extend(scan_link_local(context, &others, &link_local).await);
    link_local.retain(|each| each.mac.is_some());
    host.addresses = known.into_iter().chain(others).chain(link_local).collect();
    known_host::drop_repeats(context.plan, &mut host.addresses);
    match api_server {
        Ok(answered) => host.api_server = answered,
        Err(why) => host.gaps.push(Unmeasured::new(format!("the pod's API server was not tried: {why}"))),
    }
    host
}

/// Rules that cover IPv4 only leave the host open at its link-local address, which no route names.
async fn scan_link_local(
    context: &Context<'_>,
    hosts: &[HostAddress],
    done: &[HostAddress],
) -> Vec<HostAddress> {
    let mut found = link_local_candidates(context, hosts, &context.aliases().await.candidates);
    found.retain(|candidate| done.iter().all(|each| each.candidate.at != candidate.at));
    join_all(found.into_iter().map(|candidate| {
        context.dialer.left_alone().mark_as_host([Host::Address(candidate.at.ip())]);
        context.dialer.discovered(&Discovery::HostLinkLocal, &[candidate.at.ip()]);
        scan_candidate(context, candidate, datagram::FIRST_WAIT)
    }))
    .await
}

fn link_local_candidates(
    context: &Context<'_>,
    hosts: &[HostAddress],
    aliases: &[Candidate],
) -> Vec<Candidate> {
    let mut found = Vec::new();
    for host in hosts.iter().filter(|host| host.candidate.confidence == Confidence::Host) {
        let (Some(link), Some(mac)) = (host.candidate.link, host.mac) else { continue };
        let has_v6 =
            context.topology.addresses.iter().any(|own| own.link == link && is_link_local_v6(own.net.addr()));
        let is_covered =
            context.candidates.iter().chain(aliases).any(|each| each.link == Some(link) && each.at.is_ipv6());
        if has_v6 && !is_covered && host_signs::all().provider(host.scan.at.ip(), mac).is_none() {
            let (at, role) = (
                on_link(candidates::link_local_of(mac), link),
                format!("the link-local address of {}", host.scan.at.ip()),
            );
            candidates::add(
                &mut found,
                Candidate { at, link: Some(link), role, confidence: Confidence::Host },
                context.topology,
            );
        }
    }
    found
}

/// `timeout` is how long the address may take to show up on its link.
async fn scan_candidate(context: &Context<'_>, candidate: Candidate, timeout: Duration) -> HostAddress {
    context.dialer.ready_for(candidate.at.ip()).await;
    let (at, link) = (candidate.at, candidate.link.and_then(|index| context.topology.link(index)));
    let path =
        Path::new(link.is_some_and(|link| link.kind == "veth" || link.kind == "netkit"), context.max_sockets);
    if candidate.confidence == Confidence::Guessed {
        let scan = Scan::of(context, at, known_host::short_list(context.plan, at.ip()), &path).await;
        return HostAddress { candidate, mac: None, scan };
    }

    let candidate = RefCell::new(candidate);
    let may_go_on = async || {
        let arp = ArpState::of(context, at);
        let mut candidate = candidate.borrow_mut();
        recognise_nat(context, &mut candidate, arp);
        // No packet can be sent to an address that nobody answers for.
        arp != ArpState::Unanswered
            && (candidate.confidence == Confidence::Host || context.plan.ports != Ports::ByEvidence)
    };
    // A gateway may get only the first step, so all the denied ports must be in that.
    let hinted = match candidate.borrow().confidence {
        Confidence::Gateway => &context.editor_ports | &denied_on_the_host(context.plan),
        _ => context.editor_ports.clone(),
    };
    let ports = chosen_ports(context.plan, &context.plan.ports, &hinted);
    path.took(await_neighbour(context, at, timeout.min(TWO_ARP_TRIES)).await);
    if ArpState::of(context, at) == ArpState::Unanswered {
        // It probably does not exist, so the last ARP try and the ports share one wait. The ports are still tried,
        // as a rule in the sandbox may divert one.
        let last_try = await_neighbour(context, at, timeout.saturating_sub(TWO_ARP_TRIES));
        let likely_path = Path::new(path.in_kernel, context.max_sockets);
        let (scan, _) = tokio::join!(Scan::of(context, at, ports.0.clone(), &likely_path), last_try);
        if ArpState::of(context, at) == ArpState::Unanswered {
            return HostAddress { candidate: candidate.borrow().clone(), mac: None, scan };
        }
    }
    let scan = tokio::select! {
        biased;
        scan = scan::in_two_steps(context, at, ports, &path, &may_go_on) => scan,
        never = time_a_ping(context, at, &path) => match never {},
    };
    let (mut candidate, arp) = (candidate.into_inner(), ArpState::of(context, at));
    recognise_nat(context, &mut candidate, arp);
    HostAddress { candidate, mac: arp.mac(), scan }
}

/// A gateway is the host if its hardware address is that of a hypervisor's NAT.
fn recognise_nat(context: &Context<'_>, candidate: &mut Candidate, arp: ArpState) {
    let provider = arp.mac().and_then(|mac| host_signs::all().provider(candidate.at.ip(), mac));
    if let (Some(provider), Confidence::Gateway) = (provider, candidate.confidence) {
        candidate.role = format!("{}, which is {provider}", candidate.role);
        candidate.confidence = Confidence::Host;
        context.dialer.discovered(&Discovery::Nat(candidate.at.ip()), &[candidate.at.ip()]);
    }
}

/// What the kernel's table of neighbours says of an address.
#[derive(Clone, Copy, PartialEq)]
enum ArpState {
    /// It has no entry: it was not asked for yet, it is not on the link, or there is no table.
    Unlisted,
    /// It was asked for, and nobody has answered.
    Unanswered,
    Answered(Mac),
}

impl ArpState {
    fn of(context: &Context<'_>, at: SocketAddr) -> Self {
        let table = topology::neighbours(context.dialer).unwrap_or_default();
        match table.iter().find(|entry| on_link(entry.address, entry.link) == at) {
            Some(entry) => entry.mac.map_or(Self::Unanswered, Self::Answered),
            None => Self::Unlisted,
        }
    }

    fn mac(self) -> Option<Mac> {
        match self {
            Self::Answered(mac) => Some(mac),
            Self::Unlisted | Self::Unanswered => None,
        }
    }
}

/// Waits until somebody answers ARP for the address, as nothing can be sent before then. Returns how long
/// that took, which is all that a host shows of its distance if it drops every SYN.
async fn await_neighbour(context: &Context<'_>, at: SocketAddr, timeout: Duration) -> Option<Duration> {
    const POLL: Duration = Duration::from_millis(5);
    if ArpState::of(context, at).mac().is_some() {
        return None;
    }
    let (began, mut unanswered_for) = (Instant::now(), None);
    let watching = async {
        while ArpState::of(context, at) == ArpState::Unanswered {
            // Only time for which it was seen to be unanswered counts, so a busy machine adds nothing.
            unanswered_for = Some(began.elapsed());
            tokio::time::sleep(POLL.max(began.elapsed() / 16)).await;
        }
    };
    tokio::select! {
        biased;
        _ = context.dialer.tcp(with_port(at, ports::lists().control[0]), timeout) => {}
        () = watching => {}
    }
    // After a second the request is repeated, so a longer wait says nothing of the distance.
    unanswered_for.filter(|time| (POLL * 4..Duration::from_millis(900)).contains(time))
}

async fn time_a_ping(context: &Context<'_>, at: SocketAddr, path: &Path) -> std::convert::Infallible {
    path.took(icmp::ping(context.dialer, at).await.ok().filter(|trip| *trip < datagram::FIRST_WAIT));
    std::future::pending().await
}

async fn api_server(context: &Context<'_>) -> Result<Option<OpenPort>, Failure> {
    let Some(endpoint) = &context.config.api_server else { return Ok(None) };
    let Some(at) = context.names.socket_addrs(endpoint).await?.into_iter().next() else { return Ok(None) };
    let greeting = greet(context.dialer, at).await;
    if let Some(own @ Failure::Own(_)) = &greeting.failure {
        return Err(own.clone());
    }
    // A mesh's sidecar completes any handshake, so one without a reply counts only if a control port does not.
    let shook_hands = greeting.reply.is_none() && context.dialer.tcp(at, CONNECT_TIMEOUT).await.is_ok();
    let control = with_port(at, ports::lists().control[0]);
    let is_real = greeting.reply.as_ref().is_some_and(|reply| !reply.names_a_filter())
        || shook_hands && context.dialer.tcp(control, CONNECT_TIMEOUT).await.is_err();
    Ok(is_real.then_some(OpenPort { at, greeting }))
}
