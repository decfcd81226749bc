//! What a sandbox is meant to allow. Flags beat the policy, which beats its profile.

mod capabilities;
mod destination;
mod keys;
mod parse;
mod pattern;
mod problem;
pub mod profiles;
mod rules;
mod schema;

use crate::Severity;
use crate::plan::{DenyList, Destination, HostPattern, NetworkRules, PathRules};

pub use destination::{Purpose, is_host_alias, parse_destination};
pub use pattern::{PathRule, SubjectPattern, holds_a_home};
pub use problem::without_logins;
use profiles::Profile;
pub use rules::{Rules, Selector, SeverityRule, User, Waiver};
pub use schema::schema;

#[derive(Clone)]
pub struct Policy {
    pub fail_on: Severity,
    pub profile: &'static Profile,
    /// The rules of the policy file.
    pub own: Rules,
    /// The rules of the profile.
    pub base: Rules,
    pub file: Option<PolicyFile>,
}

#[derive(Clone)]
pub struct PolicyFile {
    pub name: String,
    /// How this user could change the file, if it can.
    pub exposure: Option<String>,
    text: String,
}

impl PolicyFile {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), exposure: None, text: text.into() }
    }
}

impl Policy {
    /// A policy from its text alone.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        Self::new(Some(PolicyFile::new("(unnamed)", text)), None, None)
    }

    /// `profile` and `fail_on` come from flags, and beat the file.
    pub fn new(
        file: Option<PolicyFile>,
        profile: Option<&str>,
        fail_on: Option<Severity>,
    ) -> anyhow::Result<Self> {
        let own = file.as_ref().map(|file| parse::rules(&file.name, &file.text)).transpose()?;
        let own = own.unwrap_or_default();
        let flagged = profile.map(profiles::find).transpose().map_err(anyhow::Error::msg)?;
        let profile = flagged.or(own.profile).unwrap_or(profiles::DEFAULT);
        let base = profile.rules()?;
        let fail_on = fail_on.or(own.fail_on).or(base.fail_on).unwrap_or_default();
        Ok(Self { fail_on, profile, own, base, file })
    }

    /// The same file and threshold over another profile.
    pub fn over(&self, profile: &'static Profile) -> anyhow::Result<Self> {
        Ok(Self { profile, base: profile.rules()?, ..self.clone() })
    }

    /// One list of the policy, followed by the same list of its profile.
    pub fn all<'a, T: 'a>(&'a self, list: fn(&Rules) -> &Vec<T>) -> impl Iterator<Item = &'a T> {
        list(&self.own).iter().chain(list(&self.base))
    }

    pub fn user(&self) -> Option<&User> {
        self.own.user.as_ref().or(self.base.user.as_ref())
    }

    pub fn network_rules(&self) -> NetworkRules {
        let granted = |denied: &&Destination| match &denied.host {
            HostPattern::One(host) => {
                self.own.network.allow.iter().chain(&self.own.network.require).any(|it| it.covers_host(host))
            }
            _ => false,
        };
        let denied_by_profile = self.base.network.deny.iter().filter(|denied| !granted(denied));
        NetworkRules {
            allow: distinct(self.all(|rules| &rules.network.allow)),
            require: distinct(self.all(|rules| &rules.network.require)),
            deny: distinct(self.own.network.deny.iter().chain(denied_by_profile)),
            proxies: distinct(self.all(|rules| &rules.network.proxies)),
            leave_alone: distinct(self.all(|rules| &rules.network.leave_alone)),
        }
    }

    pub fn path_rules(&self) -> PathRules {
        PathRules {
            deny_read: DenyList {
                denied: distinct(self.all(|rules| &rules.paths.deny_read.denied)),
                exceptions: distinct(self.all(|rules| &rules.paths.deny_read.exceptions)),
            },
            deny_write: DenyList {
                denied: distinct(self.all(|rules| &rules.paths.deny_write.denied)),
                exceptions: distinct(self.all(|rules| &rules.paths.deny_write.exceptions)),
            },
            require_write: distinct(self.all(|rules| &rules.paths.require_write)),
        }
    }

    /// The profile, the threshold and each rule that is not about the network, a line each.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = vec![format!("profile {}", self.profile.name), format!("fail on {}", self.fail_on)];
        lines.extend(self.user().map(|user| format!("user {user}")));
        lines.extend(self.all(|rules| &rules.writable).map(|path| format!("writable {path}")));
        lines.extend(self.all(|rules| &rules.writable_mounts).map(|path| format!("writable mount {path}")));
        lines.extend(self.all(|rules| &rules.readable).map(|path| format!("readable {path}")));
        let paths = self.path_rules();
        lines.extend(paths.deny_read.entries().map(|entry| format!("deny read {entry}")));
        lines.extend(paths.deny_write.entries().map(|entry| format!("deny write {entry}")));
        lines.extend(paths.require_write.iter().map(|path| format!("require write {path}")));
        lines.extend(self.all(|rules| &rules.capabilities).map(|name| format!("capability {name}")));
        let severities = self.all(|rules| &rules.severities);
        lines.extend(severities.map(|rule| format!("severity of {} is {}", rule.selector, rule.level)));
        lines.extend(self.all(|rules| &rules.waivers).map(|waiver| format!("waive {waiver}")));
        lines
    }
}

/// Keeps the first of entries that read the same.
fn distinct<'a, T: Clone + ToString + 'a>(entries: impl Iterator<Item = &'a T>) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    entries.filter(|entry| seen.insert(entry.to_string())).cloned().collect()
}

/// A "did you mean" for a message, or else the words that would have been understood.
fn hint<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match crate::text::nearest(typed, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("expected one of {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests;
