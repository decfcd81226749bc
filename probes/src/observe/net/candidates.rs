pub use crate::facts::net::candidates::{Confidence as Standing, *}; // TRANSITION
