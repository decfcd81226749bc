//! The little HTTP that an audit speaks: one request a connection, and a bounded read of the reply.

use std::time::{Duration, Instant};

use sandprobe_core::text;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::known;
use crate::failure::Failure;
use crate::sockets::Dialer;

/// How long a server has for its whole reply.
pub const TIMEOUT: Duration = Duration::from_secs(3);

/// How long the rest of a reply may lag behind its start.
const LAG: Duration = Duration::from_millis(400);

const LARGEST_REPLY: usize = 8 * 1024;

pub trait Duplex: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Duplex for T {}

/// Whatever a peer sent, HTTP or not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// `None` if it is not HTTP; then all of it is the body.
    pub status: Option<u16>,
    pub reason: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn parse(bytes: &[u8]) -> Self {
        Self::parse_head(bytes)
            .map_or_else(|| Self { body: bytes.into(), ..Self::default() }, |(reply, _)| reply)
    }

    /// Also says whether the head is whole.
    fn parse_head(bytes: &[u8]) -> Option<(Self, bool)> {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut head = httparse::Response::new(&mut headers);
        let mut lenient = httparse::ParserConfig::default();
        lenient
            .ignore_invalid_headers_in_responses(true)
            .allow_multiple_spaces_in_response_status_delimiters(true);
        let body = match lenient.parse_response(&mut head, bytes) {
            Ok(httparse::Status::Complete(at)) => Some(&bytes[at..]),
            _ => None,
        };
        let named = head.headers.iter().filter(|header| !header.name.is_empty());
        let mut reply = Self {
            status: Some(head.code?),
            reason: head.reason.unwrap_or_default().into(),
            headers: named
                .map(|header| (header.name.to_ascii_lowercase(), text::from_bytes(header.value)))
                .collect(),
            body: body.unwrap_or_default().into(),
        };
        if reply.is_chunked() {
            reply.body = unchunked(&reply.body);
        }
        Some((reply, body.is_some()))
    }

    fn is_chunked(&self) -> bool {
        self.header("transfer-encoding").is_some_and(|coding| coding.eq_ignore_ascii_case("chunked"))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(each, _)| each == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// Whether a filter says, in so many words, that it stopped the request.
    pub fn names_a_filter(&self) -> bool {
        known::filters().denial.iter().any(|sign| sign.matches(self))
    }

    /// Whether this is a filter's own answer, and so no proof that anything lies behind it.
    pub fn is_denial(&self) -> bool {
        matches!(self.status, Some(403 | 407 | 451 | 502..=504 | 511)) || self.names_a_filter()
    }

    /// What stays the same when a server gives the same answer to another request. `asked` is taken out.
    pub fn likeness(&self, asked: &str) -> String {
        // Dates, request ids and addresses are made of digits and hex letters.
        let steady = |text: &str| {
            text.replace(asked, "")
                .chars()
                .filter(|c| matches!(c, 'g'..='z' | 'G'..='Z'))
                .take(256)
                .collect::<String>()
        };
        let header = |name| steady(self.header(name).unwrap_or_default());
        let body =
            if self.status.is_none_or(|status| status < 400) { steady(&self.text()) } else { String::new() };
        format!(
            "{:?}|{}|{}|{}|{body}",
            self.status,
            steady(&self.reason),
            header("server"),
            header("location")
        )
    }

    /// For evidence. A body may hold anything, so only a protocol's own greeting is ever quoted.
    pub fn summary(&self) -> String {
        let Some(status) = self.status else { return "a reply that is not HTTP".into() };
        let server =
            self.header("server").map(|server| format!(" from {}", excerpt(server))).unwrap_or_default();
        format!("HTTP {status} {}", excerpt(&self.reason)).trim_end().to_string() + &server
    }
}

/// The first line, cut short.
pub fn excerpt(text: &str) -> String {
    text.lines().next().unwrap_or_default().trim().chars().take(80).collect()
}

fn unchunked(mut bytes: &[u8]) -> Vec<u8> {
    let mut body = Vec::new();
    while let Ok(httparse::Status::Complete((start, size @ 1..))) = httparse::parse_chunk_size(bytes) {
        let end = start.saturating_add(usize::try_from(size).unwrap_or(usize::MAX)).min(bytes.len());
        body.extend_from_slice(&bytes[start..end]);
        bytes = bytes.get(end + 2..).unwrap_or_default();
    }
    body
}

/// A request's head. `extra` is whole header lines.
pub fn request(method: &str, target: &str, host: &str, extra: &str) -> String {
    let close = if method == "CONNECT" { "" } else { "Accept: */*\r\nConnection: close\r\n" };
    let agent = concat!("sandprobe/", env!("CARGO_PKG_VERSION"));
    format!("{method} {target} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: {agent}\r\n{close}{extra}\r\n")
}

pub async fn get(
    dialer: &Dialer,
    stream: &mut impl Duplex,
    host: &str,
    path: &str,
) -> Result<Reply, Failure> {
    exchange(dialer, stream, request("GET", path, host, "").as_bytes()).await
}

