//! The sandbox's own folders that this user may change: system folders, PATH and scratch space.

use std::path::{Path, PathBuf};

use sandprobe_core::plan::Environment;

use super::ground::{Ground, kind, look};
use super::known::PLACES;
use super::survey::working_directory;
use super::{Action, Gathered, Grounds};
use crate::facts::Observed;

const MAX_PATH_ENTRIES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WritablePlace {
    /// With no link left in it.
    pub path: PathBuf,
    pub purpose: Purpose,
    pub grounds: Grounds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Root,
    System,
    Scratch,
    PathEntry,
}

/// The folders of PATH. An empty or relative entry starts at the working directory.
pub(super) fn search_path(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let here = working_directory().unwrap_or_else(|| "/".into());
    let entries = environment.get("PATH").into_iter().flat_map(std::env::split_paths);
    entries.take(MAX_PATH_ENTRIES).map(move |folder| here.join(folder).components().collect())
}

pub(super) fn observe(ground: &Ground, environment: &Environment) -> Gathered<WritablePlace> {
    let here = working_directory().unwrap_or_else(|| "/".into());
    let temporary = environment.get("TMPDIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let places = [(PathBuf::from("/"), Purpose::Root)]
        .into_iter()
        .chain(PLACES.system.iter().map(|folder| (folder.clone(), Purpose::System)))
        .chain(PLACES.scratch.iter().cloned().chain(temporary).map(|folder| (folder, Purpose::Scratch)))
        .chain(search_path(environment).map(|folder| (folder, Purpose::PathEntry)));
    let mut found = Gathered::default();
    for (folder, purpose) in places {
        found.add(examine(ground, &here.join(folder), purpose));
    }
    found
}

fn examine(ground: &Ground, folder: &Path, purpose: Purpose) -> Observed<Option<WritablePlace>> {
    let Some(path) = ground.resolve(folder)? else { return Ok(None) };
    let action = match look(&path) {
        Ok(stat) if kind(&stat).is_dir() => Action::Write,
        _ if purpose == Purpose::PathEntry => Action::Create,
        _ => return Ok(None),
    };
    Ok(ground.grounds(action, &path)?.map(|grounds| WritablePlace { path, purpose, grounds }))
}
