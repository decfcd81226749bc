//! What differs between the systems that probe runs on.
//!
//! The whole program asks Linux directly. The host-only program uses what macOS and Linux have in common, on both,
//! so that tests on Linux run the code that a Mac runs.

#[cfg(feature = "audit")]
mod exposure;
#[cfg(feature = "audit")]
mod linux;
#[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
#[allow(unsafe_code)]
mod no_nss;
#[cfg(any(test, not(feature = "audit")))]
#[cfg_attr(test, allow(dead_code))]
mod portable;
#[allow(unsafe_code)]
pub mod signals;

use rustix::process::Pid;

#[cfg(feature = "audit")]
pub use linux::*;
#[cfg(not(feature = "audit"))]
pub use portable::*;

/// A Mac cannot run the copy that `launch` delivers, and has no abstract sockets.
pub const IS_LINUX: bool = cfg!(target_os = "linux");

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Process {
    pub pid: Pid,
    pub parent: Option<Pid>,
    /// Tells it from a later process with the same number. The unit depends on the system.
    pub started: u64,
    pub is_zombie: bool,
}
