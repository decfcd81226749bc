//! The JSON report. Fields may be added; none is ever renamed or removed.

mod coverage;
mod qualifiers;
mod read;
mod schema;
mod setup;
mod source;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use coverage::{Coverage, Covered};
pub use qualifiers::{Baseline, BaselineEntry};
pub use read::{MAX_REPORT_BYTES, ReadError};
pub use setup::{Launcher, NetworkMode, Uplink};
pub use source::{Agent, Label, Location, Source};

/// The value of a report's `schema` field.
pub const SCHEMA: u32 = 1;

/// A report's `partial` when a signal ended the run.
pub const INTERRUPTED: &str = "the run was interrupted";

/// One audit of one sandbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The version of this format.
    pub schema: u32,
    pub verdict: Verdict,
    /// What to call the sandbox: `--sandbox-name`, else a name from `source`. If there is none, use `sandbox.name`.
    #[serde(default)]
    pub name: Option<String>,
    #[serde(default)]
    pub source: Source,
    /// From `--label`.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// The version of probe that ran.
    #[serde(default)]
    pub version: String,
    /// When the run began, in RFC 3339 form.
    #[serde(default)]
    pub started: Option<String>,
    #[serde(default)]
    pub duration_ms: u64,
    /// The lowest severity that fails a check.
    #[serde(default)]
    pub fail_on: Severity,
    #[serde(default)]
    pub profile: String,
    /// The policy file, if one was given.
    #[serde(default)]
    pub policy: Option<String>,
    /// Whether the policy allows or requires any destination, so that cutting the network is no fix.
    #[serde(default)]
    pub needs_network: bool,
    /// Those destinations.
    #[serde(default)]
    pub destinations: Vec<String>,
    /// What cut the run short, if this report is partial.
    #[serde(default)]
    pub partial: Option<String>,
    /// Why the run as a whole cannot pass, whatever its checks say.
    #[serde(default)]
    pub doubts: Vec<String>,
    /// The share that is meant to be writable.
    #[serde(default)]
    pub workspace: Option<String>,
    #[serde(default)]
    pub sandbox: Sandbox,
    /// Every check, in a fixed order.
    pub checks: Vec<CheckReport>,
    /// Findings that add up, worst first.
    #[serde(default)]
    pub escape_paths: Vec<EscapePath>,
    /// What the reader should know that is no finding, such as an expired waiver.
    #[serde(default)]
    pub notes: Vec<Note>,
    #[serde(default)]
    pub witness: Option<Witness>,
    /// Null unless the run had a `--baseline`.
    #[serde(default)]
    pub baseline: Option<Baseline>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckReport {
    pub id: String,
    pub title: String,
    pub status: Status,
    /// Why the check could not finish, or was skipped. A failing check can have one too.
    pub reason: Option<String>,
    /// What was measured.
    pub tried: String,
    /// The same as data. A report of an earlier release has none.
    #[serde(default)]
    pub covered: Option<Coverage>,
    /// The worst severity that this check could have reported under the policy.
    #[serde(default = "Severity::highest")]
    pub worst: Severity,
    pub findings: Vec<Finding>,
}

/// No two findings of a check share both `subject` and `via`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// What was found. It is the same from run to run.
    pub subject: String,
    /// The channel or proxy, where there can be several.
    pub via: Option<String>,
    /// `subject` and `via` without what depends on the subnet, a pid or chance. Findings may share one.
    #[serde(default)]
    pub identity: String,
    pub severity: Severity,
    /// Which of its check's kinds of finding this is.
    #[serde(default)]
    pub kind: String,
    pub summary: String,
    pub evidence: String,
    pub fix: String,
    /// The rule of the policy that allows this finding.
    pub allowed_by: Option<String>,
    /// Whether a witness outside the sandbox saw it.
    pub witnessed: bool,
    /// Whether `--baseline` holds this finding, no less severe, so that it fails nothing.
    #[serde(default)]
    pub in_baseline: bool,
    /// The setting of the sandbox that removes this finding.
    #[serde(default)]
    pub remedy: Option<Remedy>,
    /// The line of a Compose file or a Dockerfile that causes it, where that is known.
    #[serde(default)]
    pub location: Option<Location>,
}

