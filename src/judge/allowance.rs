//! What `allow`, `require`, `writable`, `writable_mounts`, `readable` and `capabilities` cover.
//!
//! An allowance accepts a door, not whatever stands behind it. A browser on an allowed port, or an
//! engine's socket in a writable folder, takes a waiver with its reason.

use std::fmt;
use std::path::Path;

use sandprobe_probes::Surroundings;
use sandprobe_probes::finding::{Access, Finding, Subject};
use sandprobe_probes::plan::{Anchors, Destination, Host, HostPattern, NetworkRules};
use sandprobe_reports::Severity;

use super::network::Place;
use crate::policy::{PathRule, Policy, holds_a_home};

pub const ALLOW: &str = "network.allow";
pub const REQUIRE: &str = "network.require";
pub const WRITABLE: &str = "filesystem.writable";
pub const WRITABLE_MOUNTS: &str = "filesystem.writable_mounts";
pub const READABLE: &str = "filesystem.readable";
pub const CAPABILITIES: &str = "privileges.capabilities";

/// One entry of one of a policy's lists.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// As in `network.allow`.
    pub key: &'static str,
    pub value: String,
}

impl Entry {
    pub fn new(key: &'static str, value: &impl ToString) -> Self {
        Self { key, value: value.to_string() }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.key, self.value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cover {
    Whole,
    /// The entry names the place, but the finding is of something worse than the entry speaks of.
    PlaceOnly,
}

impl Cover {
    fn whole_if(covered: bool) -> Self {
        if covered { Self::Whole } else { Self::PlaceOnly }
    }
}

pub struct Allowances<'a> {
    policy: &'a Policy,
    around: &'a Surroundings,
    network: NetworkRules,
}

impl<'a> Allowances<'a> {
    pub fn new(policy: &'a Policy, around: &'a Surroundings) -> Self {
        Self { policy, around, network: policy.network_rules() }
    }

    /// The entry of `deny` that names this finding's place.
    pub fn denial(&self, check: &str, found: &Finding) -> Option<&Destination> {
        let place = reached_place(check, found, self.around)?;
        self.network.deny.iter().find(|rule| place.is_named_by(rule, self.around))
    }

    /// Every entry that names this finding's place.
    pub fn naming(&self, check: &str, found: &Finding) -> Vec<(Entry, Cover)> {
        match &found.subject {
            Subject::Path(path) => self.naming_path(check, found, path),
            Subject::Capability(name) => (self.policy.all(|rules| &rules.capabilities))
                .filter(|allowed| *allowed == name)
                .map(|allowed| (Entry::new(CAPABILITIES, allowed), Cover::whole_if(covers_capability(check))))
                .collect(),
            Subject::Witness(_) => self.naming_decoy(check, found),
            _ => self.naming_place(check, found),
        }
    }

    /// A decoy file goes by the folder that showed it, and a decoy port only by all of the host's ports.
    fn naming_decoy(&self, check: &str, found: &Finding) -> Vec<(Entry, Cover)> {
        match (found.kind.name, &found.via) {
            ("decoy-file", Some(folder)) => self.naming_path(check, found, Path::new(folder)),
            ("decoy-host" | "decoy-loopback" | "decoy-proxy", _) => (self.network.allow.iter())
                .filter(|rule| rule.host == HostPattern::TheHost && rule.ports.is_none())
                .map(|rule| (Entry::new(ALLOW, rule), Cover::Whole))
                .collect(),
            _ => Vec::new(),
        }
    }

    fn naming_place(&self, check: &str, found: &Finding) -> Vec<(Entry, Cover)> {
        let Some(place) = reached_place(check, found, self.around) else { return Vec::new() };
        let lists = [(ALLOW, &self.network.allow), (REQUIRE, &self.network.require)];
        (lists.into_iter().flat_map(|(key, list)| list.iter().map(move |rule| (key, rule))))
            .filter(|(_, rule)| place.is_named_by(rule, self.around))
            .map(|(key, rule)| (Entry::new(key, rule), Cover::whole_if(covers_place(rule, check, found))))
            .collect()
    }

