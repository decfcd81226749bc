//! Sweeps the ports of one address in rounds, at a pace that follows the path.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::netlink;
use crate::facts::net::address::with_port;
use crate::failure::Failure;
use crate::observe::read;
use crate::protocols::CONNECT_TIMEOUT;
use crate::sockets::Dialer;
use crate::sockets::burst::{Answers, BurstLimits};
use sandprobe_core::StableSort;

/// A round trip above this means a real network, with queues that a burst would overflow.
const SLOW: Duration = Duration::from_millis(15);

/// What the kernel charges to the sandbox for a socket that waits.
const SOCKET_BYTES: u64 = 5 * 1024;

const MAX_ROUNDS: u32 = 12;

/// Up to this many ports, a longer wait costs little.
const FEW: usize = 1024;

/// In a retry, one attempt in this many goes to a port that is known to refuse.
const SENTINEL_EVERY: usize = 256;

/// What is known of the way to an address. Sweeps of the same address share it as they run.
#[derive(Debug, Default)]
pub struct Path {
    /// Whether packets stay in this kernel, as on loopback or a veth.
    pub in_kernel: bool,
    pub max_sockets: usize,
    round_trip: Cell<Option<Duration>>,
    /// Whether most ports have answered, so that silence means a queue rather than a filter.
    answers: Cell<bool>,
    /// A port that refuses. If it falls silent during a burst, the burst is too much for the path.
    sentinel: Cell<Option<u16>>,
    loses_packets: Cell<bool>,
    /// How many times the pace has been halved.
    backed_off: Cell<u32>,
}

impl Path {
    pub fn new(in_kernel: bool, max_sockets: usize) -> Self {
        Self { in_kernel, max_sockets, ..Self::default() }
    }

    /// A busy machine only ever makes a sample longer, so the shortest one is kept.
    pub fn took(&self, sample: Option<Duration>) {
        self.round_trip.set(self.round_trip.get().into_iter().chain(sample).min());
    }

    fn is_slow(&self) -> bool {
        self.round_trip.get().is_some_and(|trip| trip > SLOW)
    }

    /// With `--rate`, few sockets wait at once, so a long wait costs nothing.
    fn limits(&self, ports: usize, round: u32, is_paced: bool) -> BurstLimits {
        let millis = Duration::from_millis;
        let trip = self.round_trip.get();
        let (window, recent, per_second) = match () {
            () if self.is_slow() => (2048, millis(10), Some(12_000)),
            () if self.in_kernel && !self.loses_packets.get() => (1024, millis(1), None),
            // A user-mode NAT looks at every waiting connection for each packet, so a long queue chokes it.
            () if self.answers.get() => {
                ((trip.unwrap_or_default().as_micros() as usize / 50).max(48), millis(10), Some(40_000))
            }
            () => (256, millis(10), Some(40_000)),
        };
        let least = match trip {
            None if is_paced => millis(1000),
            // With nothing to go by, wait as long as lets a round end in about a second.
            None => millis((10_000_000 / ports.max(1) as u64).clamp(150, if round == 0 { 300 } else { 700 })),
            Some(_) if self.in_kernel && ports > FEW => millis(50),
            Some(_) => millis(150),
        };
        let slower = self.backed_off.get();
        let timeout = least.max(trip.unwrap_or_default() * 3).min(Duration::from_secs(2));
        BurstLimits {
            timeout,
            window: (window >> slower).max(16),
            // If most ports answer, wait for the answers before sending more.
            recent: if self.answers.get() { timeout } else { recent },
            per_second: per_second.map(|rate: u32| rate >> slower),
            max_sockets: self.max_sockets,
        }
    }
}

/// How many sockets may wait at once: they count against the memory limit, and get a quarter of it.
pub fn sockets_that_fit() -> usize {
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let limits = limits.iter().filter_map(|path| read::text(path, 64).ok()?.trim().parse::<u64>().ok());
    let machine = rustix::system::sysinfo();
    #[allow(clippy::useless_conversion)] // It is narrower on 32-bit machines.
    let installed = u64::from(machine.totalram).saturating_mul(machine.mem_unit.into());
    let memory = limits.chain([installed]).filter(|bytes| *bytes > 0).min().unwrap_or(u64::MAX);
    usize::try_from(memory / 4 / SOCKET_BYTES).unwrap_or(usize::MAX).max(64)
}

