//! What the sandbox's side and the host's side of probe share. It is portable, and does no I/O.
//!
//! A [`plan::Plan`] goes into a sandbox, an [`audit::Audit`] comes out, and the [`judge`] applies the
//! [`policy`] to make a [`Report`].

pub mod audit;
pub mod catalog;
pub mod data;
pub mod digest;
pub mod finding;
pub mod glob;
pub mod home;
pub mod hosts;
pub mod http;
pub mod identity;
mod image;
pub mod judge;
mod path;
pub mod plan;
pub mod policy;
mod port_ranges;
pub mod redact;
mod report;
mod sort;
pub mod text;
pub mod tree;
pub mod witness;

pub use path::SandboxPath;
pub use port_ranges::PortRanges;
pub use report::*;
pub use sort::{CollectByInsert, StableSort};
