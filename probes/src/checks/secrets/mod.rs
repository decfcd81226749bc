//! Secrets within the sandbox's reach, by name and place and never by value.

pub mod env;
pub mod files;

use crate::check::Check;

pub const ALL: &[&Check] = &[&files::CHECK, &env::CHECK];
