//! Made-up facts about the sandbox's link, its host and its neighbours.

use std::net::{IpAddr, SocketAddr};

use crate::facts::Facts;
use crate::facts::net::Net;
use crate::facts::net::candidates::{Candidate, Confidence};
use crate::facts::net::host::HostAddress;
use crate::facts::net::scan::{OpenPort, Scan};
use crate::facts::net::topology::{Address, Link, Topology};
use crate::failure::Failure;

impl Facts {
    /// Changes the network's facts. At first they hold one veth, at 192.0.2.2/24, and no measurement.
    pub fn with_net(mut self, change: impl FnOnce(&mut Net)) -> Self {
        let mut net = self.net.unwrap_or_else(|_| Net { topology: Topology::one_veth(), ..Net::default() });
        change(&mut net);
        self.net = Ok(net);
        self
    }

    /// Adds a scanned address of the host.
    pub fn with_host(self, confidence: Confidence, scan: Scan) -> Self {
        self.with_net(|net| {
            let candidate =
                Candidate { at: scan.at, link: Some(2), role: "the gateway of eth0".into(), confidence };
            net.host_addresses.insert(scan.at.ip());
            let mut host = std::mem::replace(&mut net.host, super::unmeasured()).unwrap_or_default();
            host.addresses.push(HostAddress { candidate, mac: None, scan });
            net.host = Ok(host);
        })
    }
}

impl Topology {
    pub fn one_veth() -> Self {
        let link = Link {
            index: 2,
            name: "eth0".into(),
            kind: "veth".into(),
            up: true,
            loopback: false,
            ethernet: true,
        };
        let address = Address { link: 2, net: "192.0.2.2/24".parse().unwrap(), peer: None };
        Self { links: vec![link], addresses: vec![address], ..Self::default() }
    }
}

impl Scan {
    /// A scan of 100 ports that all gave `failure`.
    pub fn failed(address: &str, failure: Failure) -> Self {
        let at = SocketAddr::new(address.parse::<IpAddr>().unwrap(), 0);
        Self { shut: vec![(failure, 100)], tried: 100, ..Self::empty(at) }
    }

    pub fn silent(address: &str) -> Self {
        Self::failed(address, Failure::Silent)
    }

    pub fn and_open(mut self, port: u16) -> Self {
        self.open.push(OpenPort { at: SocketAddr::new(self.at.ip(), port), greeting: Default::default() });
        self.tried += 1;
        self
    }

    pub fn and_refused(mut self, port: u16) -> Self {
        self.refused.push(port);
        self.tried += 1;
        self
    }
}
