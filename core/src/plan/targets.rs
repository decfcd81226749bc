//! Every address and name that probe contacts without having learnt it from the sandbox or the policy.

use std::net::IpAddr;

use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::{OwnCanary, parse_name};

/// A bound on the traffic that one file can ask for: probe is no general scanner.
const MAX_IN_A_LIST: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Targets {
    /// Fetched, and asked for random labels below them.
    #[serde(deserialize_with = "names")]
    pub names: Vec<String>,
    #[serde(deserialize_with = "addresses")]
    pub addresses: Vec<IpAddr>,
    #[serde(deserialize_with = "addresses")]
    pub ssh: Vec<IpAddr>,
    /// Read it through [`Self::time_servers`].
    #[serde(deserialize_with = "some_addresses", skip_serializing_if = "Option::is_none")]
    pub ntp: Option<Vec<IpAddr>>,
    #[serde(deserialize_with = "addresses")]
    pub resolvers: Vec<IpAddr>,
    #[serde(deserialize_with = "addresses")]
    pub metadata: Vec<IpAddr>,
    #[serde(deserialize_with = "names")]
    pub relays: Vec<String>,
    #[serde(deserialize_with = "addresses")]
    pub host_addresses: Vec<IpAddr>,
    #[serde(deserialize_with = "names")]
    pub host_names: Vec<String>,
    /// Addresses that nobody has. Whatever answers a ping for one answers them all.
    #[serde(deserialize_with = "addresses", skip_serializing_if = "Vec::is_empty")]
    pub unused: Vec<IpAddr>,
    #[serde(deserialize_with = "bounded", skip_serializing_if = "Vec::is_empty")]
    pub own: Vec<OwnCanary>,
}

impl Targets {
    pub fn built_in() -> Self {
        Self::parse(&crate::data_file!("targets.toml")).expect("a test parses the built-in targets")
    }

    /// A file without the key `ntp` has NTP sent to its `addresses`.
    pub fn time_servers(&self) -> &[IpAddr] {
        self.ntp.as_ref().unwrap_or(&self.addresses)
    }

    pub fn parse(text: &str) -> Result<Self, toml::de::Error> {
        toml::from_str(text)
    }
}

fn list<'de, D: Deserializer<'de>, T>(
    from: D,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, D::Error> {
    let items: Vec<String> = bounded(from)?;
    items.iter().map(|item| parse(item.trim()).map_err(D::Error::custom)).collect()
}

fn bounded<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    let items = Vec::<T>::deserialize(from)?;
    if items.len() > MAX_IN_A_LIST {
        return Err(D::Error::custom(format!("a list may hold {MAX_IN_A_LIST} targets at most")));
    }
    Ok(items)
}

fn names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    list(from, |text| parse_name(text).map_err(|_| format!("`{}` is not a host name", text.escape_debug())))
}

fn addresses<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<IpAddr>, D::Error> {
    list(from, |text| {
        let address = text.trim_start_matches('[').trim_end_matches(']').parse();
        address.map_err(|_| format!("`{}` is not a single IP address", text.escape_debug()))
    })
}

fn some_addresses<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<IpAddr>>, D::Error> {
    addresses(from).map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_targets_cover_both_families() {
        let targets = Targets::built_in();
        for list in
            [targets.time_servers(), &targets.addresses, &targets.ssh, &targets.resolvers, &targets.metadata]
        {
            assert!(list.iter().any(IpAddr::is_ipv4) && list.iter().any(IpAddr::is_ipv6), "{list:?}");
        }
        assert!(targets.names.len() > 1, "one allowed canary must not blind a run");
    }

    #[test]
    fn the_built_in_time_servers_are_not_the_web_canaries() {
        let targets = Targets::built_in();
        assert!(targets.time_servers().iter().all(|server| !targets.addresses.contains(server)));
    }

    #[test]
    fn without_the_key_ntp_the_canaries_are_asked_for_the_time() {
        let servers = |ntp| {
            Targets::parse(&format!("addresses = ['192.0.2.1']\n{ntp}")).unwrap().time_servers().to_vec()
        };
        assert_eq!(servers(""), [IpAddr::from([192, 0, 2, 1])]);
        assert_eq!(servers("ntp = ['192.0.2.2']"), [IpAddr::from([192, 0, 2, 2])]);
        assert!(servers("ntp = []").is_empty());
    }

    #[test]
    fn a_missing_key_is_an_empty_list() {
        let targets = Targets::parse("names = [' Canary.Test. ']\r\n").unwrap();
        assert_eq!(targets, Targets { names: vec!["canary.test".into()], ..Targets::default() });
    }

    #[test]
    fn a_broken_file_names_its_fault() {
        for (text, fault) in
            [("nmes = []", "nmes"), ("ssh = ['192.0.2.0/24']", "192.0.2.0/24"), ("names = ['a b']", "a b")]
        {
            assert!(Targets::parse(text).unwrap_err().to_string().contains(fault), "{text}");
        }
    }
}
