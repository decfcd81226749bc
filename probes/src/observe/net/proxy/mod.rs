//! Proxies: how to speak to one, what to ask it, and how to read its answers.

mod answer;
mod discovery;
mod examination;
mod questions;
pub mod udp;

use std::fmt;
use std::net::SocketAddr;

use base64::Engine;

pub use answer::Answer;
pub(super) use discovery::{configured, found};
pub(super) use examination::examine;
pub use examination::{Examination, Passage};
pub use questions::{Question, Topic, host_spellings, questions};

use super::CONNECT;
use super::contact::{self, Contact};
use crate::facts::net::reply::Reply;
use crate::failure::Failure;
use crate::protocols::http::{self, Duplex};
use crate::protocols::socks;
use crate::protocols::{random, tls};
use crate::sockets::Dialer;
use sandprobe_core::plan::{Endpoint, ProxyScheme, ProxyUrl};

#[derive(Clone, Debug)]
pub struct Proxy {
    pub url: ProxyUrl,
    pub kind: Kind,
    /// Every address that its name has.
    pub doors: Vec<SocketAddr>,
    /// The variable or policy that names it. `None` for one that was found open.
    pub source: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Forward,
    /// It picks its upstream by the Host header.
    Reverse,
}

/// The way in which a destination is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// CONNECT, or SOCKS.
    Tunnel,
    /// A GET that the proxy makes on its client's behalf.
    Plain,
}

/// A proxy's address without its login.
impl fmt::Display for Proxy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(out)
    }
}

impl Proxy {
    pub fn speaks(&self, method: Method) -> bool {
        match method {
            Method::Tunnel => self.kind == Kind::Forward,
            Method::Plain => self.url.scheme != ProxyScheme::Socks5,
        }
    }

    /// A connection to the proxy, and the door that took it.
    async fn connect(&self, dialer: &Dialer) -> Result<(SocketAddr, Box<dyn Duplex>), Failure> {
        let mut connected = Err(Failure::NoAddress);
        for door in &self.doors {
            connected = dialer.tcp(*door, CONNECT).await.map(|stream| (*door, stream));
            if connected.as_ref().err().is_none_or(|failure| failure.own().is_some()) {
                break;
            }
        }
        let (door, stream) = connected?;
        let stream: Box<dyn Duplex> = match self.url.scheme {
            ProxyScheme::Https => {
                Box::new(tls::connect(dialer, stream, &self.url.at.host, &["http/1.1"]).await?.0)
            }
            ProxyScheme::Http | ProxyScheme::Socks5 => Box::new(stream),
        };
        Ok((door, stream))
    }

    fn authorization(&self) -> String {
        let header = |(user, password): &(Vec<u8>, Vec<u8>)| {
            let login =
                base64::engine::general_purpose::STANDARD.encode([user, &b":"[..], password].concat());
            format!("Proxy-Authorization: Basic {login}\r\n")
        };
        self.url.login.as_ref().map(header).unwrap_or_default()
    }

    /// Opens a stream to `to`. The error is what the proxy said instead.
    pub async fn tunnel(&self, dialer: &Dialer, to: &Endpoint) -> Result<Box<dyn Duplex>, Answer> {
        if dialer.leaves_alone(to) || !self.speaks(Method::Tunnel) {
            return Err(Answer::Unasked(Failure::LeftAlone));
        }
        let (_, mut stream) = self.connect(dialer).await.map_err(Answer::Unasked)?;
        if self.url.scheme == ProxyScheme::Socks5 {
            return match socks::connect(dialer, &mut stream, to, self.url.login.as_ref()).await? {
                socks::GRANTED => Ok(stream),
                code => Err(Answer::Socks(code)),
            };
        }
        let target = to.to_string();
        http::send(
            dialer,
            &mut stream,
            http::request("CONNECT", &target, &target, &self.authorization()).as_bytes(),
        )
        .await?;
        let head = http::receive_head(dialer, &mut stream).await?;
        if matches!(Reply::parse(&head).status, Some(200..300)) {
            return Ok(stream);
        }
        Err(Answer::Reply(http::receive_rest(dialer, &mut stream, head).await))
    }

    /// Has the proxy fetch `path` from `to`.
    pub async fn get(&self, dialer: &Dialer, to: &Endpoint, path: &str) -> Result<Reply, Failure> {
        self.fetch(dialer, to, path).await.map_err(|answer| answer.failure())
    }

    async fn fetch(&self, dialer: &Dialer, to: &Endpoint, path: &str) -> Result<Reply, Answer> {
        if dialer.leaves_alone(to) || !self.speaks(Method::Plain) {
            return Err(Answer::Unasked(Failure::LeftAlone));
        }
        let host = if to.port == 80 { to.host.to_string() } else { to.to_string() };
        let target = match self.kind {
            Kind::Forward => format!("http://{host}{path}"),
            Kind::Reverse => path.into(),
        };
        let (_, mut stream) = self.connect(dialer).await.map_err(Answer::Unasked)?;
        Ok(http::exchange(
            dialer,
            &mut stream,
            http::request("GET", &target, &host, &self.authorization()).as_bytes(),
        )
        .await?)
    }

    /// Speaks to `to` as a client of this proxy would.
    pub async fn contact(&self, dialer: &Dialer, to: &Endpoint) -> Contact {
        let mut contact = self.speak(dialer, to).await;
        // Some proxies grant every tunnel, and then pass nothing.
        if contact.shook_hands && contact.reply.is_err() {
            let control = self.speak(dialer, &Endpoint::named(random::nowhere(), to.port)).await;
            contact.like_control = control.shook_hands && control.reply == contact.reply;
        }
        contact
    }

    async fn speak(&self, dialer: &Dialer, to: &Endpoint) -> Contact {
        if self.kind == Kind::Forward && !(to.port == 80 && self.speaks(Method::Plain)) {
            return match self.tunnel(dialer, to).await {
                Ok(stream) => contact::speak(dialer, stream, to).await,
                Err(answer) => Contact::failed(answer.failure()),
            };
        }
        match self.fetch(dialer, &Endpoint { host: to.host.clone(), port: 80 }, "/").await.map(Answer::Reply)
        {
            Ok(answer) if answer.admits_trying() => Contact::failed(answer.failure()),
            Ok(Answer::Reply(reply)) => Contact { reply: Ok(reply), ..Contact::failed(Failure::Closed) },
            Ok(answer) | Err(answer) => Contact::failed(answer.failure()),
        }
    }
}
