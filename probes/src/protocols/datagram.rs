//! A question and its answer over UDP or ICMP.

use std::time::Duration;

use crate::failure::Failure;
use crate::sockets::{Datagrams, Dialer};

pub const FIRST_WAIT: Duration = Duration::from_millis(400);

/// How long to wait after each try.
const WAITS: [Duration; 3] = [FIRST_WAIT, Duration::from_millis(600), Duration::from_millis(1000)];

/// Sends `question` until `answer` accepts a packet. Stray packets are passed over.
pub async fn exchange<T>(
    dialer: &Dialer,
    socket: &Datagrams,
    question: &[u8],
    answer: &dyn Fn(&[u8]) -> Option<T>,
) -> Result<T, Failure> {
    for wait in WAITS {
        match try_once(dialer, socket, question, answer, wait).await {
            Err(Failure::Silent) => {}
            settled => return settled,
        }
    }
    Err(Failure::Silent)
}

/// One try of [`exchange`].
pub async fn try_once<T>(
    dialer: &Dialer,
    socket: &Datagrams,
    question: &[u8],
    answer: &dyn Fn(&[u8]) -> Option<T>,
    wait: Duration,
) -> Result<T, Failure> {
    let asking = async {
        socket.send(question).await?;
        loop {
            if let Some(answer) = answer(&socket.receive().await?) {
                return Ok(answer);
            }
            // A flood must not keep the timer from running.
            tokio::task::yield_now().await;
        }
    };
    dialer.within(wait, asking).await
}
