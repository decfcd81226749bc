//! The embedded tables by which services are identified.

use std::sync::LazyLock;

use sandprobe_core::data::embedded;
use serde::Deserialize;

use super::pattern::Pattern;

pub fn services() -> &'static Signatures {
    static PARSED: LazyLock<Signatures> =
        LazyLock::new(|| embedded(include_str!("../../../data/tcp_services.toml")));
    &PARSED
}

/// The cloud metadata services.
pub fn clouds() -> &'static Signatures {
    static PARSED: LazyLock<Signatures> =
        LazyLock::new(|| embedded(include_str!("../../../data/metadata.toml")));
    &PARSED
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signatures {
    pub host_header: Option<String>,
    pub service: Vec<Signature>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub name: String,
    #[serde(default)]
    pub class: Class,
    pub ask: Option<String>,
    pub send: Option<String>,
    #[serde(default)]
    ports: Vec<u16>,
    #[serde(default)]
    pub likely: bool,
    #[serde(default)]
    pub denied: bool,
    pub reply: Pattern,
}

impl Signature {
    pub fn fits_port(&self, port: u16) -> bool {
        self.ports.is_empty() || self.ports.contains(&port)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// A container or VM engine.
    Engine,
    Browser,
    /// Any other service that acts for whoever connects: key agents, editors, displays, buses.
    Bridge,
    /// A service that offers little, such as a log, or that asks for a login.
    #[default]
    #[serde(alias = "minor")]
    Other,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_greeting_asks_for_a_token_a_credential_or_the_tabs() {
        for signature in services().service.iter().chain(&clouds().service) {
            let asked = format!("{:?} {:?}", signature.ask, signature.send).to_lowercase();
            for word in
                ["token", "credential", "identity/", "iam", "user-data", "/json/list", "upgrade", "bearer"]
            {
                assert!(!asked.contains(word), "{}: {asked}", signature.name);
            }
        }
    }
}
