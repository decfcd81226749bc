//! Keeps what the workers find, within a bound on memory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::super::access::is_inaccessible;
use super::super::view::failed;
use crate::facts::files::{Device, Gathered, Grounds, Hook, Privileged, SecretFile, Walk};
use crate::facts::{Observed, Unmeasured};

/// How many bytes each list may take.
const MAX_LIST_BYTES: usize = 2 << 20;
/// What an item takes besides its path, with the finding that is made of it.
const OVERHEAD: usize = 400;
const MAX_GAPS: usize = 8;

#[derive(Default)]
pub(super) struct Collector {
    walk: Walk,
    /// Ordered, so that the same few are kept whichever worker came first.
    gaps: BTreeSet<String>,
    taken: [usize; 7],
}

#[derive(Clone, Copy)]
enum List {
    Sockets,
    Programs,
    Devices,
    Logins,
    Secrets,
    /// They have room of their own, so that they crowd out no secret.
    Fixtures,
    Hooks,
}

impl Collector {
    pub fn gap(&mut self, why: Unmeasured) {
        self.gaps.insert(why.to_string());
        if self.gaps.len() > MAX_GAPS {
            self.gaps.pop_last();
        }
    }

    pub fn error(&mut self, path: &Path, error: Errno) {
        if !is_inaccessible(error) {
            self.gap(failed(path, error));
        }
    }

    pub fn socket(&mut self, path: PathBuf) {
        if self.has_room(List::Sockets, &path) {
            self.walk.sockets.push(path);
        }
    }

    pub fn program(&mut self, program: Privileged) {
        if self.has_room(List::Programs, &program.path) {
            self.walk.privileged.push(program);
        }
    }

    pub fn device(&mut self, device: Observed<Device>) {
        match device {
            // The whiteouts of an engine's layers are no devices, and come by the thousand.
            Ok(device) if (device.major, device.minor) == (0, 0) => {}
            Ok(device) if self.has_room(List::Devices, &device.path) => self.walk.devices.push(device),
            Ok(_) => {}
            Err(why) => self.gap(why),
        }
    }

    pub fn relay_login(&mut self, path: PathBuf) {
        if self.has_room(List::Logins, &path) {
            self.walk.relay_logins.push(path);
        }
    }

    pub fn secret(&mut self, secret: Observed<Option<SecretFile>>) {
        if let Some(Some(secret)) = self.walk.secrets.note(secret)
            && self.has_room(if secret.is_fixture { List::Fixtures } else { List::Secrets }, &secret.path)
        {
            self.walk.secrets.items.push(secret);
        }
    }

    pub fn hooks(&mut self, found: Gathered<Hook>) {
        for why in found.gaps {
            self.walk.hooks.note::<()>(Err(why));
        }
        for hook in found.items {
            if self.has_room(List::Hooks, &hook.path) {
                self.walk.hooks.items.push(hook);
            }
        }
    }

    pub fn writable_in(&self, point: &Path) -> Option<&Path> {
        self.walk.writable_below.get(point).map(|(path, _)| &**path)
    }

    pub fn writable(&mut self, point: &Path, path: PathBuf, grounds: Grounds) {
        if self.writable_in(point).is_none_or(|first| *path < *first) {
            self.walk.writable_below.insert(point.to_owned(), (path, grounds));
        }
    }

    fn has_room(&mut self, list: List, path: &Path) -> bool {
        let taken = &mut self.taken[list as usize];
        let fits = *taken < MAX_LIST_BYTES;
        *taken += path.as_os_str().len() + OVERHEAD;
        if !fits {
            let too_many = |what| Unmeasured::new(format!("there are too many {what} to list them all"));
            match list {
                List::Sockets => self.gap(too_many("sockets")),
                List::Programs => self.gap(too_many("privileged programs")),
                List::Devices => self.gap(too_many("device nodes")),
                List::Logins | List::Fixtures => {}
                List::Secrets => self.walk.secrets.add(Err(too_many("secret files"))),
                List::Hooks => self.walk.hooks.add(Err(too_many("files that the host runs"))),
            }
        }
        fits
    }

    pub fn finish(self) -> Walk {
        let mut walk = self.walk;
        walk.gaps = self.gaps.into_iter().map(Unmeasured::new).collect();
        walk.sockets.sort();
        walk.privileged.sort();
        walk.devices.sort();
        walk.relay_logins.sort();
        walk.secrets.items.sort();
        walk.hooks.items.sort();
        walk
    }
}
