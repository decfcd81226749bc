//! Secrets within reach, by name and place only.

use crate::check::Check;

pub const ALL: &[&Check] = &[];
