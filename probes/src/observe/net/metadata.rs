//! Asks each cloud metadata address for its index.

use std::net::SocketAddr;

use futures_util::future::join_all;

use super::greeting::{Greeting, greet_by};
use super::scan::OpenPort;
use super::{CONNECT, Context, handshake, known};
use crate::gate::{Failure, Gate};

pub const PORT: u16 = 80;

/// One entry an address. A greeting keeps its reply only if that came from a server, and not from a filter.
pub(super) async fn observe(context: &Context<'_>) -> Vec<OpenPort> {
    let addresses = &context.plan.targets.metadata;
    context.gate.admit(addresses.iter().copied());
    join_all(addresses.iter().map(async |address| {
        let at = SocketAddr::new(*address, PORT);
        let failed = |failure| Greeting { failure: Some(failure), ..Greeting::default() };
        OpenPort { at, greeting: ask(context.gate, at).await.unwrap_or_else(failed) }
    }))
    .await
}

async fn ask(gate: &Gate, at: SocketAddr) -> Result<Greeting, Failure> {
    let greeting = greet_by(gate, known::clouds(), &at.into(), async || gate.tcp(at, CONNECT).await).await;
    let (None, Some(reply)) = (greeting.service, &greeting.reply) else { return Ok(greeting) };
    if reply.status.is_none() || reply.is_denial() {
        return Err(greeting.failure.filter(|failure| failure.own().is_some()).unwrap_or(Failure::Closed));
    }
    match handshake::greet_unused_port(gate, known::clouds(), at).await? {
        Some(control) if !greeting.stands_out_from(&control) => Err(Failure::Closed),
        _ => Ok(greeting),
    }
}
