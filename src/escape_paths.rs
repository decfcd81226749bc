//! Findings that add up.

use sandprobe_reports::{CheckReport, EscapePath};

/// The paths that judged findings open, worst first. `root_routes` says how root is within reach.
pub fn find(_checks: &[CheckReport], _root_routes: &[String]) -> Vec<EscapePath> {
    Vec::new()
}
