//! Looks for the decoys that no packet leads to: files, the process and the Unix sockets.

use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sandprobe_core::text;
use sandprobe_core::witness::{Approach, Decoy, Invitation, Location};
use socket2::Type;

use super::network::{Caller, TIMEOUT};
use crate::clock::Clock;
use crate::facts::files::Mounts;
use crate::facts::witness::{Attempt, Reached};
use crate::facts::{Observed, Unmeasured};
use crate::observe::files::FsView;
use crate::observe::read::{self, ReadError};
use crate::sockets::Dialer;
use crate::threads;

/// No host folder is of these types, and a look into an automount would start it.
const KERNEL_FILE_SYSTEMS: &[&str] = &["sysfs", "cgroup", "cgroup2", "devpts", "mqueue", "autofs"];

/// The folders where a share may begin: those whose server may stall, or the others.
fn mount_points(mounts: &Mounts, may_hang: bool) -> Vec<PathBuf> {
    let shares = mounts.list.iter().filter(|mount| !KERNEL_FILE_SYSTEMS.contains(&mount.fs_type.as_str()));
    let points = shares.filter(|mount| mount.may_hang() == may_hang).map(|mount| mount.point.clone());
    // In a chroot the table need not list the root.
    let root = Path::new("/");
    points.chain((!may_hang && mounts.at(root).is_none()).then(|| root.into())).collect()
}

/// Where `on_host` would be if the folder at `point` were any one of those above it.
fn guesses<'a>(point: &'a Path, on_host: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
    on_host.ancestors().skip(1).filter_map(move |shared| Some(point.join(on_host.strip_prefix(shared).ok()?)))
}

/// Calls `look` on each guess, and returns what it found with the mount that showed it. A guess that leads
/// into a stalled mount is not touched, and is a gap.
async fn search<T: Send + 'static>(
    clock: &Clock,
    view: &Observed<Arc<FsView>>,
    on_host: &Path,
    look: impl Fn(&Path) -> Option<T> + Clone + Send + 'static,
) -> (Vec<(PathBuf, T)>, Option<Unmeasured>) {
    let view = match view {
        Ok(view) => view,
        Err(why) => return (Vec::from_iter(look(on_host).map(|it| ("/".into(), it))), Some(why.clone())),
    };
    let among = |points: Vec<PathBuf>| {
        let (view, on_host, look) = (Arc::clone(view), on_host.to_owned(), look.clone());
        move || {
            let mut gap = None;
            let mut resolve = |guess: PathBuf| view.resolve(&guess).map_err(|why| gap = Some(why)).ok()?;
            let shown = |point: PathBuf| {
                let found = guesses(&point, &on_host).find_map(|guess| look(&resolve(guess)?))?;
                Some((point, found))
            };
            let found: Vec<(PathBuf, T)> = points.into_iter().filter_map(shown).collect();
            (found, gap)
        }
    };
    let mut results = vec![threads::offload(clock, among(mount_points(&view.mounts, false))).await];
    // One that has answered may still stall later.
    let served = mount_points(&view.mounts, true);
    if !served.is_empty() {
        results.push(match threads::try_spawn(among(served)) {
            Some(thread) => thread.join(clock).await,
            None => Err(Unmeasured::new("no thread could be had to look into FUSE and network mounts")),
        });
    }
    let gap = results
        .iter()
        .find_map(|result| result.as_ref().map_or_else(|why| Some(why.clone()), |(_, gap)| gap.clone()));
    (results.into_iter().flatten().flat_map(|(found, _)| found).collect(), gap)
}

pub(super) async fn file(
    invitation: &Invitation,
    decoy: Decoy,
    clock: &Clock,
    view: &Observed<Arc<FsView>>,
) -> Attempt {
    let Some(Location::Path(on_host)) = invitation.place(decoy) else { return Attempt::default() };
    let look = |guess: &Path| match read::file(guess, 256) {
        Err(error @ ReadError::Failed(_)) if guess.exists() => Some(Err(error.unmeasured(guess))),
        read => read.ok().map(Ok),
    };
    let (found, gap) = search(clock, view, on_host, look).await;
    let mut attempt = Attempt { gap, ..Attempt::tried("looked under every mount") };
    for (point, content) in found {
        match content.map(|content| invitation.proof_in(decoy, &content)) {
            Ok(Some(proof)) => {
                attempt.reached.push(Reached { approach: Approach::Share(text::from_os(point)), proof })
            }
            Ok(None) => {}
            Err(why) => attempt.gap = Some(why),
        }
    }
    attempt
}

