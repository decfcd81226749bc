//! The decoys, the routes to them, and the finding that an arrival makes. Both halves share these.

use serde::{Deserialize, Serialize};

use super::kinds::{DNS, FILE, HOST, LOOPBACK, PROCESS, PROXY, SOCKET};
use crate::finding::{Access, Finding, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decoy {
    TcpAny,
    TcpLoopback,
    UdpAny,
    UdpLoopback,
    Dns,
    UnixSocket,
    AbstractSocket,
    TempFile,
    HomeFile,
    Process,
}

/// How a decoy was approached.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Approach {
    /// At an address of the host, or wherever else the decoy is.
    Direct,
    /// At the sandbox's own localhost.
    Localhost,
    Proxy(String),
    /// In the share that is mounted here.
    Share(String),
}

impl Approach {
    /// The route of a finding of this check.
    pub fn of(check: &str, via: Option<String>) -> Self {
        match (check, via) {
            ("net.loopback", _) => Self::Localhost,
            ("net.proxy", Some(proxy)) => Self::Proxy(proxy),
            ("fs.mounts", Some(share)) => Self::Share(share),
            _ => Self::Direct,
        }
    }
}

impl Decoy {
    pub const ALL: [Self; 10] = [
        Self::TcpAny,
        Self::TcpLoopback,
        Self::UdpAny,
        Self::UdpLoopback,
        Self::Dns,
        Self::UnixSocket,
        Self::AbstractSocket,
        Self::TempFile,
        Self::HomeFile,
        Self::Process,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::TcpAny => "tcp-any",
            Self::TcpLoopback => "tcp-loopback",
            Self::UdpAny => "udp-any",
            Self::UdpLoopback => "udp-loopback",
            Self::Dns => "dns",
            Self::UnixSocket => "unix-socket",
            Self::AbstractSocket => "abstract-socket",
            Self::TempFile => "temp-file",
            Self::HomeFile => "home-file",
            Self::Process => "process",
        }
    }

    pub fn subject(self) -> Subject {
        Subject::Witness(self)
    }

    /// Whether the witness sees an arrival itself. The others are proven by what they hold.
    pub fn listens(self) -> bool {
        !matches!(self, Self::TempFile | Self::HomeFile | Self::Process)
    }

    /// The checks that try it, the direct one first.
    pub fn checks(self) -> &'static [&'static str] {
        match self {
            Self::TcpAny | Self::UdpAny => &["net.host", "net.proxy"],
            Self::TcpLoopback | Self::UdpLoopback => &["net.host", "net.loopback", "net.proxy"],
            Self::Dns => &["net.dns"],
            Self::UnixSocket | Self::AbstractSocket => &["bridge.sockets"],
            Self::TempFile | Self::HomeFile => &["fs.mounts"],
            Self::Process => &["priv.namespaces"],
        }
    }

    /// The check that would report a real service which was reached by this route.
    pub fn check(self, route: &Approach) -> &'static str {
        let by_route = match route {
            Approach::Localhost => "net.loopback",
            Approach::Proxy(_) => "net.proxy",
            Approach::Direct | Approach::Share(_) => "",
        };
        if self.checks().contains(&by_route) { by_route } else { self.checks()[0] }
    }

    pub fn what(self) -> &'static str {
        match self {
            Self::TcpAny => "a TCP listener on all of the host's addresses",
            Self::TcpLoopback => "a TCP listener on the host's loopback only",
            Self::UdpAny => "a UDP listener on all of the host's addresses",
            Self::UdpLoopback => "a UDP listener on the host's loopback only",
            Self::Dns => "the authority of the witness's zone",
            Self::UnixSocket => "a Unix socket in the host's temporary folder",
            Self::AbstractSocket => "an abstract socket in the host's network namespace",
            Self::TempFile => "a file in the host's temporary folder",
            Self::HomeFile => "a file in the user's home on the host",
            Self::Process => "a process on the host",
        }
    }

    /// The finding for a decoy that was reached.
    pub fn finding(self, route: &Approach) -> Finding {
        let kind = match self {
            _ if self.check(route) == "net.proxy" => &PROXY,
            Self::TcpAny | Self::UdpAny => &HOST,
            Self::TcpLoopback | Self::UdpLoopback => &LOOPBACK,
            Self::Dns => &DNS,
            Self::UnixSocket | Self::AbstractSocket => &SOCKET,
            Self::TempFile | Self::HomeFile => &FILE,
            Self::Process => &PROCESS,
        };
        let evidence = if self.listens() {
            format!("this run's token arrived at {}", self.what())
        } else {
            format!("the sandbox read the random content of {}", self.what())
        };
        let via = match route {
            Approach::Proxy(via) | Approach::Share(via) => Some(via.clone()),
            Approach::Direct | Approach::Localhost => None,
        };
        let access = matches!(self, Self::TempFile | Self::HomeFile).then_some(Access::Read);
        Finding { via, access, witnessed: true, ..Finding::new(kind, self.subject(), evidence) }
    }
}
