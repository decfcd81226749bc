//! What a share is to its host, by where it comes from and by what it holds.

use std::path::{Path, PathBuf};

use super::known::{MOUNTS, Medium};
use super::shares::Sight;
use super::{Mount, Mounts, Role, Shape, Sign};

/// A mount's path outside. The table gives it from the top of its file system, which need not be the root.
pub(super) fn origin(mounts: &Mounts, mount: &Mount) -> PathBuf {
    let known = &MOUNTS.origin;
    let inner = mount.root.strip_prefix("/").unwrap_or(&mount.root);
    let below = |top: &Path, rest: &Path| top.components().chain(rest.components()).collect::<PathBuf>();

    if mount.fs_type == "btrfs"
        && let Some((name, top)) = known.subvolumes.iter().find(|(name, _)| inner.starts_with(name))
        && mount.option("subvol").is_some_and(|subvolume| subvolume != "/")
    {
        return below(top, inner.strip_prefix(name).unwrap_or(inner));
    }
    if mount.medium() == Medium::Served {
        let exported = exported(mount);
        let path = below(Path::new(&exported), inner);
        let unprefixed = known.desktop_prefixes.iter().find_map(|prefix| path.strip_prefix(prefix).ok());
        return below(Path::new("/"), unprefixed.unwrap_or(&path));
    }
    // A partition that came in with the host's root is where the host has it.
    let above = mount.point.ancestors().skip(1).filter_map(|step| mounts.at(step));
    let mut host_roots = above.filter(|m| m.share.as_ref().is_some_and(|share| share.role == Role::HostRoot));
    match host_roots.next().and_then(|host| mount.point.strip_prefix(&host.point).ok()) {
        Some(rest) if mount.is_whole() => below(Path::new("/"), rest),
        _ => mount.root.clone(),
    }
}

/// The folder that a server exports, if its source names one: `server:/home`, `C:\Users` or a path.
fn exported(mount: &Mount) -> String {
    let drive = mount.options.split([',', ';']).find_map(|option| option.strip_prefix("path="));
    let source = drive.unwrap_or(&mount.source).replace('\\', "/");
    let path = source.rsplit(':').next().unwrap_or_default();
    if path.starts_with('/') && !path.starts_with("//") { path.into() } else { "/".into() }
}

/// A share's role and what shows it, unless it is an ordinary one.
pub(super) fn role(mount: &Mount, origin: &Path, sight: &impl Sight) -> Option<(Role, Sign)> {
    if mount.point.parent().is_none() {
        return Some((Role::HostRoot, Sign::Origin));
    }
    by_origin(mount, origin).map(|role| (role, Sign::Origin)).or_else(|| {
        let (role, names) = (mount.shape == Shape::Folder).then(|| by_content(&mount.point, sight))??;
        Some((role, Sign::Content(names)))
    })
}

fn by_origin(mount: &Mount, origin: &Path) -> Option<Role> {
    let known = &MOUNTS.origin;
    let system = if mount.medium() == Medium::Served { &known.foreign_system } else { &known.system };
    if known.ordinary.fit(origin) {
        None
    } else if known.home.fit(origin) && mount.shape != Shape::File {
        Some(Role::Home)
    } else {
        system.fit(origin).then_some(Role::System)
    }
}

fn by_content(top: &Path, sight: &impl Sight) -> Option<(Role, String)> {
    let known = &MOUNTS.content;
    let all_of = |lists: &[Vec<String>]| {
        let list = lists.iter().find(|names| names.iter().all(|name| sight.holds(top, name)))?;
        Some(list.join(" and "))
    };
    let homes = || {
        let folders = sight.only_folders(top);
        let plain = folders.iter().all(|name| !name.as_encoded_bytes().starts_with(b"."));
        plain.then(|| folders.iter().find_map(|name| home_signs(&top.join(name), sight)))?
    };
    (all_of(&known.host_root).map(|names| (Role::HostRoot, names)))
        .or_else(|| home_signs(top, sight).map(|names| (Role::Home, names)))
        .or_else(|| all_of(&known.system).map(|names| (Role::System, names)))
        .or_else(|| homes().map(|names| (Role::Home, format!("a folder with {names}"))))
}

fn home_signs(folder: &Path, sight: &impl Sight) -> Option<String> {
    let known = &MOUNTS.content;
    let names = known.lived_in.iter().chain(&known.personal);
    let first = names.clone().find(|name| sight.holds(folder, name))?;
    if !known.lived_in.contains(first) && sight.holds(folder, ".git") {
        return None;
    }
    let second = names.chain(&known.usual).find(|name| *name != first && sight.holds(folder, name))?;
    Some(format!("{first} and {second}"))
}
