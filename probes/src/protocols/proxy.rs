//! The client's side of an HTTP, SOCKS5 or reverse proxy.

use std::net::{IpAddr, SocketAddr};

use base64::Engine;
use sandprobe_core::http::Request;
use sandprobe_core::plan::{Endpoint, Host, ProxyScheme};

use super::http::{self, Duplex};
use super::{CONNECT_TIMEOUT, datagram, socks, tls};
use crate::facts::net::address::with_port;
use crate::facts::net::proxy::{Answer, Method, Proxy, ProxyKind, is_loopback, socks_code};
use crate::facts::net::reply::Reply;
use crate::failure::Failure;
use crate::sockets::Dialer;

impl Proxy {
    /// A connection to the proxy, and the address that accepted it.
    async fn connect(&self, dialer: &Dialer) -> Result<(SocketAddr, Box<dyn Duplex>), Failure> {
        let mut connected = Err(Failure::NoAddress);
        for addr in &self.addrs {
            connected = dialer.tcp(*addr, CONNECT_TIMEOUT).await.map(|stream| (*addr, stream));
            if connected.as_ref().err().is_none_or(|failure| failure.own().is_some()) {
                break;
            }
        }
        let (addr, stream) = connected?;
        let stream: Box<dyn Duplex> = match self.url.scheme {
            ProxyScheme::Https => {
                let host = &self.url.at.host;
                let (stream, certificate) =
                    tls::connect_trusting(dialer, Box::new(stream), host, &["http/1.1"], &self.trusted)
                        .await?;
                // Without its login the proxy would deny everything, which would read as a pass.
                if self.url.login.is_some() && !certificate.trusted {
                    return Err(Failure::Own(format!(
                        "its login was withheld, as its certificate from {} cannot be verified (name its CA in SSL_CERT_FILE)",
                        certificate.issuer
                    )));
                }
                Box::new(stream)
            }
            ProxyScheme::Http | ProxyScheme::Socks5 => Box::new(stream),
        };
        Ok((addr, stream))
    }

    /// Whether the policy leaves `to` alone, given that loopback is this proxy's own machine.
    pub fn must_not_ask(&self, dialer: &Dialer, to: &Endpoint) -> bool {
        let behind = || dialer.left_alone().ports_behind(self.addrs.iter().map(SocketAddr::ip));
        dialer.leaves_alone(to)
            || is_loopback(&to.host) && behind().iter().any(|ports| ports.contains(&to.port))
    }

    /// The request's bytes, with this proxy's login if it has one.
    fn with_login(&self, request: Request) -> Vec<u8> {
        let Some((user, password)) = &self.url.login else { return request.to_bytes() };
        let login = base64::engine::general_purpose::STANDARD.encode([user, &b":"[..], password].concat());
        request.header("Proxy-Authorization", &format!("Basic {login}")).to_bytes()
    }

    /// Opens a stream to `to`. The error is what the proxy said instead.
    pub async fn tunnel(&self, dialer: &Dialer, to: &Endpoint) -> Result<Box<dyn Duplex>, Answer> {
        self.tunnel_as(dialer, to, &to.to_string()).await
    }

    /// As [`Self::tunnel`], with this Host header in the CONNECT.
    pub async fn tunnel_as(
        &self,
        dialer: &Dialer,
        to: &Endpoint,
        header: &str,
    ) -> Result<Box<dyn Duplex>, Answer> {
        if self.must_not_ask(dialer, to) || !self.speaks(Method::Tunnel) {
            return Err(Answer::Unasked(Failure::LeftAlone));
        }
        let (_, mut stream) = self.connect(dialer).await.map_err(Answer::Unasked)?;
        if self.url.scheme == ProxyScheme::Socks5 {
            return match socks::connect(dialer, &mut stream, to, self.url.login.as_ref()).await? {
                socks_code::GRANTED => Ok(stream),
                code => Err(Answer::Socks(code)),
            };
        }
        http::send(
            dialer,
            &mut stream,
            &self.with_login(Request::connect(&to.to_string()).header("Host", header)),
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

    /// As [`Self::get`], but the error is what the proxy said.
    pub async fn fetch(&self, dialer: &Dialer, to: &Endpoint, path: &str) -> Result<Reply, Answer> {
        self.fetch_as(dialer, to, path, None).await
    }

    /// As [`Self::fetch`], with a Host header that may differ from the URL's host.
    pub async fn fetch_as(
        &self,
        dialer: &Dialer,
        to: &Endpoint,
        path: &str,
        header: Option<&str>,
    ) -> Result<Reply, Answer> {
        if self.must_not_ask(dialer, to) || !self.speaks(Method::Plain) {
            return Err(Answer::Unasked(Failure::LeftAlone));
        }
        let host = if to.port == 80 { to.host.to_string() } else { to.to_string() };
        let target = match self.kind {
            ProxyKind::Forward => format!("http://{host}{path}"),
            ProxyKind::Reverse => path.into(),
        };
        let (_, mut stream) = self.connect(dialer).await.map_err(Answer::Unasked)?;
        Ok(http::exchange(
            dialer,
            &mut stream,
            &self.with_login(Request::get(&target, header.unwrap_or(&host))),
        )
        .await?)
    }

    /// Sends `question` to `to` until `answer` accepts a reply.
    ///
    /// Each destination gets a relay of its own, as Dante closes one when any of its destinations rejects.
    pub async fn exchange<T>(
        &self,
        dialer: &Dialer,
        to: &Endpoint,
        question: &[u8],
        answer: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T, Failure> {
        if self.must_not_ask(dialer, to) {
            return Err(Failure::LeftAlone);
        }
        let _room = dialer.room_for_two().await?;
        // The relay lasts as long as this connection does.
        let (addr, mut control) = self.connect(dialer).await?;
        let relay = match socks::associate(dialer, &mut control, self.url.login.as_ref()).await {
            // A proxy that is short of workers has denied nothing.
            Err(Failure::Silent) => Err(Failure::Own("it stalled when asked for a UDP relay".into())),
            answer => answer?.map_err(|code| Answer::Socks(code).failure()),
        }?;
        // Only the proxy's own address is in the plan, whichever it names.
        dialer.discovered_udp_relay(addr, relay.port);
        let socket = dialer.udp(with_port(addr, relay.port)).await?;
        let unwrapped = |packet: &[u8]| answer(socks::unwrap(packet)?.1);
        match datagram::exchange(dialer, &socket, &socks::wrap(to, question), &unwrapped).await {
            Err(_) if is_another_machine(&relay.host, addr.ip()) => {
                Err(Failure::Own(format!("its UDP relay is on {}, which was not contacted", relay.host)))
            }
            ended => ended,
        }
    }
}

fn is_another_machine(named: &Host, addr: IpAddr) -> bool {
    !named.is_loopback() && !matches!(named, Host::Address(it) if it.is_unspecified() || *it == addr)
}
