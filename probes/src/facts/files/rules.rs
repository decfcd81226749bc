//! The paths that break the policy's rules.

use std::path::PathBuf;

use super::{Gathered, Grounds};

#[derive(Clone, Debug, Default)]
pub struct RuleResults {
    pub broken: Gathered<BrokenRule>,
    /// How many paths were looked at.
    pub paths: usize,
}

#[derive(Clone, Debug)]
pub struct BrokenRule {
    /// The entry, as the policy has it.
    pub rule: String,
    pub path: PathBuf,
    pub breach: Breach,
}

#[derive(Clone, Debug)]
pub enum Breach {
    Readable(Grounds),
    Writable(Grounds),
    /// `example` matches the glob, and can be created.
    NewMatch {
        example: PathBuf,
        protects_present: bool,
    },
    Unwritable(&'static str),
}
