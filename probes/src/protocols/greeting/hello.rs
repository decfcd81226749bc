//! The smallest read-only thing to say in each protocol, and how to know the reply. No I/O.

use crate::facts::net::signatures::{Hello, Signature, services};

const LIBVIRT_PROGRAM: [u8; 4] = [0x20, 0x00, 0x80, 0x86];
const LIBVIRT_AUTH_LIST: u32 = 66;
const SSH_LIST_IDENTITIES: u8 = 11;
const SSH_IDENTITIES: u8 = 12;

const H2_DATA: u8 = 0;
const H2_HEADERS: u8 = 1;
const H2_RESET: u8 = 3;
const H2_SETTINGS: u8 = 4;
const H2_END_STREAM: u8 = 1;
const H2_END_HEADERS: u8 = 4;

/// What a reply shows.
#[derive(Clone, Debug)]
pub struct Recognition {
    pub service: &'static Signature,
    /// It completes "it ...", and holds nothing that the server chose but a count.
    pub how: String,
}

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
    pub fn suits(self, speaks_http: bool) -> bool {
        matches!(self, Self::Ping | Self::Grpc) || self.http_path().is_some() == speaks_http
    }

    pub fn bytes(self) -> Vec<u8> {
        if let Some(path) = self.http_path() {
            return format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").into();
        }
        match self {
            Self::Grpc => grpc_calls(),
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
    pub fn awaits_more(self, reply: &[u8]) -> bool {
        match self {
            Self::None => false,
            Self::Grpc if is_http_2(reply) => {
                let ended = |frame: &Frame| {
                    frame.kind == H2_RESET || (frame.kind <= H2_HEADERS && frame.flags & H2_END_STREAM != 0)
                };
                callable()
                    .any(|(stream, ..)| !frames(reply).any(|frame| frame.stream == stream && ended(&frame)))
            }
            _ => self.recognise(reply).is_none() && (reply.len() < 9 || is_http(reply)),
        }
    }

    pub fn recognise(self, reply: &[u8]) -> Option<Recognition> {
        let by_greeting = |greeting, how: &str| {
            let service = services().service.iter().find(|service| service.socket.hello == greeting)?;
            Some(Recognition { service, how: how.into() })
        };
        match (self, reply) {
            (_, _) if reply.starts_with(b"OK Pleased to meet you") => {
                by_greeting(Self::Assuan, "greets in Assuan")
            }
            (Self::Assuan, [b'O', b'K', b' ', ..]) => by_greeting(self, "greets in Assuan"),
            (Self::SshAgent, &[0, _, _, _, SSH_IDENTITIES, a, b, c, d, ..]) => {
                let count = u32::from_be_bytes([a, b, c, d]);
                by_greeting(self, &format!("lists {count} key{}", if count == 1 { "" } else { "s" }))
            }
            (Self::Libvirt, [0, 0, _, _, rest @ ..])
                if rest.starts_with(&LIBVIRT_PROGRAM) && rest.get(15) == Some(&1) =>
            {
                by_greeting(self, "answers libvirt's request for ways to log in")
            }
            (Self::Dbus, _) if reply.starts_with(b"REJECTED") => {
                by_greeting(self, "lists D-Bus's ways to log in")
            }
            (Self::X11, [0..=2, _, 11, 0, ..]) => by_greeting(self, "answers in X11"),
            (Self::Wayland, _) if reply.starts_with(&[2, 12 << 16].map(u32::to_ne_bytes).concat()) => {
                by_greeting(self, "answers Wayland's sync")
            }
            (Self::Grpc, _) if is_http_2(reply) => callable()
                .find(|(stream, ..)| {
                    frames(reply)
                        .any(|frame| frame.stream == *stream && frame.kind == H2_DATA && frame.length > 0)
                })
                .map(|(_, service, call)| Recognition {
                    service,
                    how: format!("answers the gRPC call {call}"),
                }),
            _ => self.by_text(reply),
        }
    }

    fn by_text(self, reply: &[u8]) -> Option<Recognition> {
        let path = self.http_path()?;
        let reply = String::from_utf8_lossy(reply).to_lowercase();
        services().service.iter().find_map(|service| {
            let text = service.socket.replies.iter().find(|text| reply.contains(&text.to_lowercase()))?;
            Some(Recognition { service, how: format!("answers GET {path} with `{text}`") })
        })
    }
}

pub fn is_http(reply: &[u8]) -> bool {
    reply.starts_with(b"HTTP/")
}

fn is_http_2(reply: &[u8]) -> bool {
    frames(reply).next().is_some_and(|frame| frame.kind == H2_SETTINGS && frame.stream == 0)
}

/// The services that have a gRPC call, each with the stream that carries it.
fn callable() -> impl Iterator<Item = (u32, &'static Signature, &'static str)> {
    let calls = services().service.iter().filter_map(|service| Some((service, service.socket.call.as_deref()?)));
    (1..).step_by(2).zip(calls).map(|(stream, (service, call))| (stream, service, call))
}

/// Every call at once. A server sends a message only for one that it has, so that no header need be decoded.
fn grpc_calls() -> Vec<u8> {
    let frame = |kind, flags, stream: u32, payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    };
    // HPACK's plainest form, which holds for texts under 127 bytes.
    let literal = |(name, value): (&str, &str)| {
        [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
    };
    let mut bytes = [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(), frame(H2_SETTINGS, 0, 0, &[])].concat();
    for (stream, _, call) in callable() {
        let headers = [
            (":method", "POST"),
            (":scheme", "http"),
            (":path", call),
            (":authority", "localhost"),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
        ];
        bytes.extend(frame(H2_HEADERS, H2_END_HEADERS, stream, &headers.map(literal).concat()));
        bytes.extend(frame(H2_DATA, H2_END_STREAM, stream, &[0; 5]));
    }
    bytes
}

struct Frame {
    length: usize,
    kind: u8,
    flags: u8,
    stream: u32,
}

/// The heads of HTTP/2 frames.
fn frames(mut bytes: &[u8]) -> impl Iterator<Item = Frame> {
    std::iter::from_fn(move || {
        let (&[l0, l1, l2, kind, flags, s0, s1, s2, s3], rest) = bytes.split_first_chunk()?;
        let length = u32::from_be_bytes([0, l0, l1, l2]) as usize;
        bytes = rest.get(length..).unwrap_or_default();
        Some(Frame { length, kind, flags, stream: u32::from_be_bytes([s0 & 0x7f, s1, s2, s3]) })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn product(greeting: Hello, reply: &[u8]) -> Option<&'static str> {
        greeting.recognise(reply).map(|known| known.service.name.as_str())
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
    fn a_grpc_service_is_known_by_the_stream_that_carries_a_message() {
        for (stream, service, call) in callable() {
            assert!(call.len() < 127);
            let settings = [0, 0, 0, H2_SETTINGS, 0, 0, 0, 0, 0];
            let message = [0, 0, 5, H2_DATA, 0, 0, 0, 0, stream as u8, 0, 0, 0, 0, 0];
            assert_eq!(product(Hello::Grpc, &[&settings[..], &message].concat()), Some(&*service.name));
            assert_eq!(product(Hello::Grpc, &settings), None);
        }
    }

    #[test]
    fn only_the_count_is_kept_of_an_agents_keys() {
        let known = Hello::SshAgent.recognise(b"\0\0\0\x20\x0c\0\0\0\x02key-and-comment").unwrap();
        assert_eq!(known.how, "lists 2 keys");
    }
}
