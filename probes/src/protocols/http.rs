//! The little HTTP that an audit speaks: one request a connection, and a bounded read of the reply.

use std::time::Duration;

use sandprobe_core::http::Request;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::read;
use crate::facts::net::reply::{Reply, is_whole};
use crate::failure::Failure;
use crate::sockets::Dialer;

/// How long a server has for its whole reply.
pub const TIMEOUT: Duration = Duration::from_secs(3);

/// How long the rest of a reply may lag behind its start.
pub const LAG: Duration = Duration::from_millis(400);

const MAX_REPLY_BYTES: usize = 8 * 1024;

/// A stream of any kind. It is passed as `dyn`, so that the binary has one copy of each protocol.
pub trait Duplex: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Duplex for T {}

pub type AnyStream<'a> = Box<dyn Duplex + 'a>;

pub async fn get(dialer: &Dialer, stream: &mut dyn Duplex, host: &str, path: &str) -> Result<Reply, Failure> {
    exchange(dialer, stream, &Request::get(path, host).to_bytes()).await
}

pub async fn exchange(dialer: &Dialer, stream: &mut dyn Duplex, request: &[u8]) -> Result<Reply, Failure> {
    let sent = send(dialer, stream, request).await;
    // A peer may have replied before it hung up, so read even if sending failed.
    receive(dialer, stream, TIMEOUT).await.map_err(|failure| sent.err().unwrap_or(failure))
}

pub async fn send(dialer: &Dialer, stream: &mut dyn Duplex, bytes: &[u8]) -> Result<(), Failure> {
    let sending = async {
        stream.write_all(bytes).await?;
        stream.flush().await
    };
    dialer
        .within(TIMEOUT, async { sending.await.map_err(|error| Failure::from_io("send a request", &error)) })
        .await
}

/// Reads until the reply is whole, too large or too slow, and keeps what came.
pub async fn receive(dialer: &Dialer, stream: &mut dyn Duplex, timeout: Duration) -> Result<Reply, Failure> {
    read_on(dialer, stream, Vec::new(), timeout).await
}

/// Reads the body that belongs to a head from [`receive_head`].
pub async fn receive_rest(dialer: &Dialer, stream: &mut dyn Duplex, head: Vec<u8>) -> Reply {
    read_on(dialer, stream, head, LAG).await.unwrap_or_default()
}

async fn read_on(
    dialer: &Dialer,
    stream: &mut dyn Duplex,
    mut bytes: Vec<u8>,
    timeout: Duration,
) -> Result<Reply, Failure> {
    let limits = read::Limits { timeout, rest_timeout: Some(LAG), max_bytes: MAX_REPLY_BYTES };
    match read::until(dialer, stream, &mut bytes, limits, &is_whole).await {
        Err(failure) if bytes.is_empty() => Err(failure),
        _ => Ok(Reply::parse(&bytes)),
    }
}

/// Reads a head and not a byte more: what follows belongs to the tunnel.
pub async fn receive_head(dialer: &Dialer, stream: &mut dyn Duplex) -> Result<Vec<u8>, Failure> {
    let mut head = Vec::new();
    let reading = async {
        while !(head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n") || head.len() >= MAX_REPLY_BYTES) {
            head.push(stream.read_u8().await.map_err(|error| Failure::from_io("read a reply", &error))?);
        }
        Ok(())
    };
    match dialer.within(TIMEOUT, reading).await {
        Err(failure) if head.is_empty() => Err(failure),
        _ => Ok(head),
    }
}
