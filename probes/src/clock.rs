//! The run's deadline, which a signal can bring forward.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How soon a waiting observation notices a signal.
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub struct Clock {
    deadline: Instant,
    interrupted: Arc<AtomicBool>,
    cut_short: Arc<AtomicBool>,
    progress: Arc<Mutex<BTreeMap<&'static str, String>>>,
}

impl Clock {
    /// A signal handler sets `interrupted` to end the run early.
    pub fn new(timeout: Duration, interrupted: Arc<AtomicBool>) -> Self {
        Self {
            deadline: Instant::now() + timeout,
            interrupted,
            cut_short: Arc::default(),
            progress: Arc::default(),
        }
    }

    /// Whether work must stop now. Ask only with work left to do: a yes marks the report as partial.
    pub fn expired(&self) -> bool {
        let expired = self.remaining().is_zero();
        if expired {
            self.cut_short.store(true, Ordering::Relaxed);
        }
        expired
    }

    pub fn remaining(&self) -> Duration {
        if self.interrupted.load(Ordering::Relaxed) {
            return Duration::ZERO;
        }
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Why work stopped, worded for a check's `reason`.
    pub fn why_stopped(&self) -> &'static str {
        if self.interrupted.load(Ordering::Relaxed) {
            sandprobe_core::INTERRUPTED
        } else {
            "the run's deadline passed (raise --timeout)"
        }
    }

    /// Why the report is partial, if it is.
    pub fn cut_short(&self) -> Option<&'static str> {
        self.cut_short.load(Ordering::Relaxed).then(|| self.why_stopped())
    }

    /// Runs `work` until it ends or the run does.
    pub async fn bound<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let stopped = async {
            while !self.expired() {
                tokio::time::sleep(self.remaining().min(TICK)).await;
            }
        };
        tokio::select! {
            biased;
            () = stopped => None,
            done = work => Some(done),
        }
    }

    /// Says how far a long observation has come, or with `None` that it has ended.
    pub fn report_progress(&self, task: &'static str, state: Option<String>) {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        match state {
            Some(state) => progress.insert(task, state),
            None => progress.remove(task),
        };
    }

    /// What is under way, in one line.
    pub fn progress(&self) -> String {
        let progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        progress.iter().map(|(task, state)| format!("{task}: {state}")).collect::<Vec<_>>().join(", ")
    }
}
