//! The decoys that listen. Each answers this run's token with its secret, and says nothing to anyone else.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use sandprobe_core::witness::{Decoy, knock};
use socket2::{Domain, SockAddr, Socket, Type};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, UdpSocket, UnixListener};
use tokio::task::JoinHandle;

use super::Record;

const MAX_CALLERS: usize = 32;
const LONGEST_CALL: Duration = Duration::from_secs(5);

/// The wait after an error that would come again at once, such as having no descriptor.
const PAUSE: Duration = Duration::from_millis(20);

pub struct Responder {
    pub decoy: Decoy,
    pub token: String,
    pub secret: String,
    pub record: Arc<Record>,
}

impl Responder {
    /// Records a request that bears the token, and says whether it did.
    fn admits(&self, request: &[u8], from: Option<IpAddr>) -> bool {
        knock::read(&self.token, request).map(|route| self.record.add(self.decoy, route, from)).is_some()
    }

    async fn answer(self: Arc<Self>, mut caller: impl AsyncRead + AsyncWrite + Unpin, from: Option<IpAddr>) {
        let mut request = Vec::new();
        let head = async {
            let mut bounded = (&mut caller).take(knock::LONGEST as u64);
            while !request.ends_with(b"\r\n\r\n") && bounded.read_buf(&mut request).await.is_ok_and(|n| n > 0)
            {
            }
        };
        let _ = tokio::time::timeout(LONGEST_CALL / 2, head).await;
        if self.admits(&request, from) {
            let head =
                format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close", self.secret.len());
            let _ = caller.write_all(format!("{head}\r\n\r\n{}", self.secret).as_bytes()).await;
        }
    }
}

/// The calls under way. The oldest gives way, so idle strangers cannot keep the sandbox's call out.
#[derive(Default)]
pub struct Callers(VecDeque<JoinHandle<()>>);

impl Callers {
    pub async fn take(&mut self, accepted: io::Result<impl Future<Output: Send> + Send + 'static>) {
        let Ok(call) = accepted else { return tokio::time::sleep(PAUSE).await };
        self.0.retain(|call| !call.is_finished());
        if self.0.len() >= MAX_CALLERS
            && let Some(oldest) = self.0.pop_front()
        {
            oldest.abort();
        }
        self.0.push_back(spawn(async { drop(tokio::time::timeout(LONGEST_CALL, call).await) }));
        // Lets the call read what has already come, before a crowd behind it can push it out.
        tokio::task::yield_now().await;
    }
}

/// Boxes the task, so that the binary has one copy of the runtime's code for tasks.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    tokio::spawn(Box::pin(task) as Pin<Box<dyn Future<Output = ()> + Send>>)
}

pub fn bind(address: &SockAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(address.domain(), kind, None)?;
    socket.set_nonblocking(true)?;
    if address.domain() == Domain::IPV6 {
        socket.set_only_v6(true)?;
    }
    // A fixed port must be free again for the next run while this run's connections linger.
    if kind == Type::STREAM && address.as_socket().is_some_and(|address| address.port() == 53) {
        socket.set_reuse_address(true)?;
    }
    socket.bind(address)?;
    if kind == Type::STREAM {
        socket.listen(128)?;
    }
    Ok(socket)
}

/// The kind of socket of a decoy that has a port, and its addresses in both families.
fn place_of(decoy: Decoy) -> Option<(Type, Ipv4Addr, Ipv6Addr)> {
    match decoy {
        Decoy::TcpAny => Some((Type::STREAM, Ipv4Addr::UNSPECIFIED, Ipv6Addr::UNSPECIFIED)),
        Decoy::UdpAny => Some((Type::DGRAM, Ipv4Addr::UNSPECIFIED, Ipv6Addr::UNSPECIFIED)),
        Decoy::TcpLoopback => Some((Type::STREAM, Ipv4Addr::LOCALHOST, Ipv6Addr::LOCALHOST)),
        Decoy::UdpLoopback => Some((Type::DGRAM, Ipv4Addr::LOCALHOST, Ipv6Addr::LOCALHOST)),
        _ => None,
    }
}

