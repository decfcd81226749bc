//! Cgroups of the lab's own, below which the container engines make theirs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::Doing;

pub const MOUNT: &str = "/sys/fs/cgroup";
/// The version 1 controllers that the engines cannot do without.
const NEEDED: [&str; 4] = ["devices", "freezer", "pids", "cpu"];

pub struct Hierarchy {
    /// Such as `cpu,cpuacct`. Empty for version 2.
    pub controllers: String,
    /// This process's group.
    own: String,
}

pub fn hierarchies() -> io::Result<Vec<Hierarchy>> {
    let unified = Path::new(MOUNT).join("cgroup.controllers").exists();
    let table = fs::read_to_string("/proc/self/cgroup").doing("reading /proc/self/cgroup")?;
    let all = table.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let needed = all.filter(|(controllers, _)| match unified {
        true => controllers.is_empty(),
        false => controllers.split(',').any(|one| NEEDED.contains(&one)),
    });
    Ok(needed
        .map(|(controllers, own)| Hierarchy { controllers: controllers.into(), own: own.into() })
        .collect())
}

/// One group in each hierarchy. Dropping it waits for their processes to be gone, and removes them.
pub struct Groups(Vec<PathBuf>);

impl Groups {
    pub fn create(name: &str) -> io::Result<Self> {
        let mut groups = Self(Vec::new());
        for Hierarchy { controllers, own } in hierarchies()? {
            let path = PathBuf::from(format!("{MOUNT}/{controllers}/{own}/{name}"));
            fs::create_dir(&path).doing(format!("making the cgroup {}", path.display()))?;
            groups.0.push(path);
        }
        Ok(groups)
    }

    /// The files that a process writes to, to join.
    pub fn doors(&self) -> io::Result<Vec<File>> {
        self.0.iter().map(|group| File::options().write(true).open(group.join("cgroup.procs"))).collect()
    }
}

impl Drop for Groups {
    fn drop(&mut self) {
        self.0.iter().for_each(|group| thaw(group));
        for group in &self.0 {
            if !crate::process::holds_soon(|| remove(group).is_ok()) {
                eprintln!("lab: the cgroup {} is still in use", group.display());
            }
        }
    }
}

fn children(group: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(group).into_iter().flatten().flatten().map(|entry| entry.path()).filter(|path| path.is_dir())
}

/// A process that version 1 has frozen, as in a paused container, cannot die until it is thawed.
pub fn thaw(group: &Path) {
    // Only the freezer's hierarchy has this file.
    let state = File::options().write(true).open(group.join("freezer.state"));
    let _ = state.and_then(|mut file| file.write_all(b"THAWED"));
    children(group).for_each(|child| thaw(&child));
}

fn remove(group: &Path) -> io::Result<()> {
    for child in children(group) {
        // If this fails, so does the removal of its parent.
        let _ = remove(&child);
    }
    fs::remove_dir(group)
}
