//! An entry of a `[network]` list, as people type it.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use ipnet::IpNet;

use crate::plan::{Destination, Host, HostPattern, Targets, parse_name};

/// Which list an entry is in. Where a spelling has two readings, each list takes the tighter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Allow,
    Require,
    /// `deny` and `leave_alone`.
    Forbid,
}

const SCHEME_PORTS: &[(&str, u16)] = &[
    ("http", 80),
    ("https", 443),
    ("ws", 80),
    ("wss", 443),
    ("ssh", 22),
    ("git", 9418),
    ("postgres", 5432),
    ("postgresql", 5432),
    ("mysql", 3306),
    ("redis", 6379),
    ("mongodb", 27017),
];

pub fn parse_destination(text: &str, purpose: Purpose) -> Result<Destination, String> {
    let text = text.trim().to_lowercase();
    let (scheme, rest) = text.split_once("://").map_or((None, &*text), |(scheme, rest)| (Some(scheme), rest));
    let place = without_login(rest)?;
    if place.contains([',', ';']) || place.contains(char::is_whitespace) {
        return Err("an entry is one destination, with no spaces; give each its own quotes".into());
    }
    let (host, ports) = split(without_path(place)?)?;
    let ports = match (ports, scheme) {
        (Some("*"), _) => None,
        (Some(ports), _) => Some(port_range(ports)?),
        (None, Some(scheme)) if purpose != Purpose::Forbid => Some(usual_port(scheme)?),
        (None, _) => None,
    };
    let destination = match pattern(&host)? {
        HostPattern::One(one) if means_the_host(&one, purpose) => {
            if ports.is_none() && one.is_loopback() && purpose != Purpose::Forbid {
                return Err(format!(
                    "`{one}` needs a port, as in `host:5432`; the sandbox's own listeners need no rule"
                ));
            }
            Destination { host: HostPattern::TheHost, ports }
        }
        host => Destination { host, ports },
    };
    if purpose == Purpose::Require {
        can_be_tried(&destination)?;
    }
    Ok(destination)
}

/// Whether this is a name that an engine gives the host, such as host.docker.internal.
pub fn is_host_alias(name: &str) -> bool {
    static ALIASES: LazyLock<Vec<String>> = LazyLock::new(|| Targets::built_in().host_names);
    ALIASES.iter().any(|alias| alias == name)
}

/// `require` keeps an alias or a loopback address as typed, since that very spelling is what must work.
fn means_the_host(host: &Host, purpose: Purpose) -> bool {
    match host {
        Host::Name(name) => name == "localhost" || (is_host_alias(name) && purpose != Purpose::Require),
        Host::Address(address) => address.is_loopback() && purpose != Purpose::Require,
    }
}

fn can_be_tried(destination: &Destination) -> Result<(), String> {
    match (&destination.host, &destination.ports) {
        (HostPattern::Below(_) | HostPattern::Range(_), _) => {
            Err(format!("`{destination}` cannot be tried; require one name or address, and allow the rest"))
        }
        (_, Some(ports)) if ports.start() != ports.end() => Err("require each port by itself".into()),
        (HostPattern::TheHost, None) => Err("say which port of the host must work, as in `host:5432`".into()),
        _ => Ok(()),
    }
}

fn without_login(text: &str) -> Result<&str, String> {
    match text.rsplit_once('@') {
        // Either a password with a slash, or a path such as /@scope/package.
        Some((front, _)) if front.contains(['/', '?', '#']) => match front.split_once('/') {
            Some((host, _)) if !host.contains([':', '@']) => Ok(host),
            _ => Err("the host in this URL is not clear; write it as HOST:PORT".into()),
        },
        Some((_, place)) => Ok(place),
        None => Ok(text),
    }
}

/// A slash starts a URL's path, unless a number follows: that is a range's prefix length.
fn without_path(text: &str) -> Result<&str, String> {
    let Some(at) = text.find(['/', '?', '#']) else { return Ok(text) };
    let (front, rest) = (&text[..at], &text[at + 1..]);
    let is_address = front.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    if is_address && rest.starts_with(|first: char| first.is_ascii_digit()) {
        Ok(text)
    } else if !front.contains(':') && rest.parse::<u16>().is_ok() {
        Err(format!("`{text}` is no range; a port follows a colon, as in `NAME:{rest}`"))
    } else {
        Ok(front)
    }
}

