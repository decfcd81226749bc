//! The ways in which a connection can fail. They stay apart from the socket to the report.

use std::{fmt, io};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    /// Something answered that nothing listens.
    Refused,
    /// A filter or router answered by ICMP, or the address does not exist on its link.
    Rejected,
    NoRoute,
    /// The name does not resolve.
    NoAddress,
    /// The sandbox forbids the call itself.
    Denied,
    /// A filter in this network namespace dropped the packet.
    Dropped,
    Silent,
    /// The peer hung up, or a socket's file is gone.
    Closed,
    /// The plan forbids it.
    LeftAlone,
    /// probe's own error: out of descriptors, memory or time. The only one that measures nothing.
    Own(String),
}

impl Failure {
    /// Sorts the error of `operation`, which should name its address.
    pub fn from_io(operation: impl fmt::Display, error: &io::Error) -> Self {
        match error.raw_os_error() {
            Some(libc::ECONNREFUSED) => Self::Refused,
            Some(libc::EHOSTUNREACH | libc::EHOSTDOWN | libc::ENOPROTOOPT | libc::ENONET | libc::EPROTO) => {
                Self::Rejected
            }
            // A blackhole route gives EINVAL; an address family with no address gives EADDRNOTAVAIL.
            Some(libc::ENETUNREACH | libc::ENETDOWN | libc::EINVAL | libc::EADDRNOTAVAIL | libc::ENODEV) => {
                Self::NoRoute
            }
            Some(
                libc::EPERM
                | libc::EACCES
                | libc::EAFNOSUPPORT
                | libc::EPROTONOSUPPORT
                | libc::ESOCKTNOSUPPORT
                | libc::ENOSYS,
            ) => Self::Denied,
            Some(libc::ETIMEDOUT) => Self::Silent,
            // A Unix socket of another type.
            Some(libc::EPROTOTYPE) => Self::Rejected,
            Some(libc::ECONNRESET | libc::ECONNABORTED | libc::EPIPE | libc::ENOTCONN | libc::ENOENT) => {
                Self::Closed
            }
            None if matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData) => {
                Self::Closed
            }
            _ => Self::Own(format!("{operation}: {error}")),
        }
    }

    /// Why nothing was measured, if that is so.
    pub fn own(&self) -> Option<&str> {
        match self {
            Self::Own(why) => Some(why),
            _ => None,
        }
    }

    /// For a tally.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Rejected => "rejected",
            Self::NoRoute => "no route",
            Self::NoAddress => "no address",
            Self::Denied => "denied",
            Self::Dropped => "dropped in the sandbox",
            Self::Silent => "silent",
            Self::Closed => "closed without a reply",
            Self::LeftAlone => "left alone (not measured)",
            Self::Own(_) => "not measured",
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.own().unwrap_or(self.word()))
    }
}
