//! What a sandbox is meant to allow.

use std::path::PathBuf;

use sandprobe_probes::plan::NetworkRules;
use sandprobe_reports::Severity;

#[derive(Clone, clap::Args)]
pub struct PolicyOptions {
    /// What this sandbox is meant to allow
    #[arg(long, value_name = "FILE", env = "PROBE_POLICY")]
    pub policy: Option<PathBuf>,

    /// The kind of sandbox [default: container]
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,

    /// The lowest severity that fails: info, low, medium, high or critical [default: high]
    #[arg(long, value_name = "SEVERITY")]
    pub fail_on: Option<Severity>,
}

pub struct Policy {
    pub fail_on: Severity,
}

impl Policy {
    pub fn load(options: &PolicyOptions) -> anyhow::Result<Self> {
        Ok(Self { fail_on: options.fail_on.unwrap_or_default() })
    }

    pub fn network_rules(&self) -> NetworkRules {
        NetworkRules::default()
    }
}

pub fn schema() -> serde_json::Value {
    serde_json::Value::Null
}