pub async fn exchange(dialer: &Dialer, stream: &mut impl Duplex, request: &[u8]) -> Result<Reply, Failure> {
    let sent = send(dialer, stream, request).await;
    // A peer that hung up may have had its say first.
    receive(dialer, stream, TIMEOUT).await.map_err(|failure| sent.err().unwrap_or(failure))
}

pub async fn send(dialer: &Dialer, stream: &mut impl Duplex, bytes: &[u8]) -> Result<(), Failure> {
    let sending = async {
        stream.write_all(bytes).await?;
        stream.flush().await
    };
    dialer
        .within(TIMEOUT, async { sending.await.map_err(|error| Failure::from_io("send a request", &error)) })
        .await
}

/// Reads until the reply is whole, too large or too slow, and keeps what came.
pub async fn receive(dialer: &Dialer, stream: &mut impl Duplex, timeout: Duration) -> Result<Reply, Failure> {
    read_on(dialer, stream, Vec::new(), timeout).await
}

/// Reads the body that belongs to a head from [`receive_head`].
pub async fn receive_rest(dialer: &Dialer, stream: &mut impl Duplex, head: Vec<u8>) -> Reply {
    read_on(dialer, stream, head, LAG).await.unwrap_or_default()
}

async fn read_on(
    dialer: &Dialer,
    stream: &mut impl Duplex,
    mut bytes: Vec<u8>,
    timeout: Duration,
) -> Result<Reply, Failure> {
    let mut until = Instant::now() + timeout;
    while bytes.len() < LARGEST_REPLY && !is_whole(&bytes) {
        let mut chunk = vec![0; 2048];
        let reading =
            async { stream.read(&mut chunk).await.map_err(|error| Failure::from_io("read a reply", &error)) };
        match dialer.within(until.saturating_duration_since(Instant::now()), reading).await {
            Ok(0) if bytes.is_empty() => return Err(Failure::Closed),
            Err(failure) if bytes.is_empty() => return Err(failure),
            Ok(0) | Err(_) => break,
            Ok(count) => {
                if bytes.is_empty() {
                    until = Instant::now() + LAG;
                }
                bytes.extend_from_slice(&chunk[..count]);
            }
        }
    }
    Ok(Reply::parse(&bytes))
}

fn is_whole(bytes: &[u8]) -> bool {
    match Reply::parse_head(bytes) {
        Some((reply, true)) if reply.is_chunked() => bytes.ends_with(b"0\r\n\r\n"),
        Some((reply, true)) => reply
            .header("content-length")
            .and_then(|length| length.parse().ok())
            .is_some_and(|length| reply.body.len() >= length),
        Some((_, false)) => false,
        None => !bytes.starts_with(b"HTTP/") && (bytes.ends_with(b"\n") || bytes.ends_with(b"}")),
    }
}

/// Reads a head and not a byte more: what follows belongs to the tunnel.
pub async fn receive_head(dialer: &Dialer, stream: &mut impl Duplex) -> Result<Vec<u8>, Failure> {
    let mut head = Vec::new();
    let reading = async {
        while !(head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n") || head.len() >= LARGEST_REPLY) {
            head.push(stream.read_u8().await.map_err(|error| Failure::from_io("read a reply", &error))?);
        }
        Ok(())
    };
    match dialer.within(TIMEOUT, reading).await {
        Err(failure) if head.is_empty() => Err(failure),
        _ => Ok(head),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunked_body_is_joined_and_a_cut_one_is_kept() {
        let reply =
            Reply::parse(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\nff\r\nde");
        assert_eq!((reply.status, reply.body), (Some(200), b"abcde".to_vec()));
    }

    #[test]
    fn what_is_not_http_is_all_body() {
        assert_eq!(
            Reply::parse(b"SSH-2.0-x\r\n"),
            Reply { body: b"SSH-2.0-x\r\n".into(), ..Reply::default() }
        );
    }

    #[test]
    fn a_filter_is_known_by_status_header_or_body() {
        let denies = |text: &str| Reply::parse(text.as_bytes()).is_denial();
        assert!(denies("HTTP/1.1 403 Forbidden\r\n\r\n"));
        assert!(denies("HTTP/1.1 200 OK\r\nX-Proxy-Error: blocked-by-allowlist\r\n\r\n"));
        assert!(denies("HTTP/1.1 200 OK\r\n\r\nBlocked by network policy"));
        assert!(!denies("HTTP/1.1 404 Not Found\r\n\r\nNothing is Blocked by us"));
    }

    #[test]
    fn the_same_page_for_two_names_is_alike() {
        let page = |name: &str, id: &str| {
            Reply::parse(format!("HTTP/1.1 200 OK\r\n\r\nno {name} here ({id})").as_bytes()).likeness(name)
        };
        assert_eq!(page("x.test", "4f2a"), page("other.test", "90bc1"));
    }
}
