pub use crate::facts::net::signatures::Hello as Greeting; // TRANSITION