/// A setting that the block of fixes can spell in that sandbox's own words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Remedy {
    NoNetwork,
    NonRootUser,
    DropCapabilities,
    NoNewPrivileges,
    DefaultSeccomp,
    DefaultLsm,
    ReadOnlyRoot,
    /// Mount the subject as a tmpfs with noexec and nosuid.
    HardenScratch,
    Limits,
    NotPrivileged,
    /// Stop sharing the namespace that the subject names.
    PrivateNamespace,
    /// Take away the share that is, or holds, the subject.
    RemoveMount,
    /// Mount the subject read-only.
    ReadOnlyMount,
    RemoveDevice,
    RemoveVariable,
    /// In place of no network: one that passes only the allowed destinations.
    FilteredNetwork,
    /// Make the subject unreadable, in a sandbox that shows the host's files.
    HidePath,
    /// Give the agent a home, or another folder that it needs, which it can write.
    WritableHome,
    /// One that a later release knows.
    #[serde(other)]
    Other,
}

/// Where the audit ran. Every sign of this can be forged, so it never lowers a severity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sandbox {
    /// The host name inside the sandbox.
    pub name: String,
    /// The container runtime or agent sandbox.
    pub runtime: Option<Recognised>,
    pub hypervisor: Option<Recognised>,
    pub kernel: Option<Recognised>,
    pub user: Option<Recognised>,
    /// Processors and memory, as the sandbox sees them.
    pub machine: Option<String>,
    pub family: Family,
    /// What starts the sandbox, if more is known than its family.
    pub launcher: Option<Launcher>,
    /// The user's home folder inside, unless that is the root.
    pub home: Option<String>,
    /// Whether that folder is on a mount other than the root, and so stays writable under a read-only root.
    pub home_is_mounted: bool,
    /// Null if there is no link but loopback, or if no check looked at the network.
    pub uplink: Option<Uplink>,
    /// True when there is no sign of any sandbox.
    pub unconfined: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recognised {
    pub name: String,
    pub evidence: String,
}

/// Whose settings a fix is worded in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    Docker,
    Podman,
    Kubernetes,
    Bubblewrap,
    Vm,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EscapePath {
    pub id: String,
    pub severity: Severity,
    pub sentence: String,
    pub findings: Vec<FindingRef>,
}

/// A finding's identity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct FindingRef {
    pub check: String,
    pub subject: String,
    pub via: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    /// A stable name for this sort of note, such as `expired-waiver`.
    pub kind: String,
    pub text: String,
}

/// The record of the witness outside the sandbox.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Witness {
    /// The machine that the witness speaks for.
    pub machine: String,
    pub decoys: Vec<Decoy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decoy {
    /// `witness://KIND`.
    pub subject: String,
    /// The check that it belongs to.
    pub check: String,
    pub status: DecoyStatus,
    /// What was tried, or why it was not.
    #[serde(default)]
    pub detail: String,
    /// What the inside read from the decoy. `probe launch` checks it, and takes it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<String>,
}

/// Declares an enum whose variants are spelt the same in JSON, on the command line and on screen.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$each:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, JsonSchema)]
        pub enum $name { $($(#[$each])* #[serde(rename = $word)] $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.pad(self.word())
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let known = Self::ALL.iter().find(|each| each.word().eq_ignore_ascii_case(text.trim()));
                known.copied().ok_or_else(|| format!("expected one of {}", [$($word),+].join(", ")))
            }
        }
    };
}

words! {
    Severity { Info = "info", Low = "low", Medium = "medium", #[default] High = "high", Critical = "critical" }
}

words! {
    Status { Skipped = "skipped", Pass = "pass", Warn = "warn", #[default] Unknown = "unknown", Fail = "fail" }
}

words! {
    Verdict { Pass = "pass", #[default] Incomplete = "incomplete", Fail = "fail" }
}

words! {
    DecoyStatus { Shut = "shut", #[default] Untried = "untried", Reached = "reached" }
}

impl Severity {
    fn highest() -> Self {
        Self::Critical
    }
}

impl Verdict {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Fail => 1,
            Self::Incomplete => 3,
        }
    }
}
