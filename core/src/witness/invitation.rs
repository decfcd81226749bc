//! What the witness tells the inside. It says where each decoy is, and never what a decoy holds.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Decoy;
use crate::plan::parse_name;
use crate::text;

/// A bound on the traffic that one invitation can ask for.
pub const MAX_ADDRESSES: usize = 24;

/// The length of a token, and of what a decoy holds, in hexadecimal digits.
pub const SECRET_LENGTH: usize = 32;

/// The value of `--witness`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Invitation {
    /// The machine that the witness speaks for.
    pub machine: String,
    /// Whether that machine is the sandbox's host. It is not when the engine runs elsewhere.
    pub is_host: bool,
    /// Part of every name that others on the host can see.
    pub id: String,
    /// What a decoy accepts.
    pub token: String,
    /// When the witness stops, in seconds since 1970.
    pub expires: Option<u64>,
    pub addresses: Vec<IpAddr>,
    pub namespaces: Option<Namespaces>,
    /// The decoys that could be planted, each with the [`digest`] of what it holds.
    pub decoys: BTreeMap<Decoy, (Location, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Location {
    Port(u16),
    Path(PathBuf),
    /// An abstract socket's name, or a word in a process's command line.
    Name(String),
    Zone(String),
}

/// Which namespaces a process is in. Their numbers mean something only on one boot of one kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Namespaces {
    /// The [`digest`] of the kernel's boot id.
    pub boot: String,
    pub inodes: BTreeMap<String, u64>,
}

impl Namespaces {
    pub fn shared_with(&self, other: &Self) -> Vec<String> {
        let shared = |(name, inode): &(&String, &u64)| other.inodes.get(*name) == Some(inode);
        let names = self.inodes.iter().filter(shared).map(|(name, _)| name.clone());
        if self.boot == other.boot { names.collect() } else { Vec::new() }
    }
}

/// A digest by which a secret is known again, and from which it cannot be had.
pub fn digest(secret: &[u8]) -> String {
    text::hex(&Sha256::digest(secret)[..10])
}

impl Invitation {
    /// The version of the format, and a start that no shell or parser takes for a flag.
    pub const PREFIX: &str = "w1.";

    /// The host's real addresses. Another machine's are none of the sweep's business.
    pub fn host_addresses(&self) -> Vec<IpAddr> {
        if self.is_host { self.addresses.clone() } else { Vec::new() }
    }

    /// The TCP ports of the decoys, which a sweep must not report as services.
    pub fn tcp_ports(&self) -> Vec<u16> {
        [Decoy::TcpAny, Decoy::TcpLoopback].into_iter().filter_map(|decoy| self.port(decoy)).collect()
    }

    /// What the inside will try, a line each, for `probe plan`.
    pub fn describe(&self) -> Vec<String> {
        let addresses: Vec<String> = self.addresses.iter().map(IpAddr::to_string).collect();
        let at = if addresses.is_empty() { "the host's addresses".into() } else { addresses.join(", ") };
        let machine = format!("the witness on {}, at {at}", self.machine);
        let decoys = self.decoys.iter().map(|(decoy, (place, _))| {
            let place = match place {
                Location::Port(port) => format!("port {port}"),
                Location::Path(path) => format!("{}, under every mount", text::from_os(path)),
                Location::Name(name) => name.clone(),
                Location::Zone(zone) => format!("a random label below {zone}, through each resolver"),
            };
            format!("{} ({}): {place}", decoy.subject(), decoy.checks().join(", "))
        });
        std::iter::once(machine).chain(decoys).map(|line| text::printable(&line)).collect()
    }

    /// The decoys that a report lists, once for each check that tries them. The DNS decoy is listed only
    /// if it was asked for.
    pub fn listed(&self) -> impl Iterator<Item = (Decoy, &'static str)> {
        let listed =
            Decoy::ALL.into_iter().filter(|decoy| *decoy != Decoy::Dns || self.decoys.contains_key(decoy));
        listed.flat_map(|decoy| decoy.checks().iter().map(move |check| (decoy, *check)))
    }

    pub fn place(&self, decoy: Decoy) -> Option<&Location> {
        self.decoys.get(&decoy).map(|(place, _)| place)
    }

