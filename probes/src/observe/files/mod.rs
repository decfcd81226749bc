//! Mounts, and the one walk of the file system.

mod access;
pub mod mountinfo;
mod mounts;
mod walk;

use std::sync::Arc;

pub use access::{Action, Grounds, Permission, may};
pub use mountinfo::{Mount, Shape};
pub use mounts::{Mounts, Role, Share, Sign};
pub use walk::{Backing, Counts, Device, FileCapabilities, Privileged, Walk};

use super::system::System;
use super::{Observed, Unmeasured};
use crate::clock::Clock;
use crate::plan::Plan;

#[derive(Clone, Debug)]
pub struct Files {
    pub mounts: Observed<Mounts>,
    pub walk: Observed<Walk>,
}

/// `descriptors` is the most that may be open at once.
pub(super) async fn observe(
    _plan: &Arc<Plan>,
    _clock: &Clock,
    _system: &Observed<System>,
    _descriptors: usize,
) -> Observed<Files> {
    Err(Unmeasured::not_needed())
}
