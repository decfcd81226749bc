//! The processes in sight, which of them are the sandbox's, and the sockets that they hold.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use serde::Deserialize;

use super::parse;
use super::placement::{self, Placement, Standing};
use crate::clock::Clock;
pub use crate::facts::net::owner::Holder; // TRANSITION
use crate::facts::{Observed, Unmeasured};

/// These bound the memory. A machine with more is reported as not fully listed.
const MAX_PROCESSES: usize = 30_000;
const MAX_SOCKETS: usize = 100_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Names {
    pub pod_holders: Vec<String>,
    pub activators: Vec<String>,
    pub relays: Vec<String>,
    pub engines: Vec<String>,
    pub engine_interfaces: Vec<String>,
}

pub(crate) static NAMES: LazyLock<Names> =
    LazyLock::new(|| sandprobe_core::data::embedded(include_str!("../../../data/processes.toml")));

#[derive(Clone, Debug, Default)]
pub struct Processes {
    /// Why the list is not complete, if it is not. `Holder::Outside` is then no proof.
    pub incomplete: Option<Unmeasured>,
    by_pid: BTreeMap<u32, Process>,
    /// The lowest pid in the sandbox that holds each socket, by inode.
    sockets: HashMap<u64, u32>,
    /// Whether every socket of this kernel is the sandbox's.
    whole_kernel: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub name: String,
    pub inside: bool,
    parent: u32,
    uids: Vec<u32>,
    descriptors_hidden: bool,
}

impl Processes {
    /// Who holds the socket with this inode, which the kernel lists under this uid.
    pub fn holder(&self, inode: u64, uid: Option<u32>) -> Holder {
        if let Some(process) = self.seen_holding(inode) {
            return Holder::Inside(process.name.clone());
        }
        if self.whole_kernel {
            return Holder::Inside("a process of this VM".into());
        }
        self.unreadable(uid)
            .next()
            .map_or(Holder::Outside, |process| Holder::ProbablyInside(process.name.clone()))
    }

    /// The processes of this sandbox and uid that could hold a socket unseen.
    pub fn unreadable(&self, uid: Option<u32>) -> impl Iterator<Item = &Process> {
        self.inside().filter(move |process| {
            process.descriptors_hidden && uid.is_none_or(|uid| process.uids.contains(&uid))
        })
    }

    /// The process of this sandbox among whose descriptors the socket was seen.
    pub fn seen_holding(&self, inode: u64) -> Option<&Process> {
        self.get(*self.sockets.get(&inode)?)
    }

    pub fn get(&self, pid: u32) -> Option<&Process> {
        self.by_pid.get(&pid)
    }

    pub fn all(&self) -> impl Iterator<Item = (u32, &Process)> {
        self.by_pid.iter().map(|(&pid, process)| (pid, process))
    }

    pub fn inside(&self) -> impl Iterator<Item = &Process> {
        self.by_pid.values().filter(|process| process.inside)
    }

    pub(super) fn observe(placement: &Placement, clock: &Clock) -> Observed<Self> {
        let listing = std::fs::read_dir("/proc")
            .map_err(|error| Unmeasured::new(format!("cannot list /proc: {error}")))?;
        let mut processes = Self { whole_kernel: placement.standing == Standing::Guest, ..Self::default() };
        for entry in listing {
            let listed = entry.map_err(|error| Unmeasured::new(format!("cannot list /proc: {error}")));
            let added = listed.and_then(|entry| match parse::number(entry.file_name().as_bytes()) {
                Some(pid) => processes.add(pid, placement, clock),
                None => Ok(()),
            });
            if let Err(why) = added {
                processes.incomplete = Some(why);
                break;
            }
        }
        processes.adopt_descendants();
        let inside: Vec<_> =
            processes.all().filter(|(_, process)| process.inside).map(|(pid, _)| pid).collect();
        if let Err(why) = inside.into_iter().try_for_each(|pid| processes.read_descriptors(pid, clock)) {
            processes.incomplete.get_or_insert(why);
        }
        Ok(processes)
    }

