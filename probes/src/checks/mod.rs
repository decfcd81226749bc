//! The checks: one file each, in folders named as their ids are. Each family lists its own.

pub mod agent;
pub mod bridge;
pub mod fs;
pub mod net;
pub mod r#priv;
pub mod secrets;

use crate::check::Check;

/// Every check, in the order of every report.
pub fn all() -> impl Iterator<Item = &'static Check> {
    [net::ALL, bridge::ALL, fs::ALL, secrets::ALL, r#priv::ALL, agent::ALL].into_iter().flatten().copied()
}
