//! `firejail`: the same line, tightened.

use std::path::Path;

use anyhow::ensure;
use sandprobe_core::StableSort;
use sandprobe_core::catalog::remedies::{self, arguments};
use sandprobe_core::{Launcher, Remedy};

use crate::commands::fix::process::script::Script;
use crate::commands::fix::process::{Folders, OWN_FOLDER_BREAKS, Wanted, change, listed, proxy};
use crate::commands::fix::row::{Case, Change, Open, Row, Target, Tight};
use crate::commands::launch::wrappers::firejail::implied_profile;
use crate::commands::launch::wrappers::words::{Flag, Grammar, Inner, PLACEHOLDER};

const LAUNCHER: Launcher = Launcher::Firejail;

/// The flags that set up a network.
const NETWORK: &str = "--net --netns --interface --ip --ip6 --iprange --netmask --defaultgw --mac --mtu --dns \
    --netfilter --netfilter6 --netlock --scan --veth-name";
/// Firejail refuses a path with one of these, or reads it as a pattern.
const SPECIAL: &str = "\\&!?\"'<>%^{};,*[]$";

struct Firejail {
    line: Vec<String>,
    program: Vec<String>,
    flags: Vec<Flag>,
    command: Inner,
    folders: Folders,
}

pub fn read(program: &[String], rest: &[String]) -> anyhow::Result<Box<dyn Row>> {
    let grammar = Grammar::of("firejail");
    let (flags, command) = grammar.read(rest)?;
    for flag in &flags {
        ensure!(
            !flag.name.starts_with("--join"),
            "fix needs the command that creates the sandbox, not `{}`",
            flag.name
        );
        ensure!(
            !flag.value().contains(PLACEHOLDER),
            "fix puts probe into the sandbox by itself: leave out the {{}}"
        );
    }
    Ok(Box::new(Firejail {
        line: [program, rest].concat(),
        program: program.to_vec(),
        flags: grammar.kept(&flags),
        command: Inner(command.to_vec()),
        folders: Folders::here()?,
    }))
}

impl Row for Firejail {
    fn profile(&self) -> Option<&'static str> {
        Some("process")
    }

    fn original(&self) -> Target {
        Target::Command(self.line.clone())
    }

    fn tighten(&self, case: &Case) -> anyhow::Result<Tight> {
        let workspace = self.folders.workspace(case, &self.folders.current)?;
        let replaced = [&self.folders.home, Path::new("/tmp"), Path::new("/dev"), Path::new("/run/user")];
        let is_gone =
            |path: &Path| replaced.iter().any(|it| path.starts_with(it)) && !path.starts_with(&workspace);
        let wanted = Wanted::of(case, LAUNCHER, |path, _, _| is_gone(path));
        let mut editor =
            Editor { flags: Vec::new(), tight: Tight::default(), script: Script::new(&self.program) };

        self.keep_given(&mut editor, &wanted, &workspace);
        self.replace_folders(&mut editor, &wanted, &workspace);
        let mut shares =
            wanted.shares.names().map(Path::new).filter(|it| it.is_absolute()).collect::<Vec<_>>();
        // The folders that were replaced are the sandbox's own now, unless a later audit still found them.
        let is_still_found = |path: &Path| {
            case.reports[1..].iter().flat_map(Open::of).any(|it| path == it.finding.subject.as_str())
        };
        shares.retain(|path| !workspace.starts_with(path) && (!is_gone(path) || is_still_found(path)));
        let read_only = [shares, wanted.read_only.paths()].concat();
        editor.add_paths(Remedy::ReadOnlyMount, "Make read-only", &read_only, wanted.read_only.findings());
        editor.add_paths(Remedy::HidePath, "Hide", &wanted.hidden.paths(), wanted.hidden.findings());
        if !is_gone(case.out) {
            editor.add([format!("--read-only={}", case.out.display())]);
            let what = "Make the output folder read-only, so that the agent cannot loosen its next sandbox.";
            editor.tight.changes.push(Change::new(what, [], OWN_FOLDER_BREAKS));
        }
        editor.pin_folders(&workspace, read_only.iter().copied().chain([case.out]));
        editor.drop_privileges(case);
        editor.add(arguments(Remedy::NoNetwork, LAUNCHER, "", false));
        editor.tight.changes.push(proxy::network_change(case, LAUNCHER, &wanted, "--net=none"));

        let Editor { flags, mut tight, mut script } = editor;
        let given: Vec<_> = self
            .flags
            .iter()
            .filter(|it| it.is(&["--env"]))
            .filter_map(|it| it.value().split('=').next())
            .collect();
        let removed = script.remove_variables(wanted.variables.names().filter(|name| !given.contains(name)));
        if !removed.is_empty() {
            let what = format!("Start firejail without the variables {}.", listed(removed));
            tight.changes.push(change(LAUNCHER, Remedy::RemoveVariable, what, wanted.variables.findings()));
        }
        flags.iter().for_each(|flag| script.add(&[flag]));
        let proxied = Some(case).filter(|case| proxy::is_needed(case));
        if proxied.is_some() {
            let shared = proxy::SHARED;
            script.add_text(&format!("--whitelist={shared} --read-only={shared} sh {shared}/relay.sh"));
        } else {
            script.add(&["--"]);
        }
        script.finish(&mut tight, &self.folders.current, &self.command, proxied);
        Ok(tight)
    }
}

