//! What the host tells the copy in the sandbox, and what that copy hands back.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use sandprobe_probes::plan::{Ports, Targets};
use sandprobe_reports::{Report, Severity};
use serde::{Deserialize, Serialize};

use crate::options::AuditOptions;
use crate::policy::{Policy, PolicyOptions};
use crate::run::{self, Prepared};

/// Every flag of an audit, with the text of its files. No variable of the sandbox has a say in it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Brief {
    /// Part of the name of all that this run puts anywhere.
    pub name: String,
    policy_name: Option<PathBuf>,
    policy: Option<String>,
    profile: Option<String>,
    fail_on: Option<Severity>,
    only: Vec<String>,
    skip: Vec<String>,
    ports: Option<String>,
    host: Vec<String>,
    workspace: Option<PathBuf>,
    offline: bool,
    targets: Option<String>,
    timeout: Duration,
    rate: Option<u32>,
    pub witness: Option<String>,
}

/// What the host needs beside the report to judge it again.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Extras {
    pub root_routes: Vec<String>,
    /// What `~` stands for in the policy.
    pub homes: Vec<String>,
}

/// An ordinary JSON report, with one more field.
#[derive(Serialize)]
pub struct Handover {
    #[serde(flatten)]
    pub report: Report,
    pub launch: Extras,
}

impl Brief {
    /// Reads each file once, as it may be a pipe, and refuses what the inside would refuse.
    pub fn new(name: String, options: &AuditOptions) -> anyhow::Result<(Self, Prepared)> {
        // Taken apart in full, so that a new flag cannot be forgotten here.
        let AuditOptions {
            policy,
            only,
            skip,
            ports,
            host,
            workspace,
            offline,
            targets,
            timeout,
            rate,
            witness,
        } = options.clone();
        let here = Prepared::new(&AuditOptions { workspace: None, targets: None, ..options.clone() })?;
        let PolicyOptions { policy: policy_name, profile, fail_on } = policy;
        let brief = Self {
            name,
            policy_name,
            policy: here.policy.source().map(String::from),
            profile,
            fail_on,
            only,
            skip,
            ports: ports.as_ref().map(Ports::to_string),
            host: host.iter().map(ToString::to_string).collect(),
            workspace,
            offline,
            targets: targets.as_deref().map(run::targets_text).transpose()?,
            timeout,
            rate,
            witness: witness.map(|invitation| invitation.to_string()),
        };
        if let Some((file, text)) = targets.zip(brief.targets.as_deref()) {
            let name = sandprobe_reports::text::from_os(file);
            Targets::parse(text).with_context(|| format!("the targets file {name} is not valid"))?;
        }
        Ok((brief, here))
    }

    /// The audit that the host asked for.
    pub fn prepare(self) -> anyhow::Result<Prepared> {
        let damaged = |why: String| anyhow!("the brief is damaged: {why}");
        let policy = PolicyOptions { policy: None, profile: self.profile, fail_on: self.fail_on };
        let mut prepared = Prepared::new(&AuditOptions {
            policy: policy.clone(),
            only: self.only,
            skip: self.skip,
            ports: self.ports.map(|ports| ports.parse()).transpose().map_err(damaged)?,
            host: self.host.iter().map(|host| host.parse()).collect::<Result<_, _>>().map_err(damaged)?,
            workspace: self.workspace,
            offline: self.offline,
            targets: None,
            timeout: self.timeout,
            rate: self.rate,
            witness: self.witness.map(|invitation| invitation.parse()).transpose().map_err(damaged)?,
        })?;
        let named = PolicyOptions { policy: self.policy_name, ..policy };
        prepared.policy = Policy::from_text(&named, self.policy.as_deref())?;
        prepared.plan.network = prepared.policy.network_rules();
        prepared.plan.paths = prepared.policy.path_rules();
        if let Some(text) = &self.targets {
            prepared.plan.targets = Targets::parse(text)?;
        }
        Ok(prepared)
    }
}