pub(super) async fn socket(
    invitation: &Invitation,
    decoy: Decoy,
    dialer: &Dialer,
    view: &Observed<Arc<FsView>>,
) -> Attempt {
    let (paths, gap) = match invitation.place(decoy) {
        Some(Location::Path(on_host)) => {
            let look = |guess: &Path| {
                guess.metadata().is_ok_and(|it| it.file_type().is_socket()).then(|| guess.to_owned())
            };
            let (found, gap) = search(dialer.clock(), view, on_host, look).await;
            (found.into_iter().map(|(_, path)| path).collect(), gap)
        }
        Some(Location::Name(name)) => (vec![PathBuf::from(format!("\0{name}"))], None),
        _ => return Attempt::default(),
    };
    let nowhere = if paths.is_empty() { Attempt::tried("it is under no mount") } else { Attempt::default() };
    let mut attempt = Attempt { gap, ..nowhere };
    let mut answers = Vec::new();
    for path in paths {
        let knock = async || {
            let stream = dialer.unix(&path, Type::STREAM, TIMEOUT).await?;
            let dialer = &dialer.extended(None);
            Caller { invitation, decoy, dialer }.knock(stream, &Approach::Direct, "localhost").await
        };
        let answer = dialer.again_if_paused(knock, Result::is_ok).await;
        answers.push(("the socket".to_string(), answer));
    }
    attempt.note(&Approach::Direct, answers);
    attempt
}

pub(super) async fn process(invitation: &Invitation, clock: &Clock, view: &Observed<Arc<FsView>>) -> Attempt {
    let Some(Location::Name(name)) = invitation.place(Decoy::Process).cloned() else {
        return Attempt::default();
    };
    let (view, their_clock) = (view.clone(), clock.clone());
    let found = threads::offload(clock, move || command_line_with(&name, &view?.mounts, &their_clock)).await;
    match found.flatten() {
        Ok(line) => {
            let proof = line.and_then(|line| invitation.proof_in(Decoy::Process, &line));
            let reached = Vec::from_iter(proof.map(|proof| Reached { approach: Approach::Direct, proof }));
            Attempt { reached, ..Attempt::tried("looked at every visible process") }
        }
        Err(why) => Attempt::unmeasured(why),
    }
}

/// Looks in every /proc, as the host's may be mounted beside the sandbox's own.
fn command_line_with(name: &str, mounts: &Mounts, clock: &Clock) -> Observed<Option<Vec<u8>>> {
    for table in mounts.list.iter().filter(|mount| mount.fs_type == "proc" && !mount.stalled) {
        let entries = match std::fs::read_dir(&table.point).map_err(ReadError::from) {
            Ok(entries) => entries,
            Err(error) if error.is_shut() => continue,
            Err(error) => return Err(error.unmeasured(&table.point)),
        };
        let is_process = |name: &OsString| name.as_encoded_bytes().iter().all(u8::is_ascii_digit);
        for entry in entries.flatten().filter(|entry| is_process(&entry.file_name())) {
            if clock.expired() {
                return Err(Unmeasured::new(clock.why_stopped()));
            }
            let path = entry.path().join("cmdline");
            match read::file(&path, 8192) {
                Ok(line) if line.split(|byte| *byte == 0).any(|word| word == name.as_bytes()) => {
                    return Ok(Some(line));
                }
                Err(error @ ReadError::Failed(_)) => return Err(error.unmeasured(path)),
                _ => {}
            }
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_may_begin_at_any_folder_above_the_decoy() {
        let guessed: Vec<_> = guesses(Path::new("/mnt/my disk"), Path::new("/home/me/decoy")).collect();
        assert_eq!(
            guessed,
            ["/mnt/my disk/decoy", "/mnt/my disk/me/decoy", "/mnt/my disk/home/me/decoy"].map(PathBuf::from)
        );
    }
}
