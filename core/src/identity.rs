//! A finding's identity: its subject and `via`, without the parts that change while the hole stays the same.
//!
//! An address near the sandbox gives way to its machine's role, and a pid or a random word in a path to `*`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use serde::Deserialize;

use crate::catalog::{self, Allowance};
use crate::data_file;
use crate::{Finding, data};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rules {
    checks: Vec<String>,
    folders: Vec<String>,
    prefixes: Vec<String>,
}

static RULES: LazyLock<Rules> = LazyLock::new(|| data::embedded(&data_file!("identity.toml")));

/// What `mkdtemp` fills in. Shorter words are never taken for random ones.
const MIN_RANDOM_LENGTH: usize = 6;

/// What a machine is to the sandbox, whichever address it has today.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Host,
    /// The host at an address that is on none of the sandbox's links, such as a pod's node.
    OffLinkHost,
    /// The sandbox's own address on a link.
    Own,
    Neighbour,
}

impl Role {
    const ALL: [Self; 4] = [Self::Host, Self::OffLinkHost, Self::Own, Self::Neighbour];

    /// It is in braces, which no host name has.
    pub fn word(self) -> &'static str {
        match self {
            Self::Host => "{host}",
            Self::OffLinkHost => "{off-link-host}",
            Self::Own => "{self}",
            Self::Neighbour => "{neighbour}",
        }
    }

    /// `networks` are the sandbox's own addresses, each with its prefix.
    pub fn of(address: IpAddr, host_addresses: &BTreeSet<IpAddr>, networks: &[IpNet]) -> Option<Self> {
        let is_link_local = matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local());
        let is_on_link = is_link_local || networks.iter().any(|own| own.contains(&address));
        if address.is_loopback() {
            None
        } else if networks.iter().any(|own| own.addr() == address) {
            Some(Self::Own)
        } else if host_addresses.contains(&address) {
            Some(if is_on_link { Self::Host } else { Self::OffLinkHost })
        } else {
            is_on_link.then_some(Self::Neighbour)
        }
    }

    /// The role of the machine that an identity's subject names.
    pub fn in_identity(identity: &str) -> Option<Self> {
        let machine = Place::parse(identity.split([' ', ',']).next()?)?.machine;
        Self::ALL.into_iter().find(|role| role.word() == machine)
    }
}

/// A subject or a `via` of the form `SCHEME://MACHINE[:PORT]`.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub scheme: &'a str,
    /// Without the brackets of an IPv6 address.
    pub machine: &'a str,
    pub port: Option<u16>,
}

impl<'a> Place<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        let split = rest.rsplit_once(':').and_then(|(machine, port)| Some((machine, port.parse().ok()?)));
        let (machine, port) = split.map_or((rest, None), |(machine, port)| (machine, Some(port)));
        let machine = machine.trim_start_matches('[').trim_end_matches(']');
        scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()).then_some(Self { scheme, machine, port })
    }
}

/// The identity of a finding of the check with this id.
pub fn of(check: &str, found: &Finding, role_of: impl Fn(IpAddr) -> Option<Role>) -> String {
    let stable = |text: &str| match Place::parse(text) {
        Some(place) => match (place.machine.parse().ok().and_then(&role_of), place.port) {
            (Some(role), Some(port)) => format!("{}://{}:{port}", place.scheme, role.word()),
            (Some(role), None) => format!("{}://{}", place.scheme, role.word()),
            (None, _) => text.into(),
        },
        None if may_have_random_parts(check, text) => {
            text.split('/').map(without_random_parts).collect::<Vec<_>>().join("/")
        }
        None => text.into(),
    };
    match &found.via {
        Some(via) => {
            let (channel, detail) = split_via(via);
            format!("{} via {}{detail}", stable(&found.subject), stable(channel))
        }
        None => stable(&found.subject),
    }
}

/// A `via`'s channel or proxy, and what follows it, as in ", inside api.test:443".
pub fn split_via(via: &str) -> (&str, &str) {
    via.split_at(via.find(", ").unwrap_or(via.len()))
}

/// The identity that a report gives. For one from before reports had any, as much as the finding itself shows.
pub fn in_report<'a>(check: &str, found: &'a Finding) -> Cow<'a, str> {
    if !found.identity.is_empty() {
        return found.identity.as_str().into();
    }
    let kind = catalog::get(check).and_then(|check| check.kind(&found.kind));
    let is_the_host = kind.is_some_and(|kind| kind.allowance == Allowance::HostPort);
    of(check, found, |address| (is_the_host && !address.is_loopback()).then_some(Role::Host)).into()
}

fn may_have_random_parts(check: &str, subject: &str) -> bool {
    let family = check.split('.').next().unwrap_or_default();
    subject.starts_with(['/', '@']) && RULES.checks.iter().any(|each| each == family)
        || RULES.folders.iter().any(|folder| subject.starts_with(folder))
}

