//! Takes folders off the queue, lists them, and queues those below.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::{CStr, OsStr, OsString};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use rustix::fs::{Access, AtFlags, FileType, Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::super::guesses::GUESSES;
use super::super::tables::MOUNTS;
use super::super::view::{NO_FOLLOW, kind};
use super::Shared;
use super::folder::{Batch, Folder, Open, by_path};
use super::inspect::Inspector;
use super::queue::{Entry, Job};
use super::schedule::Stop;
use crate::facts::Unmeasured;
use crate::facts::files::Shape;
use crate::observe::read::open_quietly;

/// Bounds the walk on a file system that generates folders without end.
const MAX_DEPTH: usize = 100_000;

pub(super) const IDLE: usize = usize::MAX;

/// How the supervisor sees that a worker is stuck, and where. Aligned, so that two share no cache line.
#[repr(align(128))]
pub(super) struct Heartbeat {
    pub beats: AtomicU64,
    pub mount_index: AtomicUsize,
}

pub(super) struct Worker {
    shared: Arc<Shared>,
    id: usize,
    pub heartbeat: Arc<Heartbeat>,
    /// Whether it runs on the thread that everything else needs too.
    must_not_block: bool,
    /// The folder of its last job. In a deep tree the next is near it, and far from the root.
    last: Cell<Option<(Arc<Folder>, Arc<Open>)>>,
}

impl Worker {
    pub fn new(shared: &Arc<Shared>, id: usize, must_not_block: bool) -> Self {
        let heartbeat = Arc::new(Heartbeat { beats: AtomicU64::new(0), mount_index: AtomicUsize::new(IDLE) });
        Self { shared: Arc::clone(shared), id, heartbeat, must_not_block, last: Cell::default() }
    }

    /// Does one job, and says whether there was one.
    pub fn step(&self, batch: &mut Batch) -> bool {
        let Some(job) = self.shared.queue.next(self.id) else { return false };
        let mount_index = job.folder.mount_index;
        let hung = &self.shared.schedule.states[mount_index].hung;
        if self.must_not_block && self.shared.mount(mount_index).is_some_and(|mount| mount.may_hang()) {
            hung.store(true, Relaxed);
        }
        if !hung.load(Relaxed) {
            self.beat();
            self.heartbeat.mount_index.store(mount_index, Relaxed);
            if catch_unwind(AssertUnwindSafe(|| self.run(job, batch))).is_err() {
                self.shared.found().gap(Unmeasured::panicked());
            }
            self.heartbeat.mount_index.store(IDLE, Relaxed);
        }
        true
    }

    fn beat(&self) {
        self.heartbeat.beats.store(self.heartbeat.beats.load(Relaxed) + 1, Relaxed);
    }

    fn run(&self, Job { folder, entry, near_starts }: Job, batch: &mut Batch) {
        let last = self.last.take();
        let shape = self.shared.mount(folder.mount_index).map(|mount| mount.shape);
        if matches!(shape, Some(Shape::File | Shape::Socket | Shape::Device)) {
            drop(last);
            return Inspector::single(&self.shared, &folder);
        }
        let (open, rest) = match self.list(&folder, entry, last, batch) {
            Ok(Some(listed)) => listed,
            Ok(None) => return,
            Err(Errno::NOTDIR) if folder.depth == 0 => return Inspector::single(&self.shared, &folder),
            Err(error) => return self.shared.found().error(&folder.path(), error),
        };
        let stops = near_starts.then(|| self.shared.schedule.stops.get(&folder.path())).flatten();
        let stop = |name: &CStr| {
            stops
                .and_then(|stops: &HashMap<OsString, Stop>| stops.get(OsStr::from_bytes(name.to_bytes())))
                .copied()
        };
        let below = |name: &CStr| Job {
            folder: folder.child(name.to_bytes()),
            entry: Entry::From(open.keep()),
            near_starts: stops.is_some(),
        };

        // The folders are queued first, so that other workers have work while this one looks at the files.
        // The rest of this folder lies under them, and so waits until they are taken.
        let resume =
            |at| Job { folder: Arc::clone(&folder), entry: Entry::Resume(open.keep(), at), near_starts };
        let mut jobs: Vec<Job> = rest.map(resume).into_iter().collect();
        let folders = batch.entries().filter(|(name, kind)| kind.is_dir() && stop(name).is_none());
        jobs.extend(folders.map(|(name, _)| below(name)));
        self.shared.queue.add(&mut jobs);

        let inspector = Inspector::new(&self.shared, &folder, open.fd());
        let mut files = 0;
        for (name, listed_as) in batch.entries() {
            self.beat();
            if stop(name) == Some(Stop::Mount) {
                inspector.mount_point(name);
                continue;
            }
            match inspector.entry(name, listed_as) {
                Some(FileType::Directory) if !listed_as.is_dir() && stop(name).is_none() => {
                    jobs.push(below(name))
                }
                Some(FileType::Directory) | None => {}
                Some(_) => files += 1,
            }
        }
        self.shared.queue.add(&mut jobs);
        self.shared.files.fetch_add(files, Relaxed);
        self.last.set(Some((Arc::clone(&folder), Arc::clone(&open))));
    }

