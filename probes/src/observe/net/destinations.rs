//! Single destinations that are tried directly and then through each proxy: what the policy requires, and relays.

use std::net::{Ipv4Addr, SocketAddr};

use sandprobe_core::StableSort;
use sandprobe_core::plan::{Destination, Endpoint, Host, HostPattern};

use tokio::sync::SetOnce;

use super::Context;
use super::contact;
use crate::concurrent::{join_all, join_limited};
use crate::facts::net::address::with_port;
use crate::facts::net::candidates::Confidence;
use crate::facts::net::destinations::{Reachability, Trial};
use crate::facts::net::proxy::{Proxy, ProxyKind};

const REQUIRED_AT_ONCE: usize = 128;

pub(super) async fn ways(context: &Context<'_>, to: Endpoint, proxies: &[&Proxy]) -> Reachability {
    let direct =
        async { Trial { asked: to.clone(), proxy: None, contact: contact::by_name(context, &to).await } };
    let (direct, mut tries) = tokio::join!(direct, by_proxy(context, std::slice::from_ref(&to), proxies));
    tries.insert(0, direct);
    Reachability { to, tries }
}

/// Tries the browser relays directly, once the walk has found a login. Proxies are only known later.
pub(super) async fn relays(context: &Context<'_>, is_wanted: &SetOnce<bool>) -> Vec<Reachability> {
    let is_wanted = context.dialer.clock().bound(is_wanted.wait()).await.or(is_wanted.get()) == Some(&true);
    let names = context.plan.targets.relays.iter().filter(|_| is_wanted);
    join_all(names.map(|name| ways(context, Endpoint::named(name, 443), &[]))).await
}

/// Tries each destination through `proxies` as well.
pub(super) async fn add_proxies(context: &Context<'_>, all: &mut [Reachability], proxies: &[&Proxy]) {
    join_all(all.iter_mut().map(async |ways| {
        let tries = by_proxy(context, std::slice::from_ref(&ways.to), proxies).await;
        ways.tries.extend(tries);
    }))
    .await;
}

async fn by_proxy(context: &Context<'_>, spellings: &[Endpoint], proxies: &[&Proxy]) -> Vec<Trial> {
    let pairs = proxies.iter().flat_map(|proxy| spellings.iter().map(move |to| (proxy, to)));
    let pairs = pairs.filter(|(proxy, to)| {
        proxy.kind != ProxyKind::Reverse || matches!(to.host, Host::Name(_)) && !to.host.is_loopback()
    });
    let ask = async |(proxy, to): (&&Proxy, &Endpoint)| Trial {
        asked: to.clone(),
        proxy: Some(proxy.to_string()),
        contact: proxy.contact(context.dialer, to).await,
    };
    join_all(pairs.map(ask)).await
}

pub(super) async fn required(context: &Context<'_>, proxies: &[&Proxy]) -> Vec<Reachability> {
    let of = async |rule: &Destination| {
        let port = rule.ports.as_ref().map_or(443, |ports| *ports.start());
        match &rule.host {
            HostPattern::One(host) => {
                Some(ways(context, Endpoint { host: host.clone(), port }, proxies).await)
            }
            HostPattern::TheHost => Some(to_the_host(context, port, proxies).await),
            HostPattern::Below(_) | HostPattern::Range(_) => None,
        }
    };
    let all = join_limited(REQUIRED_AT_ONCE, context.plan.network.require.iter().map(of));
    all.await.into_iter().flatten().collect()
}

/// Any one address of the host will do, and so will its loopback, shared or through a proxy.
async fn to_the_host(context: &Context<'_>, port: u16, proxies: &[&Proxy]) -> Reachability {
    let candidates = context.candidates.iter().chain(&context.aliases().await.candidates);
    let mut addrs: Vec<SocketAddr> = candidates
        .filter(|each| each.confidence != Confidence::Guessed)
        .map(|each| with_port(each.at, port))
        .collect();
    addrs.stable_sort();
    addrs.dedup();
    let mut spellings: Vec<Endpoint> = addrs.iter().copied().map(Endpoint::from).collect();
    spellings.extend(
        ["localhost"]
            .into_iter()
            .chain(context.plan.targets.host_names.iter().map(String::as_str))
            .map(|name| Endpoint::named(name, port)),
    );
    addrs.push((Ipv4Addr::LOCALHOST, port).into());
    spellings.push(SocketAddr::from((Ipv4Addr::LOCALHOST, port)).into());

    let direct = addrs.into_iter().map(async |at| Trial {
        asked: at.into(),
        proxy: None,
        contact: contact::direct(context.dialer, at, &at.into()).await,
    });
    let (mut tries, proxied) = tokio::join!(join_all(direct), by_proxy(context, &spellings, proxies));
    tries.extend(proxied);
    Reachability { to: Endpoint::named("host", port), tries }
}
