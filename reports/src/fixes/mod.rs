//! A failing report's fixes, gathered into a block to paste.

mod engine;
mod pod;

use std::collections::{BTreeMap, BTreeSet};

use sandprobe_core::catalog::remedies::{Wording, wordings};
use sandprobe_core::catalog::{self, Allowance};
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

impl Block {
    /// One flag a line, as part of one shell command.
    fn of_flags(title: &'static str, mut lines: Vec<String>) -> Self {
        lines.iter_mut().rev().skip(1).for_each(|flag| flag.push_str(" \\"));
        Self { title, language: "sh", lines }
    }
}

impl Fixes {
    pub fn of(report: &Report) -> Option<Self> {
        if report.verdict != Verdict::Fail {
            return None;
        }
        let wanted = Wanted::of(report);
        // A sandbox that was not recognised is most often a container.
        let family =
            if report.sandbox.family == Family::Other { Family::Docker } else { report.sandbox.family };
        let settings = wanted.settings(family);
        let blocks = match report.sandbox.family {
            Family::Docker => engine::blocks(settings, "Add to `docker run`"),
            Family::Podman => engine::blocks(settings, "Add to `podman run`"),
            Family::Other => engine::blocks(settings, "For a container, add to `docker run`"),
            Family::Kubernetes => vec![pod::block(&settings)],
            Family::Bubblewrap => vec![Block::of_flags("Add to `bwrap`, after its other options", settings)],
            Family::Vm => return None,
        };
        let mut fixes = Self { by_hand: wanted.by_hand(family), blocks };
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
            let is_about = |allowance| {
                catalog::get(&check.id)
                    .is_some_and(|it| it.kinds.iter().any(|kind| kind.allowance == allowance))
            };
            for found in check.findings.iter().filter(|found| found.allowed_by.is_some()) {
                uses_network |= found.remedy == Some(Remedy::NoNetwork) || is_about(Allowance::Destination);
                let capability = found.subject.strip_prefix("CAP_").filter(|name| is_pasteable(name));
                wanted.kept_capabilities.extend(capability.filter(|_| is_about(Allowance::Capability)));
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

    /// The runtime's wordings that answer a finding, each with the subjects that it answers.
    fn wordings(&self, family: Family) -> impl Iterator<Item = (&'static Wording, &BTreeSet<&'a str>)> {
        wordings(family).iter().filter_map(|wording| {
            let subjects = self.subjects.get(&wording.remedy)?;
            wording
                .subject
                .as_deref()
                .is_none_or(|only| subjects.contains(only))
                .then_some((wording, subjects))
        })
    }

    /// The settings to paste, each once.
    fn settings(&self, family: Family) -> Vec<String> {
        let mut all = Vec::new();
        for (wording, subjects) in self.wordings(family) {
            let is_usable = |name: &&&str| {
                is_pasteable(name) && (wording.remedy != Remedy::HardenScratch || name.starts_with('/'))
            };
            for setting in &wording.add {
                match setting.contains("{}") {
                    true => {
                        all.extend(subjects.iter().filter(is_usable).map(|name| setting.replace("{}", name)))
                    }
                    false => all.push(setting.clone()),
                }
            }
            if wording.remedy == Remedy::DropCapabilities {
                all.extend(self.keep_capabilities(family));
            }
        }
        let mut seen = BTreeSet::new();
        all.retain(|setting| seen.insert(setting.clone()));
        all
    }

    /// The settings that give back the capabilities which the policy allows.
    fn keep_capabilities(&self, family: Family) -> Vec<String> {
        let names = Vec::from_iter(self.kept_capabilities.iter().copied());
        match family {
            Family::Kubernetes if !names.is_empty() => {
                vec![format!("securityContext.capabilities.add: [{}]", names.join(", "))]
            }
            Family::Docker | Family::Podman => names.iter().map(|name| format!("--cap-add {name}")).collect(),
            _ => Vec::new(),
        }
    }

    fn by_hand(&self, family: Family) -> Vec<String> {
        let sentence = |(wording, subjects): (&Wording, &BTreeSet<&str>)| {
            Some(wording.by_hand.as_ref()?.replace("{}", &name_some(subjects.iter().copied(), 8)))
        };
        self.wordings(family).filter_map(sentence).collect()
    }
}

/// The block ends up in the operator's shell, and the sandbox chose these names.
fn is_pasteable(name: &str) -> bool {
    (1..=40).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
}
