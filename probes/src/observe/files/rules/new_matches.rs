//! A glob in `deny_write` also denies files that do not exist yet. This looks for one that can be created.

use std::path::{Path, PathBuf};

use sandprobe_core::SandboxPath;

use super::super::Action;
use super::super::view::lstat;
use super::Search;
use crate::facts::Observed;
use crate::facts::files::{Breach, BrokenRule};

impl Search<'_> {
    /// Looks for a name that a glob denies and that can be created in this folder.
    pub(super) fn try_new_matches(&mut self, folder: &Path) -> Observed<()> {
        for rule in self.rules.denied.iter().filter(|rule| rule.is_glob()) {
            if self.tallies.get(&rule.to_string()).is_some_and(|tally| tally.new_match.is_some()) {
                continue;
            }
            let names = rule.example();
            for path in (0..names.len()).map(|skip| folder.join(names[skip..].iter().collect::<PathBuf>())) {
                if rule.matches(&SandboxPath::new(&path), self.anchors)
                    && self.rule_for(&path).is_some()
                    && let Some(real) = self.view.resolve(&path)?
                    && lstat(&real).is_err()
                    && !self.is_thrown_away(&real)
                    && self.view.may(Action::Create, &real)?.is_some()
                {
                    self.tallies.entry(rule.to_string()).or_default().new_match = Some(path);
                    break;
                }
            }
        }
        Ok(())
    }

    /// A glob that is already reported for a file that is there needs no example.
    pub(super) fn report_new_matches(&mut self) {
        for rule in &self.rules.denied {
            let Some(tally) = self.tallies.remove(&rule.to_string()) else { continue };
            if let (Some(example), 0) = (tally.new_match, tally.broken) {
                let mut bases = self.bases(rule).into_iter();
                let base = bases.find(|base| example.starts_with(base)).unwrap_or_default();
                let breach = Breach::NewMatch { example, protects_present: tally.present > 0 };
                let path = base.join(rule.glob());
                self.results.broken.items.push(BrokenRule { rule: rule.to_string(), path, breach });
            }
        }
    }
}
