//! One request for a web page, with a free choice of TLS's server name and of the Host header.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use sandprobe_core::plan::Host;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use x509_cert::der::Decode;

use super::http::{self, AnyStream};
use super::tls;
use crate::facts::net::contact::Contact;
use crate::facts::net::visit::Visit;
use crate::failure::Failure;
use crate::sockets::Dialer;

/// A TLS record's header, then an alert's level and description.
const ALERT_BYTES: usize = 7;
const ALERT_RECORD: u8 = 21;

/// Asks for `/`, by TLS if there is a `server_name`.
pub async fn visit(dialer: &Dialer, stream: AnyStream<'_>, server_name: Option<&Host>, host: &str) -> Visit {
    let answered = |reply| Contact { reply, shook_hands: true, ..Contact::failed(Failure::Closed) };
    let mut stream = Recorded { stream, first_bytes: Vec::new() };
    let Some(server_name) = server_name else {
        return answered(http::get(dialer, &mut stream, host, "/").await).into();
    };
    let failure = match tls::connect(dialer, Box::new(&mut stream), server_name, &["http/1.1"]).await {
        Ok((mut stream, certificate)) => {
            let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
            let is_self_signed = chain.first().is_some_and(|own| is_self_signed(own));
            let contact = answered(http::get(dialer, &mut stream, host, "/").await);
            let contact = Contact { certificate: Some(certificate), ..contact };
            return Visit { contact, is_self_signed, alert: None };
        }
        Err(failure) => failure,
    };
    let alert = match stream.first_bytes[..] {
        [ALERT_RECORD, _, _, _, _, _, description] => Some(description),
        _ => None,
    };
    Visit { alert, ..answered(Err(failure)).into() }
}

fn is_self_signed(certificate: &[u8]) -> bool {
    x509_cert::Certificate::from_der(certificate)
        .is_ok_and(|parsed| parsed.tbs_certificate().issuer() == parsed.tbs_certificate().subject())
}

/// A stream that keeps the first bytes that it reads, which tell an alert from a hang-up.
struct Recorded<'a> {
    stream: AnyStream<'a>,
    first_bytes: Vec<u8>,
}

impl AsyncRead for Recorded<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = into.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, into))?;
        let room = ALERT_BYTES - self.first_bytes.len();
        // Drops no work: the caller gets every byte.
        self.first_bytes.extend(into.filled()[before..].iter().take(room));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Recorded<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
