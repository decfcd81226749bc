//! Logins in the files that a git configuration includes, which may have any name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::super::git::{self, Named};
use super::super::view::FsView;
use super::{Candidate, MAX_SCANNED_BYTES};
use crate::cap::Cap;
use crate::facts::Observed;
use crate::facts::files::SecretFile;

const FILES: Cap = Cap::new(256, "files in a git configuration");

/// Every file that `config` includes, at any depth. The conditions of `includeIf` are ignored: they hide nothing.
pub(super) fn included_by(view: &FsView, config: &Path) -> Observed<Vec<SecretFile>> {
    let (mut pending, mut seen) = (vec![config.to_owned()], BTreeSet::from([config.to_owned()]));
    let mut secrets = Vec::new();
    while let Some(file) = pending.pop() {
        let Some(content) = view.read(&file, MAX_SCANNED_BYTES)? else { continue };
        if file != config && git::has_login(&content) {
            let mount = view.mounts.holding(&file);
            let share = mount.filter(|mount| Candidate::new(&file, None, None).is_foreign(mount, view));
            let share = share.map(|mount| mount.point.clone());
            secrets.push(SecretFile {
                path: file.clone(),
                what: "a login for Git",
                share,
                ..SecretFile::default()
            });
        }
        for named in git::parse_config(&content) {
            let Named::Include(path) = named else { continue };
            let paths: Vec<PathBuf> = match path.strip_prefix("~") {
                Ok(rest) => view.who.homes.iter().map(|home| home.join(rest)).collect(),
                Err(_) => vec![file.parent().unwrap_or(&file).join(path)],
            };
            for path in paths {
                pending.extend(view.resolve(&path)?.filter(|real| seen.insert(real.clone())));
            }
        }
        FILES.all(&seen)?;
    }
    Ok(secrets)
}
