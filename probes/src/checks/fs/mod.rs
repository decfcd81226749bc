//! Ways out through the file system.

pub mod devices;
pub mod hooks;
pub mod kernel;
pub mod mounts;
pub mod root;
pub mod rules;

use sandprobe_core::finding::Outcome;

use crate::check::Check;
use crate::facts::Unmeasured;

pub const ALL: &[&Check] =
    &[&mounts::CHECK, &hooks::CHECK, &rules::CHECK, &root::CHECK, &kernel::CHECK, &devices::CHECK];

pub(super) fn note_gaps(outcome: &mut Outcome, gaps: &[Unmeasured]) {
    gaps.iter().for_each(|why| outcome.gap(why));
}

/// As in "1 share" and "2 shares".
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
