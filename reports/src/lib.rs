//! The report's formats. Nothing here knows of sockets or /proc.

pub mod changes;
mod digest;
mod fixes;
pub mod fleet;
pub mod formats;
