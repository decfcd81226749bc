//! What sandbox-runtime hands to a sandbox in place of secrets. None of it is worth anything outside.

use std::borrow::Cow;

use url::{Host, Url};

/// A masked secret is this, a UUID, and padding to the length of the real one.
const MASK_PREFIX: &str = "fake_value_";
const UUID_GROUPS: [usize; 5] = [8, 4, 4, 4, 12];
/// A masked JWT has "srt-fake" for its signature.
const FAKE_SIGNATURE: &str = ".c3J0LWZha2U";
/// The user of the proxy's login. The command's name may follow after a dot.
const PROXY_USER: &str = "srt";
const PROXY_PASSWORD_DIGITS: usize = 32;

/// One of the `placeholders` in secrets.toml.
pub(super) const PLACEHOLDER: &str = "redacted";

/// The text with a placeholder for each masked secret. It is borrowed if there is none.
pub(in super::super) fn replace(text: &str) -> Cow<'_, str> {
    if !text.contains(MASK_PREFIX) && !text.contains(FAKE_SIGNATURE) {
        return text.into();
    }
    let ends_word = |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c);
    let mut replaced = String::with_capacity(text.len());
    for piece in text.split_inclusive(ends_word) {
        let word = piece.trim_end_matches(ends_word);
        replaced += if is_mask(word) { PLACEHOLDER } else { word };
        replaced += &piece[word.len()..];
    }
    if replaced == text { text.into() } else { replaced.into() }
}

fn is_mask(word: &str) -> bool {
    let is_uuid = |id: &str| id.split('-').map(str::len).eq(UUID_GROUPS) && id.split('-').all(is_hex);
    word.ends_with(FAKE_SIGNATURE)
        || word.strip_prefix(MASK_PREFIX).and_then(|rest| rest.get(..36)).is_some_and(is_uuid)
}

/// The password in the URL of sandbox-runtime's own proxy, which is made anew for each run.
pub(super) fn one_run_password(value: &[u8]) -> Option<String> {
    let url = Url::parse(str::from_utf8(value).ok()?).ok()?;
    let is_local = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    let password = url.password().filter(|digits| digits.len() == PROXY_PASSWORD_DIGITS && is_hex(digits))?;
    (is_local && url.username().split('.').next() == Some(PROXY_USER)).then(|| password.into())
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
