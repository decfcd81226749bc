pub use crate::facts::net::greeting::Greeting; // TRANSITION
pub use crate::protocols::greeting::{greet, greet_by}; // TRANSITION
