//! What is true of this sandbox: [`observe`] measures it once, and [`checks`] turn that into findings.

mod audit;
pub mod cap;
pub mod check;
pub mod checks;
pub mod clock;
mod concurrent;
pub mod facts;
pub mod failure;
#[cfg(test)]
mod layout;
pub mod observe;
mod observed;
pub mod protocols;
pub mod sockets;
#[allow(unsafe_code)]
pub mod sys;
pub mod threads;

pub use audit::audit;
