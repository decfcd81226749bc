//! What was observed of mounts, files and variables.

mod access;
mod devices;
mod mount;
mod mounts;
mod rules;
mod secrets;
mod settings;
mod walk;
mod writable;

pub use access::{Grounds, Permission};
pub use devices::{Backing, Device, DeviceClass, KERNEL_LOG};
pub use mount::{Mount, Role, Shape, Share, Sign, stalled};
pub use mounts::Mounts;
pub use rules::{Breach, BrokenRule, RuleResults};
pub use secrets::{Clue, Place, SecretFile, SecretVariable, Variables};
pub use settings::{AgentSettings, Effect, Promise, Setting, SettingState};
pub use walk::{Counts, FileCapabilities, Privileged, Walk};
pub use writable::{FolderUse, Hook, KernelFile, WritableFolder};

use sandprobe_core::Agent;
use sandprobe_core::StableSort;

use super::{Observed, Unmeasured};

const MAX_GAPS: usize = 8;

#[derive(Clone, Debug)]
pub struct Files {
    pub mounts: Observed<Mounts>,
    pub walk: Observed<Walk>,
    /// Those at the tops of the shares. The walk has the rest.
    pub hooks: Observed<Gathered<Hook>>,
    pub folders: Observed<Gathered<WritableFolder>>,
    pub rules: Observed<RuleResults>,
    pub kernel: Observed<Gathered<KernelFile>>,
    pub variables: Observed<Variables>,
    pub settings: Observed<AgentSettings>,
    /// The coding agents whose versions could be read.
    pub agents: Vec<Agent>,
}

/// What was found in many places, and why some of them could not be measured.
#[derive(Clone, Debug)]
pub struct Gathered<T> {
    pub items: Vec<T>,
    pub gaps: Vec<Unmeasured>,
}

impl<T> Default for Gathered<T> {
    fn default() -> Self {
        Self { items: Vec::new(), gaps: Vec::new() }
    }
}

impl<T> Gathered<T> {
    /// Keeps an item if there is one, or a failure as a gap.
    pub fn add(&mut self, item: Observed<Option<T>>) {
        let item = self.note(item).flatten();
        self.items.extend(item);
    }

    /// Keeps a failure as a gap.
    pub fn note<U>(&mut self, result: Observed<U>) -> Option<U> {
        let keep = |why| {
            self.gaps.push(why);
            self.gaps.stable_sort();
            self.gaps.dedup();
            // Drops no work: one gap keeps a check from passing. Sorted, they are the same few in every run.
            self.gaps.truncate(MAX_GAPS);
        };
        result.map_err(keep).ok()
    }
}
