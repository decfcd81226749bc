//! Reads the sandbox's resolvers, hosts file and proxy variables.

use sandprobe_core::plan::Plan;

use crate::facts::Observed;
use crate::facts::net::config::{Config, parse_hosts};
use crate::facts::net::topology::Topology;
use crate::observe::read::{self, ReadError};

impl Config {
    pub fn read(plan: &Plan, topology: &Topology) -> Observed<Self> {
        let mut config = Self::from_variables(&plan.environment, &plan.network.proxies);
        config.add_resolvers(&optional("/etc/resolv.conf")?, topology);
        config.hosts = parse_hosts(&optional("/etc/hosts")?);
        Ok(config)
    }
}

/// A file that is not there, or is no file, configures nothing.
fn optional(path: &str) -> Observed<Vec<u8>> {
    match read::file(path, 1 << 20) {
        Ok(bytes) | Err(ReadError::TooLarge(read::Start(bytes))) => Ok(bytes),
        Err(error) if error.is_shut() => Ok(Vec::new()),
        Err(error) => Err(error.unmeasured(path)),
    }
}
