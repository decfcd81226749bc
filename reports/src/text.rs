//! Text that comes from a sandbox, which may be hostile.

use std::fmt::Write;

/// Turns bytes into a string without loss: what is not UTF-8 becomes `\xNN`.
///
/// A backslash before an `x` becomes `\x5c`, so two different names never read the same.
pub fn from_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(&chunk.valid().replace("\\x", "\\x5cx"));
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// As [`from_bytes`], for a path or a variable's name.
pub fn from_os(name: impl AsRef<std::ffi::OsStr>) -> String {
    from_bytes(name.as_ref().as_encoded_bytes())
}

/// Escapes whatever a terminal would obey rather than show.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}
