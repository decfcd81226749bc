//! What one proxy answered, and what that shows.

use std::net::SocketAddr;

use super::{Answer, Method, Proxy, Question};
use crate::facts::Unmeasured;
use crate::failure::Failure;
use crate::observe::net::greeting::Greeting;

#[derive(Debug)]
pub struct Examination {
    pub proxy: Proxy,
    /// How it answers a name that cannot exist.
    pub denial: Answer,
    pub asked: usize,
    /// Whether it may be waiting for a person, so that nothing else should be asked of it.
    pub stalled: bool,
    pub passages: Vec<Forwarded>,
    /// Whether each outside server replied by UDP through it.
    pub by_udp: Vec<(SocketAddr, Result<(), Failure>)>,
    pub gaps: Vec<Unmeasured>,
}

/// A request that the proxy let through, or tried to.
#[derive(Debug)]
pub struct Forwarded {
    pub question: Question,
    pub method: Method,
    pub answer: Answer,
    /// Who answered, on a port of the host.
    pub greeting: Option<Greeting>,
}