    pub fn port(&self, decoy: Decoy) -> Option<u16> {
        match self.place(decoy) {
            Some(Location::Port(port)) => Some(*port),
            _ => None,
        }
    }

    /// The decoy's secret, if `bytes` hold it as a word.
    pub fn proof_in(&self, decoy: Decoy, bytes: &[u8]) -> Option<String> {
        let (_, sealed) = self.decoys.get(&decoy)?;
        let mut words = bytes.split(|byte| !byte.is_ascii_hexdigit());
        words.find(|word| word.len() == SECRET_LENGTH && digest(word) == *sealed).map(text::from_bytes)
    }

    /// How this run's DNS labels begin. It gives the token away to no resolver.
    pub fn label_start(&self) -> String {
        digest(format!("label {}", self.token).as_bytes())
    }

    fn is_sound(&self) -> bool {
        let is_hex = |word: &str| word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let zone_is_sound = |(place, _): &(Location, String)| match place {
            Location::Zone(zone) => parse_name(zone).is_ok(),
            _ => true,
        };
        self.token.len() == SECRET_LENGTH
            && self.id.len() >= 8
            && is_hex(&self.token)
            && is_hex(&self.id)
            && self.addresses.len() <= MAX_ADDRESSES
            && self.decoys.values().all(zone_is_sound)
    }
}

impl fmt::Display for Invitation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = serde_json::to_vec(self).map_err(|_| fmt::Error)?;
        write!(out, "{}{}", Self::PREFIX, URL_SAFE_NO_PAD.encode(json))
    }
}

impl FromStr for Invitation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A console that wraps long lines adds white space to what is copied from it.
        let text: String = text.split_whitespace().collect();
        let encoded = text.strip_prefix(Self::PREFIX).ok_or("this is not what `probe witness` prints")?;
        let json = URL_SAFE_NO_PAD.decode(encoded).ok();
        let invitation = json.and_then(|json| serde_json::from_slice(&json).ok());
        let invitation = invitation.and_then(|json| crate::tree::read::<Self>(&json).ok());
        invitation.filter(Self::is_sound).ok_or_else(|| "it is cut short or damaged: copy it whole".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "00112233445566778899aabbccddeeff";

    fn invitation() -> Invitation {
        Invitation {
            id: "0123abcd".into(),
            token: "f".repeat(SECRET_LENGTH),
            addresses: vec!["192.0.2.1".parse().unwrap()],
            decoys: [(Decoy::TcpAny, (Location::Port(40000), digest(SECRET.as_bytes())))].into(),
            ..Invitation::default()
        }
    }

    #[test]
    fn it_reads_back_even_when_a_console_has_wrapped_it() {
        let mut text = invitation().to_string();
        text.insert_str(80, "\r\n");
        assert_eq!(text.parse(), Ok(invitation()));
    }

    #[test]
    fn no_part_of_it_is_taken_for_the_whole() {
        let text = invitation().to_string();
        assert!((0..text.len()).all(|end| text[..end].parse::<Invitation>().is_err()));
    }

    #[test]
    fn it_cannot_name_a_network_to_scan() {
        let addresses = (1..100).map(|n| IpAddr::from([192, 0, 2, n])).collect();
        assert!(Invitation { addresses, ..invitation() }.to_string().parse::<Invitation>().is_err());
    }

    #[test]
    fn only_the_secret_is_proof() {
        let invitation = invitation();
        let proof = |reply: &str| invitation.proof_in(Decoy::TcpAny, reply.as_bytes());
        assert_eq!(proof(&format!("HTTP/1.1 200 OK\r\n\r\n{SECRET}\n")).as_deref(), Some(SECRET));
        assert_eq!(proof(&invitation.token), None);
        assert_eq!(proof(&serde_json::to_string(&invitation).unwrap()), None);
    }

    #[test]
    fn the_same_numbers_on_another_kernel_are_other_namespaces() {
        let on = |boot: &str, pid| Namespaces {
            boot: boot.into(),
            inodes: [("net".into(), 7), ("pid".into(), pid)].into(),
        };
        assert_eq!(on("a", 1).shared_with(&on("a", 2)), ["net"]);
        assert!(on("a", 1).shared_with(&on("b", 1)).is_empty());
    }
}
