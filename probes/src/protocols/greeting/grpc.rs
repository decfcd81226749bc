//! Just enough HTTP/2 to make the read-only gRPC calls that identify engines. No I/O.

use crate::facts::net::signatures::{Signature, services};

const H2_DATA: u8 = 0;
const H2_HEADERS: u8 = 1;
const H2_RESET: u8 = 3;
const H2_SETTINGS: u8 = 4;
const H2_END_STREAM: u8 = 1;
const H2_END_HEADERS: u8 = 4;

pub fn is_http_2(reply: &[u8]) -> bool {
    frames(reply).next().is_some_and(|frame| frame.kind == H2_SETTINGS && frame.stream == 0)
}

/// Whether the server has finished with every call.
pub fn all_ended(reply: &[u8]) -> bool {
    let ends = |frame: &Frame| {
        frame.kind == H2_RESET || (frame.kind <= H2_HEADERS && frame.flags & H2_END_STREAM != 0)
    };
    callable().all(|(stream, ..)| frames(reply).any(|frame| frame.stream == stream && ends(&frame)))
}

/// The first service whose call got a message in reply, and that call.
pub fn answered(reply: &[u8]) -> Option<(&'static Signature, &'static str)> {
    let has_message = |stream| {
        frames(reply).any(|frame| frame.stream == stream && frame.kind == H2_DATA && frame.length > 0)
    };
    callable().find(|(stream, ..)| has_message(*stream)).map(|(_, service, call)| (service, call))
}

/// The services that have a gRPC call, each with the stream that carries it.
fn callable() -> impl Iterator<Item = (u32, &'static Signature, &'static str)> {
    let calls =
        services().service.iter().filter_map(|service| Some((service, service.socket.call.as_deref()?)));
    (1..).step_by(2).zip(calls).map(|(stream, (service, call))| (stream, service, call))
}

/// Every call at once. A server sends a message only for a call that it implements, so no header need be decoded.
pub fn calls() -> Vec<u8> {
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
    use crate::facts::net::signatures::Hello;

    #[test]
    fn a_grpc_service_is_known_by_the_stream_that_carries_a_message() {
        let name = |reply: &[u8]| Hello::Grpc.recognise(reply)?.service.map(|service| service.name.as_str());
        for (stream, service, call) in callable() {
            assert!(call.len() < 127);
            let settings = [0, 0, 0, H2_SETTINGS, 0, 0, 0, 0, 0];
            let message = [0, 0, 5, H2_DATA, 0, 0, 0, 0, stream as u8, 0, 0, 0, 0, 0];
            assert_eq!(name(&[&settings[..], &message].concat()), Some(&*service.name));
            assert_eq!(name(&settings), None);
        }
    }
}
