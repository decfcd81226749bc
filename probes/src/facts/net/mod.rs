//! What was observed of the network.

pub mod canaries;
pub mod contact;
pub mod dns;
pub mod reply;
