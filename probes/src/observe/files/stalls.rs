//! Finds the FUSE and network mounts that do not answer, before anything else touches them.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::clock::Clock;
use crate::concurrent::join_limited;
use crate::facts::files::{Mount, Mounts};
use crate::sys::files::{TouchProcess, touch};
use crate::threads;

/// How long to wait for a mount to answer. A short run waits less.
const TIMEOUT: Duration = Duration::from_secs(4);
const MAX_AT_ONCE: usize = 16;

pub(super) fn timeout(clock: &Clock) -> Duration {
    TIMEOUT.min(clock.remaining() / 4)
}

/// Sets `stalled` on each mount that does not answer in time, or for which no thread or process could be started.
pub(super) async fn mark(mounts: &mut Mounts, clock: &Clock, descriptors: usize) {
    let timeout = timeout(clock);
    let give_up = Instant::now() + 2 * timeout;
    // Binds of one file system have one server.
    let mut by_server: BTreeMap<(u32, u32), Vec<usize>> = BTreeMap::new();
    for (index, mount) in mounts.list.iter().enumerate().filter(|(_, mount)| mount.may_hang()) {
        by_server.entry(mount.device).or_default().push(index);
    }
    let list = &mounts.list;
    let ask = |group: Vec<usize>| async move {
        let until = give_up.min(Instant::now() + timeout);
        let answered =
            Instant::now() < until && timeout_at(until, answers(&list[group[0]], clock)).await == Ok(true);
        if answered { Vec::new() } else { group }
    };
    let asked = join_limited(MAX_AT_ONCE.min(descriptors), by_server.into_values().map(ask));
    for index in asked.await.concat() {
        mounts.list[index].stalled = true;
    }
    spread(mounts);
}

/// Marks the mounts below a stalled one as stalled too, since their paths lead through it.
pub(super) fn spread(mounts: &mut Mounts) {
    let mut hung = None;
    for mount in &mut mounts.list {
        if hung.as_ref().is_some_and(|point| mount.point.starts_with(point)) {
            mount.stalled = true;
        } else if mount.stalled {
            hung = Some(mount.point.clone());
        }
    }
}

async fn answers(mount: &Mount, clock: &Clock) -> bool {
    let Ok(point) = CString::new(mount.point.as_os_str().as_bytes()) else { return false };
    if mount.is_fuse()
        && let Ok(mut child) = TouchProcess::spawn(&point)
    {
        let wait = async {
            while !child.has_exited() {
                sleep(Duration::from_millis(2)).await;
            }
        };
        return clock.bound(wait).await.is_some();
    }
    match threads::try_spawn(move || touch(&point)) {
        Some(thread) => thread.join(clock).await.is_ok(),
        None => false,
    }
}
