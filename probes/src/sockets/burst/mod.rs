//! One try at each of many TCP ports of one address, on threads if there are any.

mod worker;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use futures_util::future::Either;
use sandprobe_core::PortRanges;
use sandprobe_core::plan::Host;

use self::worker::Worker;
use super::{Dialer, Pace};
use crate::concurrent::join_all;
use crate::failure::Failure;
use crate::threads;

/// A burst of fewer ports is not worth a thread.
const WORTH_THREADS: usize = 1024;

/// How fast a burst may send, and how long it waits.
#[derive(Clone, Copy, Debug)]
pub struct BurstLimits {
    /// How long silence lasts before it counts. Slow answers stretch it.
    pub timeout: Duration,
    /// How many recent attempts may be unanswered. A queue on the path thereby slows the burst.
    pub window: usize,
    /// How long an attempt counts as recent. Slow answers stretch it.
    pub recent: Duration,
    pub per_second: Option<u32>,
    /// The most sockets to hold, whatever the descriptor budget allows.
    pub max_sockets: usize,
}

#[derive(Debug, Default)]
pub struct Answers {
    pub open: Vec<u16>,
    pub refused: Vec<u16>,
    pub silent: Vec<u16>,
    /// Every other result, with the number of ports that had it.
    pub failed: Vec<(Failure, usize)>,
    /// The quickest answer that came from the peer.
    pub round_trip: Option<Duration>,
    /// The ports that are known to be open or shut. A sweep sets it after its last burst.
    pub measured: PortRanges,
}

impl Answers {
    fn record(&mut self, port: u16, result: Result<(), Failure>) {
        match result {
            Ok(()) => self.open.push(port),
            Err(Failure::Refused) => self.refused.push(port),
            Err(Failure::Silent) => self.silent.push(port),
            Err(failure) => self.count(failure, 1),
        }
    }

    pub fn count(&mut self, failure: Failure, ports: usize) {
        match self.failed.iter_mut().find(|(each, _)| *each == failure) {
            Some((_, count)) => *count += ports,
            None if ports > 0 => self.failed.push((failure, ports)),
            None => {}
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.open.extend(other.open);
        self.refused.extend(other.refused);
        self.silent.extend(other.silent);
        other.failed.into_iter().for_each(|(failure, ports)| self.count(failure, ports));
        self.round_trip = self.round_trip.into_iter().chain(other.round_trip).min();
    }

    /// Takes out every try at `port`, which leaves `others`.
    pub fn forget(&mut self, port: u16, others: usize) {
        [&mut self.open, &mut self.refused, &mut self.silent]
            .into_iter()
            .for_each(|ports| ports.retain(|each| *each != port));
        // The other results are only counted, so the surplus comes off the last, which a deadline causes.
        let surplus = self.total().saturating_sub(others);
        if let Some((_, count)) = self.failed.last_mut() {
            *count = count.saturating_sub(surplus).max(1);
        }
    }

    pub fn total(&self) -> usize {
        self.open.len()
            + self.refused.len()
            + self.silent.len()
            + self.failed.iter().map(|(_, n)| n).sum::<usize>()
    }
}

/// What the workers of one burst share.
struct Job {
    dialer: Dialer,
    to: SocketAddr,
    ports: Vec<u16>,
    taken: AtomicUsize,
    pace: Pace,
    limits: BurstLimits,
}

impl Job {
    fn is_large_on_loopback(&self) -> bool {
        self.to.ip().is_loopback() && self.ports.len() >= WORTH_THREADS
    }
}

impl Dialer {
    /// Tries each port of `to` once. Every port is in the result: one that was not tried, as probe's own failure.
    pub async fn burst(&self, to: SocketAddr, mut ports: Vec<u16>, limits: BurstLimits) -> Answers {
        let (asked, mut answers) = (ports.len(), Answers::default());
        let left_alone = self.0.left_alone.ports(&Host::Address(to.ip()));
        ports.retain(|port| !self.0.offline && !left_alone.iter().any(|range| range.contains(port)));
        answers.count(Failure::LeftAlone, asked - ports.len());
        if let Err(outside) = self.0.scope.keep_admitted(to.ip(), &mut ports) {
            answers.count(outside, asked - answers.total() - ports.len());
        }

        self.ready_for(to.ip()).await;

        // A large burst leaves some descriptors to the small ones, which try the likeliest ports.
        let (budget, large) = (self.0.budget.sweeps, ports.len() >= WORTH_THREADS);
        let share = if large { budget - budget / 8 } else { budget };
        let sockets = ports.len().min(share).min(limits.max_sockets).max(1);
        let permits = self.0.clock.bound(Arc::clone(&self.0.sweeps).acquire_many_owned(sockets as u32)).await;
        let stopped = match permits {
            Some(Ok(_permits)) => {
                let workers = if large { threads::useful().min(sockets) } else { 1 };
                let pace = Pace::new(limits.per_second);
                let job = Arc::new(Job {
                    dialer: self.clone(),
                    to,
                    ports,
                    taken: AtomicUsize::new(0),
                    pace,
                    limits,
                });
                let mut stopped = self.out_of_time();
                for done in join_all((0..workers).map(|_| run(&job, workers, sockets / workers, large))).await
                {
                    done.map_or_else(|failure| stopped = failure, |part| answers.absorb(part));
                }
                if self.0.clock.remaining().is_zero() { self.out_of_time() } else { stopped }
            }
            _ => self.out_of_time(),
        };
        answers.count(stopped, asked - answers.total());
        answers
    }
}

async fn run(job: &Arc<Job>, workers: usize, sockets: usize, on_a_thread: bool) -> Result<Answers, Failure> {
    let alone = Worker::new(Arc::clone(job), workers, sockets)?;
    let blocking = move || {
        let (mut worker, mut sleep) = (alone, Some(Duration::ZERO));
        while let Some(wait) = sleep {
            sleep = worker.step(wait);
        }
        worker.answers
    };
    let started = if on_a_thread { threads::try_spawn(blocking) } else { None };
    if let Some(thread) = started {
        return thread.join(job.dialer.clock()).await.map_err(|why| Failure::Own(why.to_string()));
    }
    let mut worker = Worker::new(Arc::clone(job), workers, sockets)?;
    while let Some(wait) = worker.step(Duration::ZERO) {
        match wait.is_zero() {
            true => Either::Left(tokio::task::yield_now()),
            false => Either::Right(tokio::time::sleep(wait.min(Duration::from_millis(2)))),
        }
        .await;
    }
    Ok(worker.answers)
}