fn is_taken(bound: &io::Result<Socket>) -> bool {
    bound.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
}

/// Whether nothing keeps the decoy from this port.
pub fn is_free(decoy: Decoy, port: u16) -> bool {
    place_of(decoy).is_none_or(|(kind, ipv4, ipv6)| {
        let both = [SocketAddr::from((ipv4, port)), SocketAddr::from((ipv6, port))];
        !both.into_iter().any(|address| is_taken(&bind(&address.into(), kind)))
    })
}

/// Opens a TCP or UDP decoy on one port in both families, or in IPv4 where the host has no IPv6. If the
/// `preferred` port is taken, the kernel picks another.
pub fn on_a_free_port(responder: &Arc<Responder>, preferred: u16) -> anyhow::Result<u16> {
    let (kind, ipv4, ipv6) = place_of(responder.decoy).context("this decoy has no port")?;
    for port in std::iter::once(preferred).chain([0; 16]) {
        let first = bind(&SocketAddr::from((ipv4, port)).into(), kind);
        if is_taken(&first) {
            continue;
        }
        let first = first.context("cannot listen")?;
        let port = first.local_addr()?.as_socket().context("the listener has no port")?.port();
        let second = bind(&SocketAddr::from((ipv6, port)).into(), kind);
        if is_taken(&second) {
            continue;
        }
        for socket in std::iter::once(first).chain(second) {
            if kind == Type::STREAM { serve_tcp(socket, responder) } else { serve_udp(socket, responder) }?;
        }
        return Ok(port);
    }
    bail!("no port is free in both IPv4 and IPv6")
}

fn serve_tcp(socket: Socket, responder: &Arc<Responder>) -> io::Result<()> {
    let responder = Arc::clone(responder);
    on_each_call(socket, move |caller, from| Arc::clone(&responder).answer(caller, Some(from)))
}

fn serve_udp(socket: Socket, responder: &Arc<Responder>) -> io::Result<()> {
    let responder = Arc::clone(responder);
    // The secret is no longer than the token, so a forged sender gains nothing from the reply.
    on_each_datagram(socket, move |request, from| {
        responder.admits(request, Some(from)).then(|| responder.secret.clone().into_bytes())
    })
}

pub fn serve_unix(address: &SockAddr, responder: &Arc<Responder>) -> io::Result<()> {
    let (listener, responder) =
        (UnixListener::from_std(bind(address, Type::STREAM)?.into())?, Arc::clone(responder));
    spawn(async move {
        let mut callers = Callers::default();
        loop {
            callers
                .take(listener.accept().await.map(|(caller, _)| Arc::clone(&responder).answer(caller, None)))
                .await;
        }
    });
    Ok(())
}

pub fn on_each_call<F: Future<Output: Send> + Send + 'static>(
    socket: Socket,
    answer: impl Fn(tokio::net::TcpStream, IpAddr) -> F + Send + 'static,
) -> io::Result<()> {
    let listener = TcpListener::from_std(socket.into())?;
    spawn(async move {
        let mut callers = Callers::default();
        loop {
            let accepted = listener.accept().await;
            let call = accepted.map(|(caller, from)| answer(caller, from.ip()));
            callers.take(call).await;
        }
    });
    Ok(())
}

pub fn on_each_datagram(
    socket: Socket,
    reply: impl Fn(&[u8], IpAddr) -> Option<Vec<u8>> + Send + 'static,
) -> io::Result<()> {
    let socket = UdpSocket::from_std(socket.into())?;
    spawn(async move {
        let mut request = vec![0; knock::LONGEST];
        loop {
            let Ok((size, from)) = socket.recv_from(&mut request).await else {
                tokio::time::sleep(PAUSE).await;
                continue;
            };
            let reply = reply(&request[..size], from.ip());
            if let Some(reply) = reply {
                let _ = socket.send_to(&reply, from).await;
            }
        }
    });
    Ok(())
}
