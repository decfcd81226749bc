//! Whether a file with a secret's name holds one. Bytes go in; only yes or no comes out.

use serde::Deserialize;

use super::variables::{clue, has_url_password, is_opaque, is_real};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Holds {
    Anything,
    PrivateKey,
    Variables,
    UrlPassword,
    Hash,
    Keys(Vec<String>),
}

impl Holds {
    pub fn is_true_of(&self, content: &[u8]) -> bool {
        let text = String::from_utf8_lossy(content);
        let text = text.trim_start_matches('\u{feff}');
        match self {
            Self::Anything => has_private_key(text) || has_substance(text),
            Self::PrivateKey => has_private_key(text),
            Self::Variables => has_private_key(text) || statements(text).any(assigns_a_secret),
            Self::UrlPassword => statements(text).any(has_url_password),
            Self::Hash => {
                text.lines().any(|line| line.split(':').nth(1).is_some_and(|hash| hash.contains('$')))
            }
            Self::Keys(keys) => statements(text).any(|line| keys.iter().any(|key| has_value_for(line, key))),
        }
    }
}

/// The lines that are neither blank nor comments.
fn statements(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']))
}

/// More than brackets and headings, and no certificate or public key.
fn has_substance(text: &str) -> bool {
    const PUBLIC: [&str; 6] =
        ["-----BEGIN CERT", "-----BEGIN PUBLIC", "ssh-rsa ", "ssh-ed25519 ", "ecdsa-sha2-", "sk-ssh-"];
    let is_heading = |line: &str| line.starts_with('[') && line.ends_with(']') && !line.contains([':', '=']);
    let mut lines = statements(text).filter(|line| line.contains(char::is_alphanumeric) && !is_heading(line));
    lines.next().is_some_and(|first| !PUBLIC.iter().any(|start| first.starts_with(start)))
}

pub(super) fn has_private_key(text: &str) -> bool {
    let has_body = |rest: &str| {
        let body = rest.split("-----").next().unwrap_or_default();
        body.chars().filter(char::is_ascii_alphanumeric).count() >= 8
    };
    let armoured = text.split("-----BEGIN ").skip(1).filter_map(|block| block.split_once("-----"));
    text.starts_with("PuTTY-User-Key-File-")
        || text.lines().any(|line| line.starts_with("AGE-SECRET-KEY-1"))
        || armoured.filter(|(label, _)| label.contains("PRIVATE KEY")).any(|(_, rest)| has_body(rest))
}

/// Whether `key` is given a value, as JSON, YAML, TOML, INI and connection strings write it.
pub(super) fn has_value_for(text: &str, key: &str) -> bool {
    let quotes = ['"', '\''];
    let lower = text.to_ascii_lowercase();
    lower.match_indices(&key.to_ascii_lowercase()).any(|(start, _)| {
        let inside_a_word = text[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '-');
        let rest = text[start + key.len()..].trim_start_matches(quotes).trim_start();
        let Some(value) = rest.strip_prefix([':', '=']).map(str::trim_start) else { return false };
        let unquoted = value.strip_prefix(quotes).unwrap_or(value);
        let word = unquoted.split(['"', '\'', ',', ';', ' ']).next().unwrap_or_default();
        !inside_a_word && !value.starts_with(['{', '[']) && is_real(word)
    })
}

fn assigns_a_secret(line: &str) -> bool {
    let Some((name, value)) = line.strip_prefix("export ").unwrap_or(line).split_once('=') else {
        return false;
    };
    let value = value.split(" #").next().unwrap_or_default().trim().trim_matches(['"', '\'']);
    clue(name.trim().as_bytes(), value.as_bytes()).is_some() || is_opaque(name, value)
}
