//! A coding agent's own settings.

use crate::check::Check;

pub const ALL: &[&Check] = &[];
