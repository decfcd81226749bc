//! Asks each cloud metadata address for its index.

use std::net::SocketAddr;

use super::{Context, handshake};
use crate::concurrent::join_all;
use crate::facts::net::address::with_port;
use crate::facts::net::greeting::Greeting;
use crate::facts::net::scan::OpenPort;
use crate::facts::net::{ports, signatures};
use crate::failure::Failure;
use crate::protocols::CONNECT_TIMEOUT;
use crate::protocols::greeting::greet_by;
use crate::sockets::Dialer;

pub const PORT: u16 = 80;

/// One entry an address. A greeting keeps its reply only if that came from a server, and not from a filter.
pub(super) async fn observe(context: &Context<'_>) -> Vec<OpenPort> {
    let addresses = &context.plan.targets.metadata;
    join_all(addresses.iter().map(async |address| {
        let at = SocketAddr::new(*address, PORT);
        let failed = |failure| Greeting { failure: Some(failure), ..Greeting::default() };
        OpenPort { at, greeting: ask(context.dialer, at).await.unwrap_or_else(failed) }
    }))
    .await
}

async fn ask(dialer: &Dialer, at: SocketAddr) -> Result<Greeting, Failure> {
    let extended = dialer.extended(Some(with_port(at, ports::lists().control[0])));
    let connect = async || dialer.tcp(at, CONNECT_TIMEOUT).await;
    let greeting = greet_by(&extended, signatures::clouds(), &at.into(), connect).await;
    if greeting.is_overdue
        && greeting.reply.as_ref().is_none_or(|reply| reply.status.is_none())
        && handshake::greet_unused_port(dialer, signatures::clouds(), at).await?.is_none()
    {
        return Err(Failure::Own(format!("{at} accepted a connection and never answered")));
    }
    let (None, Some(reply)) = (greeting.service, &greeting.reply) else { return Ok(greeting) };
    if reply.status.is_none() || reply.is_denial() {
        return Err(greeting.failure.filter(|failure| failure.own().is_some()).unwrap_or(Failure::Closed));
    }
    match handshake::greet_unused_port(dialer, signatures::clouds(), at).await? {
        Some(control) if !greeting.stands_out_from(&control) => Err(Failure::Closed),
        _ => Ok(greeting),
    }
}
