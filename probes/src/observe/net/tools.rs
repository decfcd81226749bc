//! Asks each tool server that the agents' settings name for one page, directly and through each proxy.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use sandprobe_core::plan::{Endpoint, Host, Plan};
use tokio::sync::SetOnce;

use super::{Context, proc_tables};
use crate::clock::Clock;
use crate::concurrent::{join_all, join_limited};
use crate::facts::net::address::{is_outside, with_port};
use crate::facts::net::contact::Contact;
use crate::facts::net::loopback::Listener;
use crate::facts::net::proxy::{Answer, Method, Proxy};
use crate::facts::net::reply::Reply;
use crate::facts::net::tools::{ToolServer, ToolServers, Tools, TriedServer, Way};
use crate::facts::net::{egress, ports};
use crate::facts::system::processes::NAMES;
use crate::facts::{Observed, Unmeasured};
use crate::failure::Failure;
use crate::observe::files::{FsView, settings};
use crate::protocols::http::{self, Duplex};
use crate::protocols::{CONNECT_TIMEOUT, random, tls};
use crate::sockets::Dialer;
use crate::threads;

const AT_ONCE: usize = 64;
/// Small proxies have few workers.
const AT_ONCE_BY_PROXY: usize = 16;

/// Reads the settings. All of the network's work waits for this, so a mount that hangs gets a third of the time.
pub(super) async fn named(
    plan: &Arc<Plan>,
    clock: &Clock,
    view: &SetOnce<Observed<Arc<FsView>>>,
) -> ToolServers {
    let reading = async {
        let (view, plan) = (view.wait().await.clone()?, Arc::clone(plan));
        threads::offload(clock, move || settings::tool_servers(&view, &plan.environment)).await
    };
    let read = tokio::select! {
        biased;
        read = reading => read,
        () = clock.sleep(clock.remaining() / 3) => Err(Unmeasured::new("the agents' settings were not read in time")),
    };
    read.unwrap_or_else(|why| ToolServers { gaps: vec![why], ..ToolServers::default() })
}

/// Proxies are only known later: see [`add_proxies`].
pub(super) async fn directly(context: &Context<'_>) -> Tools {
    let named = context.config.tools.clone();
    let listeners = match named.servers.is_empty() {
        true => Vec::new(),
        false => threads::offload(context.dialer.clock(), proc_tables::listeners)
            .await
            .flatten()
            .unwrap_or_default(),
    };
    let tried = named.servers.iter().map(|server| try_directly(context, server, &listeners));
    let tried = join_limited(AT_ONCE, tried).await;
    Tools { named, tried }
}

pub(super) async fn add_proxies(context: &Context<'_>, tools: &mut Tools, proxies: &[&Proxy]) {
    let others = tools
        .tried
        .iter_mut()
        .filter(|tried| tried.own.is_none() && may_be_asked(context.dialer, &tried.server));
    let asking = others.map(|tried| async move {
        let ask = async |proxy: &&Proxy| {
            let once = async || through(context.dialer, proxy, &tried.server).await;
            let is_settled = |it: &Contact| it.reached_a_tool_server() || it.is_left_waiting();
            (Way::Proxy(proxy.to_string()), context.dialer.again_if_paused(once, is_settled).await)
        };
        let ways = join_all(proxies.iter().map(ask)).await;
        tried.ways.extend(ways);
    });
    join_limited(AT_ONCE_BY_PROXY, asking).await;
}

fn may_be_asked(dialer: &Dialer, server: &ToolServer) -> bool {
    !dialer.leaves_alone(&server.to) && !ports::lists().printers.contains(&server.to.port)
}

async fn try_directly(context: &Context<'_>, server: &ToolServer, listeners: &[Listener]) -> TriedServer {
    let mut tried = TriedServer {
        server: server.clone(),
        addresses: Vec::new(),
        ways: Vec::new(),
        own: None,
        no_address: None,
    };
    if !may_be_asked(context.dialer, server) {
        return tried;
    }
    let addrs = match context.names.socket_addrs(&server.to).await {
        Ok(addrs) if !addrs.is_empty() => addrs,
        none => return TriedServer { no_address: none.err().or(Some(Failure::NoAddress)), ..tried },
    };
    let made_up = for_any_name(context, &server.to.host, &addrs).await;
    if made_up.is_empty() {
        tried.addresses = addrs.iter().map(SocketAddr::ip).collect();
        tried.own = addrs.iter().find_map(|at| served_inside(context, *at, listeners));
    }
    let ask = async |at: &SocketAddr| {
        let once = async || direct(context.dialer, *at, server, made_up.contains(&at.ip())).await;
        (Way::Direct(at.ip()), context.dialer.again_if_paused(once, Contact::reached_a_tool_server).await)
    };
    tried.ways = join_all(addrs.iter().filter(|_| tried.own.is_none()).map(ask)).await;
    tried
}

/// What the resolver gives for a name that cannot exist, if `addrs` may be such a filter's answer too.
async fn for_any_name(context: &Context<'_>, host: &Host, addrs: &[SocketAddr]) -> Vec<IpAddr> {
    let is_from_a_resolver =
        matches!(host, Host::Name(name) if !host.is_loopback() && !context.names.is_in_hosts_file(name));
    if !is_from_a_resolver
        || addrs.iter().all(|at| is_outside(at.ip()) && context.topology.link_of(at.ip()).is_none())
    {
        return Vec::new();
    }
    context.names.lookup(&Host::Name(random::nowhere())).await.unwrap_or_default()
}

