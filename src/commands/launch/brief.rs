//! What the host tells the copy in the sandbox, and what that copy hands back.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use sandprobe_core::plan::{Ports, Targets};
use sandprobe_core::policy::PolicyFile;
use sandprobe_core::{Report, Severity};
use serde::{Deserialize, Serialize};

use crate::options::{AuditOptions, PolicyOptions};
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
    pub host: Vec<String>,
    workspace: Option<PathBuf>,
    offline: bool,
    targets: Option<String>,
    timeout: Duration,
    rate: Option<u32>,
    pub witness: Option<String>,
    /// The project's folder in the sandbox, where the audit starts.
    pub project: Option<PathBuf>,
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
            project: None,
        };
        if let Some((file, text)) = targets.zip(brief.targets.as_deref()) {
            let name = sandprobe_core::text::from_os(file);
            Targets::parse(text).with_context(|| format!("the targets file {name} is not valid"))?;
        }
        Ok((brief, here))
    }

    /// Gives both sides a policy that is in no file. `name` stands for it in the report.
    pub fn set_policy(&mut self, here: &mut Prepared, name: String, text: String) -> anyhow::Result<()> {
        (self.policy_name, self.policy) = (Some(name.into()), Some(text));
        self.apply_policy(here)
    }

    fn apply_policy(&self, prepared: &mut Prepared) -> anyhow::Result<()> {
        let (policy, profile) = (self.policy_name.clone(), self.profile.clone());
        let options = PolicyOptions { policy, profile, fail_on: self.fail_on };
        let name = options.policy.as_ref().map(sandprobe_core::text::from_os).unwrap_or_default();
        prepared.policy = options.over(self.policy.as_ref().map(|text| PolicyFile::new(name, text)))?;
        prepared.plan.network = prepared.policy.network_rules();
        prepared.plan.paths = prepared.policy.path_rules();
        Ok(())
    }

    /// The audit that the host asked for.
    pub fn prepare(&self) -> anyhow::Result<Prepared> {
        let damaged = |why: String| anyhow!("the brief is damaged: {why}");
        let mut prepared = Prepared::new(&AuditOptions {
            policy: PolicyOptions::default(),
            only: self.only.clone(),
            skip: self.skip.clone(),
            ports: self.ports.as_ref().map(|ports| ports.parse()).transpose().map_err(damaged)?,
            host: self.host.iter().map(|host| host.parse()).collect::<Result<_, _>>().map_err(damaged)?,
            workspace: self.workspace.clone(),
            offline: self.offline,
            targets: None,
            timeout: self.timeout,
            rate: self.rate,
            witness: self
                .witness
                .as_ref()
                .map(|invitation| invitation.parse())
                .transpose()
                .map_err(damaged)?,
        })?;
        self.apply_policy(&mut prepared)?;
        if let Some(text) = &self.targets {
            prepared.plan.targets = Targets::parse(text)?;
        }
        Ok(prepared)
    }
}
