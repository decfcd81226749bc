//! The order of greetings on a Unix socket: the protocol that its name suggests, then one after another.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use socket2::Type;

use crate::facts::net::greeting::Greeting;
use crate::facts::net::signatures::Hello;
use crate::failure::Failure;
use crate::protocols::{http, read};
use crate::sockets::{Dialer, Stream};

/// How long a socket may take to accept and to answer the first time, and each later time.
pub const FIRST_TIMEOUT: Duration = Duration::from_secs(2);
pub const LATER_TIMEOUT: Duration = Duration::from_millis(500);
const MIN_TIMEOUT: Duration = Duration::from_millis(50);

const MAX_REPLY_BYTES: usize = 16 << 10;

/// Counts unanswered greetings and shortens the timeout as they add up, so that many silent sockets cannot use up
/// the run's time. A local service that answers at all does so quickly.
#[derive(Default)]
pub struct Backoff(Cell<u32>);

impl Backoff {
    fn shorten(&self, timeout: Duration) -> Duration {
        (timeout / (1 + self.0.get() / 32)).max(MIN_TIMEOUT)
    }
}

/// Greets one socket, a protocol at a time, so that the caller can take many sockets in turns.
pub struct Greeter {
    pub greeting: Greeting,
    address: PathBuf,
    first: Hello,
    speaks_http: bool,
}

impl Greeter {
    /// Sends `first` on `stream`, which is connected to `address`.
    pub async fn start(
        dialer: &Dialer,
        backoff: &Backoff,
        address: PathBuf,
        stream: Stream,
        first: Hello,
    ) -> Self {
        let mut greeter = Self { greeting: Greeting::default(), address, first, speaks_http: false };
        greeter.exchange(dialer, backoff, stream, first, FIRST_TIMEOUT).await;
        greeter
    }

    /// Whether the service is still unknown, and `hello` could identify it.
    pub fn needs(&self, hello: Hello) -> bool {
        self.greeting.service.is_none()
            && self.greeting.failure.is_none()
            && hello != self.first
            && hello.suits(self.speaks_http)
    }

    /// Sends `hello` on a new connection.
    pub async fn try_next(&mut self, dialer: &Dialer, backoff: &Backoff, hello: Hello) {
        match dialer.unix(&self.address, Type::STREAM, LATER_TIMEOUT).await {
            Ok(stream) => self.exchange(dialer, backoff, stream, hello, LATER_TIMEOUT).await,
            Err(failure) => self.greeting.failure = Some(failure),
        }
    }

    async fn exchange(
        &mut self,
        dialer: &Dialer,
        backoff: &Backoff,
        mut stream: Stream,
        hello: Hello,
        timeout: Duration,
    ) {
        // A server that speaks first may have hung up already, and what it said is still there to read.
        let _ = http::send(dialer, &mut stream, &hello.bytes()).await;
        let limits = read::Limits {
            timeout: backoff.shorten(timeout),
            rest_timeout: None,
            max_bytes: MAX_REPLY_BYTES,
        };
        let mut reply = Vec::new();
        let ended =
            read::until(dialer, &mut stream, &mut reply, limits, |reply| !hello.awaits_more(reply)).await;
        backoff.0.update(|count| count + u32::from(ended == Err(Failure::Silent)));
        self.speaks_http |= super::hello::is_http(&reply);
        // Silence or a hang-up only rules out this protocol.
        let failure = ended.err().filter(|failure| failure.own().is_some());
        self.greeting = hello.recognise(&reply).unwrap_or(Greeting { failure, ..Greeting::default() });
    }
}
