//! Connects to sockets and greets them.

use std::cell::Cell;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::StreamExt;
use socket2::Type;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Access;
use super::find::Found;
use super::greeting::{self, Greeting, Recognition};
use super::server::{Place, Surroundings};
use crate::failure::Failure;
use crate::observe::files::Permission;
use crate::sockets::{Dialer, Stream};
use crate::sys;

const SIDE_BY_SIDE: usize = 128;
const LONGEST_REPLY: usize = 16 << 10;

/// How long one socket may take over its first greeting, and over each later one.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const LATER_PATIENCE: Duration = Duration::from_millis(500);
const LEAST_PATIENCE: Duration = Duration::from_millis(50);

/// Patience wears thin as greetings go unanswered, so that a crowd of mute sockets cannot use up the run.
/// A local service that answers at all does so in a moment.
#[derive(Default)]
struct Stalls(Cell<u32>);

impl Stalls {
    fn temper(&self, timeout: Duration) -> Duration {
        (timeout / (1 + self.0.get() / 32)).max(LEAST_PATIENCE)
    }
}

pub(super) struct Visit {
    pub found: Found,
    /// `Err` holds probe's own error.
    pub access: Result<Access, String>,
    /// Why it was not tried.
    pub spared: Option<&'static str>,
    pub place: Place,
    pub recognition: Option<Recognition>,
    /// Why the greetings stopped before it was known.
    pub unfinished: Option<String>,
    /// Where to greet it again, until it is known.
    again: Option<PathBuf>,
    first_greeting: Greeting,
    speaks_http: bool,
}

/// Tries every socket once, then greets those still unknown in one protocol after another. A socket that
/// stalls holds up no other.
pub(super) async fn all(dialer: &Dialer, around: &Surroundings<'_>, sockets: Vec<Found>) -> Vec<Visit> {
    let forbidden = !sockets.is_empty() && is_forbidden(dialer).await;
    let mut visits: Vec<_> = sockets.into_iter().map(|found| Visit::new(found, around, forbidden)).collect();
    let stalls = Stalls::default();
    futures_util::stream::iter(visits.iter_mut().filter(|visit| visit.spared.is_none() && !forbidden))
        .for_each_concurrent(SIDE_BY_SIDE, |visit| visit.knock(dialer, &stalls, around))
        .await;
    for greeting in Greeting::ROUNDS {
        let due = |visit: &&mut Visit| {
            visit.again.is_some() && visit.first_greeting != greeting && greeting.suits(visit.speaks_http)
        };
        futures_util::stream::iter(visits.iter_mut().filter(due))
            .for_each_concurrent(SIDE_BY_SIDE, |visit| visit.greet_again(dialer, &stalls, greeting))
            .await;
    }
    visits
}

/// Whether the sandbox denies even a connection to a name that nobody has.
async fn is_forbidden(dialer: &Dialer) -> bool {
    let nobody = PathBuf::from("\0sandprobe/nothing-listens-here");
    matches!(dialer.unix(&nobody, Type::STREAM, LATER_PATIENCE).await, Err(Failure::Denied))
}

impl Visit {
    fn new(found: Found, around: &Surroundings<'_>, forbidden: bool) -> Self {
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
            spared: around.spares(&found),
            place: around.place(&found, None),
            first_greeting: found.service().map(|service| service.greeting).unwrap_or_default(),
            found,
            recognition: None,
            unfinished: None,
            again: None,
            speaks_http: false,
        }
    }

    async fn knock(&mut self, dialer: &Dialer, stalls: &Stalls, around: &Surroundings<'_>) {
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
        self.place = around.place(&self.found, peer);
        if kind == Type::STREAM
            && self.first_greeting != Greeting::None
            && self.place.is_worth_greeting(self.found.service())
        {
            self.again = Some(address);
            self.greet(dialer, stalls, stream, self.first_greeting, FIRST_PATIENCE).await;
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

    async fn greet_again(&mut self, dialer: &Dialer, stalls: &Stalls, greeting: Greeting) {
        let Some(address) = self.again.clone() else { return };
        match dialer.unix(&address, Type::STREAM, LATER_PATIENCE).await {
            Ok(stream) => self.greet(dialer, stalls, stream, greeting, LATER_PATIENCE).await,
            Err(failure) => {
                self.unfinished = failure.own().map(String::from);
                self.again = None;
            }
        }
    }

    async fn greet(
        &mut self,
        dialer: &Dialer,
        stalls: &Stalls,
        mut stream: Stream,
        greeting: Greeting,
        timeout: Duration,
    ) {
        let mut reply = Vec::new();
        let conversation = async {
            // A server that speaks first may have hung up already, and its words are still there to read.
            let _ = stream.write_all(&greeting.bytes()).await;
            while reply.len() < LONGEST_REPLY && greeting.awaits_more(&reply) {
                reply.reserve(512);
                if !matches!(stream.read_buf(&mut reply).await, Ok(1..)) {
                    break;
                }
            }
            Ok(())
        };
        let ended = dialer.within(stalls.temper(timeout), conversation).await;
        stalls.0.update(|count| count + u32::from(ended == Err(Failure::Silent)));
        self.speaks_http |= greeting::is_http(&reply);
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
async fn connect(dialer: &Dialer, found: &Found) -> Result<(PathBuf, Type, Stream), Failure> {
    let mut kinds = vec![Type::STREAM, Type::SEQPACKET, Type::DGRAM];
    kinds.sort_by_key(|&kind| found.bound.iter().all(|bound| bound.kind != kind));
    let mut last = Failure::Refused;
    for address in found.addresses() {
        for &kind in &kinds {
            last = match dialer.unix(&address, kind, FIRST_PATIENCE).await {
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
