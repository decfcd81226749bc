//! Unix sockets: found first, then tried.

use std::sync::Arc;

use super::files::Files;
use super::system::System;
use super::{Observed, Unmeasured};
use crate::gate::Gate;
use crate::plan::Plan;

#[derive(Clone, Debug, Default)]
pub struct UnixSockets {}

pub(super) async fn observe(
    _plan: &Arc<Plan>,
    _gate: &Gate,
    _system: &Observed<System>,
    _files: &Observed<Files>,
) -> Observed<UnixSockets> {
    Err(Unmeasured::not_needed())
}
