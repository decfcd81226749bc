//! The one walk of the file system: workers on threads where those can be had, and a supervisor that
//! leaves a stuck one behind.

mod collect;
mod folder;
mod inspect;
mod lowest;
mod queue;
mod schedule;
mod worker;

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use self::collect::Collector;
use self::folder::{Batch, Folder};
use self::queue::{Entry, Job, Queue};
use self::schedule::Schedule;
use self::worker::{Heartbeat, IDLE, Worker};
use super::stalls;
use super::view::FsView;
use crate::clock::Clock;
use crate::facts::files::{Counts, Mount, Walk, stalled};
use crate::facts::{Observed, Unmeasured};
use crate::threads;

const TASK: &str = "files";
const TICK: Duration = Duration::from_millis(50);
/// How long the walk keeps the only thread before the network gets its turn.
const TURN: Duration = Duration::from_millis(2);
/// A worker has its folder open, and one thing in it.
const DESCRIPTORS_PER_WORKER: usize = 2;
/// How many threads are started in all, counting those that got stuck.
const MAX_THREADS: usize = 16;

/// The work that only some checks need.
#[derive(Clone, Copy)]
pub(super) struct Wants {
    pub secrets: bool,
    pub hooks: bool,
}

struct Shared {
    view: Arc<FsView>,
    schedule: Schedule,
    wants: Wants,
    queue: Queue,
    /// How many more folders may stay open.
    spare: Arc<AtomicIsize>,
    collector: Mutex<Collector>,
    files: AtomicU64,
    folders: AtomicU64,
    closed: AtomicU64,
}

impl Shared {
    fn mount(&self, mount_index: usize) -> Option<&Mount> {
        self.view.mounts.list.get(mount_index)
    }

    /// No system call is made under this lock, so a stuck worker never holds it.
    fn found(&self) -> MutexGuard<'_, Collector> {
        self.collector.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Walks every mount. Also returns the indices of those that hung on the way.
pub(super) async fn walk(
    view: &Arc<FsView>,
    wants: Wants,
    clock: &Clock,
    descriptors: usize,
) -> Observed<(Walk, Vec<usize>)> {
    let theirs = Arc::clone(view);
    let mut schedule = threads::offload(clock, move || Schedule::new(&theirs)).await?;
    let workers = threads::useful().min(descriptors / (DESCRIPTORS_PER_WORKER + 1)).max(1);
    let spare = descriptors.saturating_sub(workers * DESCRIPTORS_PER_WORKER);
    let start = |(path, mount_index): (std::path::PathBuf, usize)| Job {
        folder: Folder::start(&path, mount_index),
        entry: Entry::From(None),
        near_starts: true,
    };
    let queue = Queue::default();
    queue.add(&mut std::mem::take(&mut schedule.starts).into_iter().rev().map(start).collect());
    let shared = Arc::new(Shared {
        view: Arc::clone(view),
        schedule,
        wants,
        queue,
        spare: Arc::new(AtomicIsize::new(spare.cast_signed())),
        collector: Mutex::default(),
        files: AtomicU64::new(0),
        folders: AtomicU64::new(0),
        closed: AtomicU64::new(0),
    });

    let mut pool =
        WorkerPool { shared: &shared, watched: Vec::new(), spawned: 0, timeout: stalls::timeout(clock) };
    (0..workers).for_each(|_| pool.spawn());
    let finished = pool.supervise(clock).await;
    shared.queue.close();
    clock.report_progress(TASK, None);
    Ok(results(&shared, (!finished).then(|| clock.why_stopped())))
}

fn results(shared: &Shared, stopped: Option<&str>) -> (Walk, Vec<usize>) {
    let mut collector = std::mem::take(&mut *shared.found());
    let states = shared.schedule.states.iter().enumerate();
    let hung: Vec<usize> =
        states.filter(|(_, state)| state.hung.load(Relaxed)).map(|(index, _)| index).collect();
    for (index, mount) in shared.view.mounts.list.iter().enumerate() {
        if mount.stalled || hung.contains(&index) {
            collector.gap(stalled(&mount.point));
        }
    }
    let mut walk = collector.finish();
    let [files, folders, closed] =
        [&shared.files, &shared.folders, &shared.closed].map(|count| count.load(Relaxed));
    walk.counts = Counts { files, folders, closed };
    walk.gaps.extend(
        stopped.map(|why| Unmeasured::new(format!("the walk of the file system did not finish: {why}"))),
    );
    let is_hung = |path: &Path| {
        hung.iter().filter_map(|&mount_index| shared.mount(mount_index)).any(|m| path.starts_with(&m.point))
    };
    walk.sockets.retain(|socket| !is_hung(socket));
    (walk, hung)
}

struct WorkerPool<'a> {
    shared: &'a Arc<Shared>,
    watched: Vec<Watched>,
    spawned: usize,
    timeout: Duration,
}

struct Watched {
    id: usize,
    heartbeat: Arc<Heartbeat>,
    beats: u64,
    since: Instant,
}

impl WorkerPool<'_> {
    fn spawn(&mut self) {
        if self.spawned == MAX_THREADS {
            return;
        }
        let (id, worker) = (self.spawned, Worker::new(self.shared, self.spawned, false));
        let heartbeat = Arc::clone(&worker.heartbeat);
        self.spawned += 1;
        let work = move || {
            let mut batch = Batch::new();
            while worker.step(&mut batch) {}
        };
        if threads::try_spawn(work).is_some() {
            self.watched.push(Watched { id, heartbeat, beats: 0, since: Instant::now() });
        }
    }

    /// Returns whether the walk came to its end.
    async fn supervise(&mut self, clock: &Clock) -> bool {
        let queue = &self.shared.queue;
        let mut own = None;
        while !queue.is_over() {
            if clock.expired() {
                return false;
            }
            clock.report_progress(TASK, Some(self.shared.files.load(Relaxed).to_string()));
            if self.watched.is_empty() {
                let (worker, batch) =
                    own.get_or_insert_with(|| (Worker::new(self.shared, MAX_THREADS, true), Batch::new()));
                let began = Instant::now();
                while worker.step(batch) && began.elapsed() < TURN {}
                tokio::task::yield_now().await;
            } else {
                let _ = tokio::time::timeout(TICK, queue.drained.notified()).await;
                self.replace_the_stuck();
            }
        }
        true
    }

    fn replace_the_stuck(&mut self) {
        let (shared, timeout, before) = (self.shared, self.timeout, self.watched.len());
        self.watched.retain_mut(|worker| {
            let (beats, mount_index) =
                (worker.heartbeat.beats.load(Relaxed), worker.heartbeat.mount_index.load(Relaxed));
            // A disk is slow at worst. Without a table, any folder may be a hung mount.
            if beats != worker.beats
                || mount_index == IDLE
                || shared.mount(mount_index).is_some_and(|mount| !mount.may_hang())
            {
                (worker.beats, worker.since) = (beats, Instant::now());
            }
            if worker.since.elapsed() <= timeout {
                return true;
            }
            match shared.mount(mount_index) {
                Some(_) => shared.schedule.states[mount_index].hung.store(true, Relaxed),
                None => shared
                    .found()
                    .gap(Unmeasured::new("a folder did not answer, and no mount table says which")),
            }
            shared.spare.fetch_sub(DESCRIPTORS_PER_WORKER.cast_signed(), Relaxed);
            shared.queue.dismiss(worker.id);
            false
        });
        (self.watched.len()..before).for_each(|_| self.spawn());
    }
}
