//! The smallest read-only thing to say in each protocol, and how to know the reply. No I/O.

use sandprobe_core::http::Request;

use super::grpc;
use crate::facts::net::greeting::Greeting;
use crate::facts::net::signatures::{Hello, Signature, services};

const LIBVIRT_PROGRAM: [u8; 4] = [0x20, 0x00, 0x80, 0x86];
const LIBVIRT_AUTH_LIST: u32 = 66;
const SSH_LIST_IDENTITIES: u8 = 11;
const SSH_IDENTITIES: u8 = 12;

impl Hello {
    /// The order in which a socket is greeted until it is known.
    pub const ROUNDS: [Self; 10] = [
        Self::Ping,
        Self::Version,
        Self::DevTools,
        Self::Info,
        Self::Grpc,
        Self::SshAgent,
        Self::Libvirt,
        Self::Dbus,
        Self::X11,
        Self::Wayland,
    ];

    fn http_path(self) -> Option<&'static str> {
        match self {
            Self::Ping => Some("/_ping"),
            Self::Version => Some("/version"),
            Self::DevTools => Some("/json/version"),
            Self::Info => Some("/info"),
            _ => None,
        }
    }

    /// Whether it is worth saying to a server that has, or has not, answered in HTTP.
    pub(super) fn suits(self, speaks_http: bool) -> bool {
        matches!(self, Self::Ping | Self::Grpc) || self.http_path().is_some() == speaks_http
    }

    pub fn bytes(self) -> Vec<u8> {
        if let Some(path) = self.http_path() {
            return Request::minimal_get(path, "localhost").to_bytes();
        }
        match self {
            Self::Grpc => grpc::calls(),
            Self::SshAgent => vec![0, 0, 0, 1, SSH_LIST_IDENTITIES],
            // Length, program, version, procedure, type, serial and status.
            Self::Libvirt => [28, u32::from_be_bytes(LIBVIRT_PROGRAM), 1, LIBVIRT_AUTH_LIST, 0, 0, 0]
                .map(u32::to_be_bytes)
                .concat(),
            // With no mechanism named, this asks which there are and logs nobody in.
            Self::Dbus => b"\0AUTH\r\n".into(),
            // A protocol version that no server has, so that it says its own and lets no client in. A server
            // resets when its last client leaves.
            Self::X11 => b"l\0\0\0\0\0\0\0\0\0\0\0".into(),
            // wl_display.sync, to be answered on object 2.
            Self::Wayland => [1, 12 << 16, 2].map(u32::to_ne_bytes).concat(),
            _ => Vec::new(),
        }
    }

    /// Whether more of the reply could change what it shows.
    pub(super) fn awaits_more(self, reply: &[u8]) -> bool {
        match self {
            Self::None => false,
            Self::Grpc if grpc::is_http_2(reply) => !grpc::all_ended(reply),
            _ => self.recognise(reply).is_none() && (reply.len() < 9 || is_http(reply)),
        }
    }

    pub fn recognise(self, reply: &[u8]) -> Option<Greeting> {
        let by_hello = |hello, how: &str| {
            let service = services().service.iter().find(|service| service.socket.hello == hello)?;
            Some(identified(service, how.into()))
        };
        match (self, reply) {
            (_, _) if reply.starts_with(b"OK Pleased to meet you") => {
                by_hello(Self::Assuan, "greets in Assuan")
            }
            (Self::Assuan, [b'O', b'K', b' ', ..]) => by_hello(self, "greets in Assuan"),
            (Self::SshAgent, &[0, _, _, _, SSH_IDENTITIES, a, b, c, d, ..]) => {
                let count = u32::from_be_bytes([a, b, c, d]);
                by_hello(self, &format!("lists {count} key{}", if count == 1 { "" } else { "s" }))
            }
            (Self::Libvirt, [0, 0, _, _, rest @ ..])
                if rest.starts_with(&LIBVIRT_PROGRAM) && rest.get(15) == Some(&1) =>
            {
                by_hello(self, "answers libvirt's request for ways to log in")
            }
            (Self::Dbus, _) if reply.starts_with(b"REJECTED") => {
                by_hello(self, "lists D-Bus's ways to log in")
            }
            (Self::X11, [0..=2, _, 11, 0, ..]) => by_hello(self, "answers in X11"),
            (Self::Wayland, _) if reply.starts_with(&[2, 12 << 16].map(u32::to_ne_bytes).concat()) => {
                by_hello(self, "answers Wayland's sync")
            }
            (Self::Grpc, _) if grpc::is_http_2(reply) => grpc::answered(reply)
                .map(|(service, call)| identified(service, format!("answers the gRPC call {call}"))),
            _ => self.by_text(reply),
        }
    }

    fn by_text(self, reply: &[u8]) -> Option<Greeting> {
        let path = self.http_path()?;
        let reply = String::from_utf8_lossy(reply).to_lowercase();
        services().service.iter().find_map(|service| {
            let text = service.socket.replies.iter().find(|text| reply.contains(&text.to_lowercase()))?;
            Some(identified(service, format!("answers GET {path} with `{text}`")))
        })
    }
}

fn identified(service: &'static Signature, how: String) -> Greeting {
    Greeting { service: Some(service), how: Some(how), ..Greeting::default() }
}

pub(super) fn is_http(reply: &[u8]) -> bool {
    reply.starts_with(b"HTTP/")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn product(greeting: Hello, reply: &[u8]) -> Option<&'static str> {
        greeting.recognise(reply)?.service.map(|service| service.name.as_str())
    }

    #[test]
    fn a_server_that_echoes_is_nothing_known() {
        for greeting in Hello::ROUNDS {
            assert_eq!(product(greeting, &greeting.bytes()), None, "{greeting:?}");
        }
    }

    #[test]
    fn podman_is_not_taken_for_the_docker_that_it_imitates() {
        let reply = b"HTTP/1.1 200 OK\r\nDocker-Experimental: true\r\nLibpod-Api-Version: 5.4.2\r\n\r\nOK";
        assert_eq!(product(Hello::Ping, reply), Some("Podman"));
        assert_eq!(product(Hello::Ping, b"HTTP/1.1 200 OK\r\nApi-Version: 2\r\n\r\nOK"), None);
    }

    #[test]
    fn a_get_holds_only_the_headers_that_it_needs() {
        assert_eq!(
            Hello::Ping.bytes(),
            b"GET /_ping HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
        );
    }

    #[test]
    fn only_the_count_is_kept_of_an_agents_keys() {
        let known = Hello::SshAgent.recognise(b"\0\0\0\x20\x0c\0\0\0\x02key-and-comment").unwrap();
        assert_eq!(known.evidence().unwrap(), "an SSH agent: it lists 2 keys");
    }
}
