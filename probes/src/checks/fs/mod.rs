//! Ways out through the file system.

use crate::check::Check;

pub const ALL: &[&Check] = &[];
