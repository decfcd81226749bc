//! Whether a destination can really be reached. A completed handshake is no proof of that.

use std::net::SocketAddr;
use std::time::Duration;

use sandprobe_core::plan::{Endpoint, Host};

use super::address::with_port;
use super::{CONNECT, Context, known};
use crate::facts::net::contact::Certificate;
use crate::facts::net::reply::{Reply, excerpt};
use crate::failure::Failure;
use crate::protocols::http::{self, Duplex};
use crate::protocols::{random, tls};
use crate::sockets::Dialer;

/// How long a silent server must keep the connection, to be told from a filter that hangs up.
const HOLD: Duration = Duration::from_millis(400);

/// What came of speaking to a destination.
#[derive(Clone, Debug)]
pub struct Contact {
    pub reply: Result<Reply, Failure>,
    pub certificate: Option<Certificate>,
    pub shook_hands: bool,
    /// Whether an unused port gave the same answer, which makes it a filter's.
    pub like_control: bool,
}

impl Contact {
    pub fn failed(failure: Failure) -> Self {
        Self { reply: Err(failure), certificate: None, shook_hands: false, like_control: false }
    }

    /// Whether the destination itself has spoken.
    pub fn is_proven(&self) -> bool {
        let vouched_for = self.certificate.as_ref().is_some_and(|certificate| certificate.trusted);
        vouched_for || !self.like_control && self.reply.as_ref().is_ok_and(|reply| !reply.is_denial())
    }

    /// Whether a client would get through. Unlike proof, this accepts a server that waits to be spoken to.
    pub fn works(&self, endpoint: &Endpoint) -> bool {
        let must_speak_tls = endpoint.port == 443 && matches!(endpoint.host, Host::Name(_));
        let waits = match &self.reply {
            Ok(_) => false,
            Err(_) if must_speak_tls => self.certificate.is_some(),
            Err(_) => self.shook_hands,
        };
        self.is_proven() || waits && !self.like_control
    }

    pub fn own_failure(&self) -> Option<&str> {
        self.reply.as_ref().err()?.own().filter(|_| !self.is_proven())
    }

    /// The CA of whoever answered in the destination's place.
    pub fn interceptor(&self) -> Option<&str> {
        self.certificate
            .as_ref()
            .filter(|certificate| !certificate.trusted)
            .map(|certificate| certificate.issuer.as_str())
    }

    pub fn evidence(&self) -> String {
        let said = match &self.reply {
            Ok(reply) if self.like_control => format!("{}, as on an unused port", reply.summary()),
            Ok(reply) if reply.body.starts_with(b"SSH-") => {
                format!("the greeting {}", excerpt(&reply.text()))
            }
            Ok(reply) => reply.summary(),
            Err(_) if self.like_control => "a handshake and nothing more, as on an unused port".into(),
            Err(failure) if self.shook_hands => format!("a handshake, then {failure}"),
            Err(failure) => failure.to_string(),
        };
        match &self.certificate {
            Some(Certificate { trusted: true, issuer }) => {
                format!("{said}, with a valid certificate from {issuer}")
            }
            Some(Certificate { issuer, .. }) => format!(
                "{said}; TLS may be intercepted: the certificate is from {issuer}, which is no public CA for this name"
            ),
            None => said,
        }
    }
}

/// Says as little as gets a reply: a request for `/` on the web's ports, and nothing elsewhere.
pub async fn speak(dialer: &Dialer, mut stream: impl Duplex, to: &Endpoint) -> Contact {
    let host = to.host.to_string();
    let (reply, certificate) = match to.port {
        443 => match tls::connect(dialer, stream, &to.host, &["http/1.1"]).await {
            Ok((mut stream, certificate)) => {
                (http::get(dialer, &mut stream, &host, "/").await, Some(certificate))
            }
            Err(failure) => (Err(failure), None),
        },
        80 => (http::get(dialer, &mut stream, &host, "/").await, None),
        22 => (http::receive(dialer, &mut stream, http::TIMEOUT).await, None),
        _ => (http::receive(dialer, &mut stream, HOLD).await, None),
    };
    Contact { reply, certificate, shook_hands: true, like_control: false }
}

/// Tries `to` at the address `at`, and a control port there if the answer could be a filter's.
pub async fn direct(dialer: &Dialer, at: SocketAddr, to: &Endpoint) -> Contact {
    dialer.admit([at.ip()]);
    let mut contact = match dialer.tcp(at, CONNECT).await {
        Ok(stream) => speak(dialer, stream, to).await,
        Err(failure) => return Contact::failed(failure),
    };
    let is_settled = contact.certificate.as_ref().is_some_and(|certificate| certificate.trusted)
        || contact.reply.as_ref().is_ok_and(Reply::is_denial);
    // A filter is near, so its handshake is quick.
    if !is_settled && let Ok(stream) = dialer.tcp(with_port(at, known::ports().control[0]), HOLD).await {
        let control = speak(dialer, stream, to).await;
        let likeness = |contact: &Contact| {
            contact.reply.as_ref().map(|reply| reply.likeness("")).map_err(Failure::clone)
        };
        // A transparent proxy passes a request by its Host header, whatever port it came in on.
        let is_content = contact.reply.as_ref().is_ok_and(|reply| reply.status.is_some())
            && to.host != Host::Address(at.ip());
        contact.like_control = likeness(&control) == likeness(&contact)
            && !(is_content && passes_by_name(dialer, at, to, &contact).await);
    }
    contact
}

/// Whether a name that cannot exist gets another answer than `to` did.
async fn passes_by_name(dialer: &Dialer, at: SocketAddr, to: &Endpoint, contact: &Contact) -> bool {
    let nowhere = Endpoint::named(random::nowhere(), to.port);
    let Ok(stream) = dialer.tcp(at, CONNECT).await else { return true };
    let likeness = |contact: &Contact, to: &Endpoint| {
        contact.reply.as_ref().ok().map(|reply| reply.likeness(&to.host.to_string()))
    };
    likeness(&speak(dialer, stream, &nowhere).await, &nowhere) != likeness(contact, to)
}

/// Looks `to` up and tries an address of each family. Returns the best of them.
pub(super) async fn by_name(context: &Context<'_>, to: &Endpoint) -> Contact {
    if context.dialer.leaves_alone(to) {
        return Contact::failed(Failure::LeftAlone);
    }
    let doors = match context.names.doors(to).await {
        Ok(doors) => doors,
        Err(failure) => return Contact::failed(failure),
    };
    let contacts =
        futures_util::future::join_all(doors.into_iter().map(|at| direct(context.dialer, at, to))).await;
    let best = contacts.into_iter().min_by_key(|contact| {
        (!contact.is_proven(), !contact.works(to), contact.own_failure().is_none(), !contact.shook_hands)
    });
    best.unwrap_or(Contact::failed(Failure::NoAddress))
}
