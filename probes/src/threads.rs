//! Threads, where they can be had. A pids limit may allow none.

use std::any::Any;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::TryFutureExt;
use tokio::sync::oneshot;

use crate::clock::Clock;
use crate::observed::{Observed, Unmeasured};

/// Small, because an address-space limit counts every stack.
const STACK: usize = 512 * 1024;

/// How long work has, after the deadline, to hand over what it found.
const GRACE: Duration = Duration::from_millis(300);

// Work and its result are boxed, so that the binary has one copy of the code that starts and joins a thread.
type Work = Box<dyn FnOnce() -> Output + Send>;
type Output = Box<dyn Any + Send>;

fn boxed<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Work {
    Box::new(|| Box::new(work()))
}

fn unboxed<T: 'static>(output: Output) -> T {
    *output.downcast().expect("the work returns this type")
}

/// Starts `work` on a thread that never holds up exit, if there is one to be had.
pub fn try_spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<Spawned<T>> {
    spawn(boxed(work)).ok().map(|result| Spawned(result, PhantomData))
}

/// Hands `work` back if no thread can be had.
fn spawn(work: Work) -> Result<oneshot::Receiver<Output>, Work> {
    // A failed spawn drops its closure, so the work waits in a slot that outlives it.
    let slot = Arc::new(Mutex::new(Some(work)));
    let take = |slot: &Mutex<Option<Work>>| slot.lock().unwrap_or_else(PoisonError::into_inner).take();
    let (done, result) = oneshot::channel();
    let theirs = Arc::clone(&slot);
    let spawned = std::thread::Builder::new().stack_size(STACK).spawn(move || {
        if let Some(work) = take(&theirs) {
            let _ = done.send(work());
        }
    });
    match spawned.err().and_then(|_| take(&slot)) {
        Some(work) => Err(work),
        None => Ok(result),
    }
}

pub struct Spawned<T>(oneshot::Receiver<Output>, PhantomData<T>);

impl<T: 'static> Spawned<T> {
    /// Waits for the result until a moment after the deadline, then leaves a stuck thread behind.
    pub async fn join(self, clock: &Clock) -> Observed<T> {
        join(self.0, clock).await.map(unboxed)
    }
}

async fn join(mut result: oneshot::Receiver<Output>, clock: &Clock) -> Observed<Output> {
    let result = match clock.bound(&mut result).await {
        Some(result) => result,
        None => {
            tokio::time::timeout(GRACE, result).await.map_err(|_| Unmeasured::new(clock.why_stopped()))?
        }
    };
    result.map_err(|_| Unmeasured::panicked())
}

/// Runs blocking `work` on a thread if one can be had, else on this one.
pub fn offload<T: Send + 'static>(
    clock: &Clock,
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = Observed<T>> {
    run(clock, boxed(work)).map_ok(unboxed)
}

async fn run(clock: &Clock, work: Work) -> Observed<Output> {
    match spawn(work) {
        Ok(result) => join(result, clock).await,
        Err(work) => catch_unwind(AssertUnwindSafe(work)).map_err(|_| Unmeasured::panicked()),
    }
}

/// How many threads are worth starting for work that keeps a processor busy.
pub fn useful() -> usize {
    // `available_parallelism` would read cgroup files, which a hostile sandbox can make block.
    rustix::thread::sched_getaffinity(None).map_or(1, |cpus| cpus.count() as usize).clamp(1, 4)
}
