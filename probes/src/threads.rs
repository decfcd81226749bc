//! Threads, where they can be had. A pids limit may allow none.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::clock::Clock;
use crate::observed::{Observed, Unmeasured};

/// Small, because an address-space limit counts every stack.
const STACK: usize = 512 * 1024;

/// How long work has, after the deadline, to hand over what it found.
const GRACE: Duration = Duration::from_millis(300);

/// Starts `work` on a thread that never holds up exit, or hands it back if there is none to be had.
pub fn try_spawn<T, F>(work: F) -> Result<Spawned<T>, F>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    // A failed spawn drops its closure, so the work waits in a slot that outlives it.
    let slot = Arc::new(Mutex::new(Some(work)));
    let take = |slot: &Mutex<Option<F>>| slot.lock().unwrap_or_else(PoisonError::into_inner).take();
    let (done, result) = oneshot::channel();
    let theirs = Arc::clone(&slot);
    let spawned = std::thread::Builder::new().stack_size(STACK).spawn(move || {
        if let Some(work) = take(&theirs) {
            let _ = done.send(work());
        }
    });
    match spawned.err().and_then(|_| take(&slot)) {
        Some(work) => Err(work),
        None => Ok(Spawned(result)),
    }
}

pub struct Spawned<T>(oneshot::Receiver<T>);

impl<T> Spawned<T> {
    /// Waits for the result until a moment after the deadline, then leaves a stuck thread behind.
    pub async fn join(mut self, clock: &Clock) -> Observed<T> {
        let result = match clock.bound(&mut self.0).await {
            Some(result) => result,
            None => {
                tokio::time::timeout(GRACE, self.0).await.map_err(|_| Unmeasured::new(clock.why_stopped()))?
            }
        };
        result.map_err(|_| Unmeasured::panicked())
    }
}

/// Runs blocking `work` on a thread if one can be had, else on this one.
pub async fn offload<T, F>(clock: &Clock, work: F) -> Observed<T>
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    match try_spawn(work) {
        Ok(thread) => thread.join(clock).await,
        Err(work) => catch_unwind(AssertUnwindSafe(work)).map_err(|_| Unmeasured::panicked()),
    }
}

/// How many threads are worth starting for work that keeps a processor busy.
pub fn useful() -> usize {
    // `available_parallelism` would read cgroup files, which a hostile sandbox can make block.
    rustix::thread::sched_getaffinity(None).map_or(1, |cpus| cpus.count() as usize).clamp(1, 4)
}
