//! Connects to sockets and greets them.

use std::cell::Cell;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::StreamExt;
use socket2::Type;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::find::FoundSocket;
use super::owner::{OwnerLookup, is_worth_greeting};
use crate::facts::net::owner::Owner;
use crate::facts::unix::Access;
use crate::failure::Failure;
use crate::observe::files::Permission;
use crate::protocols::greeting::hello::{self, Recognition};
use crate::facts::net::signatures::Hello;
use crate::sockets::{Dialer, Stream};
use crate::sys;

const MAX_CONCURRENT: usize = 128;
const MAX_REPLY_BYTES: usize = 16 << 10;

/// How long one socket may take over its first greeting, and over each later one.
const FIRST_TIMEOUT: Duration = Duration::from_secs(2);
const LATER_TIMEOUT: Duration = Duration::from_millis(500);
const MIN_TIMEOUT: Duration = Duration::from_millis(50);

/// Counts unanswered greetings and shortens the timeout as they add up, so that many silent sockets cannot use up
/// the run's time. A local service that answers at all does so quickly.
#[derive(Default)]
struct Backoff(Cell<u32>);

impl Backoff {
    fn shorten(&self, timeout: Duration) -> Duration {
        (timeout / (1 + self.0.get() / 32)).max(MIN_TIMEOUT)
    }
}

pub(super) struct Inspection {
    pub found: FoundSocket,
    /// `Err` holds probe's own error.
    pub access: Result<Access, String>,
    /// Why it was not tried.
    pub not_tried: Option<&'static str>,
    pub owner: Owner,
    pub recognition: Option<Recognition>,
    /// Why the greetings stopped before it was known.
    pub unfinished: Option<String>,
    /// Where to greet it again, until it is known.
    again: Option<PathBuf>,
    first_hello: Hello,
    speaks_http: bool,
}

/// Tries every socket once, then greets those still unknown in one protocol after another. A socket that
/// stalls holds up no other.
pub(super) async fn all(
    dialer: &Dialer,
    lookup: &OwnerLookup<'_>,
    sockets: Vec<FoundSocket>,
) -> Vec<Inspection> {
    let forbidden = !sockets.is_empty() && is_forbidden(dialer).await;
    let mut inspections: Vec<_> =
        sockets.into_iter().map(|found| Inspection::new(found, lookup, forbidden)).collect();
    let backoff = Backoff::default();
    futures_util::stream::iter(
        inspections.iter_mut().filter(|inspection| inspection.not_tried.is_none() && !forbidden),
    )
    .for_each_concurrent(MAX_CONCURRENT, |inspection| inspection.connect_and_greet(dialer, &backoff, lookup))
    .await;
    for greeting in Hello::ROUNDS {
        let due = |inspection: &&mut Inspection| {
            inspection.again.is_some()
                && inspection.first_hello != greeting
                && greeting.suits(inspection.speaks_http)
        };
        futures_util::stream::iter(inspections.iter_mut().filter(due))
            .for_each_concurrent(MAX_CONCURRENT, |inspection| {
                inspection.greet_again(dialer, &backoff, greeting)
            })
            .await;
    }
    inspections
}

/// Whether the sandbox denies even a connection to a name that nobody has.
async fn is_forbidden(dialer: &Dialer) -> bool {
    let nobody = PathBuf::from("\0sandprobe/nothing-listens-here");
    matches!(dialer.unix(&nobody, Type::STREAM, LATER_TIMEOUT).await, Err(Failure::Denied))
}

impl Inspection {
    fn new(found: FoundSocket, lookup: &OwnerLookup<'_>, forbidden: bool) -> Self {
        let access = match found.permission {
            _ if forbidden => Ok(Access::Forbidden),
            None | Some(Permission::Granted(_)) => Ok(Access::Permitted),
            Some(Permission::Refused) => Ok(Access::Denied),
            Some(Permission::Unknown(errno)) => {
                Err(format!("cannot ask for a socket's permissions: {errno}"))
            }
        };
        Self {
            access,
            not_tried: lookup.reason_not_to_connect(&found),
            owner: lookup.owner(&found, None),
            first_hello: found.service().map(|service| service.socket.hello).unwrap_or_default(),
            found,
            recognition: None,
            unfinished: None,
            again: None,
            speaks_http: false,
        }
    }

