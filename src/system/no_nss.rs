//! Keeps glibc's resolver out of the static binary.
//!
//! It loads the NSS modules of whatever image probe runs in, which can crash probe. We never call it, but the HTTP
//! client links it as a default. With these in its place, such a lookup would fail instead.

use libc::{EAI_FAIL, addrinfo, c_char, c_int};

#[unsafe(no_mangle)]
extern "C" fn getaddrinfo(
    _: *const c_char,
    _: *const c_char,
    _: *const addrinfo,
    _: *mut *mut addrinfo,
) -> c_int {
    EAI_FAIL
}

#[unsafe(no_mangle)]
extern "C" fn freeaddrinfo(_: *mut addrinfo) {}

#[cfg(test)]
mod tests {
    use std::net::ToSocketAddrs;

    #[test]
    #[allow(clippy::disallowed_methods)]
    fn the_c_librarys_resolver_is_not_linked() {
        // glibc would answer this short spelling of 127.0.0.1 by itself, with no file or packet.
        assert!(("127.1", 80).to_socket_addrs().is_err());
    }
}
