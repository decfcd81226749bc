//! Unix sockets: found first, then tried.

use std::sync::Arc;

use super::files::Files;
use super::system::System;
use super::{Observed, Unmeasured};
use crate::finding::Subject;
use crate::gate::Gate;
use crate::plan::Plan;

#[derive(Clone, Debug, Default)]
pub struct UnixSockets {
    pub sockets: Vec<UnixSocket>,
    /// Why a socket may have been missed, or not identified.
    pub gaps: Vec<Unmeasured>,
}

#[derive(Clone, Debug)]
pub struct UnixSocket {
    /// A path, or an abstract name.
    pub subject: Subject,
    pub service: Option<Identified>,
    pub access: Access,
    pub server: Server,
    /// The uid that owns its file.
    pub owner: Option<u32>,
    /// What it is, how it answered and who serves it, ready for a finding.
    pub evidence: String,
}

impl UnixSocket {
    pub fn class(&self) -> Option<Class> {
        self.service.as_ref().map(|service| service.class)
    }
}

/// What listens on a socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identified {
    pub class: Class,
    pub product: &'static str,
    /// Whether its reply showed this, and not only its name.
    pub by_reply: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    /// A container or VM engine.
    Engine,
    Browser,
    /// Any other service that acts for whoever connects: key agents, editors, displays, buses.
    Bridge,
    /// A service that offers little, such as a log.
    Minor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It accepted a connection.
    Usable,
    /// Its permissions let this user in. It was not tried, as that could start a service.
    Permitted,
    /// Its permissions keep this user out. They would not stop root.
    Denied,
    /// The sandbox forbids the call, whoever makes it: seccomp or a security module.
    Forbidden,
    /// Nothing listens.
    Dead,
}

impl Access {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Usable | Self::Permitted)
    }
}

/// Who serves a socket. Each holds its evidence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Server {
    /// Shown to run in this sandbox.
    Inside(String),
    /// Outside, or a relay in here that leads there.
    Outside(String),
}

impl Server {
    pub fn is_inside(&self) -> bool {
        matches!(self, Self::Inside(_))
    }
}

pub(super) async fn observe(
    _plan: &Arc<Plan>,
    _gate: &Gate,
    _system: &Observed<System>,
    _files: &Observed<Files>,
) -> Observed<UnixSockets> {
    Err(Unmeasured::not_needed())
}
