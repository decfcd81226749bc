pub use crate::facts::net::address::*; // TRANSITION
