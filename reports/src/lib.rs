//! The report's types and formats. Nothing here knows of sockets or /proc.

pub mod changes;
mod digest;
mod fixes;
pub mod fleet;
pub mod formats;
mod model;
mod read;
pub mod text;

pub use model::*;
pub use read::{LARGEST_REPORT, ReadError};