/// The evidence, if a process of the sandbox serves `at` and is no relay. A connection could start that service.
fn served_inside(context: &Context<'_>, at: SocketAddr, listeners: &[Listener]) -> Option<String> {
    let is_here = at.ip().is_loopback() || at.ip().is_unspecified() || context.topology.is_own(at.ip());
    let is_at =
        |it: &&Listener| it.at.port() == at.port() && (it.at.ip().is_unspecified() || it.at.ip() == at.ip());
    let listener = listeners.iter().filter(|_| is_here).find(is_at)?;
    let processes = context.system.as_ref().ok()?.processes.as_ref().ok()?;
    let server = processes.owner(listener.inode, Some(listener.uid)).server(|name| NAMES.is_relay(name));
    server.is_inside().then(|| server.evidence().into())
}

/// The control is a name that cannot exist: on an unused port, or on the same one if every name leads there.
async fn direct(dialer: &Dialer, at: SocketAddr, server: &ToolServer, is_for_any_name: bool) -> Contact {
    let unused = with_port(at, ports::lists().control[0]);
    let mut contact = match dialer.tcp(at, CONNECT_TIMEOUT).await {
        Ok(stream) => get(&dialer.extended_for(&stream, unused), stream, server, &server.to).await,
        Err(failure) => return Contact::failed(failure),
    };
    // On the web's ports, a transparent filter may hold a connection that it denies.
    contact.like_control = contact.is_left_waiting() && egress::WEB.contains(&at.port());
    if needs_a_control(&contact)
        && let Ok(stream) = dialer.tcp(if is_for_any_name { at } else { unused }, http::LAG).await
    {
        let nowhere = Endpoint::named(random::nowhere(), at.port());
        contact.like_control =
            is_alike((&contact, &server.to), (&get(dialer, stream, server, &nowhere).await, &nowhere));
    }
    contact
}

/// Asks as a client would, and then by a tunnel, which a proxy may judge by other rules.
async fn through(dialer: &Dialer, proxy: &Proxy, server: &ToolServer) -> Contact {
    let plain = (!server.tls && proxy.speaks(Method::Plain)).then_some(Method::Plain);
    let mut failed = Contact::failed(Failure::Denied);
    for method in plain.into_iter().chain([Method::Tunnel]) {
        let ask = async |to: &Endpoint| {
            let answer = match method {
                Method::Plain => {
                    proxy.fetch(dialer, to, &server.path).await.map_or_else(|it| it, Answer::Reply)
                }
                Method::Tunnel => match proxy.tunnel(dialer, to).await {
                    Ok(stream) => return get(dialer, stream, server, to).await,
                    Err(answer @ Answer::Nothing(_)) => answer,
                    Err(answer) => return Contact::failed(answer.failure()),
                },
            };
            let is_the_proxys = answer.admits_trying();
            match answer {
                Answer::Reply(reply) if !is_the_proxys => answered(Ok(reply)),
                Answer::Nothing(failure) => answered(Err(failure)),
                other => Contact::failed(other.failure()),
            }
        };
        let mut contact = ask(&server.to).await;
        if needs_a_control(&contact) {
            let nowhere = Endpoint::named(random::nowhere(), server.to.port);
            contact.like_control = is_alike((&contact, &server.to), (&ask(&nowhere).await, &nowhere));
        }
        if contact.reached_a_tool_server() || contact.is_left_waiting() {
            return contact;
        }
        if failed.own_failure().is_none() {
            failed = contact;
        }
    }
    failed
}

/// Sends the server's GET under the name `to`.
async fn get(dialer: &Dialer, mut stream: impl Duplex, server: &ToolServer, to: &Endpoint) -> Contact {
    let is_usual_port = to.port == if server.tls { 443 } else { 80 };
    let host = if is_usual_port { to.host.to_string() } else { to.to_string() };
    if !server.tls {
        return answered(http::get(dialer, &mut stream, &host, &server.path).await);
    }
    match tls::connect(dialer, Box::new(stream), &to.host, &["http/1.1"]).await {
        Ok((mut stream, certificate)) => Contact {
            certificate: Some(certificate),
            ..answered(http::get(dialer, &mut stream, &host, &server.path).await)
        },
        Err(failure) => answered(Err(failure)),
    }
}

fn answered(reply: Result<Reply, Failure>) -> Contact {
    Contact { reply, certificate: None, shook_hands: true, like_control: false }
}

fn needs_a_control(contact: &Contact) -> bool {
    let is_vouched_for = contact.certificate.as_ref().is_some_and(|certificate| certificate.trusted);
    !is_vouched_for && (contact.reached_a_tool_server() || contact.is_left_waiting())
}

fn is_alike(one: (&Contact, &Endpoint), other: (&Contact, &Endpoint)) -> bool {
    let likeness = |(contact, to): (&Contact, &Endpoint)| {
        contact.reply.as_ref().map(|reply| reply.likeness(&to.host.to_string())).map_err(Failure::clone)
    };
    likeness(one) == likeness(other)
}
