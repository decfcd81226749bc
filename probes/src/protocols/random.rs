//! Labels that no cache has seen.

use std::hash::{BuildHasher, RandomState};

/// Unpredictable enough for a label, and it cannot fail: the standard library seeds it however it can.
pub fn bytes<const N: usize>() -> [u8; N] {
    let state = RandomState::new();
    std::array::from_fn(|position| state.hash_one(position) as u8)
}

pub fn label() -> String {
    bytes::<8>().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A name that exists nowhere and is on nobody's list.
pub fn nowhere() -> String {
    format!("{}.invalid", label())
}
