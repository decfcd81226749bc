//! Channels to programs outside the sandbox.

pub mod browser;
pub mod guest;
mod ports;
pub mod runtime;
pub mod sockets;
pub mod terminal;

use crate::check::Check;

pub const ALL: &[&Check] =
    &[&browser::CHECK, &runtime::CHECK, &sockets::CHECK, &guest::CHECK, &terminal::CHECK];
