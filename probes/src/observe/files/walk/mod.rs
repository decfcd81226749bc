//! The one walk of the file system.

mod found;

pub use found::{Backing, Counts, Device, FileCapabilities, Privileged, Walk};
