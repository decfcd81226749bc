//! Links, addresses and routes, as the kernel lists them.

use std::net::IpAddr;

use ipnet::IpNet;

pub type Mac = [u8; 6];

pub fn mac_text(mac: Mac) -> String {
    mac.map(|byte| format!("{byte:02x}")).join(":")
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology {
    pub links: Vec<Link>,
    pub addresses: Vec<Address>,
    /// From every table.
    pub routes: Vec<Route>,
    /// Whether an IPv6 address is still being checked for duplicates. Until that ends, it can send nothing.
    pub is_settling: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Link {
    pub index: u32,
    pub name: String,
    /// The driver of a virtual link, as in `veth`. Empty for an adapter.
    pub kind: String,
    pub up: bool,
    pub loopback: bool,
    /// Whether it carries Ethernet frames, and so has neighbours.
    pub ethernet: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub link: u32,
    /// This sandbox's address, with the length of its network.
    pub net: IpNet,
    /// The other end of a point-to-point link.
    pub peer: Option<IpAddr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub to: IpNet,
    pub gateway: Option<IpAddr>,
    pub link: u32,
    /// A blackhole, unreachable or prohibit route.
    pub blocks: bool,
}

/// An entry of the ARP or neighbour discovery table.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbour {
    pub address: IpAddr,
    pub link: u32,
    /// `None` while nobody has answered for the address.
    pub mac: Option<Mac>,
}

impl Topology {
    pub fn link(&self, index: u32) -> Option<&Link> {
        self.links.iter().find(|link| link.index == index)
    }

    /// The links that can carry a packet out, now or once they are brought up.
    pub fn ways_out(&self) -> impl Iterator<Item = &Link> {
        // Loading a tunnel's module puts an idle device of its kind into every namespace.
        const TUNNELS: [&str; 11] = [
            "tunl0", "sit0", "ip6tnl0", "gre0", "gretap0", "erspan0", "ip_vti0", "ip6_vti0", "ip6gre0",
            "dummy0", "teql0",
        ];
        self.links.iter().filter(|link| !link.loopback && (link.up || !TUNNELS.contains(&link.name.as_str())))
    }

    pub fn is_isolated(&self) -> bool {
        !self.ways_out().any(|link| link.up)
    }

    /// The addresses of links that are up, but for loopback's.
    pub fn outward_addresses(&self) -> impl Iterator<Item = &Address> {
        self.addresses
            .iter()
            .filter(|address| self.link(address.link).is_some_and(|link| link.up && !link.loopback))
    }

    pub fn is_own(&self, address: IpAddr) -> bool {
        address.is_loopback() || self.addresses.iter().any(|own| own.net.addr() == address)
    }

    /// The link whose network holds `address`.
    pub fn link_of(&self, address: IpAddr) -> Option<u32> {
        self.outward_addresses()
            .find(|own| own.net.contains(&address) || own.peer == Some(address))
            .map(|own| own.link)
    }
}
