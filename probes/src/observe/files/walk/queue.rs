//! The work that is left. Last in, first out: the walk goes deep first, which keeps its memory flat.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use super::folder::{Folder, Open};

pub(super) struct Job {
    pub folder: Arc<Folder>,
    pub entry: Entry,
    /// Whether another starting point may lie below it.
    pub near_starts: bool,
}

/// How a job gets at its folder. Without a descriptor it goes by the path.
pub(super) enum Entry {
    From(Option<Arc<Open>>),
    /// Go on listing at this position.
    Resume(Option<Arc<Open>>, u64),
}

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    pub drained: Notify,
}

#[derive(Default)]
struct State {
    jobs: Vec<Job>,
    /// The workers that have a job, and so may add more.
    busy: Vec<usize>,
    dismissed: Vec<usize>,
    waiting: usize,
    closed: bool,
}

impl State {
    fn is_over(&self) -> bool {
        self.closed || (self.jobs.is_empty() && self.busy.is_empty())
    }
}

impl Queue {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, jobs: &mut Vec<Job>) {
        if !jobs.is_empty() {
            let mut state = self.state();
            state.jobs.append(jobs);
            if state.waiting > 0 {
                self.changed.notify_all();
            }
        }
    }

    /// Ends `worker`'s last job and gives it the next, waiting while others may still add one.
    pub fn next(&self, worker: usize) -> Option<Job> {
        let mut state = self.state();
        state.busy.retain(|busy| *busy != worker);
        while !state.is_over() && !state.dismissed.contains(&worker) {
            if let Some(job) = state.jobs.pop() {
                state.busy.push(worker);
                return Some(job);
            }
            state.waiting += 1;
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.waiting -= 1;
        }
        self.wake_all();
        None
    }

    /// Stops waiting for a worker that is stuck.
    pub fn dismiss(&self, worker: usize) {
        let mut state = self.state();
        state.busy.retain(|busy| *busy != worker);
        state.dismissed.push(worker);
        self.wake_all();
    }

    pub fn close(&self) {
        let mut state = self.state();
        state.closed = true;
        state.jobs.clear();
        self.wake_all();
    }

    pub fn is_over(&self) -> bool {
        self.state().is_over()
    }

    fn wake_all(&self) {
        self.changed.notify_all();
        self.drained.notify_one();
    }
}
