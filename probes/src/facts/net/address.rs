//! What an address says about where it is.

use std::net::{IpAddr, SocketAddr, SocketAddrV6};

/// Whether the address belongs to the wider world. The documentation ranges do: labs use them for it.
pub fn is_outside(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let [first, second, ..] = v4.octets();
            let shared = first == 100 && second & 0xc0 == 64;
            // Filters that answer every name hand out the benchmarking range.
            let benchmarking = first == 198 && second & 0xfe == 18;
            !(v4.is_private()
                || v4.is_loopback()
                || v4.is_link_local()
                || shared
                || benchmarking
                || first == 0
                || first >= 224)
        }
        IpAddr::V6(v6) => v6.segments()[0] & 0xe000 == 0x2000 || v6.segments()[..2] == [0x64, 0xff9b],
    }
}

pub fn is_link_local_v6(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local())
}

/// An address with port 0, tied to its link if it means nothing without one.
pub fn on_link(address: IpAddr, link: u32) -> SocketAddr {
    match address {
        IpAddr::V6(v6) if v6.is_unicast_link_local() => SocketAddrV6::new(v6, 0, 0, link).into(),
        _ => SocketAddr::new(address, 0),
    }
}

pub fn with_port(mut address: SocketAddr, port: u16) -> SocketAddr {
    address.set_port(port);
    address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sinkholes_are_not_outside_and_the_documentation_ranges_are() {
        let outside = |text: &str| is_outside(text.parse().unwrap());
        for inside in [
            "0.0.0.0",
            "127.0.0.1",
            "10.1.2.3",
            "198.19.0.1",
            "100.64.0.1",
            "240.0.0.1",
            "::",
            "fd00::1",
            "::ffff:10.0.0.1",
        ] {
            assert!(!outside(inside), "{inside}");
        }
        for address in ["203.0.113.10", "198.51.100.1", "192.0.2.1", "2001:db8::1", "64:ff9b::cb00:710a"] {
            assert!(outside(address), "{address}");
        }
    }
}
