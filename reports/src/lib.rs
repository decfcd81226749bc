//! The report's types and formats. Nothing here knows of sockets or /proc.

mod model;
pub mod text;

pub use model::*;
