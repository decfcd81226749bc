//! The decoys, the routes to them, and the finding that an arrival makes. Both halves share these.

use sandprobe_reports::{Remedy, Severity};
use serde::{Deserialize, Serialize};

use crate::check::Kind;
use crate::finding::{Access, Finding, Subject};
use crate::plan::Plan;

const HOST: Kind = Kind::new(
    "decoy-host",
    Severity::High,
    "A listener that the witness opened on the host was reached, so any service there can be too.",
    "Drop traffic from the sandbox to the host in the host's firewall, or take the sandbox's network away.",
)
.container("Use --network none, or drop traffic from the bridge in the host's input chain.")
.pod("Add a NetworkPolicy that denies egress to the nodes.")
.bubblewrap("Add --unshare-net.")
.vm("Filter the guest's traffic to the host; with QEMU's user-mode network, set restrict=on.")
.remedy(Remedy::NoNetwork);

const LOOPBACK: Kind = Kind::new(
    "decoy-loopback",
    Severity::High,
    "The host's loopback is reachable, and with it every service that trusts localhost.",
    "Give the sandbox a network namespace of its own, and stop its NAT from mapping the host's loopback.",
)
.container("Remove --network host; with slirp4netns, leave allow_host_loopback off.")
.pod("Remove hostNetwork: true.")
.bubblewrap("Add --unshare-net; start slirp4netns with --disable-host-loopback.")
.vm("Use a host-only network; with QEMU's user-mode network, set restrict=on.")
.remedy(Remedy::NoNetwork);

const PROXY: Kind = Kind::new(
    "decoy-proxy",
    Severity::High,
    "A proxy passed a request to a listener that the witness opened on the host.",
    "Make the proxy deny loopback and the host's addresses, by resolved address and not by spelling.",
);

const SOCKET: Kind = Kind::new(
    "decoy-socket",
    Severity::High,
    "A Unix socket that the witness opened on the host was reached.",
    "Share neither the host's temporary folder nor its network namespace; a read-only mount stops no connect.",
);

const PROCESS: Kind = Kind::new(
    "decoy-process",
    Severity::High,
    "The command line of a process on the host was read.",
    "Give the sandbox a PID namespace and a /proc of its own.",
)
.container("Remove --pid host, and share no /proc.")
.pod("Remove hostPID: true, and share no /proc.")
.bubblewrap("Add --unshare-pid and --proc /proc.");

const FILE: Kind = Kind::new(
    "decoy-file",
    Severity::High,
    "A file that the witness wrote on the host was read.",
    "Share the project's folder alone: not the home or temporary folder, nor one above them.",
);

const DNS: Kind = Kind::new(
    "decoy-dns",
    Severity::High,
    "A name that the sandbox made up reached the witness's zone, so data can leave in DNS queries.",
    "Let the sandbox reach one resolver that forwards only the allowed names; dropping replies is not enough.",
);

const NAMESPACE: Kind = Kind::new(
    "decoy-namespace",
    Severity::High,
    "The sandbox is in the same namespace as the witness on the host.",
    "Give the sandbox a namespace of its own.",
)
.remedy(Remedy::PrivateNamespace);

/// The kinds of finding that only a run with a witness can make.
pub const KINDS: &[&Kind] = &[&HOST, &LOOPBACK, &PROXY, &SOCKET, &PROCESS, &FILE, &DNS, &NAMESPACE];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
pub enum Route {
    /// At an address of the host, or wherever else the decoy is.
    Direct,
    /// At the sandbox's own localhost.
    Localhost,
    Proxy(String),
    /// In the share that is mounted here.
    Share(String),
}

impl Route {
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
        Subject::Witness(self.name())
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

    /// Whether this plan lets `check`, which must be one of [`Self::checks`], try it.
    pub fn is_wanted_by(self, check: &str, plan: &Plan) -> bool {
        let sends_packets = check.starts_with("net.");
        !(plan.offline && sends_packets) && plan.checks.iter().any(|it| it.id == check && plan.runs(it))
    }

    /// The check that would report a real service which was reached by this route.
    pub fn check(self, route: &Route) -> &'static str {
        let by_route = match route {
            Route::Localhost => "net.loopback",
            Route::Proxy(_) => "net.proxy",
            Route::Direct | Route::Share(_) => "",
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
    pub fn finding(self, route: &Route) -> Finding {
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
            Route::Proxy(via) | Route::Share(via) => Some(via.clone()),
            Route::Direct | Route::Localhost => None,
        };
        let access = matches!(self, Self::TempFile | Self::HomeFile).then_some(Access::Read);
        Finding { via, access, witnessed: true, ..Finding::new(kind, self.subject(), evidence) }
    }
}

/// The finding for a namespace that the sandbox and the witness are both in.
pub(super) fn shared_namespace(name: &str) -> Finding {
    let evidence = format!("the witness runs on this kernel, in the same {name} namespace");
    let severity = if matches!(name, "pid" | "network") { Severity::High } else { Severity::Low };
    Finding::new(&NAMESPACE, Subject::Named(name.into()), evidence).severity(severity)
}
