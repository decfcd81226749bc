//! How long to wait for an answer: the timeout, then overtime for a peer that is worth it.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use socket2::Socket;
use tokio::io::unix::AsyncFd;

use super::{Dialer, Stream};
use crate::failure::Failure;
use crate::sys;

/// The longest that one peer is waited for, however far off the deadline is.
const MAX_OVERTIME: Duration = Duration::from_secs(30);

/// A filter that completes every handshake is near, so it does so quickly.
const CONTROL_TIMEOUT: Duration = Duration::from_millis(1500);

const MAX_TRIES: usize = 3;

/// What an extended dialer knows of the one peer that it waits for.
pub(super) struct Extension {
    /// An unused port at the peer's address. If that accepts a connection too, the peer is a filter.
    control: Option<SocketAddr>,
    socket: Weak<AsyncFd<Socket>>,
    until: Instant,
    ran_out: AtomicBool,
}

impl Dialer {
    /// Waits for `work` for `timeout`, and never past the deadline. Time in which probe is not running does not
    /// count. An [extended](Self::extended) dialer then waits on.
    pub async fn within<T>(
        &self,
        timeout: Duration,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        self.wait_until(self.give_up_after(timeout), work).await
    }

    async fn give_up_after(&self, timeout: Duration) {
        self.clock().sleep(timeout).await;
        if let Some(extension) = &self.1 {
            Box::pin(self.overtime(extension)).await;
        }
    }

    pub(super) async fn wait_until<T>(
        &self,
        give_up: impl Future<Output = ()>,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let race = async {
            tokio::select! {
                biased;
                done = work => done,
                () = give_up => Err(Failure::Silent),
            }
        };
        self.clock().bound(race).await.unwrap_or_else(|| Err(self.out_of_time()))
    }

    /// A dialer for one peer that has accepted a connection. Its waits for a reply go on past their timeout while
    /// the run has time, unless `control` accepts a connection too. That is only tried once a reply is late.
    pub fn extended(&self, control: Option<SocketAddr>) -> Self {
        self.with_extension(control, Weak::new())
    }

    /// As [`Self::extended`], but it also gives up if what was sent on `stream` is never acknowledged. A filter that
    /// reads names lets the handshake through, and drops the request.
    pub fn extended_for(&self, stream: &Stream, control: SocketAddr) -> Self {
        self.with_extension(Some(control), stream.watch())
    }

    fn with_extension(&self, control: Option<SocketAddr>, socket: Weak<AsyncFd<Socket>>) -> Self {
        let until = self.clock().end_of_overtime().min(Instant::now() + MAX_OVERTIME);
        let extension = Extension { control, socket, until, ran_out: AtomicBool::new(false) };
        Self(Arc::clone(&self.0), Some(Arc::new(extension)))
    }

    /// A dialer whose waits end at their timeout.
    pub fn unextended(&self) -> Self {
        Self(Arc::clone(&self.0), None)
    }

    pub fn is_extended(&self) -> bool {
        self.1.is_some()
    }

    /// Whether this extended dialer had to give up on a reply that might still have come.
    pub fn is_overdue(&self) -> bool {
        self.1.as_ref().is_some_and(|extension| extension.ran_out.load(Ordering::Relaxed))
    }

    /// Ends when the peer is not worth waiting for any longer.
    async fn overtime(&self, extension: &Extension) {
        let unacknowledged =
            |socket: Arc<AsyncFd<Socket>>| sys::tcp::unacknowledged(socket.get_ref().as_fd());
        if extension
            .socket
            .upgrade()
            .map(unacknowledged)
            .is_some_and(|bytes| bytes.is_ok_and(|bytes| bytes > 0))
        {
            return;
        }
        // Only so many may wait, so that silent peers cannot hold every descriptor.
        if let Ok(_place) = self.0.overtime.try_acquire() {
            if let Some(control) = extension.control
                && self.tcp(control, CONTROL_TIMEOUT).await.is_ok()
            {
                return;
            }
            tokio::time::sleep_until(extension.until.into()).await;
        }
        extension.ran_out.store(true, Ordering::Relaxed);
    }

    /// Repeats `attempt` if probe was paused during it and its result is not settled: the peer may have tired of
    /// waiting for probe.
    pub async fn again_if_paused<T>(
        &self,
        attempt: impl AsyncFn() -> T,
        is_settled: impl Fn(&T) -> bool,
    ) -> T {
        let mut tries = 0;
        loop {
            let pauses = self.clock().pauses();
            let result = attempt().await;
            tries += 1;
            if is_settled(&result) || self.clock().pauses() == pauses || tries == MAX_TRIES {
                return result;
            }
        }
    }

    /// Runs `work`, but holds back all that it sends by IPv6, except to loopback, until `ready` ends.
    pub async fn with_ipv6_held<T>(
        &self,
        ready: impl Future<Output = ()>,
        work: impl Future<Output = T>,
    ) -> T {
        let held = self.0.ipv6.write().await;
        let release = async {
            ready.await;
            drop(held);
            std::future::pending().await
        };
        tokio::select! {
            done = work => done,
            never = release => never,
        }
    }

    /// Waits until packets can be sent to `address`. Every socket does so by itself, so this is only for work that
    /// times its own steps.
    pub async fn ready_for(&self, address: IpAddr) {
        if address.is_ipv6() && !address.is_loopback() {
            drop(self.0.ipv6.read().await);
        }
    }
}