    fn add(&mut self, pid: u32, placement: &Placement, clock: &Clock) -> Observed<()> {
        if clock.expired() {
            return Err(Unmeasured::new(clock.why_stopped()));
        }
        if self.by_pid.len() >= MAX_PROCESSES {
            return Err(Unmeasured::new(format!("there are more than {MAX_PROCESSES} processes")));
        }
        let status = match placement::status_of(pid) {
            Ok(status) if status.zombie => return Ok(()),
            Ok(status) => status,
            // It has ended, or /proc hides it.
            Err(error) if error.is_shut() => return Ok(()),
            Err(error) => return Err(error.unmeasured("a process's status in /proc")),
        };
        let inside = pid == placement.pid
            || match placement.standing {
                Standing::Guest | Standing::Private => true,
                Standing::Unconfined => false,
                Standing::Shared => {
                    status.pids.len().saturating_sub(1) >= placement.depth
                        && placement.view.is_some()
                        && placement::view_of(pid) == placement.view
                }
            };
        let parent = status.parent.unwrap_or(0);
        self.by_pid.insert(
            pid,
            Process { name: status.name, inside, parent, uids: status.uids, descriptors_hidden: false },
        );
        Ok(())
    }

    /// What the sandbox started is the sandbox's, even in a root of its own, as a browser's helpers are.
    fn adopt_descendants(&mut self) {
        let has_ancestor_inside = |process: &Process| {
            std::iter::successors(Some(process), |process| self.get(process.parent))
                .take(64)
                .any(|each| each.inside)
        };
        let adopted: Vec<_> =
            self.all().filter(|(_, process)| has_ancestor_inside(process)).map(|(pid, _)| pid).collect();
        for pid in adopted {
            self.by_pid.entry(pid).and_modify(|process| process.inside = true);
        }
    }

    fn read_descriptors(&mut self, pid: u32, clock: &Clock) -> Observed<()> {
        let mut read_all = || -> io::Result<()> {
            for entry in std::fs::read_dir(format!("/proc/{pid}/fd"))? {
                if clock.expired() {
                    return Err(io::Error::other(clock.why_stopped()));
                }
                if self.sockets.len() >= MAX_SOCKETS {
                    return Err(io::Error::other(format!("there are more than {MAX_SOCKETS} sockets")));
                }
                let link = match std::fs::read_link(entry?.path()) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    link => link?,
                };
                if let Some(inode) = parse::bracketed_inode(link.as_os_str().as_bytes(), "socket") {
                    self.sockets.entry(inode).or_insert(pid);
                }
            }
            Ok(())
        };
        let Err(error) = read_all() else { return Ok(()) };
        match error.raw_os_error() {
            Some(libc::ENOENT | libc::ESRCH) => {}
            Some(libc::EACCES | libc::EPERM) => {
                self.by_pid.entry(pid).and_modify(|process| process.descriptors_hidden = true);
            }
            _ => return Err(Unmeasured::new(format!("cannot list a process's descriptors: {error}"))),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(name: &str, inside: bool, parent: u32, uid: u32, descriptors_hidden: bool) -> Process {
        Process { name: name.into(), inside, parent, uids: vec![uid; 4], descriptors_hidden }
    }

    #[test]
    fn only_a_process_inside_accounts_for_a_socket() {
        let by_pid = [
            (1, process("init", false, 0, 0, true)),
            (7, process("vite", true, 1, 1000, false)),
            (8, process("postgres", true, 1, 70, true)),
        ];
        let processes =
            Processes { by_pid: by_pid.into(), sockets: [(500, 7)].into(), ..Processes::default() };
        assert_eq!(processes.holder(500, Some(1000)), Holder::Inside("vite".into()));
        assert_eq!(processes.holder(501, Some(70)), Holder::ProbablyInside("postgres".into()));
        assert_eq!(processes.holder(502, Some(1000)), Holder::Outside);
        assert_eq!(processes.holder(503, Some(0)), Holder::Outside);
        let guest = Processes { whole_kernel: true, ..processes };
        assert!(matches!(guest.holder(503, Some(0)), Holder::Inside(_)));
    }

    #[test]
    fn descendants_are_inside_and_a_loop_of_parents_ends() {
        let by_pid = [
            (2, process("grandchild", false, 9, 0, false)),
            (3, process("loop", false, 3, 0, false)),
            (7, process("shell", true, 3, 0, false)),
            (9, process("child", false, 7, 0, false)),
        ];
        let mut processes = Processes { by_pid: by_pid.into(), ..Processes::default() };
        processes.adopt_descendants();
        let names: Vec<_> = processes.inside().map(|process| process.name.as_str()).collect();
        assert_eq!(names, ["grandchild", "shell", "child"]);
    }
}