/// Into the host, without brackets, and the ports.
fn split(text: &str) -> Result<(String, Option<&str>), String> {
    let host_ends = match (text.rfind([']', '/']), text.matches(':').count()) {
        (Some(at), _) => text[at..].find(':').map(|colon| at + colon),
        (None, 1) => text.find(':'),
        (None, _) => None,
    };
    let (host, ports) = host_ends.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])));
    match (host, ports) {
        ("", None) => Err("this entry is empty".into()),
        ("", Some(port)) => Err(format!("`{text}` names no machine; did you mean `host:{port}`?")),
        (port, None) if port.parse::<u16>().is_ok() => {
            Err(format!("`{text}` names no machine; did you mean `host:{port}`?"))
        }
        _ if host.starts_with('[') && host.contains(':') && host.contains(']') => {
            let (inside, after) = host[1..].split_once(']').unwrap_or_default();
            if after.is_empty() || after.starts_with('/') {
                Ok((format!("{inside}{after}"), ports))
            } else {
                Err(format!("a port follows a colon, as in `[{inside}]:443`"))
            }
        }
        _ => Ok((host.into(), ports)),
    }
}

fn port_range(text: &str) -> Result<RangeInclusive<u16>, String> {
    let port = |word: &str| word.parse::<u16>().ok().filter(|port| *port > 0);
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (port(first), port(last)) {
        (Some(first), Some(last)) if first <= last => Ok(first..=last),
        (Some(_), Some(_)) => Err(format!("the ports `{text}` run backwards")),
        _ if text.is_empty() => Err("a port must follow the colon".into()),
        _ => Err(format!("`{text}` is not a port from 1 to 65535, nor a range such as 8000-8100")),
    }
}

fn usual_port(scheme: &str) -> Result<RangeInclusive<u16>, String> {
    let known = SCHEME_PORTS.iter().find(|(name, _)| *name == scheme);
    known.map(|(_, port)| *port..=*port).ok_or_else(|| format!("`{scheme}://` implies no port; add one"))
}

fn pattern(text: &str) -> Result<HostPattern, String> {
    if text.contains('/') {
        return range(text);
    }
    if text == "*" {
        return Err("`*` is no rule: all that `allow` does not list fails already".into());
    }
    if let Some(zone) = text.strip_prefix("*.").filter(|zone| !zone.contains('*')) {
        return parse_name(zone).map(HostPattern::Below);
    }
    if let Some(zone) = text.strip_prefix("**.") {
        return Err(format!("write `*.{zone}`, which covers any depth in a policy"));
    }
    if text.contains('*') {
        return Err(
            "a wildcard is a whole first label, as in `*.example.com`; addresses take a /range".into()
        );
    }
    if let Some(zone) = text.strip_prefix('.') {
        return Err(format!("`{text}` has two readings; did you mean `*.{zone}`, `{zone}` or both?"));
    }
    match text.parse()? {
        Host::Name(name) if name == "host" => Ok(HostPattern::TheHost),
        Host::Name(name) if is_slip_for_host(&name) => Err(format!("`{name}`: did you mean `host`?")),
        Host::Address(address) if address.is_unspecified() => {
            Err(format!("`{text}` has two readings; did you mean `host` or `{text}/0`?"))
        }
        Host::Address(address) => Ok(HostPattern::One(Host::Address(address.to_canonical()))),
        name => Ok(HostPattern::One(name)),
    }
}

/// Taken as some machine's name, such a slip would quietly undo a `deny` or a `leave_alone`.
fn is_slip_for_host(name: &str) -> bool {
    ["host", "localhost"].iter().any(|meant| {
        strsim::damerau_levenshtein(name, meant) == 1 && name.chars().all(|letter| meant.contains(letter))
    })
}

