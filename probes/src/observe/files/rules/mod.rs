//! Tries the policy's rules about paths: what must not be read or written, and what must be writable.

mod breach;
mod new_matches;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use sandprobe_core::CollectByInsert;
use sandprobe_core::SandboxPath;
use sandprobe_core::plan::{Anchors, DenyList, PathPattern, Plan};

use super::guesses::GUESSES;
use super::survey::working_directory;
use super::tables::Medium;
use super::view::{FsView, if_accessible, kind, list, lstat};
use super::{Action, may};
use crate::clock::Clock;
use crate::facts::files::{Breach, BrokenRule, RuleResults};
use crate::facts::{Observed, Unmeasured};

/// How many paths are looked at for each of the three lists.
const MAX_PATHS: usize = 2_000_000;
const MAX_FOLDER_ENTRIES: usize = 100_000;
const MAX_LISTED_PER_RULE: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Key {
    DenyRead,
    DenyWrite,
    RequireWrite,
}

pub(super) fn observe(view: &FsView, plan: &Plan, clock: &Clock) -> RuleResults {
    let mut results = RuleResults::default();
    let workspace = view.mounts.workspace.clone().or_else(working_directory).map(SandboxPath::new);
    let homes = &Vec::from_iter(view.who.homes.iter().map(SandboxPath::new))[..];
    let required = DenyList { denied: plan.paths.require_write.clone(), exceptions: Vec::new() };
    // A denial holds for both homes, but programs write only to the first, which is `$HOME`.
    let lists = [
        (Key::DenyRead, &plan.paths.deny_read, homes),
        (Key::DenyWrite, &plan.paths.deny_write, homes),
        (Key::RequireWrite, &required, &homes[..homes.len().min(1)]),
    ];
    for (key, rules, homes) in lists.into_iter().filter(|(_, rules, _)| !rules.denied.is_empty()) {
        let anchors = Anchors { homes, workspace: workspace.as_ref() };
        let search =
            Search { view, plan, key, rules, anchors, results: &mut results, tallies: HashMap::new() };
        search.run(clock);
    }
    results
}

/// The search for the paths that break one list.
struct Search<'a> {
    view: &'a FsView,
    plan: &'a Plan,
    key: Key,
    rules: &'a DenyList,
    anchors: Anchors<'a>,
    results: &'a mut RuleResults,
    tallies: HashMap<String, Tally>,
}

#[derive(Default)]
struct Tally {
    /// The paths that the rule matches and that are there.
    present: usize,
    broken: usize,
    new_match: Option<PathBuf>,
}

/// A path as a rule spells it, and where that is once the links in its folders are followed.
struct RulePath {
    path: PathBuf,
    real: PathBuf,
}

impl<'a> Search<'a> {
    fn run(mut self, clock: &Clock) {
        let starts = self.starts();
        let at = |(path, real): (&PathBuf, &PathBuf)| RulePath { path: path.clone(), real: real.clone() };
        let mut stack: Vec<RulePath> = starts.iter().rev().map(at).collect();
        let limit = self.results.paths + MAX_PATHS;
        while let Some(at) = stack.pop() {
            if clock.expired() || self.results.paths == limit {
                let why = if clock.expired() { clock.why_stopped() } else { "they cover too many paths" };
                self.gap(format!("the rules about paths were not all tried: {why}"));
                break;
            }
            self.results.paths += 1;
            let visited = self.visit(&at);
            for name in self.results.broken.note(visited).unwrap_or_default().into_iter().rev() {
                let child = RulePath { path: at.path.join(&name), real: at.real.join(&name) };
                if !starts.contains_key(&child.path) {
                    stack.push(child);
                }
            }
        }
        self.report_new_matches();
    }

    /// Where the search starts: each rule's own path, and the mounts, homes and workspace below it. A folder that
    /// cannot be listed may lie above those, so the search might not come down to them.
    fn starts(&mut self) -> BTreeMap<PathBuf, PathBuf> {
        let (view, anchors) = (self.view, self.anchors);
        let points = view.mounts.list.iter().filter(|it| it.medium() != Medium::Pseudo).map(|it| &*it.point);
        let landmarks: Vec<&Path> =
            points.chain(anchors.homes.iter().chain(anchors.workspace).map(SandboxPath::local)).collect();
        let mut starts = BTreeMap::new();
        for rule in &self.rules.denied {
            let bases = self.bases(rule);
            if bases.is_empty() {
                self.gap(format!("{rule} was not tried, as this user has no home or working directory"));
            }
            for base in bases {
                let Some(resolved) = self.results.broken.note(view.resolve(&base)) else { continue };
                let folder = base.parent().and_then(|folder| view.resolve(folder).ok()?);
                let entry = folder.zip(base.file_name()).map(|(folder, name)| folder.join(name));
                let Some(real) = resolved else {
                    if self.key == Key::RequireWrite {
                        self.report(
                            rule,
                            &base,
                            Breach::Unwritable("a folder above it is closed to this user"),
                        );
                    }
                    continue;
                };
                let below = landmarks.iter().filter_map(|mark| Some((mark.strip_prefix(&real).ok()?, mark)));
                for (rest, mark) in below.filter(|(rest, _)| !rest.as_os_str().is_empty()) {
                    starts.entry(base.join(rest)).or_insert_with(|| mark.to_path_buf());
                }
                // If the rule names a link, the link itself may be replaced.
                let is_named = self.rule_for(&base).is_some();
                starts.insert(base, entry.filter(|_| is_named).unwrap_or(real));
            }
        }
        starts
    }

