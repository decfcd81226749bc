//! The host's addresses, and their open ports.

use std::net::IpAddr;

use super::candidates::{Candidate, Confidence};
use super::scan::{OpenPort, Scan};
use super::topology::Mac;
use crate::facts::Unmeasured;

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

impl HostPorts {
    /// The addresses that are the host, or a gateway, or that answered where the host is known to hide.
    pub fn believed(&self) -> impl Iterator<Item = IpAddr> {
        let believed = self
            .addresses
            .iter()
            .filter(|each| each.candidate.confidence != Confidence::Guessed || !each.scan.open.is_empty());
        believed.map(|each| each.scan.at.ip())
    }
}
