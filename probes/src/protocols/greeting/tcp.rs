//! Greets a TCP port: in plain text, and then over TLS if the port seems to want that.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::LocalBoxFuture;
use sandprobe_core::plan::Endpoint;

use super::engine::{Greeter, Question};
use super::exchange;
use super::turns::{self, Turn};
use crate::facts::net::greeting::Greeting;
use crate::facts::net::ports;
use crate::facts::net::signatures::{self, Hello, Signatures, Transport};
use crate::failure::Failure;
use crate::protocols::CONNECT_TIMEOUT;
use crate::protocols::http::{self, AnyStream, Duplex};
use crate::protocols::tls;
use crate::sockets::Dialer;

/// How long a server gets to speak first. One that is slower is still heard, after the request.
const BANNER_TIMEOUT: Duration = Duration::from_millis(40);

/// How long a server gets to answer in the protocol that its port suggests, before it is asked as any other is.
const HELLO_TIMEOUT: Duration = Duration::from_millis(500);

pub async fn greet(dialer: &Dialer, at: SocketAddr) -> Greeting {
    greet_as(dialer, at, Hello::Http).await
}

/// Tries the `suggested` protocol first.
pub async fn greet_as(dialer: &Dialer, at: SocketAddr, suggested: Hello) -> Greeting {
    let connect = || boxed(dialer.tcp(at, CONNECT_TIMEOUT));
    plain_then_tls(dialer, signatures::services(), &at.into(), suggested, &connect).await
}

/// `connect` opens a new stream to `at`, directly or through a proxy.
pub async fn greet_by<S: Duplex>(
    dialer: &Dialer,
    signatures: &'static Signatures,
    at: &Endpoint,
    connect: impl AsyncFn() -> Result<S, Failure>,
) -> Greeting {
    plain_then_tls(dialer, signatures, at, Hello::Http, &|| boxed(connect())).await
}

type Connecting<'a> = LocalBoxFuture<'a, Result<AnyStream<'a>, Failure>>;

fn boxed<'a>(connecting: impl Future<Output = Result<impl Duplex + 'a, Failure>> + 'a) -> Connecting<'a> {
    Box::pin(connecting.map_ok(|stream| Box::new(stream) as AnyStream))
}

async fn plain_then_tls<'a>(
    dialer: &Dialer,
    signatures: &'static Signatures,
    at: &Endpoint,
    suggested: Hello,
    connect: &dyn Fn() -> Connecting<'a>,
) -> Greeting {
    if ports::lists().printers.contains(&at.port) {
        return Greeting::default();
    }
    let greeter = |first| Greeter::new(signatures, Transport::Port(at.port), &at.host.to_string(), first);
    let mut plain = ask_each(dialer, greeter(suggested), at, false, connect).await;
    let wants_tls = match &plain.reply {
        // A TLS alert, or a complaint that the request was plain.
        Some(reply) => {
            reply.body.starts_with(&[0x15, 3]) || reply.status == Some(400) && reply.text().contains("HTTPS")
        }
        None => plain.failure == Some(Failure::Closed),
    };
    if wants_tls {
        let secure = ask_each(dialer, greeter(Hello::Http), at, true, connect).await;
        if secure.service.is_some() || secure.reply.is_some() && plain.service.is_none() {
            return secure;
        }
        plain.is_overdue |= secure.is_overdue && plain.service.is_none();
    }
    plain
}

async fn ask_each<'a>(
    dialer: &Dialer,
    mut greeter: Greeter,
    at: &Endpoint,
    over_tls: bool,
    connect: &dyn Fn() -> Connecting<'a>,
) -> Greeting {
    let ask = async |question: &Question, turn: Turn| {
        let mut stream = connect().await?;
        if matches!(question, Question::Hello(_)) {
            return exchange::ask(dialer, &mut stream, question, HELLO_TIMEOUT).await;
        }
        if over_tls {
            let (mut stream, _) = tls::connect(dialer, stream, &at.host, &["http/1.1"]).await?;
            return exchange::ask(dialer, &mut stream, question, http::TIMEOUT).await;
        }
        if !turn.has_replied
            && let Some(banner) = exchange::banner(dialer, &mut stream, question, BANNER_TIMEOUT).await
        {
            return Ok(banner);
        }
        exchange::ask(dialer, &mut stream, question, http::TIMEOUT).await
    };
    // Boxed, as hundreds of greetings may be under way.
    Box::pin(turns::take(dialer, &mut greeter, ask)).await;
    Greeting { over_tls, ..greeter.greeting }
}
