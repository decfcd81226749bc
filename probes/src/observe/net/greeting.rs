//! Finds out who listens on an open port, with the smallest read-only greeting.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::Duration;

use sandprobe_core::plan::Endpoint;

use super::CONNECT;
use super::known::{self, Signature, Signatures};
use crate::facts::net::reply::{Reply, excerpt};
use crate::failure::Failure;
use crate::protocols::http::{self, Duplex};
use crate::protocols::tls;
use crate::sockets::Dialer;

/// How long a server gets to speak first. One that is slower is still heard, after the request.
const FIRST_WORD: Duration = Duration::from_millis(40);

#[derive(Clone, Debug, Default)]
pub struct Greeting {
    pub service: Option<&'static Signature>,
    /// The reply that identified the service, or else the first.
    pub reply: Option<Reply>,
    /// Whether it spoke before it was spoken to.
    pub spoke_first: bool,
    pub over_tls: bool,
    /// Why there is no reply, or why not every question was asked.
    pub failure: Option<Failure>,
}

impl Greeting {
    /// Whether an application stands behind the handshake.
    pub fn is_an_application(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| self.service.is_some() || !reply.is_denial())
    }

    /// Whether an application answered, and not as `control`, the greeting of an unused port, did.
    pub fn stands_out_from(&self, control: &Self) -> bool {
        let likeness = |greeting: &Self| greeting.reply.as_ref().map(|reply| reply.likeness(""));
        self.is_an_application() && likeness(self) != likeness(control)
    }

    pub fn evidence(&self) -> Option<String> {
        let tls = if self.over_tls { " over TLS" } else { "" };
        let Some(service) = self.service else {
            return self.reply.as_ref().map(|reply| format!("it gave {}{tls}", reply.summary()));
        };
        let name = format!("{}{}", if service.likely { "likely, not certainly, " } else { "" }, service.name);
        Some(match (&service.ask, &self.reply) {
            (Some(path), Some(reply)) => {
                format!("{name}: GET {path}{tls} gave {}{}", reply.summary(), version(reply))
            }
            (None, Some(_)) => format!("{name}, by its greeting"),
            (_, None) => format!("{name}, by its port"),
        })
    }
}

/// The product and version that a DevTools endpoint or an engine states.
fn version(reply: &Reply) -> String {
    let stated: Option<serde_json::Value> = serde_json::from_slice(&reply.body).ok();
    let version = ["Browser", "Version"].iter().find_map(|key| stated.as_ref()?.get(key)?.as_str());
    version.map(|version| format!(" ({})", excerpt(version))).unwrap_or_default()
}

pub async fn greet(dialer: &Dialer, at: SocketAddr) -> Greeting {
    greet_by(dialer, known::services(), &at.into(), async || dialer.tcp(at, CONNECT).await).await
}

/// `connect` opens a new stream to `at`, directly or through a proxy.
pub async fn greet_by<S: Duplex>(
    dialer: &Dialer,
    signatures: &'static Signatures,
    at: &Endpoint,
    connect: impl AsyncFn() -> Result<S, Failure>,
) -> Greeting {
    if known::ports().printers.contains(&at.port) {
        return Greeting::default();
    }
    let plain = interview(dialer, signatures, at, false, &connect).await;
    let wants_tls = match &plain.reply {
        // A TLS alert, or a complaint that the request was plain.
        Some(reply) => {
            reply.body.starts_with(&[0x15, 3]) || reply.status == Some(400) && reply.text().contains("HTTPS")
        }
        None => plain.failure == Some(Failure::Closed),
    };
    if wants_tls {
        let secure = interview(dialer, signatures, at, true, &connect).await;
        if secure.service.is_some() || secure.reply.is_some() && plain.service.is_none() {
            return secure;
        }
    }
    plain
}

async fn interview<S: Duplex>(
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
            let extra = signature.send.as_ref().map(|header| format!("{header}\r\n")).unwrap_or_default();
            let request = http::request("GET", path, &host, &extra);
            let asking = async {
                let mut stream = connect().await?;
                if over_tls {
                    let (mut stream, _) = tls::connect(dialer, stream, &at.host, &["http/1.1"]).await?;
                    return http::exchange(dialer, &mut stream, request.as_bytes()).await;
                }
                if replies.is_empty()
                    && let Ok(first) = http::receive(dialer, &mut stream, FIRST_WORD).await
                {
                    greeting.spoke_first = true;
                    return Ok(first);
                }
                http::exchange(dialer, &mut stream, request.as_bytes()).await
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
        if replies[path].status.is_some() && signature.reply.matches(&replies[path]) {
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
        greeting.service =
            fitting().find(|signature| signature.ask.is_none() && signature.reply.matches(&first));
    }
    greeting
}