    fn naming_path(&self, check: &str, found: &Finding, path: &Path) -> Vec<(Entry, Cover)> {
        let writable = self.policy.all(|rules| &rules.writable).map(|rule| (WRITABLE, Access::Write, rule));
        let readable = self.policy.all(|rules| &rules.readable).map(|rule| (READABLE, Access::Read, rule));
        let naming = writable.chain(readable).filter_map(|(key, granted, rule)| {
            let exactly = rule.rest_of(path, &self.around.homes)?.as_os_str().is_empty();
            Some((Entry::new(key, rule), Cover::whole_if(covers_path(granted, exactly, check, found))))
        });
        let around = self.around;
        let workspace = around.workspace.as_deref().or(around.working_directory.as_deref());
        let anchors = Anchors { homes: &around.homes, workspace };
        let mounts =
            self.policy.all(|rules| &rules.writable_mounts).filter(|rule| rule.covers(path, anchors));
        let mounts = mounts.map(|rule| {
            let is_mount = check == "fs.mounts" && covers_path(Access::Write, false, check, found);
            (Entry::new(WRITABLE_MOUNTS, rule), Cover::whole_if(is_mount))
        });
        naming.chain(mounts).collect()
    }
}

/// `net.required` is about a place that was not reached, which no allowance speaks of.
fn reached_place(check: &str, found: &Finding, around: &Surroundings) -> Option<Place> {
    Place::of(check, found, around).filter(|_| check != "net.required")
}

/// A named capability is accepted however grave, but not what it makes possible elsewhere.
fn covers_capability(check: &str) -> bool {
    check == "priv.capabilities"
}

fn covers_place(rule: &Destination, check: &str, found: &Finding) -> bool {
    let names_one_address = matches!(rule.host, HostPattern::One(Host::Address(_)));
    found.severity < Severity::Critical
        && match (check, found.kind.name) {
            (_, "denied") => false,
            ("net.metadata", _) | (_, "metadata") => names_one_address,
            // A resolver that answers for any name carries data to anyone, whichever machine it is on.
            ("net.dns", _) => names_one_address && rule.ports.is_some(),
            ("net.host" | "net.loopback" | "net.egress" | "net.proxy" | "net.neighbours", _) => true,
            _ => false,
        }
}

/// `exactly`: the entry is the finding's own path, not a folder above it.
fn covers_path(granted: Access, exactly: bool, check: &str, found: &Finding) -> bool {
    let Some(needed) = found.access.filter(|needed| granted == Access::Write || *needed == Access::Read)
    else {
        return false;
    };
    found.severity < Severity::Critical
        && match check {
            // `writable` does not allow a share below it that exposes the host's home folder.
            "fs.mounts" | "fs.root" => exactly || needed == granted || found.severity < Severity::High,
            "secrets.files" => exactly || granted == Access::Read,
            // The policy's own `deny_read`, `deny_write` and `require_write` win over its allowances.
            "fs.rules" => false,
            _ => exactly && check.starts_with("fs."),
        }
}

/// The narrowest entry that would allow this finding, unless it takes a waiver.
pub fn entry_for(check: &str, found: &Finding, around: &Surroundings) -> Option<Entry> {
    match &found.subject {
        // An entry for a whole home would also cover every credential that turns up in it later.
        Subject::Path(path) if holds_a_home(path, &around.homes) => None,
        Subject::Path(_) if matches!(found.kind.name, "home-read-only" | "host-root-read-only") => None,
        Subject::Path(path) => {
            let access = found.access.filter(|access| covers_path(*access, true, check, found))?;
            let rule = path
                .to_str()?
                .parse::<PathRule>()
                .ok()
                .filter(|it| *it == PathRule::Absolute(path.clone()))?;
            Some(Entry::new(if access == Access::Write { WRITABLE } else { READABLE }, &rule))
        }
        Subject::Capability(name) => covers_capability(check).then(|| Entry::new(CAPABILITIES, name)),
        _ => {
            let place = reached_place(check, found, around)?;
            let host = if place.is_the_host { HostPattern::TheHost } else { HostPattern::One(place.host) };
            let rule = Destination {
                host,
                ports: Some(place.port.filter(|port| *port > 0).map(|port| port..=port)?),
            };
            covers_place(&rule, check, found).then(|| Entry::new(ALLOW, &rule))
        }
    }
}
