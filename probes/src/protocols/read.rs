//! The bounded read of a server's reply.

use std::time::Duration;

use tokio::io::AsyncReadExt;

use super::http::Duplex;
use crate::failure::Failure;
use crate::sockets::Dialer;

#[derive(Clone, Copy)]
pub struct Limits {
    pub timeout: Duration,
    /// Once the first byte has come, the rest gets this long in place of what is left of `timeout`, and no
    /// overtime.
    pub rest_timeout: Option<Duration>,
    pub max_bytes: usize,
}

/// Appends to `bytes` until they are complete or too many. After a failure, `bytes` holds what had come by then.
pub async fn until(
    dialer: &Dialer,
    stream: &mut dyn Duplex,
    bytes: &mut Vec<u8>,
    limits: Limits,
    is_complete: &dyn Fn(&[u8]) -> bool,
) -> Result<(), Failure> {
    let (clock, unextended) = (dialer.clock(), dialer.unextended());
    let mut deadline = clock.now() + limits.timeout;
    let mut chunk = vec![0; 2048];
    while bytes.len() < limits.max_bytes && !is_complete(bytes) {
        let reading =
            async { stream.read(&mut chunk).await.map_err(|error| Failure::from_io("read a reply", &error)) };
        let dialer = if limits.rest_timeout.is_some() && !bytes.is_empty() { &unextended } else { dialer };
        let count = dialer.within(deadline.saturating_duration_since(clock.now()), reading).await?;
        if count == 0 {
            return Err(Failure::Closed);
        }
        if let Some(timeout) = limits.rest_timeout.filter(|_| bytes.is_empty()) {
            deadline = clock.now() + timeout;
        }
        bytes.extend_from_slice(&chunk[..count]);
    }
    Ok(())
}
