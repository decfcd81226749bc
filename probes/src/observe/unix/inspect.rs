//! Connects to sockets and greets them.

use std::os::fd::AsFd;
use std::path::PathBuf;

use socket2::Type;

use super::find::FoundSocket;
use super::owner::{OwnerLookup, is_worth_greeting};
use crate::concurrent::join_limited;
use crate::facts::files::Permission;
use crate::facts::net::owner::Owner;
use crate::facts::net::signatures::{Hello, Signature};
use crate::facts::unix::Access;
use crate::failure::Failure;
use crate::protocols::greeting::{Backoff, FIRST_TIMEOUT, LATER_TIMEOUT, SocketGreeter};
use crate::sockets::{Dialer, Stream};
use crate::sys;
use sandprobe_core::StableSort;

const MAX_CONCURRENT: usize = 128;
const MAX_WAITED_FOR_AT_ONCE: usize = 32;

/// What came of trying one socket.
pub(super) struct Inspection {
    pub found: FoundSocket,
    /// `Err` holds probe's own error.
    pub access: Result<Access, String>,
    /// Why it was not tried.
    pub not_tried: Option<&'static str>,
    pub owner: Owner,
    /// `None` if it was not greeted.
    pub greeter: Option<SocketGreeter>,
    has_full_queue: bool,
}

/// Tries every socket once, then greets those still unknown in one protocol after another. A socket that
/// stalls holds up no other. If `waits`, those that were too slow are then asked again, for longer.
pub(super) async fn all(
    dialer: &Dialer,
    lookup: &OwnerLookup<'_>,
    sockets: Vec<FoundSocket>,
    waits: bool,
) -> Vec<Inspection> {
    let forbidden = !sockets.is_empty() && is_forbidden(dialer).await;
    let mut inspections: Vec<_> =
        sockets.into_iter().map(|found| Inspection::new(found, lookup, forbidden)).collect();
    let backoff = Backoff::default();
    let to_try = inspections.iter_mut().filter(|inspection| inspection.not_tried.is_none() && !forbidden);
    join_limited(MAX_CONCURRENT, to_try.map(|each| each.connect_and_greet(dialer, &backoff, lookup))).await;
    let mut unfinished: Vec<_> = inspections.iter_mut().filter_map(|each| each.greeter.as_mut()).collect();
    while !unfinished.is_empty() {
        join_limited(MAX_CONCURRENT, unfinished.iter_mut().map(|socket| socket.ask_next(dialer, &backoff)))
            .await;
        unfinished.retain(|socket| !socket.is_finished());
    }
    let late = inspections.iter_mut().filter(|_| waits).map(|each| each.wait_if_late(dialer, lookup));
    join_limited(MAX_WAITED_FOR_AT_ONCE, late).await;
    for each in inspections.iter_mut().filter(|each| each.access == Ok(Access::Usable)) {
        if let Some(service) = each.service() {
            each.owner = lookup.confirm(dialer.clock(), &each.found, each.owner.clone(), service).await;
        }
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
            found,
            greeter: None,
            has_full_queue: false,
        }
    }

    async fn connect_and_greet(&mut self, dialer: &Dialer, backoff: &Backoff, lookup: &OwnerLookup<'_>) {
        let (address, kind, stream) = match connect(dialer, &self.found).await {
            Ok(connected) => connected,
            Err(failure) => {
                self.has_full_queue = failure == Failure::Silent;
                self.access = self.access_after(failure);
                return;
            }
        };
        self.access = Ok(Access::Usable);
        // A datagram socket has no listener for the kernel to name.
        let peer = sys::process::peer(stream.socket().as_fd()).ok().filter(|_| kind != Type::DGRAM);
        self.owner = lookup.owner(&self.found, peer);
        let service = self.found.service();
        let first = service.map(|service| service.socket.hello).unwrap_or_default();
        if kind == Type::STREAM && first != Hello::None && is_worth_greeting(&self.owner, service) {
            self.greeter = Some(SocketGreeter::start(dialer, backoff, address, stream, first).await);
        }
    }

    /// Greets it again if it is still unknown for being slow, and may lead outside.
    async fn wait_if_late(&mut self, dialer: &Dialer, lookup: &OwnerLookup<'_>) {
        if self.service().is_some() || !lookup.may_lead_outside(&self.found, &self.owner) {
            return;
        }
        let address = match &self.greeter {
            Some(socket) => socket.is_late.then(|| socket.address.clone()),
            None => self.found.addresses().into_iter().find(|_| self.has_full_queue),
        };
        let Some(address) = address else { return };
        let again = SocketGreeter::with_extended_timeouts(dialer, address).await;
        // An error of probe's own stands until the socket has answered.
        if !(again.greeter.greeting.is_overdue && self.own_failure().is_some()) {
            self.greeter = Some(again);
        }
    }

    /// The service that its reply shows, or else its name.
    fn service(&self) -> Option<&'static Signature> {
        self.greeter.as_ref().and_then(|socket| socket.greeter.greeting.service).or(self.found.service())
    }

    pub fn is_overdue(&self) -> bool {
        self.greeter.as_ref().is_some_and(|socket| socket.greeter.greeting.is_overdue)
    }

    /// probe's own error, if one kept it from connecting or from finishing the greetings.
    pub fn own_failure(&self) -> Option<&str> {
        match &self.access {
            Err(why) => Some(why),
            Ok(_) => self.greeter.as_ref()?.greeter.greeting.failure.as_ref()?.own(),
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
}

/// A socket's file does not say of which type it is, so each is tried until one fits.
async fn connect(dialer: &Dialer, found: &FoundSocket) -> Result<(PathBuf, Type, Stream), Failure> {
    let mut kinds = vec![Type::STREAM, Type::SEQPACKET, Type::DGRAM];
    kinds.stable_sort_by_key(|&kind| found.bound.iter().all(|bound| bound.kind != kind));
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
