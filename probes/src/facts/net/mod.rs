//! What was observed of the network.

pub mod address;
pub mod canaries;
pub mod candidates;
pub mod config;
pub mod contact;
pub mod dns;
pub mod host;
pub mod host_signs;
pub mod neighbours;
mod network;
pub mod ports;
pub mod reply;
pub mod scan;
pub mod services;
pub mod topology;

pub use network::*;