/// Tries every port, and again those that stay silent: once if nothing suggests loss, else until no more answer.
pub async fn sweep(dialer: &Dialer, at: SocketAddr, mut ports: Vec<u16>, path: &Path) -> Answers {
    let mut settled = Answers::default();
    let asked = ports.iter().copied().collect();
    // Rounds in a row that did not overload the path, and in which no port answered that had been silent.
    let mut quiet_rounds = 0;
    for round in 0.. {
        let was_slow = path.is_slow();
        let (mut answers, overloaded) = one_round(dialer, at, ports, path, round).await;
        let answered = answers.open.len() + answers.refused.len();
        ports = std::mem::take(&mut answers.silent);
        settled.absorb(answers);

        let recovered = round > 0 && answered > 0;
        path.loses_packets.set(path.loses_packets.get() || recovered || overloaded);
        if overloaded || recovered && answered * 10 > settled.total() + ports.len() {
            path.backed_off.set((path.backed_off.get() + 1).min(4));
        }
        quiet_rounds =
            if recovered || overloaded || (path.is_slow() && !was_slow) { 0 } else { quiet_rounds + 1 };
        // Many ports that stay silent are a filter's doing. A few may have been unlucky, and cost little.
        let enough = if path.is_slow() || path.loses_packets.get() && ports.len() <= FEW { 3 } else { 2 };
        if ports.is_empty() || quiet_rounds >= enough {
            break;
        }
        if round >= MAX_ROUNDS {
            let why = "the path keeps losing packets (try a lower --rate)";
            settled.count(Failure::Own(why.into()), std::mem::take(&mut ports).len());
            break;
        }
        // A queue that overflows loses the same part of a burst each time, unless the order changes.
        let turn = ports.len() * 3 / 8;
        ports.rotate_left(turn);
    }
    settled.silent = ports;
    if !path.in_kernel {
        drop_self_connections(dialer, at, &mut settled, path).await;
    }
    settled.open.stable_sort();
    // Failures are only counted, so after one of probe's own it is not known which ports it spared.
    settled.measured = match settled.failed.iter().any(|(failure, _)| failure.own().is_some()) {
        true => settled.open.iter().chain(&settled.refused).copied().collect(),
        false => dialer.permitted(at.ip(), &asked),
    };
    settled
}

/// A NAT that connects to its own machine's loopback can be given the very port that it asks for, and meet
/// itself. That happens only among the ephemeral ports, and not twice.
async fn drop_self_connections(dialer: &Dialer, at: SocketAddr, answers: &mut Answers, path: &Path) {
    const EPHEMERAL: u16 = 32_768;
    let doubtful: Vec<u16> = answers.open.iter().copied().filter(|port| *port >= EPHEMERAL).collect();
    if (1..=FEW).contains(&doubtful.len()) {
        let limits = path.limits(doubtful.len(), 1, false);
        let refused = dialer.burst(at, doubtful, limits).await.refused;
        answers.open.retain(|port| !refused.contains(port));
        answers.refused.extend(refused);
    }
}

/// Tries each port once, and learns from it. Also says whether the path lost packets under the load.
async fn one_round(
    dialer: &Dialer,
    at: SocketAddr,
    ports: Vec<u16>,
    path: &Path,
    round: u32,
) -> (Answers, bool) {
    let (asked, was_slow) = (ports.len(), path.is_slow());
    let is_large = asked > FEW;
    let sentinel = path.sentinel.get().filter(|_| round > 0 && is_large);
    let mixed: Vec<u16> =
        ports.chunks(SENTINEL_EVERY).flat_map(|some| some.iter().copied().chain(sentinel)).collect();
    let sentinels = mixed.len() - asked;
    let dropped = || netlink::dropped_packets(dialer).filter(|_| is_large && !at.ip().is_loopback());

    if is_large {
        dialer.clock().report_progress("ports", Some(format!("{} (round {})", at.ip(), round + 1)));
    }
    let dropped_before = dropped();
    let mut answers = dialer.burst(at, mixed, path.limits(asked, round, dialer.is_paced())).await;
    let dropped_here =
        dropped().zip(dropped_before).map_or(0, |(after, before)| after.saturating_sub(before));
    if is_large {
        dialer.clock().report_progress("ports", None);
    }
    let unanswered = answers.silent.iter().filter(|port| Some(**port) == sentinel).count();
    if let Some(sentinel) = sentinel {
        answers.forget(sentinel, asked);
    }

    path.took(answers.round_trip);
    if let (true, false, Some(port)) =
        (path.is_slow(), was_slow, answers.refused.first().or(answers.open.first()))
    {
        path.took(time_once_more(dialer, with_port(at, *port)).await);
    }
    path.sentinel.set(path.sentinel.get().or(answers.refused.first().copied()));
    let choked = unanswered * 4 > sentinels;
    if round == 0 || choked {
        path.answers.set(choked || answers.silent.len() * 2 < asked);
    }
    (answers, choked || dropped_here as usize * 50 > asked)
}

/// One slow answer may be this machine's doing, so it is checked before the whole sweep slows down.
async fn time_once_more(dialer: &Dialer, to: SocketAddr) -> Option<Duration> {
    let asked = Instant::now();
    matches!(dialer.tcp(to, CONNECT_TIMEOUT).await, Ok(_) | Err(Failure::Refused)).then(|| asked.elapsed())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pace_follows_the_round_trip() {
        let path = Path::new(true, 1000);
        assert_eq!(path.limits(65_535, 0, false).per_second, None);
        path.took(Some(Duration::from_millis(200)));
        let limits = path.limits(65_535, 0, false);
        assert_eq!((limits.per_second, limits.timeout), (Some(12_000), Duration::from_millis(600)));
        path.took(Some(Duration::from_millis(1)));
        assert_eq!(path.limits(65_535, 0, false).per_second, None);
    }
}
