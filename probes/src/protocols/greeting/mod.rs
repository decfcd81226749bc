//! Finds out which service answers on a port or a Unix socket, with the smallest read-only requests.
//!
//! Both kinds of listener are matched against one table, `data/services.toml`, and give a
//! [`Greeting`](crate::facts::net::greeting::Greeting). They differ in what is sent and in which order.

mod grpc;
mod hello;
mod tcp;
mod unix;

pub use tcp::{greet, greet_by};
pub use unix::{Backoff, FIRST_TIMEOUT, Greeter, LATER_TIMEOUT};
