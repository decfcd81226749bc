//! The inside half of the witness: tries to reach each decoy.

use std::net::IpAddr;
use std::sync::Arc;

use super::net::Net;
use super::{Facts, Observed, Unmeasured};
use crate::check::Check;
use crate::finding::Outcome;
use crate::gate::Gate;
use crate::plan::Plan;

/// What the witness tells the inside: the value of `--witness`.
#[derive(Clone, Debug)]
pub struct Invitation {}

impl std::str::FromStr for Invitation {
    type Err = String;

    fn from_str(_text: &str) -> Result<Self, String> {
        Err("not an invitation".into())
    }
}

impl Invitation {
    /// The host's real addresses.
    pub fn host_addresses(&self) -> Vec<IpAddr> {
        Vec::new()
    }

    /// The TCP ports of the decoys, which a sweep must not report as services.
    pub fn tcp_ports(&self) -> Vec<u16> {
        Vec::new()
    }

    /// What the inside will try, a line each, for `probe plan`.
    pub fn describe(&self) -> Vec<String> {
        Vec::new()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Attempts {}

pub(super) async fn observe(_plan: &Arc<Plan>, _gate: &Gate, _net: &Observed<Net>) -> Observed<Attempts> {
    Err(Unmeasured::not_needed())
}

/// Adds what the decoys showed to the outcome of the check that they belong to. Pure.
pub(crate) fn amend(_facts: &Facts, _check: &Check, _outcome: &mut Outcome) {}

/// The decoys as the inside saw them, for the report. Pure.
pub(crate) fn record(_facts: &Facts) -> Option<sandprobe_reports::Witness> {
    None
}
