//! Lists the visible processes, and the sockets that those of the sandbox hold.

use std::io;
use std::os::unix::ffi::OsStrExt;

use super::parse;
use super::placement;
use crate::clock::Clock;
use crate::facts::system::processes::{Process, Processes};
use crate::facts::system::{Isolation, Placement};
use crate::facts::{Observed, Unmeasured};

/// These bound the memory. A machine with more is reported as not fully listed.
const MAX_PROCESSES: usize = 30_000;
const MAX_SOCKETS: usize = 100_000;

impl Processes {
    pub(super) fn observe(placement: &Placement, clock: &Clock) -> Observed<Self> {
        let listing = std::fs::read_dir("/proc")
            .map_err(|error| Unmeasured::new(format!("cannot list /proc: {error}")))?;
        let mut processes = Self { whole_kernel: placement.isolation == Isolation::Guest, ..Self::default() };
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
            || match placement.isolation {
                Isolation::Guest | Isolation::Private => true,
                Isolation::Unconfined => false,
                Isolation::Shared => {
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
