//! Ways out over the network.

use crate::check::Check;

pub const ALL: &[&Check] = &[];
