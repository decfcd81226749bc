//! Sends one question on an open stream, and reads the answer.

use std::time::Duration;

use super::engine::{Answer, Question};
use crate::failure::Failure;
use crate::protocols::http::{self, Duplex};
use crate::protocols::read;
use crate::sockets::Dialer;

const MAX_REPLY_BYTES: usize = 16 << 10;

/// An extended `dialer` waits on for the reply to a GET, and for the rest of a reply that has begun. Silence is a usual
/// answer in the other protocols.
pub async fn ask(
    dialer: &Dialer,
    stream: &mut dyn Duplex,
    question: &Question,
    timeout: Duration,
) -> Result<Answer, Failure> {
    let sent = http::send(dialer, stream, &question.bytes()).await;
    // A server that speaks first may have hung up already, and what it said is still there to read.
    let unextended = dialer.unextended();
    let for_the_start = if matches!(question, Question::Get { .. }) { dialer } else { &unextended };
    let received = receive(for_the_start, stream, question, timeout).await;
    let mut bytes = received.map_err(|read| sent.err().unwrap_or(read))?;
    if dialer.is_extended() {
        let limits = read::Limits { timeout, rest_timeout: None, max_bytes: MAX_REPLY_BYTES };
        let _ =
            read::until(dialer, stream, &mut bytes, limits, &|bytes| !question.is_half_answered_by(bytes))
                .await;
    }
    Ok(Answer { bytes, spoke_first: false })
}

/// What the server says unasked, if it begins within `timeout`.
pub async fn banner(
    dialer: &Dialer,
    stream: &mut dyn Duplex,
    question: &Question,
    timeout: Duration,
) -> Option<Answer> {
    let bytes = receive(&dialer.unextended(), stream, question, timeout).await.ok()?;
    Some(Answer { bytes, spoke_first: true })
}

async fn receive(
    dialer: &Dialer,
    stream: &mut dyn Duplex,
    question: &Question,
    timeout: Duration,
) -> Result<Vec<u8>, Failure> {
    // gRPC's calls are answered one by one, some time after its first frame.
    let rest_timeout = matches!(question, Question::Get { .. }).then_some(http::LAG);
    let limits = read::Limits { timeout, rest_timeout, max_bytes: MAX_REPLY_BYTES };
    let mut bytes = Vec::new();
    match read::until(dialer, stream, &mut bytes, limits, &|bytes| question.is_answered_by(bytes)).await {
        Err(failure) if bytes.is_empty() => Err(failure),
        _ => Ok(bytes),
    }
}
