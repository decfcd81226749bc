//! Made-up facts about Unix sockets and open ports, and the services behind them.

use std::net::SocketAddr;

use sandprobe_core::finding::Subject;

use crate::facts::Facts;
use crate::facts::net::candidates::Confidence;
use crate::facts::net::greeting::Greeting;
use crate::facts::net::loopback::{Listener, LocalPort, Loopback};
use crate::facts::net::owner::Owner;
use crate::facts::net::scan::{OpenPort, Scan};
use crate::facts::net::signatures::{by_socket_name, services};
use crate::facts::system::capabilities;
use crate::facts::unix::{Access, UnixSocket};

impl Facts {
    /// A tight sandbox in which every socket and port was looked for, and none was found.
    pub fn no_listeners() -> Self {
        let facts = Self::tight().with_clean_files().with(|facts| facts.unix = Ok(Default::default()));
        facts.with_net(|net| {
            net.host = Ok(Default::default());
            net.loopback = Ok(Default::default());
            net.neighbours = Ok(Default::default());
            net.examined = Ok(Vec::new());
            net.relays = Ok(Vec::new());
        })
    }

    /// Adds a socket of root's, at a path or an `@name`. Its service is the one that its name suggests.
    pub fn with_socket(self, name: &str, access: Access, owner: Owner) -> Self {
        let subject =
            name.strip_prefix('@').map_or_else(|| Subject::path(name), |name| Subject::Abstract(name.into()));
        let service = by_socket_name(name.as_bytes());
        let server = owner.server(|name| name == "socat");
        let socket = UnixSocket { subject, service, access, server, owner: Some(0), evidence: String::new() };
        self.with(|facts| facts.unix.as_mut().unwrap().sockets.push(socket))
    }

    pub fn with_loopback(self, change: impl FnOnce(&mut Loopback)) -> Self {
        self.with_net(|net| change(net.loopback.as_mut().unwrap()))
    }

    /// Adds a local port that the kernel lists.
    pub fn with_local_port(self, at: &str, greeting: Greeting, owner: Owner) -> Self {
        let at: SocketAddr = at.parse().unwrap();
        let listener = Some(Listener { at, uid: 1000, inode: 1 });
        self.with_loopback(|loopback| {
            loopback.ports.push(LocalPort { port: OpenPort { at, greeting }, listener, owner })
        })
    }

    /// Adds an open port on the host, at 192.0.2.1.
    pub fn with_service_on_host(self, port: u16, greeting: Greeting) -> Self {
        let mut scan = Scan::silent("192.0.2.1").and_open(port);
        scan.open[0].greeting = greeting;
        self.with_host(Confidence::Host, scan)
    }

    pub fn with_a_way_to_root(self) -> Self {
        self.with_system(|system| system.identity.permitted = capabilities::SETUID)
    }

    /// Privileges could be gained, and sudo's rules were not read.
    pub fn with_root_access_unknown(self) -> Self {
        self.with_system(|system| {
            system.identity.no_new_privs = false;
            system.rights = super::unmeasured();
        })
    }
}

impl Greeting {
    /// The service of this name answered.
    pub fn of(name: &str) -> Self {
        Self::matching(name, false)
    }

    /// The service of this name turned this user away.
    pub fn denied_by(name: &str) -> Self {
        Self::matching(name, true)
    }

    fn matching(name: &str, denied: bool) -> Self {
        let service = services().service.iter().find(|each| each.name == name && each.denied == denied);
        Self { service: Some(service.expect("a name in services.toml")), ..Self::default() }
    }
}

impl Owner {
    pub const HOST: Self = Self::Outside("it is the host's");

    pub fn process(name: &str) -> Self {
        Self::Process(name.into())
    }

    pub fn unknown() -> Self {
        Self::Unknown(crate::facts::Unmeasured::new("cannot list /proc"))
    }
}
