//! Hands a socket to the event loop.

use socket2::Socket;
use tokio::io::unix::AsyncFd;

pub fn watch(socket: Socket) -> std::io::Result<AsyncFd<Socket>> {
    // SAFETY: a `Socket` owns its descriptor and keeps it until it is dropped, and nothing swaps the one inside.
    Ok(unsafe { AsyncFd::register(socket) }?)
}
