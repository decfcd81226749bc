pub use crate::protocols::greeting::hello::Hello as Greeting; // TRANSITION
