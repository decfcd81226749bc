//! The only unsafe code: system calls that no crate wraps safely.

pub mod files;
pub mod process;
pub mod reactor;
pub mod signals;