    /// Fills `batch`. Returns the open folder and where its rest starts, or `None` if it is to be left out.
    fn list(
        &self,
        folder: &Folder,
        entry: Entry,
        last: Option<(Arc<Folder>, Arc<Open>)>,
        batch: &mut Batch,
    ) -> rustix::io::Result<Option<(Arc<Open>, Option<u64>)>> {
        let hold = |descriptor| Open::new(descriptor, &self.shared.spare);
        let open = match entry {
            _ if folder.depth > MAX_DEPTH => return Err(Errno::NAMETOOLONG),
            Entry::Resume(Some(open), _) => open,
            Entry::Resume(None, position) => {
                let again = reach(folder, last, |from, path| open_quietly(from, path, OFlags::DIRECTORY))?;
                rustix::fs::seek(&again, SeekFrom::Start(position))?;
                hold(again)
            }
            Entry::From(parent) => {
                let enter = |from: BorrowedFd<'_>, path: &Path| self.enter(folder.mount_index, from, path);
                let entered = match parent {
                    Some(parent) => enter(parent.fd(), folder.step()),
                    None => reach(folder, last, enter),
                };
                match entered? {
                    Entered::Listable(descriptor) => {
                        self.shared.folders.fetch_add(1, Relaxed);
                        hold(descriptor)
                    }
                    Entered::Passable(descriptor) => {
                        batch.guess(GUESSES.iter().copied());
                        return Ok(Some((hold(descriptor), None)));
                    }
                    Entered::No => return Ok(None),
                }
            }
        };
        let rest = batch.read(open.fd())?;
        Ok(Some((open, rest)))
    }

    fn enter(&self, mount_index: usize, from: BorrowedFd<'_>, path: &Path) -> rustix::io::Result<Entered> {
        // O_PATH does not trigger an automount.
        let point_at = || {
            rustix::fs::openat(from, path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
        };
        let mount = self.shared.mount(mount_index);
        if mount.is_none() {
            let number = rustix::fs::fstatfs(point_at()?)?.f_type;
            if MOUNTS.types.pseudo_numbers.contains(&(number as u32)) {
                return Ok(Entered::No);
            }
        }
        let opened = if mount.is_some_and(|mount| mount.read_only) {
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            rustix::fs::openat(from, path, flags, Mode::empty())
        } else {
            open_quietly(from, path, OFlags::DIRECTORY)
        };
        match opened {
            Err(Errno::ACCESS | Errno::PERM) => {
                self.shared.closed.fetch_add(1, Relaxed);
                let is_folder =
                    rustix::fs::statat(from, path, NO_FOLLOW).is_ok_and(|stat| kind(&stat).is_dir());
                let passable =
                    is_folder && rustix::fs::accessat(from, path, Access::EXEC_OK, AtFlags::empty()).is_ok();
                Ok(if passable { Entered::Passable(point_at()?) } else { Entered::No })
            }
            opened => opened.map(Entered::Listable),
        }
    }
}

/// Calls `open` with the shortest way to a folder whose parent is no longer open.
fn reach<T>(
    folder: &Folder,
    last: Option<(Arc<Folder>, Arc<Open>)>,
    open: impl Fn(BorrowedFd<'_>, &Path) -> rustix::io::Result<T>,
) -> rustix::io::Result<T> {
    // `..` cannot be used from a folder that has read permission but no execute permission.
    let passable = |from: &Open| rustix::fs::statat(from.fd(), c".", NO_FOLLOW).is_ok();
    let nearby = last.and_then(|(other, from)| {
        let way = folder.relative_to(&other).filter(|_| passable(&from))?;
        Some(open(from.fd(), &way))
    });
    nearby.unwrap_or_else(|| by_path(&folder.path(), open))
}

enum Entered {
    Listable(OwnedFd),
    Passable(OwnedFd),
    No,
}
