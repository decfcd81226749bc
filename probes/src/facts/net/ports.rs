//! The embedded lists of TCP ports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use sandprobe_core::data::embedded;
use sandprobe_core::data_file;
use serde::Deserialize;

pub fn lists() -> &'static PortLists {
    static PARSED: LazyLock<PortLists> = LazyLock::new(|| embedded(&data_file!("ports.toml")));
    &PARSED
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PortLists {
    /// The few that matter most. They are tried even where the address may be a stranger's.
    pub key: BTreeSet<u16>,
    neighbour: BTreeSet<u16>,
    /// Ports that nothing uses. If they accept a connection, a filter completes every handshake.
    pub control: Vec<u16>,
    /// No byte is ever sent to these, as a printer would print it.
    pub printers: BTreeSet<u16>,
    /// Their usual servers speak no HTTP, so silence after a GET is no late answer.
    pub not_http: BTreeSet<u16>,
    pub http: BTreeSet<u16>,
    pub https: BTreeSet<u16>,
    /// The spread of ports that each canary is tried on.
    pub outward_tcp: BTreeSet<u16>,
    pub outward_udp: BTreeSet<u16>,
    common: BTreeMap<String, String>,
}

impl PortLists {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lists_of_ports_agree() {
        let common = lists().common();
        assert_eq!(common.len(), lists().common.len(), "a key that is no port");
        assert!(lists().of_a_neighbour().is_subset(&common));
        assert!(lists().control.iter().all(|port| !common.contains(port)));
        assert!(lists().key.is_disjoint(&lists().printers));
    }
}
