//! The client's side of an HTTP, SOCKS5 or reverse proxy.
