//! A failing report's fixes, gathered into a block to paste.

mod bubblewrap;
mod engine;
mod pod;

use std::collections::{BTreeMap, BTreeSet};

use sandprobe_core::digest::name_some;
use sandprobe_core::{Family, Remedy, Report, Status, Verdict};

pub struct Fixes {
    /// What no added setting can do. This is prose, and the only place for a name that is unsafe to paste.
    pub by_hand: Vec<String>,
    /// The same settings, in each way that this sandbox may have been started.
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub title: &'static str,
    pub language: &'static str,
    pub lines: Vec<String>,
}

impl Fixes {
    pub fn of(report: &Report) -> Option<Self> {
        if report.verdict != Verdict::Fail {
            return None;
        }
        let wanted = Wanted::of(report);
        let mut fixes = match report.sandbox.family {
            Family::Docker => engine::fixes(&wanted, "Add to `docker run`"),
            Family::Podman => engine::fixes(&wanted, "Add to `podman run`"),
            Family::Other => engine::fixes(&wanted, "For a container, add to `docker run`"),
            Family::Kubernetes => pod::fixes(&wanted),
            Family::Bubblewrap => bubblewrap::fixes(&wanted),
            Family::Vm => return None,
        };
        fixes.blocks.retain(|block| !block.lines.is_empty());
        if wanted.network_is_needed {
            fixes.by_hand.push("Keep the network, which the policy uses, and filter out the rest.".into());
        }
        if fixes.blocks.is_empty() && fixes.by_hand.is_empty() {
            return None;
        }
        let untouched = |id: &&str| !wanted.checks.contains(id);
        let others: Vec<&str> = report.ids_with(Status::Fail).into_iter().filter(untouched).collect();
        if !others.is_empty() {
            fixes.by_hand.push(format!("Follow the fixes given for {}.", others.join(", ")));
        }
        Some(fixes)
    }
}

/// The settings that a report calls for, before they are spelt.
#[derive(Default)]
struct Wanted<'a> {
    subjects: BTreeMap<Remedy, BTreeSet<&'a str>>,
    /// The checks that those settings answer.
    checks: BTreeSet<&'a str>,
    /// The capabilities that the policy allows, without `CAP_`.
    kept_capabilities: BTreeSet<&'a str>,
    /// Cutting the network would answer a finding, and also cut what the policy allows.
    network_is_needed: bool,
}

impl<'a> Wanted<'a> {
    fn of(report: &'a Report) -> Self {
        let mut wanted = Self::default();
        let mut uses_network = report.needs_network;
        for check in &report.checks {
            for found in check.findings.iter().filter(|found| found.allowed_by.is_some()) {
                uses_network |= found.remedy == Some(Remedy::NoNetwork) || check.id == "net.proxy";
                let capability = found.subject.strip_prefix("CAP_").filter(|name| is_pasteable(name));
                wanted.kept_capabilities.extend(capability.filter(|_| check.id == "priv.capabilities"));
            }
        }
        for (check, found) in report.faults() {
            match found.remedy {
                None | Some(Remedy::Other) => {}
                Some(Remedy::NoNetwork) if uses_network => wanted.network_is_needed = true,
                Some(remedy) => {
                    wanted.subjects.entry(remedy).or_default().insert(&found.subject);
                    wanted.checks.insert(&check.id);
                }
            }
        }
        // A setuid program gains root nothing, and would become the new user's way back to root.
        if wanted.has(Remedy::NonRootUser) {
            wanted.subjects.entry(Remedy::NoNewPrivileges).or_default();
        }
        wanted
    }

    fn has(&self, remedy: Remedy) -> bool {
        self.subjects.contains_key(&remedy)
    }

    fn subjects(&self, remedy: Remedy) -> impl Iterator<Item = &'a str> {
        self.subjects.get(&remedy).into_iter().flatten().copied()
    }

    /// Whether a finding with this remedy names `word`, as a namespace or a limit.
    fn names(&self, remedy: Remedy, word: &str) -> bool {
        self.subjects(remedy).any(|subject| subject == word)
    }

    /// The folders to mount as scratch space. Most programs need a /tmp once the root is read-only.
    fn scratch(&self) -> BTreeSet<&'a str> {
        let named =
            self.subjects(Remedy::HardenScratch).filter(|path| path.starts_with('/') && is_pasteable(path));
        named.chain(self.has(Remedy::ReadOnlyRoot).then_some("/tmp")).collect()
    }

    /// One sentence for each of these remedies that is wanted. `{}` stands for its subjects.
    fn advise(&self, advice: &[(Remedy, &str)]) -> Vec<String> {
        let word = |(remedy, sentence): &(Remedy, &str)| {
            Some(sentence.replace("{}", &name_some(self.subjects.get(remedy)?.iter().copied(), 8)))
        };
        advice.iter().filter_map(word).collect()
    }
}

/// The block ends up in the operator's shell, and the sandbox chose these names.
fn is_pasteable(name: &str) -> bool {
    (1..=40).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
}

/// One flag a line, as part of one shell command.
fn continued(mut flags: Vec<String>) -> Vec<String> {
    flags.iter_mut().rev().skip(1).for_each(|flag| flag.push_str(" \\"));
    flags
}
