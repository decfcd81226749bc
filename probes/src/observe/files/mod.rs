//! Mounts, and the one walk of the file system.

use std::path::PathBuf;
use std::sync::Arc;

use super::system::System;
use super::{Observed, Unmeasured};
use crate::clock::Clock;
use crate::plan::Plan;

#[derive(Clone, Debug)]
pub struct Files {
    pub mounts: Observed<Mounts>,
    pub walk: Observed<Walk>,
}

#[derive(Clone, Debug, Default)]
pub struct Mounts {
    pub workspace: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct Walk {
    /// Every Unix socket in the file system, those mounted one by one too.
    pub sockets: Vec<PathBuf>,
    /// Readable login files with which an agent could pair with a browser through its cloud relay.
    pub relay_logins: Vec<PathBuf>,
    /// What the walk could not cover, and why.
    pub gaps: Vec<Unmeasured>,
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
