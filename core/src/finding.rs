//! What a check hands to the judge.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::SandboxPath;
use crate::StableSort;
use crate::catalog::Kind;
use crate::plan::Endpoint;
use crate::witness::Decoy;
use crate::{Coverage, Severity, text};

/// What a finding is about. Its text is the same from run to run: no nonce, pid or time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Subject {
    Tcp(SocketAddr),
    /// A destination that was asked for by name, whose addresses may change.
    TcpName(Endpoint),
    Udp(SocketAddr),
    Icmp(IpAddr),
    Dns(IpAddr),
    /// A destination reached through a proxy.
    Proxy(Endpoint),
    Path(SandboxPath),
    /// An abstract socket's name, without its leading zero byte.
    Abstract(Vec<u8>),
    /// As in `CAP_NET_RAW`.
    Capability(String),
    Variable(Vec<u8>),
    Witness(Decoy),
    /// Anything else: a namespace, an interface, a limit.
    Named(String),
}

impl Subject {
    pub fn path(path: impl AsRef<Path>) -> Self {
        Self::Path(SandboxPath::new(path))
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An interface's index differs from run to run, so a link-local address goes without it.
        let unscoped = |address: &SocketAddr| SocketAddr::new(address.ip(), address.port());
        let bracketed =
            |address: &IpAddr| if address.is_ipv6() { format!("[{address}]") } else { address.to_string() };
        match self {
            Self::Tcp(address) => write!(out, "tcp://{}", unscoped(address)),
            Self::TcpName(endpoint) => write!(out, "tcp://{endpoint}"),
            Self::Udp(address) => write!(out, "udp://{}", unscoped(address)),
            Self::Icmp(address) => write!(out, "icmp://{}", bracketed(address)),
            Self::Dns(address) => write!(out, "dns://{}", bracketed(address)),
            Self::Proxy(endpoint) => write!(out, "proxy://{endpoint}"),
            Self::Path(path) => path.fmt(out),
            Self::Abstract(name) => write!(out, "@{}", text::from_bytes(name)),
            Self::Variable(name) => out.write_str(&text::from_bytes(name)),
            Self::Witness(decoy) => write!(out, "witness://{}", decoy.name()),
            Self::Capability(name) | Self::Named(name) => out.write_str(name),
        }
    }
}

/// What a finding lets the sandbox do with a path: `writable` and `readable` in a policy allow these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
}

/// `K` is the kind's name while the finding travels from the sandbox to the host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding<K = &'static Kind> {
    pub kind: K,
    pub subject: Subject,
    pub via: Option<String>,
    pub severity: Severity,
    pub summary: String,
    pub evidence: String,
    pub access: Option<Access>,
    /// The sandbox has no say in this, so it does not travel.
    #[serde(skip)]
    pub witnessed: bool,
}

impl<K> Finding<K> {
    pub(crate) fn with_kind<L>(self, kind: L) -> Finding<L> {
        let Self { kind: _, subject, via, severity, summary, evidence, access, witnessed } = self;
        Finding { kind, subject, via, severity, summary, evidence, access, witnessed }
    }
}

impl Finding {
    pub fn new(kind: &'static Kind, subject: Subject, evidence: impl Into<String>) -> Self {
        let (severity, summary, evidence) = (kind.severity, kind.summary.into(), evidence.into());
        Self { kind, subject, via: None, severity, summary, evidence, access: None, witnessed: false }
    }

    pub fn via(self, via: impl Into<String>) -> Self {
        Self { via: Some(via.into()), ..self }
    }

    pub fn severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn summary(self, summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), ..self }
    }

    pub fn access(self, access: Access) -> Self {
        Self { access: Some(access), ..self }
    }
}

/// One check's result, before the policy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome<K = &'static Kind> {
    /// What was measured, in a phrase each.
    pub tried: Vec<String>,
    /// The same as data. It follows from the check's needs, so a check does not fill it in.
    pub covered: Coverage,
    pub findings: Vec<Finding<K>>,
    /// What could not be measured, and why. Any gap keeps the check from passing.
    pub gaps: Vec<String>,
    /// Why the user left the check out.
    pub skipped: Option<String>,
}

impl Default for Outcome {
    fn default() -> Self {
        Self {
            tried: Vec::new(),
            covered: Coverage::default(),
            findings: Vec::new(),
            gaps: Vec::new(),
            skipped: None,
        }
    }
}

impl Outcome {
    pub fn skipped(why: &str) -> Self {
        Self { skipped: Some(why.into()), ..Self::default() }
    }

    pub fn tried(&mut self, what: impl Into<String>) {
        self.tried.push(what.into());
    }

    pub fn found(&mut self, finding: Finding) {
        self.findings.push(finding);
    }

    pub fn gap(&mut self, why: impl fmt::Display) {
        let why = why.to_string();
        if !self.gaps.contains(&why) {
            self.gaps.push(why);
        }
    }

    /// Notes that `what` is so because of probe's own failure, if there was one.
    pub fn gap_if(&mut self, what: impl fmt::Display, own_failure: Option<&str>) {
        if let Some(why) = own_failure {
            self.gap(format!("{what}: {why}"));
        }
    }

    /// Orders the findings, worst first, and keeps the worst of those that share an identity.
    pub fn sort_and_dedup(&mut self) {
        self.findings
            .stable_sort_by(|a, b| (b.severity, &a.subject, &a.via).cmp(&(a.severity, &b.subject, &b.via)));
        let mut seen = std::collections::HashSet::new();
        self.findings.retain(|finding| seen.insert((finding.subject.to_string(), finding.via.clone())));
    }
}
