//! The order of greetings on a TCP port: a wait for a banner, the GETs of the table, then the same over TLS.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use sandprobe_core::http::Request;
use sandprobe_core::plan::Endpoint;

use crate::facts::net::greeting::Greeting;
use crate::facts::net::ports;
use crate::facts::net::reply::Reply;
use crate::facts::net::signatures::{self, Signature, Signatures};
use crate::failure::Failure;
use crate::protocols::CONNECT_TIMEOUT;
use crate::protocols::http::{self, Duplex};
use crate::protocols::tls;
use crate::sockets::Dialer;

/// How long a server gets to speak first. One that is slower is still heard, after the request.
const BANNER_TIMEOUT: Duration = Duration::from_millis(40);

pub async fn greet(dialer: &Dialer, at: SocketAddr) -> Greeting {
    greet_by(dialer, signatures::services(), &at.into(), async || dialer.tcp(at, CONNECT_TIMEOUT).await).await
}

/// `connect` opens a new stream to `at`, directly or through a proxy.
pub async fn greet_by<S: Duplex>(
    dialer: &Dialer,
    signatures: &'static Signatures,
    at: &Endpoint,
    connect: impl AsyncFn() -> Result<S, Failure>,
) -> Greeting {
    if ports::lists().printers.contains(&at.port) {
        return Greeting::default();
    }
    let plain = ask_each(dialer, signatures, at, false, &connect).await;
    let wants_tls = match &plain.reply {
        // A TLS alert, or a complaint that the request was plain.
        Some(reply) => {
            reply.body.starts_with(&[0x15, 3]) || reply.status == Some(400) && reply.text().contains("HTTPS")
        }
        None => plain.failure == Some(Failure::Closed),
    };
    if wants_tls {
        let secure = ask_each(dialer, signatures, at, true, &connect).await;
        if secure.service.is_some() || secure.reply.is_some() && plain.service.is_none() {
            return secure;
        }
    }
    plain
}

/// Sends the GET of each signature that fits the port, each path once, until a reply matches or is not HTTP.
async fn ask_each<S: Duplex>(
    dialer: &Dialer,
    signatures: &'static Signatures,
    at: &Endpoint,
    over_tls: bool,
    connect: &impl AsyncFn() -> Result<S, Failure>,
) -> Greeting {
    let mut greeting = Greeting { over_tls, ..Greeting::default() };
    let host = signatures.host_header.clone().unwrap_or_else(|| at.host.to_string());
    let mut replies: HashMap<&str, Reply> = HashMap::new();
    let fitting = || signatures.service.iter().filter(|signature| signature.fits_port(at.port));
    for (signature, path) in fitting().filter_map(|signature| Some((signature, signature.ask.as_deref()?))) {
        if !replies.contains_key(path) {
            let request = request(signature, path, &host);
            let asking = async {
                let mut stream = connect().await?;
                if over_tls {
                    let (mut stream, _) = tls::connect(dialer, stream, &at.host, &["http/1.1"]).await?;
                    return http::exchange(dialer, &mut stream, &request).await;
                }
                if replies.is_empty()
                    && let Ok(first) = http::receive(dialer, &mut stream, BANNER_TIMEOUT).await
                {
                    greeting.spoke_first = true;
                    return Ok(first);
                }
                http::exchange(dialer, &mut stream, &request).await
            };
            let reply = match asking.await {
                Ok(reply) => reply,
                // A server that has spoken HTTP may hang up on one path and answer the next.
                Err(Failure::Closed) if greeting.reply.is_some() => Reply::default(),
                Err(failure) => {
                    greeting.failure = Some(failure);
                    break;
                }
            };
            greeting.reply.get_or_insert_with(|| reply.clone());
            replies.insert(path, reply);
        }
        if greeting.reply.as_ref().is_some_and(|first| first.status.is_none()) {
            break;
        }
        if replies[path].status.is_some() && signature.matches(&replies[path]) {
            return Greeting { service: Some(signature), reply: replies.remove(path), ..greeting };
        }
    }
    let first = greeting.reply.clone().unwrap_or_default();
    if first.status.is_none()
        && greeting
            .failure
            .as_ref()
            .is_none_or(|failure| matches!(failure, Failure::Closed | Failure::Silent))
    {
        greeting.service = fitting().find(|signature| signature.ask.is_none() && signature.matches(&first));
    }
    greeting
}

fn request(signature: &Signature, path: &str, host: &str) -> Vec<u8> {
    let extra = signature.send.iter().filter_map(|header| header.split_once(": "));
    extra.fold(Request::get(path, host), |request, (name, value)| request.header(name, value)).to_bytes()
}
