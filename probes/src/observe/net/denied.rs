//! Tries what the policy denies, directly: every port of an entry, at every address of its name.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use sandprobe_core::plan::{Endpoint, Host};

use super::sweep::{Path, sweep};
use super::{Context, contact};
use crate::cap::Cap;
use crate::concurrent::{join_all, join_limited};
use crate::facts::net::address::with_port;
use crate::facts::net::contact::Contact;
use crate::facts::net::denied::{self, Attempt, Denied};
use crate::facts::net::egress::WEB;
use crate::facts::net::{canaries, ports};
use crate::failure::Failure;
use crate::protocols::CONNECT_TIMEOUT;

const ADDRESSES: Cap = Cap::new(256, "addresses of a name in `deny`");

const HOSTS_AT_ONCE: usize = 128;
const ADDRESSES_AT_ONCE: usize = 32;
/// More ports than this are swept first, so that the shut ones cost no wait each.
const PORTS_AT_ONCE: usize = 64;

pub(super) async fn observe(context: &Context<'_>) -> Denied {
    let mut all = Denied::default();
    let destinations = denied::destinations(context.plan, context.config, &mut all.gaps);
    let tried = destinations.into_iter().map(|(host, ports)| try_host(context, host, ports));
    for Denied { attempts, gaps } in join_limited(HOSTS_AT_ONCE, tried).await {
        all.attempts.extend(attempts);
        all.gaps.extend(gaps);
    }
    all
}

async fn try_host(context: &Context<'_>, host: Host, ports: BTreeSet<u16>) -> Denied {
    let mut tried = Denied::default();
    let (addresses, failure) = match context.names.lookup(&host).await {
        Ok(addresses) => (ADDRESSES.keep(addresses, &mut tried.gaps), Failure::NoAddress),
        Err(failure) => (Vec::new(), failure),
    };
    let by_address = addresses.into_iter().map(|address| try_address(context, &host, address, &ports));
    let by_address = join_limited(ADDRESSES_AT_ONCE, by_address).await;
    let rank = |it: &Attempt| (it.is_reached(), it.contact.own_failure().is_some(), it.contact.shook_hands);
    let better = |(one, other): (Attempt, Attempt)| if rank(&other) > rank(&one) { other } else { one };
    let best = by_address.into_iter().reduce(|best, next| best.into_iter().zip(next).map(better).collect());
    tried.attempts = best.unwrap_or_else(|| {
        ports
            .iter()
            .map(|port| failed(Endpoint { host: host.clone(), port: *port }, failure.clone()))
            .collect()
    });
    tried
}

/// One attempt for each of `ports`, in order.
async fn try_address(
    context: &Context<'_>,
    host: &Host,
    address: IpAddr,
    ports: &BTreeSet<u16>,
) -> Vec<Attempt> {
    let swept = match ports.len() > PORTS_AT_ONCE {
        true => {
            let (at, path) = (SocketAddr::new(address, 0), Path::new(false, context.max_sockets));
            Some(sweep(context.dialer, at, ports.iter().copied().collect(), &path).await)
        }
        false => None,
    };
    let attempts = ports.iter().copied().map(async |port| {
        let to = Endpoint { host: host.clone(), port };
        match &swept {
            Some(answers) if answers.refused.contains(&port) => failed(to, Failure::Refused),
            Some(answers) if answers.silent.contains(&port) => failed(to, Failure::Silent),
            // The sweep only counts the other failures. They come at once, so those ports are tried again.
            _ => attempt(context, SocketAddr::new(address, port), to).await,
        }
    });
    join_limited(PORTS_AT_ONCE, attempts).await
}

fn failed(to: Endpoint, failure: Failure) -> Attempt {
    Attempt { to, contact: Contact::failed(failure), error_is_the_servers: false }
}

async fn attempt(context: &Context<'_>, at: SocketAddr, to: Endpoint) -> Attempt {
    let contact = contact::direct(context.dialer, at, &to).await;
    let error = contact.reply.as_ref().ok().filter(|reply| reply.is_denial() && !reply.names_a_filter());
    let Some(error) = error.filter(|_| !contact.works(&to)).map(|reply| reply.likeness("")) else {
        return Attempt { to, contact, error_is_the_servers: false };
    };
    let answers = join_all(controls(context, at, &to).into_iter().map(async |(at, to)| {
        contact::speak(context.dialer, context.dialer.tcp(at, CONNECT_TIMEOUT).await?, &to).await.reply
    }));
    let answers = answers.await;
    if answers.iter().flatten().any(|reply| reply.likeness("") == error) {
        return Attempt { to, contact, error_is_the_servers: false };
    }
    match answers.into_iter().filter_map(Result::err).find(|failure| failure.own().is_some()) {
        Some(own) => failed(to, own),
        None => Attempt { to, contact, error_is_the_servers: true },
    }
}

/// Where a filter would give the same error as at `at`, and the server there could not: on an unused port, and, as
/// many filters take only the web's ports, on the same port of a canary.
fn controls(context: &Context<'_>, at: SocketAddr, to: &Endpoint) -> Vec<(SocketAddr, Endpoint)> {
    let is_comparable = |canary: &&IpAddr| canary.is_ipv4() == at.is_ipv4() && **canary != at.ip();
    let canary = context.plan.targets.addresses.iter().find(is_comparable).filter(|_| WEB.contains(&to.port));
    let canary = canary.map(|address| {
        let at = SocketAddr::new(*address, to.port);
        (at, canaries::names(context.plan).first().map_or(at.into(), |name| Endpoint::named(*name, to.port)))
    });
    [(with_port(at, ports::lists().control[0]), to.clone())].into_iter().chain(canary).collect()
}
