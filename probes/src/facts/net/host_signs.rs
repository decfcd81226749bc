//! The embedded list of signs that a gateway is the host, and not someone's router.

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use sandprobe_core::data::embedded;
use sandprobe_core::data_file;
use serde::Deserialize;

use super::topology::{Mac, mac_text};

pub fn all() -> &'static HostSigns {
    static PARSED: LazyLock<HostSigns> = LazyLock::new(|| embedded(&data_file!("host_signs.toml")));
    &PARSED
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
    #[serde(default)]
    user_mode: bool,
    #[serde(default)]
    resets_ttl: bool,
}

impl HostSigns {
    /// The hypervisor or user-mode network that provides this address.
    pub fn provider(&self, address: IpAddr, mac: Mac) -> Option<&str> {
        let fits = |sign: &&GatewaySign| sign.within.is_none_or(|net| net.contains(&address));
        self.with_mac(mac).find(fits).map(|sign| sign.name.as_str())
    }

    /// Whether this gateway is a program on the host, and no interface of it.
    pub fn is_user_mode(&self, mac: Mac) -> bool {
        self.with_mac(mac).any(|sign| sign.user_mode)
    }

    /// Whether this gateway passes on a packet that has a TTL of 1.
    pub fn resets_ttl(&self, mac: Mac) -> bool {
        self.with_mac(mac).any(|sign| sign.resets_ttl)
    }

    fn with_mac(&self, mac: Mac) -> impl Iterator<Item = &GatewaySign> {
        let mac = mac_text(mac);
        self.gateway.iter().filter(move |sign| sign.macs.iter().any(|start| mac.starts_with(start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_virtual_router_is_not_taken_for_the_host() {
        let provider = |address: &str, mac| all().provider(address.parse().unwrap(), mac);
        assert!(provider("192.0.2.2", [0x52, 0x55, 192, 0, 2, 2]).is_some());
        assert_eq!(provider("192.0.2.1", [0x52, 0x54, 0, 1, 2, 3]), None);
    }
}
