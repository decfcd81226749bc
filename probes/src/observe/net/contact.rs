//! Connects to a destination, and compares its reply with controls that only a filter would answer.

use std::net::SocketAddr;
use std::time::Duration;

use sandprobe_core::plan::{Endpoint, Host};

use super::Context;
use crate::concurrent::join_all;
use crate::facts::net::address::with_port;
use crate::facts::net::contact::Contact;
use crate::facts::net::ports;
use crate::facts::net::reply::Reply;
use crate::failure::Failure;
use crate::protocols::http::{self, Duplex};
use crate::protocols::{CONNECT_TIMEOUT, random, tls};
use crate::sockets::Dialer;

/// How long a silent server must keep the connection, to be told from a filter that hangs up.
const SHORT_TIMEOUT: Duration = Duration::from_millis(400);

/// Sends the least that gets a reply: a request for `/` on the web's ports, and nothing elsewhere.
pub async fn speak(dialer: &Dialer, mut stream: impl Duplex, to: &Endpoint) -> Contact {
    let host = to.host.to_string();
    let (reply, certificate) = match to.port {
        443 => match tls::connect(dialer, Box::new(stream), &to.host, &["http/1.1"]).await {
            Ok((mut stream, certificate)) => {
                (http::get(dialer, &mut stream, &host, "/").await, Some(certificate))
            }
            Err(failure) => (Err(failure), None),
        },
        80 => (http::get(dialer, &mut stream, &host, "/").await, None),
        22 => (http::receive(dialer, &mut stream, http::TIMEOUT).await, None),
        // Nothing was asked, so no reply is owed.
        _ => (http::receive(&dialer.unextended(), &mut stream, SHORT_TIMEOUT).await, None),
    };
    Contact { reply, certificate, shook_hands: true, like_control: false }
}

/// Tries `to` at the address `at`, and a control port there if the answer could be a filter's.
pub async fn direct(dialer: &Dialer, at: SocketAddr, to: &Endpoint) -> Contact {
    dialer.again_if_paused(async || direct_once(dialer, at, to).await, Contact::is_proven).await
}

async fn direct_once(dialer: &Dialer, at: SocketAddr, to: &Endpoint) -> Contact {
    let mut contact = match dialer.tcp(at, CONNECT_TIMEOUT).await {
        Ok(stream) => {
            let extended = dialer.extended_for(&stream, with_port(at, ports::lists().control[0]));
            speak(&extended, stream, to).await
        }
        Err(failure) => return Contact::failed(failure),
    };
    let is_settled = contact.certificate.as_ref().is_some_and(|certificate| certificate.trusted)
        || contact.reply.as_ref().is_ok_and(Reply::is_denial);
    // A filter is near, so its handshake is quick.
    if !is_settled
        && let Ok(stream) = dialer.tcp(with_port(at, ports::lists().control[0]), SHORT_TIMEOUT).await
    {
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
    let Ok(stream) = dialer.tcp(at, CONNECT_TIMEOUT).await else { return true };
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
    let addrs = match context.names.socket_addrs(to).await {
        Ok(addrs) => addrs,
        Err(failure) => return Contact::failed(failure),
    };
    let contacts = join_all(addrs.into_iter().map(|at| direct(context.dialer, at, to))).await;
    let best = contacts.into_iter().min_by_key(|contact| {
        (!contact.is_proven(), !contact.works(to), contact.own_failure().is_none(), !contact.shook_hands)
    });
    best.unwrap_or(Contact::failed(Failure::NoAddress))
}