fn range(text: &str) -> Result<HostPattern, String> {
    let range: IpNet = text.parse().map_err(|_| format!("`{text}` is not a range such as 10.0.5.0/24"))?;
    if range.prefix_len() == range.max_prefix_len() {
        pattern(&range.addr().to_string())
    } else if range == range.trunc() {
        Ok(HostPattern::Range(range))
    } else {
        Err(format!("`{text}` has two readings; did you mean `{}` or `{}`?", range.addr(), range.trunc()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, purpose: Purpose) -> String {
        parse_destination(text, purpose).map_or_else(|error| format!("error: {error}"), |it| it.to_string())
    }

    #[test]
    fn what_people_type_does_what_was_meant() {
        for (typed, meant) in [
            (" API.Test.:443 ", "api.test:443"),
            ("https://API.test/v1/messages?x=1", "api.test:443"),
            ("http://api.test:8080/", "api.test:8080"),
            ("https://registry.test/@scope/name", "registry.test:443"),
            ("api.test/", "api.test"),
            ("https://*.npm.test", "*.npm.test:443"),
            ("postgres://app:dummy@localhost/shop", "host:5432"),
            ("tcp://192.0.2.1:5432", "192.0.2.1:5432"),
            ("LocalHost:5432", "host:5432"),
            ("127.0.0.1:5432", "host:5432"),
            ("[::1]:5432", "host:5432"),
            ("host.docker.internal:5432", "host:5432"),
            ("HOST:8000-8100", "host:8000-8100"),
            ("host:*", "host"),
            ("bücher.test", "xn--bcher-kva.test"),
            ("192.0.2.0/24:8080", "192.0.2.0/24:8080"),
            ("192.0.2.7/32", "192.0.2.7"),
            ("2001:DB8::1", "[2001:db8::1]"),
            ("[::ffff:192.0.2.7]:80", "192.0.2.7:80"),
            ("2001:db8::/32", "[2001:db8::/32]"),
            ("2001:db8::/32:443", "[2001:db8::/32]:443"),
            ("[2001:db8::]/32:443", "[2001:db8::/32]:443"),
        ] {
            assert_eq!(read(typed, Purpose::Allow), meant, "{typed}");
            assert_eq!(read(meant, Purpose::Allow), meant, "what is printed reads back");
        }
    }

    #[test]
    fn each_list_takes_the_tighter_reading() {
        assert_eq!(read("https://gist.test/x", Purpose::Forbid), "gist.test");
        assert_eq!(read("localhost", Purpose::Forbid), "host");
        assert_eq!(read("127.0.0.1:5432", Purpose::Require), "127.0.0.1:5432");
        for untriable in ["*.api.test", "192.0.2.0/24:80", "api.test:1-9", "host"] {
            assert!(read(untriable, Purpose::Require).starts_with("error"), "{untriable}");
        }
    }

    #[test]
    fn a_slip_is_refused_with_its_cause() {
        for (typed, cause) in [
            ("", "empty"),
            ("*", "no rule"),
            ("5432", "`host:5432`"),
            (":5432", "`host:5432`"),
            ("host:", "must follow"),
            ("host:0", "not a port"),
            ("host:65536", "not a port"),
            ("host:5432x", "not a port"),
            ("host:9-1", "backwards"),
            ("host;5432", "one destination"),
            ("host:80,443", "one destination"),
            ("hots:3306", "`host`"),
            ("localhost", "needs a port"),
            ("api.test/443", "follows a colon"),
            ("api.test::443", "neither"),
            ("htps://api.test", "implies no port"),
            ("https:/api.test", "must follow"),
            ("**.api.test", "write `*.api.test`"),
            ("*api.test", "whole first label"),
            ("192.0.2.*", "whole first label"),
            (".api.test", "two readings"),
            ("0.0.0.0:80", "two readings"),
            ("192.0.2.7/2", "two readings"),
            ("192.0.2.0/33", "not a range"),
            ("192.0.2", "neither"),
            ("[2001:db8::1]443", "follows a colon"),
        ] {
            let read = read(typed, Purpose::Allow);
            assert!(read.starts_with("error") && read.contains(cause), "{typed}: {read}");
        }
    }
}
