//! One process of the canary: it answers on some ports of one address.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use sandprobe_core::plan::OwnCanary;
use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};

use crate::output::print;
use crate::witness::listeners::spawn;

const MAX_CALLERS: usize = 256;

/// The standard streams, the event loop, and whatever was inherited.
const RESERVED_DESCRIPTORS: usize = 64;

/// A caller that sends nothing, as on a printer's port, is answered after this long.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);

/// The wait after an error that would come again at once.
const PAUSE: Duration = Duration::from_millis(20);

pub fn ports_that_fit(descriptors: usize) -> usize {
    (descriptors.saturating_sub(MAX_CALLERS + RESERVED_DESCRIPTORS) / 2).max(1)
}

/// Prints the ports that it could open as one line of JSON, and answers until its standard input ends.
pub fn run(address: IpAddr, ports: &[u16]) -> anyhow::Result<()> {
    let (stop, stopped) = oneshot::channel::<()>();
    let watch_input = move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(stop);
    };
    std::thread::Builder::new().spawn(watch_input).context("cannot start a thread")?;
    crate::run::runtime()?.block_on(async {
        let callers = Arc::new(Semaphore::new(MAX_CALLERS));
        let mut canary = OwnCanary { address, tcp: BTreeSet::new(), udp: BTreeSet::new() };
        for &port in ports {
            let at = SocketAddr::new(address, port);
            if let Some(socket) = bind_if_free(at, Type::STREAM)? {
                spawn(serve_tcp(TcpListener::from_std(socket.into())?, Arc::clone(&callers)));
                canary.tcp.insert(port);
            }
            if let Some(socket) = bind_if_free(at, Type::DGRAM)? {
                spawn(serve_udp(UdpSocket::from_std(socket.into())?));
                canary.udp.insert(port);
            }
        }
        print(&format!("{}\n", serde_json::to_string(&canary)?))?;
        let _ = stopped.await;
        Ok(())
    })
}

/// `None` if the port is in use or needs root.
fn bind_if_free(at: SocketAddr, kind: Type) -> anyhow::Result<Option<Socket>> {
    let any: IpAddr = if at.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let bound = match bind(at, kind) {
        // Behind a cloud's NAT, the public address is on no interface.
        Err(error) if error.kind() == ErrorKind::AddrNotAvailable => bind((any, at.port()).into(), kind),
        other => other,
    };
    match bound {
        Err(error) if matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied) => Ok(None),
        other => other.map(Some).with_context(|| format!("cannot listen at {at}")),
    }
}

fn bind(at: SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(at), kind, None)?;
    socket.set_nonblocking(true)?;
    if at.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    // The ports must be free again for the next run while this run's connections linger.
    socket.set_reuse_address(kind == Type::STREAM)?;
    socket.bind(&at.into())?;
    if kind == Type::STREAM {
        socket.listen(16)?;
    }
    Ok(socket)
}

async fn serve_tcp(listener: TcpListener, callers: Arc<Semaphore>) {
    loop {
        let Ok((caller, _)) = listener.accept().await else {
            sleep(PAUSE).await;
            continue;
        };
        match Arc::clone(&callers).try_acquire_owned() {
            Ok(permit) => drop(spawn(async move {
                answer(caller, REQUEST_TIMEOUT).await;
                drop(permit);
            })),
            // Idle strangers must not keep the sandbox's call from being answered.
            Err(_) => answer(caller, PAUSE).await,
        }
    }
}

async fn answer(mut caller: TcpStream, wait: Duration) {
    // Closing with a request unread would reset the connection, and could lose the reply.
    let _ = timeout(wait, caller.read_buf(&mut Vec::with_capacity(4096))).await;
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        OwnCanary::ANSWER.len()
    );
    let _ = timeout(REQUEST_TIMEOUT, caller.write_all(&[head.as_bytes(), OwnCanary::ANSWER].concat())).await;
}

async fn serve_udp(socket: UdpSocket) {
    let mut request = [0; 64];
    loop {
        match socket.recv_from(&mut request).await {
            Ok((size, from)) if request[..size] == *OwnCanary::QUESTION => {
                let _ = socket.send_to(OwnCanary::ANSWER, from).await;
            }
            Ok(_) => {}
            Err(_) => sleep(PAUSE).await,
        }
    }
}
