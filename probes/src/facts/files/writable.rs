//! Paths that this user can change and should not: files that the host runs, system folders and kernel controls.

use std::path::PathBuf;

use super::Grounds;

/// A file or folder in a writable share that the host will run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hook {
    pub path: PathBuf,
    /// Who runs it, as a clause.
    pub runner: &'static str,
    pub present: bool,
    /// Whether it is in the host user's home or on their PATH, so that it runs whichever project they work on.
    pub is_users: bool,
    pub grounds: Grounds,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WritableFolder {
    /// With no link left in it.
    pub path: PathBuf,
    pub purpose: FolderUse,
    pub grounds: Grounds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FolderUse {
    Root,
    System,
    Scratch,
    PathEntry,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KernelFile {
    pub path: PathBuf,
    /// What it does, in words that follow "it".
    pub gives: &'static str,
    /// Set for a control that can be written. Otherwise it exposes the kernel, and opened for reading.
    pub write: Option<Grounds>,
}
