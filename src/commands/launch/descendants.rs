//! Ends a command together with all that it started.

use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::signals::Interrupt;
use crate::system::{self, Process};

const TIME_TO_TIDY: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(500);

fn family_of(root: Pid) -> Vec<Process> {
    let (mut family, mut others): (Vec<_>, Vec<_>) =
        system::processes().into_iter().filter(|it| !it.is_zombie).partition(|it| it.pid == root);
    let mut next = 0;
    while let Some(parent) = family.get(next).map(|process| process.pid) {
        family.extend(others.extract_if(.., |process| process.parent == Some(parent)));
        next += 1;
    }
    family
}

fn is_alive(process: &Process) -> bool {
    system::process(process.pid).is_some_and(|now| !now.is_zombie && now.started == process.started)
}

pub struct Descendants {
    root: Pid,
    has_own_group: bool,
    last_seen: Vec<Process>,
    looked_at: Instant,
}

impl Descendants {
    pub fn of(child: &Child, has_own_group: bool) -> Self {
        Self { root: Pid::from_child(child), has_own_group, last_seen: Vec::new(), looked_at: Instant::now() }
    }

    /// Call it while the command runs. A terminal's Ctrl-C may end the command before probe can look, and its
    /// children then have another parent.
    pub fn keep_track(&mut self, interrupt: &Interrupt) {
        if !self.has_own_group && self.looked_at.elapsed() >= LOOK_EVERY {
            let family = family_of(self.root);
            if !interrupt.came() {
                self.last_seen = family;
            }
            self.looked_at = Instant::now();
        }
    }

    /// Asks first, because `sudo` passes SIGTERM on to what this user cannot signal.
    pub fn end(self, child: &mut Child) {
        let mut family = self.last_seen;
        family.retain(is_alive);
        // Once the command has been waited for, its number may be another process's.
        let is_running = matches!(child.try_wait(), Ok(None));
        if is_running {
            let current = family_of(self.root);
            family.retain(|process| current.iter().all(|it| it.pid != process.pid));
            family.extend(current);
        }
        for signal in [Signal::TERM, Signal::KILL] {
            if self.has_own_group {
                let _ = kill_process_group(self.root, signal);
            }
            for process in &family {
                let _ = kill_process(process.pid, signal);
            }
            let deadline = Instant::now() + TIME_TO_TIDY;
            while !family.is_empty() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(20));
                family.retain(is_alive);
            }
        }
        let _ = child.kill();
        let _ = child.try_wait();
    }
}
