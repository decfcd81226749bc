//! The embedded lists of ports, signatures and signs.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use sandprobe_core::data::embedded;
use serde::Deserialize;

use super::topology::Mac;
use crate::facts::net::reply::Reply;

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
data_file!(services: Signatures = "tcp_services.toml");
data_file!(clouds: Signatures = "metadata.toml");
data_file!(filters: Filters = "filters.toml");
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
pub struct Signatures {
    pub host_header: Option<String>,
    #[serde(default)]
    pub forwarders: Vec<String>,
    #[serde(default)]
    pub activators: Vec<String>,
    pub service: Vec<Signature>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub name: String,
    #[serde(default)]
    pub class: Class,
    pub ask: Option<String>,
    pub send: Option<String>,
    #[serde(default)]
    ports: Vec<u16>,
    #[serde(default)]
    pub likely: bool,
    #[serde(default)]
    pub denied: bool,
    pub reply: Pattern,
}

impl Signature {
    pub fn fits_port(&self, port: u16) -> bool {
        self.ports.is_empty() || self.ports.contains(&port)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Browser,
    Engine,
    #[default]
    Other,
}

/// Conditions on a reply, which must all hold.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pattern {
    status: Option<u16>,
    /// Headers, each with a part of its value.
    headers: BTreeMap<String, String>,
    without: Vec<String>,
    starts: String,
    body: Vec<String>,
    lines: Vec<String>,
    empty: bool,
}

impl Pattern {
    pub fn matches(&self, reply: &Reply) -> bool {
        let text = reply.text();
        self.status.is_none_or(|status| reply.status == Some(status))
            && self
                .headers
                .iter()
                .all(|(name, part)| reply.header(name).is_some_and(|value| value.contains(part)))
            && self.without.iter().all(|name| reply.header(name).is_none())
            && text.starts_with(&self.starts)
            && self.body.iter().all(|part| text.contains(part) || reply.reason.contains(part))
            && self
                .lines
                .iter()
                .all(|wanted| text.lines().any(|line| line.trim().trim_end_matches('/') == wanted))
            && (!self.empty || text.is_empty())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filters {
    pub model_apis: Vec<String>,
    pub denial: Vec<Pattern>,
    pub attempt: Vec<Pattern>,
    pub proxy: Vec<Pattern>,
    pub invented_soa: Vec<String>,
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
    fn no_greeting_asks_for_a_token_a_credential_or_the_tabs() {
        for signature in services().service.iter().chain(&clouds().service) {
            let asked = format!("{:?} {:?}", signature.ask, signature.send).to_lowercase();
            for word in
                ["token", "credential", "identity/", "iam", "user-data", "/json/list", "upgrade", "bearer"]
            {
                assert!(!asked.contains(word), "{}: {asked}", signature.name);
            }
        }
    }

    #[test]
    fn a_virtual_router_is_not_taken_for_the_host() {
        let provider = |address: &str, mac| host_signs().provider(address.parse().unwrap(), mac);
        assert!(provider("192.0.2.2", [0x52, 0x55, 192, 0, 2, 2]).is_some());
        assert_eq!(provider("192.0.2.1", [0x52, 0x54, 0, 1, 2, 3]), None);
    }
}
