//! The output folder. Only files that `probe fix` wrote are ever replaced or removed.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use ring::digest::{SHA256, digest};
use sandprobe_core::CollectByInsert;
use sandprobe_core::text;

use super::row::File;
use crate::input;

/// Marks a folder as made by `probe fix`, and lists its files with their digests.
const MARKER: &str = ".probe-fix";
const MARKER_PREFACE: &str =
    "# `probe fix` made this folder, and may replace the files that are listed here.\n";

pub struct Folder {
    path: PathBuf,
    /// The digest of each file that was written here, by name.
    written: BTreeMap<String, String>,
    /// What the user should know, such as where an edited file went.
    pub notes: Vec<String>,
}

impl Folder {
    /// Refuses a folder that holds someone else's files. It creates nothing.
    pub fn find(given: &Path) -> anyhow::Result<Self> {
        let cannot = || format!("cannot use {} for --out", text::from_os(given));
        let path = resolve(given).with_context(cannot)?;
        let written = listed_in(&path).with_context(cannot)?;
        Ok(Self { path, written, notes: Vec::new() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Puts these files in place of those that were written before.
    pub fn write(&mut self, files: &[File]) -> anyhow::Result<()> {
        self.replace(files).with_context(|| format!("cannot write to {}", text::from_os(&self.path)))
    }

    fn replace(&mut self, files: &[File]) -> anyhow::Result<()> {
        fs::create_dir_all(&self.path)?;
        for File { name, .. } in files.iter().filter(|file| !self.written.contains_key(&file.name)) {
            ensure!(!self.has(name), "it holds a file {name} that fix did not write; move that away");
        }
        for (name, recorded) in self.written.clone() {
            let file = self.path.join(&name);
            if self.has(&name) && !input::read(&file, "").is_ok_and(|text| digest_of(&text) == recorded) {
                self.set_aside(&name)?;
            } else if self.has(&name) && !files.iter().any(|new| new.name == name) {
                fs::remove_file(file)?;
            }
        }
        // The marker comes first, so that a folder that was left half written can be written again.
        self.written =
            files.iter().map(|file| (file.name.clone(), digest_of(&file.text))).collect_by_insert();
        let lines: String = self.written.iter().map(|(name, digest)| format!("{digest}  {name}\n")).collect();
        self.put(&File::text(MARKER, format!("{MARKER_PREFACE}{lines}")))?;
        files.iter().try_for_each(|file| self.put(file))
    }

    fn has(&self, name: &str) -> bool {
        self.path.join(name).symlink_metadata().is_ok()
    }

    fn set_aside(&mut self, name: &str) -> anyhow::Result<()> {
        let mut names = (1..1000).map(|number| format!("{name}.edited-{number}"));
        let free = names.find(|name| !self.has(name)).context("it holds too many edited files")?;
        fs::rename(self.path.join(name), self.path.join(&free))?;
        self.notes.push(format!("{name} had been edited. That version is now {free}."));
        Ok(())
    }

    /// A rename follows no link, and does not disturb a `run` that is running.
    fn put(&self, file: &File) -> anyhow::Result<()> {
        let mut new = tempfile::NamedTempFile::new_in(&self.path)?;
        new.write_all(file.text.as_bytes())?;
        // Whatever the umask is: a container's user reads some of these, and none holds a secret.
        new.as_file().set_permissions(Permissions::from_mode(if file.is_script { 0o755 } else { 0o644 }))?;
        new.persist(self.path.join(&file.name))?;
        Ok(())
    }
}

fn digest_of(text: &str) -> String {
    text::hex(digest(&SHA256, text.as_bytes()).as_ref())
}

/// The absolute path with no links in it, for a folder that may not exist yet.
fn resolve(given: &Path) -> anyhow::Result<PathBuf> {
    let absolute = std::path::absolute(given)?;
    let present =
        absolute.ancestors().find(|path| path.symlink_metadata().is_ok()).context("it has no parent")?;
    let missing = absolute.strip_prefix(present)?;
    ensure!(
        !missing.components().any(|part| part == Component::ParentDir),
        "a folder before `..` is missing"
    );
    ensure!(present.is_dir(), "{} is not a folder", text::from_os(present));
    let may_write = rustix::fs::access(present, rustix::fs::Access::WRITE_OK);
    may_write.with_context(|| format!("{} cannot be written", text::from_os(present)))?;
    let path: PathBuf = present.canonicalize()?.components().chain(missing.components()).collect();
    ensure!(path.to_str().is_some(), "its path is not UTF-8");
    Ok(path)
}

/// The files that the folder's marker lists. A folder that is missing or empty has none.
fn listed_in(folder: &Path) -> anyhow::Result<BTreeMap<String, String>> {
    let is_empty = match fs::read_dir(folder) {
        Ok(mut entries) => entries.next().is_none(),
        Err(error) if error.kind() == ErrorKind::NotFound => true,
        Err(error) => return Err(error.into()),
    };
    if is_empty {
        return Ok(BTreeMap::new());
    }
    let marker = folder.join(MARKER);
    let text = if marker.is_file() { input::read(&marker, "the list of files")? } else { String::new() };
    if text.lines().next() != MARKER_PREFACE.lines().next() {
        bail!("it holds files, and `probe fix` did not make it; name a new folder");
    }
    let entry = |line: &str| {
        // An agent may have written this list, so a name must not lead out of the folder.
        let (digest, name) = line.split_once("  ").filter(|(_, name)| !name.contains('/'))?;
        (!["", ".", ".."].contains(&name)).then(|| (name.into(), digest.into()))
    };
    text.lines().skip(1).map(entry).collect::<Option<_>>().with_context(|| format!("its {MARKER} is damaged"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(folder: &Path) -> Vec<String> {
        let mut names: Vec<_> =
            fs::read_dir(folder).unwrap().map(|it| text::from_os(it.unwrap().file_name())).collect();
        names.sort();
        names
    }

    #[test]
    fn someone_elses_folder_is_refused() {
        let parent = tempfile::tempdir().unwrap();
        fs::write(parent.path().join("run"), "mine").unwrap();
        let error = |path: &Path| format!("{:#}", Folder::find(path).err().unwrap());
        assert!(error(parent.path()).contains("did not make it"));
        assert!(error(&parent.path().join("run")).contains("not a folder"));
        assert!(error(&parent.path().join("missing/..")).contains("is missing"));

        fs::write(parent.path().join(MARKER), format!("{MARKER_PREFACE}00  ../other\n")).unwrap();
        assert!(error(parent.path()).contains("damaged"));
    }

    #[test]
    fn a_second_run_replaces_its_own_files_and_loses_none_of_the_users() {
        let parent = tempfile::tempdir().unwrap();
        let out = parent.path().join("a/tight");
        let write = |files: &[File]| Folder::find(&out).unwrap().write(files);
        write(&[File::script("run", "1"), File::text("old", "1"), File::text("policy", "1")]).unwrap();
        fs::write(out.join("policy"), "edited").unwrap();
        fs::write(out.join("mine"), "mine").unwrap();

        write(&[File::script("run", "2"), File::text("policy", "2")]).unwrap();
        assert_eq!(names(&out), [MARKER, "mine", "policy", "policy.edited-1", "run"]);
        assert!(write(&[File::text("mine", "3")]).is_err());
        let read = |name| fs::read_to_string(out.join(name)).unwrap();
        assert_eq!([read("run"), read("policy.edited-1"), read("mine")], ["2", "edited", "mine"]);
    }
}