impl Firejail {
    fn keep_given(&self, editor: &mut Editor, wanted: &Wanted, workspace: &Path) {
        // Otherwise Firejail's messages mix with the command's, and the exit code is that of the last process.
        editor.add(["--quiet".into(), "--deterministic-exit-code".into()]);
        // Firejail picks a profile by the program's name, so another command would get one that was not audited.
        if !self.flags.iter().any(|flag| flag.is(&["--profile", "--noprofile"])) {
            let profile = implied_profile(&self.flags, &self.command).unwrap_or("default".into());
            editor.add([format!("--profile={}", profile.display())]);
        }
        let mut removed = Vec::new();
        for flag in &self.flags {
            let path = self.folders.resolve(flag.value());
            let is_found =
                || !path.starts_with(workspace) && wanted.shares.names().any(|it| path == Path::new(it));
            match flag.name.as_str() {
                "--env"
                    if flag
                        .value()
                        .split_once('=')
                        .is_some_and(|(name, value)| editor.script.keeps_out(name, value)) => {}
                "--net" if flag.value() == "none" => {}
                name if NETWORK.split_whitespace().any(|it| it == name) => removed.extend(flag.words()),
                "--read-write" | "--whitelist" if is_found() => removed.extend(flag.words()),
                // It would hide the workspace. A whitelist gives an empty home too.
                "--private" if flag.values.is_empty() && workspace.starts_with(&self.folders.home) => {}
                _ => editor.add(flag.words()),
            }
        }
        if !removed.is_empty() {
            let what = format!("Remove {}.", listed(removed));
            editor.tight.changes.push(Change::new(what, [], "whatever used what they opened."));
        }
    }

    /// Whitelisting a path of the home, or of /tmp, replaces the rest of that folder with an empty, writable one.
    fn replace_folders(&self, editor: &mut Editor, wanted: &Wanted, workspace: &Path) {
        let hides_home =
            self.flags.iter().any(|flag| flag.is(&["--private", "--private-home", "--whitelist"]));
        let mut programs = if hides_home { Vec::new() } else { self.folders.programs(workspace) };
        programs.retain(|path| is_plain(path));
        let is_at_home = workspace.starts_with(&self.folders.home);
        if is_at_home || workspace.starts_with("/tmp") {
            editor.add([format!("--whitelist={}", workspace.display())]);
        }
        if !is_at_home
            && programs.is_empty()
            && !self.flags.iter().any(|it| it.is(&["--private", "--private-home"]))
        {
            editor.add(["--private".into()]);
        }
        for path in &programs {
            editor.add(["--whitelist", "--read-only"].map(|flag| format!("{flag}={}", path.display())));
        }
        editor.add(["--private-tmp", "--private-dev", "--blacklist=/run/user"].map(String::from));

        let mut what = format!(
            "Replace the home, /tmp and /dev with the sandbox's own, hide /run/user, and keep the workspace, {}.",
            workspace.display()
        );
        if !programs.is_empty() {
            what += &format!(
                " The home still shows, read-only: {}.",
                listed(programs.iter().map(|it| self.folders.with_tilde(it)))
            );
        }
        editor.tight.changes.push(change(LAUNCHER, Remedy::RemoveMount, what, wanted.closed_with_shares()));
    }
}

struct Editor {
    flags: Vec<String>,
    tight: Tight,
    script: Script,
}

impl Editor {
    fn add(&mut self, flags: impl IntoIterator<Item = String>) {
        for flag in flags {
            if !self.flags.contains(&flag) {
                self.flags.push(flag);
            }
        }
    }

    fn add_paths<'a>(
        &mut self,
        remedy: Remedy,
        what: &str,
        paths: &[&Path],
        closes: impl Iterator<Item = Open<'a>>,
    ) {
        let paths: Vec<_> = paths.iter().filter(|path| is_plain(path)).collect();
        self.add(paths.iter().flat_map(|path| arguments(remedy, LAUNCHER, &path.to_string_lossy(), false)));
        if !paths.is_empty() {
            self.tight.changes.push(change(LAUNCHER, remedy, format!("{what}: {}.", listed(paths)), closes));
        }
    }

    /// Makes mount points of the folders above these paths, as those cannot be renamed: otherwise the agent could
    /// move `.git` away, and make a new one with hooks.
    fn pin_folders<'a>(&mut self, workspace: &Path, paths: impl Iterator<Item = &'a Path>) {
        let above = paths.flat_map(|path| path.ancestors().skip(1));
        let mut folders: Vec<_> =
            above.filter(|it| it.starts_with(workspace) && *it != workspace && is_plain(it)).collect();
        folders.stable_sort();
        folders.dedup();
        // Firejail mounts only what it changes. These come first, so that none can undo another `--read-only`.
        let twice =
            |folder: &&Path| ["only", "write"].map(|mode| format!("--read-{mode}={}", folder.display()));
        self.flags.splice(..0, folders.iter().flat_map(twice));
    }

    fn drop_privileges(&mut self, case: &Case) {
        for remedy in [
            Remedy::DropCapabilities,
            Remedy::NoNewPrivileges,
            Remedy::DefaultSeccomp,
            Remedy::PrivateNamespace,
        ] {
            let closes: Vec<_> = case.with(remedy).filter(|open| open.finding.subject != "network").collect();
            let mut flags: Vec<_> = closes
                .iter()
                .flat_map(|it| arguments(remedy, LAUNCHER, &it.finding.subject, false))
                .collect();
            flags.dedup();
            if let Some(open) = closes.first().filter(|_| !flags.is_empty()) {
                let breaks = remedies::change(remedy, LAUNCHER, &[&open.finding.subject]).breaks;
                self.tight.changes.push(Change::new(
                    format!("Add `{}`.", flags.join(" ")),
                    closes,
                    breaks.concat(),
                ));
                self.add(flags);
            }
        }
    }
}

fn is_plain(path: &Path) -> bool {
    path.to_str().is_some_and(|text| !text.contains(|c: char| c.is_control() || SPECIAL.contains(c)))
}
