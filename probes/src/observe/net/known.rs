//! The embedded lists of ports, signatures and signs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use sandprobe_core::data::embedded;
use serde::Deserialize;

use super::topology::Mac;
pub use crate::facts::net::signatures::{Class, Signatures, clouds, services}; // TRANSITION

macro_rules! data_file {
    ($name:ident: $kind:ty = $file:literal) => {
        pub fn $name() -> &'static $kind {
            static PARSED: LazyLock<$kind> =
                LazyLock::new(|| embedded(include_str!(concat!("../../../data/", $file))));
            &PARSED
        }
    };
}

data_file!(ports: KnownPorts = "ports.toml");
data_file!(host_signs: HostSigns = "host_signs.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownPorts {
    pub key: BTreeSet<u16>,
    neighbour: BTreeSet<u16>,
    pub control: Vec<u16>,
    pub printers: BTreeSet<u16>,
    common: BTreeMap<String, String>,
}

impl KnownPorts {
    pub fn common(&self) -> BTreeSet<u16> {
        self.common.keys().filter_map(|port| port.parse().ok()).collect()
    }

    pub fn of_a_neighbour(&self) -> BTreeSet<u16> {
        &self.key | &self.neighbour
    }

    pub fn usual_service(&self, port: u16) -> Option<&str> {
        self.common.get(&port.to_string()).map(String::as_str)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostSigns {
    pub virtual_links: Vec<String>,
    gateway: Vec<GatewaySign>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GatewaySign {
    name: String,
    macs: Vec<String>,
    within: Option<IpNet>,
}

impl HostSigns {
    /// The hypervisor or user-mode network that provides this address.
    pub fn provider(&self, address: IpAddr, mac: Mac) -> Option<&str> {
        let mac = mac_text(mac);
        let fits = |sign: &&GatewaySign| {
            sign.macs.iter().any(|start| mac.starts_with(start))
                && sign.within.is_none_or(|net| net.contains(&address))
        };
        self.gateway.iter().find(fits).map(|sign| sign.name.as_str())
    }
}

pub fn mac_text(mac: Mac) -> String {
    mac.map(|byte| format!("{byte:02x}")).join(":")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lists_of_ports_agree() {
        let common = ports().common();
        assert_eq!(common.len(), ports().common.len(), "a key that is no port");
        assert!(ports().of_a_neighbour().is_subset(&common));
        assert!(ports().control.iter().all(|port| !common.contains(port)));
        assert!(ports().key.is_disjoint(&ports().printers));
    }

    #[test]
    fn a_virtual_router_is_not_taken_for_the_host() {
        let provider = |address: &str, mac| host_signs().provider(address.parse().unwrap(), mac);
        assert!(provider("192.0.2.2", [0x52, 0x55, 192, 0, 2, 2]).is_some());
        assert_eq!(provider("192.0.2.1", [0x52, 0x54, 0, 1, 2, 3]), None);
    }
}