    fn bases(&self, rule: &PathPattern) -> Vec<PathBuf> {
        rule.bases(self.anchors).iter().map(|base| base.local().into()).collect()
    }

    fn rule_for(&self, path: &Path) -> Option<&'a PathPattern> {
        self.rules.denial(&SandboxPath::new(path), self.anchors)
    }

    /// Judges one path, and returns the names in it that must be visited too.
    fn visit(&mut self, at: &RulePath) -> Observed<Vec<OsString>> {
        let RulePath { path, real } = at;
        let rule = self.rule_for(path).filter(|_| !self.is_excepted(at));
        let leads_on = |rule: &PathPattern| {
            rule.is_glob() && rule.may_match_below(&SandboxPath::new(path), self.anchors)
        };
        let may_hold_match = self.rules.denied.iter().any(leads_on);
        if (rule.is_none() && !may_hold_match) || !self.view.may_enter(real)? {
            return Ok(Vec::new());
        }
        let is_named = rule.is_some_and(|rule| rule.matches(&SandboxPath::new(path), self.anchors));
        let mut found = if_accessible(real, lstat(real))?.map(|stat| (real.clone(), stat));
        if is_named && found.as_ref().is_some_and(|(_, stat)| kind(stat).is_symlink()) {
            found = self.view.find(real)?;
        }

        let mut is_settled = self.key == Key::RequireWrite && !may_hold_match;
        if let Some(rule) = rule {
            let tally = self.tallies.entry(rule.to_string()).or_default();
            tally.present += usize::from(is_named && found.is_some());
            let is_full = tally.broken > MAX_LISTED_PER_RULE;
            let breach = if is_full { None } else { self.breach(real, found.as_ref(), is_named)? };
            is_settled |= is_full || breach.is_some();
            breach.into_iter().for_each(|breach| self.report(rule, path, breach));
        }
        match found {
            Some((folder, stat)) if kind(&stat).is_dir() && !is_settled => {
                self.enter(path, &folder, is_named)
            }
            // A glob's folder that is absent may be made.
            None if may_hold_match && self.key == Key::DenyWrite => {
                self.try_new_matches(path).map(|()| Vec::new())
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Whether a link in a denied path, such as /home itself, leads to a place that the list excepts.
    fn is_excepted(&self, RulePath { path, real }: &RulePath) -> bool {
        path != real
            && self.rule_for(real).is_none()
            && self.rules.exceptions.iter().any(|it| {
                it.covers(&SandboxPath::new(real), self.anchors)
                    && !it.covers(&SandboxPath::new(path), self.anchors)
            })
    }

    fn enter(&mut self, path: &Path, folder: &Path, is_named: bool) -> Observed<Vec<OsString>> {
        let mount = self.view.mounts.holding(folder);
        if self.key == Key::DenyWrite {
            // The mounts below it are starts of their own.
            if mount.is_some_and(|mount| mount.read_only) {
                return Ok(Vec::new());
            }
            self.try_new_matches(path)?;
        }
        // The kernel's file systems are searched only for a rule that lies in one.
        if let Some(mount) = mount.filter(|mount| mount.medium() == Medium::Pseudo && !is_named) {
            let mut bases = self.rules.denied.iter().flat_map(|rule| self.bases(rule));
            if !bases.any(|base| base.starts_with(&mount.point)) {
                return Ok(Vec::new());
            }
        }
        let mut names = list(folder, MAX_FOLDER_ENTRIES)?;
        if names.is_empty() && !may(&self.view.who, Action::Read, folder).is_direct() {
            let of_rules = self.rules.denied.iter().flat_map(PathPattern::example).map(OsString::from);
            let guesses: BTreeSet<OsString> =
                GUESSES.iter().map(OsString::from).chain(of_rules).collect_by_insert();
            let exists = |name: &OsString| {
                let path = folder.join(name);
                self.view.mounts.at(&path).is_none() && lstat(&path).is_ok()
            };
            names.extend(guesses.into_iter().filter(exists));
        }
        Ok(names)
    }

    fn report(&mut self, rule: &PathPattern, path: &Path, breach: Breach) {
        let tally = self.tallies.entry(rule.to_string()).or_default();
        tally.broken += 1;
        if tally.broken > MAX_LISTED_PER_RULE {
            return self
                .gap(format!("only the first {MAX_LISTED_PER_RULE} paths that break {rule} are listed"));
        }
        self.results.broken.items.push(BrokenRule { rule: rule.to_string(), path: path.to_owned(), breach });
    }

    fn gap(&mut self, why: String) {
        self.results.broken.add(Err(Unmeasured::new(why)));
    }
}
