//! Privileges, and the layers that confine them.

use crate::check::Check;

pub const ALL: &[&Check] = &[];
