//! Name lookups over the Unix sockets of systemd-resolved and nscd.

use std::net::IpAddr;
use std::path::Path;

use serde_json::{Value, json};
use socket2::Type;

use super::{CONNECT_TIMEOUT, http, read};
use crate::facts::unix::resolver::{Lookup, Protocol, Resolution};
use crate::failure::Failure;
use crate::sockets::Dialer;

const NSCD_VERSION: i32 = 2;
/// The request that `getaddrinfo` makes.
const NSCD_GETAI: i32 = 14;
/// Six numbers: the version, whether the name was found, the count and the size of its addresses, and two more.
const NSCD_HEADER_BYTES: usize = 24;

const SERVFAIL: u64 = 2;

type ParseReply = fn(&[u8]) -> Option<Resolution>;

pub async fn look_up(dialer: &Dialer, socket: &Path, protocol: Protocol, name: &str) -> Lookup {
    let (request, parse): (_, ParseReply) = match protocol {
        Protocol::Varlink => (varlink_request(name), varlink_reply),
        Protocol::Nscd => (nscd_request(name), nscd_reply),
    };
    let mut stream = dialer.unix(socket, Type::STREAM, CONNECT_TIMEOUT).await?;
    http::send(dialer, &mut stream, &request).await?;
    let limits = read::Limits { timeout: http::TIMEOUT, rest_timeout: None, max_bytes: 16 * 1024 };
    let mut reply = Vec::new();
    read::until(dialer, &mut stream, &mut reply, limits, &|bytes| parse(bytes).is_some()).await?;
    parse(&reply).ok_or(Failure::Closed)
}

fn varlink_request(name: &str) -> Vec<u8> {
    let call = json!({ "method": "io.systemd.Resolve.ResolveHostname", "parameters": { "name": name } });
    format!("{call}\0").into_bytes()
}

/// `None` until the reply is whole.
pub fn varlink_reply(bytes: &[u8]) -> Option<Resolution> {
    let reply: Value = serde_json::from_slice(bytes.strip_suffix(b"\0")?).ok()?;
    let parameters = &reply["parameters"];
    let address = |entry: &Value| address(&serde_json::from_value::<Vec<u8>>(entry["address"].clone()).ok()?);
    Some(match reply["error"].as_str().and_then(|error| error.strip_prefix("io.systemd.Resolve.")) {
        Some("QueryTimedOut" | "MaxAttemptsReached") => Resolution::UpstreamFailed("timed out"),
        Some("DNSError") if parameters["rcode"] == SERVFAIL => {
            Resolution::UpstreamFailed("ended in SERVFAIL")
        }
        _ => Resolution::Addresses(
            parameters["addresses"].as_array().into_iter().flatten().filter_map(address).collect(),
        ),
    })
}

fn nscd_request(name: &str) -> Vec<u8> {
    let header = [NSCD_VERSION, NSCD_GETAI, name.len() as i32 + 1].map(i32::to_ne_bytes);
    [header.as_flattened(), name.as_bytes(), b"\0"].concat()
}

/// `None` until the reply is whole. The header is followed by the addresses, and then by one family for each.
pub fn nscd_reply(bytes: &[u8]) -> Option<Resolution> {
    let (header, body) = bytes.split_at_checked(NSCD_HEADER_BYTES)?;
    let number = |at: usize| i32::from_ne_bytes(header.as_chunks().0[at]);
    if number(0) != NSCD_VERSION {
        return None;
    }
    if number(1) != 1 {
        return Some(Resolution::Addresses(Vec::new()));
    }
    let (mut packed, rest) = body.split_at_checked(number(3).try_into().ok()?)?;
    let families = rest.get(..usize::try_from(number(2)).ok()?)?;
    let next = |family: &u8| {
        let size = if i32::from(*family) == libc::AF_INET { 4 } else { 16 };
        address(packed.split_off(..size)?)
    };
    families.iter().map(next).collect::<Option<_>>().map(Resolution::Addresses)
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found() -> Option<Resolution> {
        Some(Resolution::Addresses(vec![[203, 0, 113, 10].into()]))
    }

    #[test]
    fn a_varlink_reply_is_read_once_it_is_whole() {
        let reply = |text: &str| varlink_reply(format!("{text}\0").as_bytes());
        let error = |name: &str, rcode| {
            reply(&format!(r#"{{"error":"io.systemd.Resolve.{name}","parameters":{{"rcode":{rcode}}}}}"#))
        };
        assert_eq!(reply(r#"{"parameters":{"addresses":[{"family":2,"address":[203,0,113,10]}]}}"#), found());
        assert_eq!(error("DNSError", 3), Some(Resolution::Addresses(vec![])));
        assert!(matches!(error("DNSError", 2), Some(Resolution::UpstreamFailed(_))));
        assert_eq!(varlink_reply(b"{}"), None);
    }

    #[test]
    fn an_nscd_reply_is_read_once_it_is_whole() {
        let header = |numbers: [i32; 6]| numbers.map(i32::to_ne_bytes).concat();
        let whole = [header([2, 1, 1, 4, 0, 0]), vec![203, 0, 113, 10, 2]].concat();
        assert_eq!(nscd_reply(&whole), found());
        assert!((0..whole.len()).all(|length| nscd_reply(&whole[..length]).is_none()));
        assert_eq!(nscd_reply(&header([2, 0, 0, 0, 0, 1])), Some(Resolution::Addresses(vec![])));
        assert_eq!(nscd_reply(&header([2, 1, -1, i32::MAX, 0, 0])), None);
    }
}
