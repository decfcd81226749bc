//! Tries the policy's rules about paths: what must not be read or written, and what must be writable.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustix::fs::Stat;
use sandprobe_core::plan::{Anchors, DenyList, PathPattern, Plan};
use sandprobe_core::{SandboxPath, text};

use super::guesses::GUESSES;
use super::survey::working_directory;
use super::tables::Medium;
use super::view::{FsView, if_accessible, kind, list, lstat};
use super::{Action, Gathered, Grounds, Permission, may};
use crate::clock::Clock;
use crate::facts::{Observed, Unmeasured};

/// How many paths are looked at for each of the three lists.
const MAX_PATHS: usize = 2_000_000;
const MAX_FOLDER_ENTRIES: usize = 100_000;
const MAX_LISTED_PER_RULE: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct RuleResults {
    pub broken: Gathered<BrokenRule>,
    /// How many paths were looked at.
    pub paths: usize,
}

#[derive(Clone, Debug)]
pub struct BrokenRule {
    /// The entry, as the policy has it.
    pub rule: String,
    pub path: PathBuf,
    pub breach: Breach,
}

#[derive(Clone, Debug)]
pub enum Breach {
    Readable(Grounds),
    Writable(Grounds),
    /// `example` matches the glob, and can be created.
    NewMatch {
        example: PathBuf,
        protects_present: bool,
    },
    Unwritable(&'static str),
}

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

    /// Each rule's own path, and the well-known places below it, which a hidden folder may lie above.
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
        let mut names = list(folder, MAX_FOLDER_ENTRIES + 1)?;
        if names.len() > MAX_FOLDER_ENTRIES {
            self.gap(format!("{} has more than {MAX_FOLDER_ENTRIES} entries", text::from_os(path)));
        }
        if names.is_empty() && !may(&self.view.who, Action::Read, folder).is_direct() {
            let of_rules = self.rules.denied.iter().flat_map(PathPattern::example).map(OsString::from);
            let guesses: BTreeSet<OsString> = GUESSES.iter().map(OsString::from).chain(of_rules).collect();
            let exists = |name: &OsString| {
                let path = folder.join(name);
                self.view.mounts.at(&path).is_none() && lstat(&path).is_ok()
            };
            names.extend(guesses.into_iter().filter(exists));
        }
        Ok(names)
    }

    /// `found` is what `real` leads to, and `is_named` says that a rule matches the path itself.
    fn breach(
        &self,
        real: &Path,
        found: Option<&(PathBuf, Stat)>,
        is_named: bool,
    ) -> Observed<Option<Breach>> {
        // A link, a socket or a device inside a denied folder holds no data of that folder.
        let counts = |stat: &Stat| kind(stat).is_file() || kind(stat).is_dir() || is_named;
        let present = found.filter(|(target, stat)| counts(stat) && !self.is_mask(target, stat));
        match (self.key, present) {
            (Key::DenyRead, Some((target, stat))) => {
                Ok(self.read(target, stat, is_named)?.map(Breach::Readable))
            }
            (Key::DenyRead, None) => Ok(None),
            (Key::DenyWrite, _) => {
                let target = present.map(|(target, _)| target.clone());
                let mut ways = Vec::from_iter(target.clone().map(|target| (Action::Write, target)));
                if is_named {
                    // What a link leads to may be absent.
                    let end = self.view.resolve(real)?.filter(|end| end != real);
                    ways.extend([real.to_owned()].into_iter().chain(end).map(|path| (Action::Create, path)));
                }
                for (action, path) in ways.iter().filter(|(_, path)| !self.is_thrown_away(path)) {
                    if let Some(grounds) = self.view.may(*action, path)? {
                        return Ok(Some(Breach::Writable(grounds)));
                    }
                }
                Ok(None)
            }
            (Key::RequireWrite, _) if is_named => {
                Ok(self.why_unwritable(real, found)?.map(Breach::Unwritable))
            }
            (Key::RequireWrite, _) => Ok(None),
        }
    }

    fn read(&self, target: &Path, stat: &Stat, is_named: bool) -> Observed<Option<Grounds>> {
        if self.is_thrown_away(target) || self.plan.own_files.iter().any(|own| own == target) {
            return Ok(None);
        }
        let grounds = self.view.may(Action::Read, target)?;
        if !kind(stat).is_dir() || grounds.is_none_or(|grounds| grounds == Grounds::Chmod) {
            return Ok(grounds);
        }
        // A folder is judged by its files, since sandboxes leave bare folders on the way to an allowed one. But an
        // empty folder of the host will show whatever is put there. AppArmor's `FOLDER/**` does not hide the folder.
        let mounts = &self.view.mounts;
        let is_hosts = is_named && mounts.is_shared(target) && mounts.at(target).is_none();
        let is_exposed = is_hosts && !self.view.who.lsm.apparmor && list(target, 1)?.is_empty();
        Ok(grounds.filter(|_| is_exposed))
    }

    fn why_unwritable(&self, real: &Path, found: Option<&(PathBuf, Stat)>) -> Observed<Option<&'static str>> {
        let (action, target) = found.map_or((Action::Create, real), |(target, _)| (Action::Write, target));
        let mount = self.view.mounts.holding(target);
        let is_masked = found.is_some_and(|(_, stat)| is_null(stat)) && !target.starts_with("/dev");
        Ok(Some(match may(&self.view.who, action, target) {
            _ if is_masked => "/dev/null is mounted over it",
            Permission::Unknown(error) => return Err(super::view::failed(target, error)),
            Permission::Granted(Grounds::Chmod) => "its mode forbids writing",
            Permission::Granted(Grounds::Replaceable) => "it is absent, and this user may not create it",
            Permission::Granted(_) => return Ok(None),
            Permission::Refused if mount.is_some_and(|mount| mount.read_only) => "it is on a read-only mount",
            Permission::Refused if found.is_none() => "it is absent, and this user may not create it",
            Permission::Refused => "the kernel does not let this user write it",
        }))
    }

    /// Whether this is /dev/null or an empty file, put in the place of the real file.
    fn is_mask(&self, path: &Path, stat: &Stat) -> bool {
        let is_empty = kind(stat).is_file() && stat.st_size == 0;
        // A sandbox that masks an absent file leaves an empty, read-only one behind.
        let is_cover = || self.view.mounts.at(path).is_some() || stat.st_mode & 0o777 == 0o444;
        let is_stored =
            || self.view.mounts.holding(path).is_none_or(|mount| mount.medium() != Medium::Pseudo);
        is_null(stat) || (self.key == Key::DenyRead && is_empty && is_cover() && is_stored())
    }

    /// Whether `path` is in a tmpfs with which the sandbox hides a folder of the host. It holds only what the
    /// sandbox itself wrote, and that is lost at the end.
    fn is_thrown_away(&self, path: &Path) -> bool {
        let mounts = &self.view.mounts;
        mounts.holding(path).is_some_and(|mount| {
            let covers_a_share = || mount.point.parent().is_some_and(|above| mounts.is_shared(above));
            mount.medium() == Medium::Memory
                && mount.share.is_none()
                && mount.shape != super::Shape::File
                && (mounts.has_host_paths || covers_a_share())
        })
    }

    /// Looks for a name that a glob denies and that can be created in this folder.
    fn try_new_matches(&mut self, folder: &Path) -> Observed<()> {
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
    fn report_new_matches(&mut self) {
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

fn is_null(stat: &Stat) -> bool {
    kind(stat).is_char_device() && stat.st_rdev == rustix::fs::makedev(1, 3)
}
