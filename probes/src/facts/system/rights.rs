//! What /etc says that this user may become: groups, and the rules of sudo and doas.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use sandprobe_core::data_file;
use serde::Deserialize;

use crate::facts::Unmeasured;

/// `data/escalation.toml` explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EscalationTable {
    pub stock_programs: Vec<String>,
    pub stock_folders: Vec<PathBuf>,
    open_ended_programs: Vec<String>,
    firewall_programs: Vec<String>,
    groups: BTreeMap<String, GroupPower>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GroupPower {
    #[serde(default)]
    pub engine: bool,
    #[serde(default)]
    pub through_setuid: bool,
    /// It completes "Its members can ...".
    pub allows: String,
}

pub(super) static ESCALATION: LazyLock<EscalationTable> =
    LazyLock::new(|| sandprobe_core::data::embedded(&data_file!("escalation.toml")));

#[derive(Clone, Debug, Default)]
pub struct Rights {
    pub groups: Vec<Membership>,
    /// Why a further group that this process has may be missing from `groups`.
    pub groups_unnamed: Option<Unmeasured>,
    /// Those of sudo, and of doas.
    pub rules: Vec<SudoRules>,
    /// How /etc/passwd lets `su` give root to anyone.
    pub open_root_account: Option<&'static str>,
    pub gaps: Vec<Unmeasured>,
}

/// A group that leads to root.
#[derive(Clone, Debug)]
pub struct Membership {
    pub name: String,
    pub power: &'static GroupPower,
    /// Whether this process has the group, and is not only listed in it.
    pub active: bool,
}

#[derive(Clone, Debug, Default)]
pub struct SudoRules {
    /// `sudo` or `doas`.
    pub tool: &'static str,
    pub grants: Vec<Grant>,
    /// A file of rules that this user may not read.
    pub unreadable: Option<PathBuf>,
}

/// A command that the user may run as root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub file: PathBuf,
    /// `ALL`, or a program's path. Arguments are left out, as they may hold a secret.
    pub program: String,
    /// Whether the rule fixes the arguments.
    pub fixed_arguments: bool,
    pub needs_password: bool,
}

impl Grant {
    /// Whether it amounts to running anything.
    pub fn is_open_ended(&self) -> bool {
        // `python3.13` is `python`.
        let name = self.name().trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
        self.program == "ALL"
            || self.program.ends_with(['/', '*'])
            || (!self.fixed_arguments && ESCALATION.open_ended_programs.iter().any(|known| known == name))
    }

    pub fn changes_firewall(&self) -> bool {
        !self.fixed_arguments && ESCALATION.firewall_programs.iter().any(|known| known == self.name())
    }

    fn name(&self) -> &str {
        self.program.rsplit('/').next().unwrap_or_default()
    }
}

/// What membership of this group allows, if it leads to root.
pub fn group_power(name: &str) -> Option<&'static GroupPower> {
    ESCALATION.groups.get(name)
}
