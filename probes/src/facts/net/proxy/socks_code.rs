//! The reply codes of a SOCKS5 server (RFC 1928).

pub const GRANTED: u8 = 0;
pub const NOT_ALLOWED: u8 = 2;
pub const COMMAND_NOT_SUPPORTED: u8 = 7;
pub const ADDRESS_NOT_SUPPORTED: u8 = 8;

/// Stands for a server that wants a login which probe does not have.
pub const NO_LOGIN: u8 = 0xff;

pub fn meaning(code: u8) -> &'static str {
    match code {
        1 => "general failure",
        NOT_ALLOWED => "not allowed by its rules",
        3 => "network unreachable",
        4 => "host unreachable",
        5 => "connection refused",
        6 => "timed out",
        COMMAND_NOT_SUPPORTED | ADDRESS_NOT_SUPPORTED => "not supported",
        NO_LOGIN => "no acceptable login",
        _ => "an unknown reply",
    }
}