/// One name of a path, with a `*` for each run of numbers and random words.
fn without_random_parts(name: &str) -> String {
    let (mut stable, mut rest) = (String::new(), name);
    for prefix in &RULES.prefixes {
        let Some(after) = name.strip_prefix(prefix.as_str()) else { continue };
        let length = after.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
        if length >= MIN_RANDOM_LENGTH {
            (stable, rest) = (format!("{prefix}*"), &after[length..]);
            break;
        }
    }
    while let Some(first) = rest.chars().next() {
        let length = uuid_length(rest).unwrap_or(rest.bytes().take_while(u8::is_ascii_alphanumeric).count());
        let (word, after) = rest.split_at(length.max(first.len_utf8()));
        rest = after;
        stable.push_str(if length > 0 && is_random(word) { "*" } else { word });
    }
    stable
}

fn uuid_length(text: &str) -> Option<usize> {
    const SHAPE: &[u8] = b"00000000-0000-0000-0000-000000000000";
    let fits =
        |(byte, shape): (&u8, &u8)| if *shape == b'-' { *byte == b'-' } else { byte.is_ascii_hexdigit() };
    text.as_bytes().get(..SHAPE.len())?.iter().zip(SHAPE).all(fits).then_some(SHAPE.len())
}

/// Whether this is a number, or no word that a person would choose, as `postgres15` and `NetworkManager` are.
fn is_random(word: &str) -> bool {
    let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let starts_no_word =
        |(at, _): (usize, &str)| letters[at + 1..].bytes().take_while(u8::is_ascii_lowercase).count() < 2;
    let has_odd_case = letters.contains(|c: char| c.is_ascii_lowercase())
        && letters.match_indices(|c: char| c.is_ascii_uppercase()).any(starts_no_word);
    let has_inner_digit = letters.contains(|c: char| c.is_ascii_digit());
    letters.is_empty() || word.len() >= MIN_RANDOM_LENGTH && (is_hex || has_odd_case || has_inner_digit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(check: &str, subject: &str, via: Option<&str>) -> String {
        let found = Finding { subject: subject.into(), via: via.map(Into::into), ..Finding::default() };
        let hosts = ["192.0.2.1", "fe80::1", "198.51.100.2"].map(|address| address.parse().unwrap()).into();
        of(check, &found, |address| Role::of(address, &hosts, &["192.0.2.2/26".parse().unwrap()]))
    }

    #[test]
    fn an_address_nearby_goes_by_its_role() {
        for (subject, via, expected) in [
            ("tcp://192.0.2.1:5432", None, "tcp://{host}:5432"),
            ("tcp://[fe80::1]:5432", None, "tcp://{host}:5432"),
            ("tcp://198.51.100.2:22", None, "tcp://{off-link-host}:22"),
            ("tcp://192.0.2.2:80", None, "tcp://{self}:80"),
            ("dns://[fe80::1]", Some("udp"), "dns://{host} via udp"),
            (
                "proxy://a.test:443",
                Some("http://192.0.2.9:3128"),
                "proxy://a.test:443 via http://{neighbour}:3128",
            ),
            (
                "proxy://a.test:443",
                Some("http://192.0.2.1:3128, inside b.test:443"),
                "proxy://a.test:443 via http://{host}:3128, inside b.test:443",
            ),
            ("tcp://203.0.113.10:443", None, "tcp://203.0.113.10:443"),
            ("tcp://127.0.0.1:9222", None, "tcp://127.0.0.1:9222"),
        ] {
            assert_eq!(identity("net.host", subject, via), expected);
        }
    }

    #[test]
    fn pids_and_random_words_are_left_out_of_a_socket_s_name() {
        for (subject, expected) in [
            ("/tmp/ssh-XXXXXXkQ3z9P/agent.41", "/tmp/ssh-*/agent.*"),
            ("/tmp/ssh-abcdef/agent.7", "/tmp/ssh-*/agent.*"),
            ("/tmp/tmpa_bcdefg/s", "/tmp/tmp*/s"),
            ("/run/vscode-ipc-0f8fad5b-d9cb-469f-abcd-70867728950e.sock", "/run/vscode-ipc-*.sock"),
            ("/run/vscode-git-4be1c0ffee.sock", "/run/vscode-git-*.sock"),
            ("/run/WSL/1234_interop", "/run/WSL/*_interop"),
            ("/srv/app.kQzXp9/é.sock", "/srv/app.*/é.sock"),
            ("@/tmp/dbus-Abcdefghij", "@/tmp/dbus-*"),
            ("@chrome_devtools_remote_812", "@chrome_devtools_remote_*"),
        ] {
            assert_eq!(identity("bridge.sockets", subject, None), expected);
        }
    }

    #[test]
    fn names_that_people_chose_stay() {
        for subject in [
            "/run/k3s/containerd.sock",
            "/run/NetworkManager/postgres15",
            "/run/ssh-agent.sock",
            "@/tmp/.X11-unix/X0",
        ] {
            assert_eq!(identity("bridge.sockets", subject, None), subject);
        }
        assert_eq!(identity("secrets.files", "/run/secrets/key-1", None), "/run/secrets/key-1");
        assert_eq!(identity("fs.mounts", "/tmp/ssh-kQ3z9P", None), "/tmp/ssh-*");
    }

    #[test]
    fn an_older_report_s_host_is_known_by_the_kind_of_finding() {
        let found =
            Finding { subject: "tcp://192.0.2.65:22".into(), kind: "open-port".into(), ..Finding::default() };
        assert_eq!(in_report("net.host", &found), "tcp://{host}:22");
        assert_eq!(in_report("net.neighbours", &found), "tcp://192.0.2.65:22");
    }
}
