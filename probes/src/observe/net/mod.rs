//! The network: routes, then sweeps, greetings and proxies.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use super::{Observed, Unmeasured};
use crate::gate::Gate;
use crate::plan::Plan;

#[derive(Debug, Default)]
pub struct Net {
    pub host_addresses: BTreeSet<IpAddr>,
    pub resolved: BTreeMap<String, Vec<IpAddr>>,
}

pub(super) async fn observe(_plan: &Arc<Plan>, _gate: &Gate) -> Observed<Net> {
    Err(Unmeasured::not_needed())
}
