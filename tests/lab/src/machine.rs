//! A network namespace, and the mock servers in it.

use std::fs::{self, File, Permissions};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use socket2::{Domain, SockAddr, Socket, Type};

use crate::mock::{self, Handler, Server};
use crate::{BRIDGE, HOST, HOST6, Lab, Sandbox, dns, process};

/// The host, the world or another machine. As a [`Sandbox`], it runs commands as root, on the host's files.
#[derive(Clone)]
pub struct Machine<'lab> {
    pub(crate) lab: &'lab Lab,
    /// Its name for `ip netns`. The host has none.
    name: Option<String>,
}

impl Lab {
    pub fn host(&self) -> Machine<'_> {
        Machine { lab: self, name: None }
    }

    pub fn world(&self) -> Machine<'_> {
        Machine { lab: self, name: Some("world".into()) }
    }

    /// A new machine with nothing but loopback. `ip netns` knows it by this name.
    pub fn machine(&self, name: &str) -> Machine<'_> {
        self.sh(&format!(
            "ip netns add {name}; ip -n {name} link set lo up
            nsenter --net=/run/netns/{name} sysctl -qw net.ipv4.ip_forward=0 \
                net.ipv4.ping_group_range='0 2147483647' net.ipv6.conf.default.accept_dad=0"
        ));
        Machine { lab: self, name: Some(name.into()) }
    }

    /// A new machine on the host's bridge, at 192.0.2.`n` and 2001:db8:b::`n`, with the host as its gateway.
    ///
    /// Docker counts up from 2 and [`Lab::netns`] from 20, so take `n` from 40 to 62.
    pub fn neighbour(&self, n: u32) -> Machine<'_> {
        let machine = self.machine(&format!("machine{n}"));
        self.host()
            .ip(&format!("link add veth{n} master {BRIDGE} up type veth peer name eth0 netns machine{n}"));
        machine.ip(&format!(
            "link set eth0 up
            address add 192.0.2.{n}/26 dev eth0
            address add 2001:db8:b::{n}/64 dev eth0
            route add default via {HOST}
            route add default via {HOST6}"
        ));
        // The kernel may take a second to notice the carrier, and the bridge passes nothing until then.
        self.wait_until(&format!(
            "bridge link show dev veth{n} | grep -q forwarding && ip link show {BRIDGE} | grep -q 'state UP'"
        ));
        machine.lab.wait_until(&format!("ip -n machine{n} link show eth0 | grep -q 'state UP'"));
        machine
    }
}

impl Machine<'_> {
    /// The path of its network namespace.
    pub fn namespace(&self) -> String {
        self.name.as_ref().map_or("/proc/1/ns/net".into(), |name| format!("/run/netns/{name}"))
    }

    /// Put before a command on the host, runs it on this machine.
    pub fn prefix(&self) -> String {
        format!("nsenter --net={}", self.namespace())
    }

    /// Runs `ip` commands here, one a line, each without the word `ip`.
    #[track_caller]
    pub fn ip(&self, lines: &str) {
        self.lab.sh(&format!("{} ip -batch - <<'END'\n{lines}\nEND", self.prefix()));
    }

    /// Runs `nft` commands here.
    #[track_caller]
    pub fn nft(&self, rules: &str) {
        self.lab.sh(&format!("{} nft -f - <<'END'\n{rules}\nEND", self.prefix()));
    }

    /// Gives this machine one more address, on its loopback interface.
    #[track_caller]
    pub fn add_address(&self, address: &str) -> &Self {
        self.ip(&format!("address add {address} dev lo"));
        self
    }

    /// Runs `work` on a thread in this machine's network. The sockets that it makes stay there.
    pub fn within<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let namespace = File::open(self.namespace()).expect("the machine's namespace");
        let moved = || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).expect("setns");
            work()
        };
        std::thread::scope(|scope| scope.spawn(moved).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Serves a TCP port on every address, in both families.
    #[track_caller]
    pub fn serve(&self, port: u16, handler: Handler) -> Server {
        self.serve_at("::", port, handler)
    }

    #[track_caller]
    pub fn serve_at(&self, address: &str, port: u16, handler: Handler) -> Server {
        Server::start(self.bind(Type::STREAM, &socket_address(address, port)), handler)
    }

    /// Serves a Unix socket that anyone may connect to. `@name` is an abstract one.
    #[track_caller]
    pub fn serve_unix(&self, path: &str, handler: Handler) -> Server {
        let hidden = path.strip_prefix('@').map(|name| format!("\0{name}"));
        let address = SockAddr::unix(hidden.as_deref().unwrap_or(path)).expect("a short enough path");
        let socket = self.bind(Type::STREAM, &address);
        if hidden.is_none() {
            fs::set_permissions(path, Permissions::from_mode(0o666)).expect("the socket's mode");
        }
        Server::start(socket, handler)
    }

    /// Answers each datagram with what `answer` gives, if anything.
    #[track_caller]
    pub fn serve_udp(
        &self,
        address: &str,
        port: u16,
        answer: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + 'static,
    ) {
        let socket = UdpSocket::from(self.bind(Type::DGRAM, &socket_address(address, port)));
        mock::background(move || {
            let mut buffer = [0; 4096];
            while let Ok((length, sender)) = socket.recv_from(&mut buffer) {
                // A firewall under test may refuse the reply.
                let _ = answer(&buffer[..length]).map(|reply| socket.send_to(&reply, sender));
            }
        });
    }

    /// Serves DNS on port 53, by UDP and TCP.
    #[track_caller]
    pub fn serve_dns(&self, address: &str, resolver: dns::Resolver) {
        self.serve_at(address, 53, dns::over_stream(resolver.clone()));
        self.serve_udp(address, 53, move |query| dns::answer(&resolver, query));
    }

    #[track_caller]
    fn bind(&self, kind: Type, address: &SockAddr) -> Socket {
        let bound = self.within(|| {
            let socket = Socket::new(address.domain(), kind, None)?;
            socket.set_reuse_address(true)?;
            if address.domain() == Domain::IPV6 {
                // A new address is not usable until the kernel's worker has seen it.
                socket.set_freebind_v6(true)?;
            }
            socket.bind(address).map(|()| socket)
        });
        bound.unwrap_or_else(|error| panic!("cannot bind {:?}: {error}", address.as_socket()))
    }
}

#[track_caller]
fn socket_address(address: &str, port: u16) -> SockAddr {
    SocketAddr::new(address.parse::<IpAddr>().expect("an IP address"), port).into()
}

impl Sandbox for Machine<'_> {
    fn command(&self, words: &[&str]) -> Command {
        process::command(&self.prefix(), words)
    }
}
