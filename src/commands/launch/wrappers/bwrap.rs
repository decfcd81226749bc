//! `bwrap`: bind probe onto a file system that bubblewrap makes, so that no mount point stays on the host.

use std::fs::File;
use std::path::Path;

use super::words::{self, Flag, Grammar, Inner, PLACEHOLDER};
use super::{Recognised, Site, Wrapper, stdin};
use crate::commands::launch::session::{Session, Start};
use crate::commands::launch::step::{Finished, Step};

struct Bwrap {
    program: Vec<String>,
    flags: Vec<Flag>,
    inner: Inner,
}

pub fn read(program: &[String], rest: &[String]) -> Recognised {
    let grammar = Grammar::of("bwrap");
    let (flags, inner) = grammar.read(rest)?;
    if flags.iter().any(|flag| flag.name.contains("bind") && flag.value().contains(PLACEHOLDER)) {
        return Ok(None);
    }
    Ok(Some(Box::new(Bwrap {
        program: program.to_vec(),
        flags: grammar.kept(&flags),
        inner: Inner(inner.to_vec()),
    })))
}

fn is_scratch(flag: &Flag) -> bool {
    flag.is(&["--tmpfs", "--dev"])
}

/// Where a flag mounts something.
fn mount_point(flag: &Flag) -> Option<&str> {
    let is_overlay = flag.name.ends_with("overlay");
    let mounts =
        is_scratch(flag) || is_overlay || flag.is(&["--proc", "--mqueue"]) || flag.name.contains("bind");
    flag.values.last().filter(|_| mounts).map(String::as_str)
}

/// A folder that lives in memory and that no later mount hides, and how many flags it takes to make it.
/// The root is one, until something is mounted over it.
fn scratch(flags: &[Flag]) -> Option<(&str, usize)> {
    let made = flags
        .iter()
        .enumerate()
        .filter(|(_, flag)| is_scratch(flag))
        .map(|(at, flag)| (flag.value(), at + 1));
    std::iter::once(("/", 0)).chain(made).find(|(folder, after)| {
        !flags[*after..].iter().filter_map(mount_point).any(|point| Path::new(folder).starts_with(point))
    })
}

impl Wrapper for Bwrap {
    fn shares_host_files(&self) -> bool {
        let mut binds = self.flags.iter().filter(|flag| flag.name.contains("bind"));
        binds.any(|flag| flag.values == ["/", "/"] || flag.values == ["/usr", "/usr"])
    }

    fn audit(&self, session: &mut Session, _site: &Site) -> anyhow::Result<Finished> {
        let copy = session.host_copy()?;
        let step = Step::new("bwrap", &self.program).with(["--die-with-parent"]);
        let (step, path) = match scratch(&self.flags) {
            Some((folder, at)) => {
                let (path, (before, after)) = (session.path_in(folder), self.flags.split_at(at));
                (
                    step.with(words::spell(before))
                        .with(["--ro-bind", &copy, &path])
                        .with(words::spell(after)),
                    path,
                )
            }
            // Every folder is the host's, so it goes in as an open file.
            None => (step.with(words::spell(&self.flags)).stdin(File::open(&copy)?), stdin::PATH.into()),
        };
        let ended = session.audit(step.with(["--"]).with(self.inner.running(&path)), Start::Local)?;
        if ended.stdout.is_empty() && ended.cause().contains("execvp /proc/self/fd/0: No such") {
            anyhow::bail!(
                "this sandbox has no place for probe: add `--proc /proc`, `--dev /dev` or a `--tmpfs`"
            );
        }
        Ok(ended)
    }

    fn replaced(&self) -> Option<String> {
        self.inner.replaced()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probe_goes_where_nothing_hides_it_and_nothing_stays() {
        for (line, place) in [
            ("--ro-bind /usr /usr --remount-ro /", Some(("/", 0))),
            ("--ro-bind / / --dev /dev --tmpfs /tmp", Some(("/dev", 2))),
            ("--tmpfs /tmp --bind /image / --tmpfs /run --bind /x /run/x", Some(("/run", 3))),
            ("--dev-bind / / --tmpfs /home/me --ro-bind /x /home", None),
        ] {
            let flags = Grammar::of("bwrap").read(&shlex::split(line).unwrap()).unwrap().0;
            assert_eq!(scratch(&flags), place, "{line}");
        }
    }
}
