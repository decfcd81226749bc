//! Which proxies there are: those that the sandbox is told of, and those that are found open.

use std::net::SocketAddr;

use sandprobe_core::plan::{Endpoint, ProxyScheme, ProxyUrl};

use crate::concurrent::join_all;
use crate::facts::net::address::is_outside;
use crate::facts::net::canaries;
use crate::facts::net::filters::filters;
use crate::facts::net::proxy::{Answer, Proxy, ProxyKind};
use crate::facts::net::scan::OpenPort;
use crate::facts::{Observed, Unmeasured};
use crate::failure::Failure;
use crate::observe::net::Context;
use crate::protocols::{CONNECT_TIMEOUT, random, socks};

pub async fn configured(context: &Context<'_>) -> Observed<Vec<Proxy>> {
    let forward = context.config.proxies.iter().map(|entry| (entry, ProxyKind::Forward));
    let reverse = context.config.base_urls.iter().map(|entry| (entry, ProxyKind::Reverse));
    let locate = async |((url, source), kind): (&(ProxyUrl, String), ProxyKind)| {
        let addrs = context.names.socket_addrs(&url.at).await;
        let addrs = addrs.map_err(|why| Unmeasured::new(format!("cannot look up the proxy {url}: {why}")))?;
        // A base URL on the internet is the service itself, and not the sandbox's to test.
        let is_near = |addr: &SocketAddr| {
            let is_host = context.candidates.iter().any(|each| each.at.ip() == addr.ip());
            !is_outside(addr.ip()) || is_host || context.topology.link_of(addr.ip()).is_some()
        };
        let is_ours = kind == ProxyKind::Forward || addrs.iter().any(is_near);
        let (source, trusted) = (Some(source.clone()), context.config.trusted.clone());
        Ok(is_ours.then(|| Proxy { url: url.clone(), kind, addrs, source, trusted }))
    };
    join_all(forward.chain(reverse).map(locate)).await.into_iter().filter_map(Result::transpose).collect()
}

/// The proxy that listens on this port, if it is one.
pub async fn found(context: &Context<'_>, port: &OpenPort) -> Result<Option<Proxy>, Failure> {
    let greeting = &port.greeting;
    let speaks_http = greeting.reply.as_ref().is_some_and(|reply| reply.status.is_some());
    // A proxy answers a stray request or hangs up on it. It never speaks first, and never just waits.
    let is_possible = !greeting.spoke_first
        && greeting.service.is_none()
        && (greeting.reply.is_some() || greeting.failure == Some(Failure::Closed));
    if !is_possible {
        return Ok(None);
    }
    let proxy = |scheme| Proxy {
        url: ProxyUrl { scheme, at: port.at.into(), login: None },
        kind: ProxyKind::Forward,
        addrs: vec![port.at],
        source: None,
        trusted: Default::default(),
    };
    let own = |failure: Failure| if failure.own().is_some() { Err(failure) } else { Ok(None) };
    if !speaks_http {
        let greeted = async {
            socks::hello(context.dialer, &mut context.dialer.tcp(port.at, CONNECT_TIMEOUT).await?, false)
                .await
        };
        if greeted.await.map(Some).or_else(own)?.is_some() {
            return Ok(Some(proxy(ProxyScheme::Socks5)));
        }
    }

    let proxy = proxy(if greeting.over_tls { ProxyScheme::Https } else { ProxyScheme::Http });
    let shows_itself = |answer: &Answer| match answer {
        Answer::Reply(reply) => {
            answer.admits_trying() || filters().proxy.iter().any(|sign| sign.matches(reply))
        }
        _ => false,
    };
    let tunnel = async |to: Endpoint| match proxy.tunnel(context.dialer, &to).await {
        Ok(_) => Ok(Answer::Granted),
        Err(Answer::Unasked(failure @ Failure::Own(_))) => Err(failure),
        Err(answer) => Ok(answer),
    };
    let control = tunnel(Endpoint::named(random::nowhere(), 443)).await?;
    if shows_itself(&control)
        || greeting.reply.clone().is_some_and(|reply| shows_itself(&Answer::Reply(reply)))
    {
        return Ok(Some(proxy));
    }
    // A web server gives every CONNECT the same answer. A proxy grants some.
    let canary = canaries::names(context.plan).first().map(|name| Endpoint::named(*name, 443));
    let itself = SocketAddr::from((std::net::Ipv4Addr::LOCALHOST, port.at.port())).into();
    for to in canary
        .into_iter()
        .chain([itself])
        .filter(|_| !matches!(control, Answer::Granted | Answer::Nothing(Failure::Silent)))
    {
        if tunnel(to).await? == Answer::Granted {
            return Ok(Some(proxy));
        }
    }
    Ok(None)
}
