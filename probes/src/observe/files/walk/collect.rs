//! Keeps what the workers find, within a bound on memory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::super::access::is_inaccessible;
use super::super::view::failed;
use super::lowest::Lowest;
use crate::facts::files::{Device, Gathered, Grounds, Hook, Privileged, SecretFile, Walk};
use crate::facts::{Observed, Unmeasured};
use sandprobe_core::StableSort;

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
    sockets: Lowest<PathBuf>,
    programs: Lowest<Privileged>,
    devices: Lowest<Device>,
    logins: Lowest<PathBuf>,
    secrets: Lowest<SecretFile>,
    /// They have room of their own, so that they crowd out no secret.
    fixtures: Lowest<SecretFile>,
    hooks: Lowest<Hook>,
}

fn add<T: Ord>(list: &mut Lowest<T>, item: T, path: fn(&T) -> &Path) {
    let size = path(&item).as_os_str().len() + OVERHEAD;
    list.add(item, size, MAX_LIST_BYTES);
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
        add(&mut self.sockets, path, PathBuf::as_path);
    }

    pub fn program(&mut self, program: Privileged) {
        add(&mut self.programs, program, |program| &program.path);
    }

    pub fn device(&mut self, device: Observed<Device>) {
        match device {
            // The whiteouts of an engine's layers are no devices, and come by the thousand.
            Ok(device) if (device.major, device.minor) == (0, 0) => {}
            Ok(device) => add(&mut self.devices, device, |device| &device.path),
            Err(why) => self.gap(why),
        }
    }

    pub fn relay_login(&mut self, path: PathBuf) {
        add(&mut self.logins, path, PathBuf::as_path);
    }

    pub fn secret(&mut self, secret: Observed<Option<SecretFile>>) {
        if let Some(Some(secret)) = self.walk.secrets.note(secret) {
            let list = if secret.is_fixture { &mut self.fixtures } else { &mut self.secrets };
            add(list, secret, |secret| &secret.path);
        }
    }

    pub fn hooks(&mut self, found: Gathered<Hook>) {
        for why in found.gaps {
            self.walk.hooks.note::<()>(Err(why));
        }
        for hook in found.items {
            add(&mut self.hooks, hook, |hook| &hook.path);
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

    pub fn finish(self) -> Walk {
        let too_many = |what| Unmeasured::new(format!("there are too many {what} to list them all"));
        let mut walk = self.walk;
        walk.gaps = self.gaps.into_iter().map(Unmeasured::new).collect();
        walk.sockets = self.sockets.finish(|| walk.gaps.push(too_many("sockets")));
        walk.privileged = self.programs.finish(|| walk.gaps.push(too_many("privileged programs")));
        walk.devices = self.devices.finish(|| walk.gaps.push(too_many("device nodes")));
        walk.hooks.items = self.hooks.finish(|| walk.hooks.gaps.push(too_many("files that the host runs")));
        walk.secrets.items = self.secrets.finish(|| walk.secrets.gaps.push(too_many("secret files")));
        // One login is as good as many, and a fixture is only ever info.
        walk.relay_logins = self.logins.finish(|| {});
        walk.secrets.items.extend(self.fixtures.finish(|| {}));
        walk.secrets.items.stable_sort();
        walk
    }
}
