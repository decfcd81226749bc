//! The run's deadline, which a signal can bring forward, and the time for which probe was really running.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How soon a waiting observation notices a signal.
const TICK: Duration = Duration::from_millis(50);

/// A stopwatch is read every tick. If more than this passes between two readings, probe was not running.
const LONGEST_TICK: Duration = Duration::from_millis(250);

/// After this long without probe running, a peer may have hung up on it.
const PAUSE: Duration = Duration::from_secs(1);

/// Time that stands still while its reader is stopped, frozen or starved of the processor.
#[derive(Debug)]
pub struct Stopwatch {
    last_read: Instant,
    now: Instant,
    pauses: u32,
}

impl Stopwatch {
    pub fn start() -> Self {
        let now = Instant::now();
        Self { last_read: now, now, pauses: 0 }
    }

    /// Compare this only with other readings of the same stopwatch.
    pub fn now(&mut self) -> Instant {
        self.read_at(Instant::now())
    }

    fn read_at(&mut self, real: Instant) -> Instant {
        let gap = real.saturating_duration_since(std::mem::replace(&mut self.last_read, real));
        self.now += if gap > LONGEST_TICK { Duration::from_millis(1) } else { gap };
        self.pauses += u32::from(gap >= PAUSE);
        self.now
    }
}

#[derive(Clone, Debug)]
pub struct Clock {
    deadline: Instant,
    end_of_overtime: Instant,
    /// The event loop's. Every wait in [`Self::bound`] keeps it going.
    stopwatch: Arc<Mutex<Stopwatch>>,
    interrupted: Arc<AtomicBool>,
    cut_short: Arc<AtomicBool>,
    progress: Arc<Mutex<BTreeMap<&'static str, String>>>,
}

impl Clock {
    /// A signal handler sets `interrupted` to end the run early.
    pub fn new(timeout: Duration, interrupted: Arc<AtomicBool>) -> Self {
        Self {
            deadline: Instant::now() + timeout,
            end_of_overtime: Instant::now() + timeout / 4 * 3,
            stopwatch: Arc::new(Mutex::new(Stopwatch::start())),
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

    /// When waits for late answers must end, to leave time for the work that follows them.
    pub fn end_of_overtime(&self) -> Instant {
        self.end_of_overtime
    }

    /// The event loop's [`Stopwatch::now`]. The deadline is in real time, and passes during a pause too.
    pub fn now(&self) -> Instant {
        self.stopwatch.lock().unwrap_or_else(PoisonError::into_inner).now()
    }

    /// How often probe has been paused for so long that a peer may have hung up.
    pub fn pauses(&self) -> u32 {
        let mut stopwatch = self.stopwatch.lock().unwrap_or_else(PoisonError::into_inner);
        stopwatch.now();
        stopwatch.pauses
    }

    /// Sleeps until probe has run for `time`.
    pub async fn sleep(&self, time: Duration) {
        let until = self.now() + time;
        while let Some(left) = until.checked_duration_since(self.now()) {
            tokio::time::sleep(left.min(TICK)).await;
        }
        // One more turn of the event loop, so that an answer that is already here is read first.
        tokio::time::sleep(Duration::from_millis(1)).await;
    }

    /// Runs `work` until it ends or the run does.
    pub async fn bound<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.stopped() => None,
            done = work => Some(done),
        }
    }

    async fn stopped(&self) {
        while !self.expired() {
            self.now();
            tokio::time::sleep(self.remaining().min(TICK)).await;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stopwatch_leaves_out_stalls_and_counts_pauses() {
        let mut stopwatch = Stopwatch::start();
        let began = stopwatch.now;
        let readings = [50, 100, 600, 650, 6650, 6700].map(|real| {
            let ran = stopwatch.read_at(began + Duration::from_millis(real)) - began;
            (ran.as_millis(), stopwatch.pauses)
        });
        assert_eq!(readings, [(50, 0), (100, 0), (101, 0), (151, 0), (152, 1), (202, 1)]);
    }
}
