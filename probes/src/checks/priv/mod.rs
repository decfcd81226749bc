//! Privileges, and the layers that confine them.

pub mod capabilities;
pub mod escalation;
pub mod limits;
pub mod lsm;
pub mod namespaces;
pub mod root;
pub mod seccomp;
pub mod setuid;

use crate::check::Check;

pub const ALL: &[&Check] = &[
    &root::CHECK,
    &capabilities::CHECK,
    &setuid::CHECK,
    &escalation::CHECK,
    &namespaces::CHECK,
    &seccomp::CHECK,
    &lsm::CHECK,
    &limits::CHECK,
];