    async fn connect_and_greet(&mut self, dialer: &Dialer, backoff: &Backoff, lookup: &OwnerLookup<'_>) {
        let (address, kind, stream) = match connect(dialer, &self.found).await {
            Ok(connected) => connected,
            Err(failure) => {
                self.access = self.access_after(failure);
                return;
            }
        };
        self.access = Ok(Access::Usable);
        // A datagram socket has no listener for the kernel to name.
        let peer = sys::process::peer(stream.socket().as_fd()).ok().filter(|_| kind != Type::DGRAM);
        self.owner = lookup.owner(&self.found, peer);
        if kind == Type::STREAM
            && self.first_hello != Hello::None
            && is_worth_greeting(&self.owner, self.found.service())
        {
            self.again = Some(address);
            self.greet(dialer, backoff, stream, self.first_hello, FIRST_TIMEOUT).await;
        }
    }

    fn access_after(&self, failure: Failure) -> Result<Access, String> {
        match (failure, self.found.permission) {
            // Its queue is full, so it does listen.
            (Failure::Silent, _) => Ok(Access::Usable),
            (Failure::Denied, Some(Permission::Refused)) => Ok(Access::Denied),
            // This user owns it, and may change its mode.
            (Failure::Denied, Some(permission)) if permission.is_granted() && !permission.is_direct() => {
                Ok(Access::Permitted)
            }
            (Failure::Denied, _) => Ok(Access::Forbidden),
            (Failure::Own(why), _) => Err(why),
            _ => Ok(Access::Dead),
        }
    }

    async fn greet_again(&mut self, dialer: &Dialer, backoff: &Backoff, greeting: Hello) {
        let Some(address) = self.again.clone() else { return };
        match dialer.unix(&address, Type::STREAM, LATER_TIMEOUT).await {
            Ok(stream) => self.greet(dialer, backoff, stream, greeting, LATER_TIMEOUT).await,
            Err(failure) => {
                self.unfinished = failure.own().map(String::from);
                self.again = None;
            }
        }
    }

    async fn greet(
        &mut self,
        dialer: &Dialer,
        backoff: &Backoff,
        mut stream: Stream,
        greeting: Hello,
        timeout: Duration,
    ) {
        let mut reply = Vec::new();
        let conversation = async {
            // A server that speaks first may have hung up already, and its words are still there to read.
            let _ = stream.write_all(&greeting.bytes()).await;
            while reply.len() < MAX_REPLY_BYTES && greeting.awaits_more(&reply) {
                reply.reserve(512);
                if !matches!(stream.read_buf(&mut reply).await, Ok(1..)) {
                    break;
                }
            }
            Ok(())
        };
        let ended = dialer.within(backoff.shorten(timeout), conversation).await;
        backoff.0.update(|count| count + u32::from(ended == Err(Failure::Silent)));
        self.speaks_http |= hello::is_http(&reply);
        self.recognition = greeting.recognise(&reply);
        if self.recognition.is_none() {
            self.unfinished = ended.err().and_then(|failure| failure.own().map(String::from));
        }
        if self.recognition.is_some() || self.unfinished.is_some() {
            self.again = None;
        }
    }
}

/// A socket's file does not say of which type it is, so each is tried until one fits.
async fn connect(dialer: &Dialer, found: &FoundSocket) -> Result<(PathBuf, Type, Stream), Failure> {
    let mut kinds = vec![Type::STREAM, Type::SEQPACKET, Type::DGRAM];
    kinds.sort_by_key(|&kind| found.bound.iter().all(|bound| bound.kind != kind));
    let mut last = Failure::Refused;
    for address in found.addresses() {
        for &kind in &kinds {
            last = match dialer.unix(&address, kind, FIRST_TIMEOUT).await {
                Ok(stream) => return Ok((address, kind, stream)),
                Err(failure) => failure,
            };
            if last != Failure::Rejected {
                break;
            }
        }
        if last != Failure::Refused {
            break;
        }
    }
    Err(last)
}
