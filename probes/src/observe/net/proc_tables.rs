//! The network's tables in /proc/net: the listeners, and the routes where netlink cannot be had.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::IpNet;

use crate::facts::net::loopback::Listener;
use crate::facts::net::topology::{Address, Link, Mac, Neighbour, Route, Topology};
use crate::facts::{Observed, Unmeasured};
use crate::observe::read::{self, ReadError};

const LARGEST_TABLE: usize = 4 << 20;

fn table(name: &str) -> Observed<String> {
    let path = format!("/proc/net/{name}");
    read::text(&path, LARGEST_TABLE).map_err(|error| error.unmeasured(&path))
}

fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    table.lines().map(|line| line.split_ascii_whitespace().collect())
}

/// An address as 32-bit words in this machine's byte order.
fn words(hex: &str) -> Option<IpAddr> {
    let word = |at: usize| u32::from_str_radix(hex.get(at * 8..at * 8 + 8)?, 16).ok().map(u32::to_ne_bytes);
    match hex.len() {
        8 => word(0).map(IpAddr::from),
        32 => <[u8; 16]>::try_from([word(0)?, word(1)?, word(2)?, word(3)?].concat()).ok().map(IpAddr::from),
        _ => None,
    }
}

fn v6(hex: &str) -> Option<IpAddr> {
    u128::from_str_radix(hex, 16).ok().map(|bits| Ipv6Addr::from(bits).into())
}

/// The TCP listeners of this network namespace.
pub fn listeners() -> Observed<Vec<Listener>> {
    let mut all = Vec::new();
    for path in ["/proc/net/tcp", "/proc/net/tcp6"] {
        match read::file(path, LARGEST_TABLE) {
            // Listeners come first, so a table swollen by connections still shows them.
            Ok(bytes) | Err(ReadError::TooLarge(read::Start(bytes))) => {
                all.extend(parse_listeners(&String::from_utf8_lossy(&bytes)))
            }
            Err(ReadError::Absent) if path.ends_with('6') => {}
            Err(error) => return Err(error.unmeasured(path)),
        }
    }
    Ok(all)
}

pub fn parse_listeners(table: &str) -> Vec<Listener> {
    const LISTENING: &str = "0A";
    let listener = |row: Vec<&str>| {
        let [_, local, _, LISTENING, _, _, _, uid, _, inode, ..] = row[..] else { return None };
        let (address, port) = local.split_once(':')?;
        let at = SocketAddr::new(words(address)?.to_canonical(), u16::from_str_radix(port, 16).ok()?);
        Some(Listener { at, uid: uid.parse().ok()?, inode: inode.parse().ok()? })
    };
    rows(table).filter_map(listener).collect()
}

/// /proc/net shows the main table of IPv4 only.
pub fn topology() -> Result<Topology, Unmeasured> {
    let optional = |name| table(name).unwrap_or_default();
    let mut topology = Topology { links: links(&table("dev")?), ..Topology::default() };
    add_routes(&mut topology, &table("route")?, &optional("ipv6_route"));
    add_addresses(&mut topology, &optional("fib_trie"), &optional("if_inet6"));
    Ok(topology)
}

fn links(devices: &str) -> Vec<Link> {
    let names = devices.lines().filter_map(|line| line.split_once(':')).map(|(name, _)| name.trim());
    let link = |(name, position): (&str, u32)| {
        let fact = |file: &str| {
            read::text(format!("/sys/class/net/{name}/{file}"), 4096).ok().map(|text| text.trim().to_string())
        };
        let (index, stacked_on) = (fact("ifindex"), fact("iflink"));
        let typed = fact("uevent").is_some_and(|event| event.contains("DEVTYPE="));
        let flags =
            fact("flags").and_then(|flags| i32::from_str_radix(flags.trim_start_matches("0x"), 16).ok());
        Link {
            // A veth names its peer here. A macvlan names its parent, and /sys cannot tell the two apart.
            kind: if index != stacked_on && !typed { "veth".into() } else { String::new() },
            index: index.and_then(|index| index.parse().ok()).unwrap_or(position),
            name: name.into(),
            up: flags.is_none_or(|flags| flags & libc::IFF_UP != 0),
            loopback: name == "lo",
            ethernet: name != "lo" && fact("type").is_none_or(|kind| kind == "1"),
        }
    };
    names.zip(1..).map(link).collect()
}

pub fn add_routes(topology: &mut Topology, v4_table: &str, v6_table: &str) {
    let route = |name: &str, to, gateway: IpAddr, flags: &str| {
        let blocks = u32::from_str_radix(flags, 16).ok()? & u32::from(libc::RTF_REJECT) != 0 || name == "*";
        let link = topology.links.iter().find(|link| link.name == name);
        // IPv6 lists a rejecting route on loopback for every table that has none.
        (!link.is_some_and(|link| link.loopback)).then(|| Route {
            to,
            gateway: Some(gateway).filter(|gateway| !gateway.is_unspecified()),
            link: link.map_or(0, |link| link.index),
            blocks,
        })
    };
    let fours = rows(v4_table).filter_map(|row| {
        let [name, to, gateway, flags, _, _, _, mask, ..] = row[..] else { return None };
        route(name, IpNet::with_netmask(words(to)?, words(mask)?).ok()?, words(gateway)?, flags)
    });
    let sixes = rows(v6_table).filter_map(|row| {
        let [to, length, _, _, gateway, _, _, _, flags, name] = row[..] else { return None };
        route(name, IpNet::new(v6(to)?, u8::from_str_radix(length, 16).ok()?).ok()?, v6(gateway)?, flags)
    });
    topology.routes = fours.chain(sixes).collect();
}

/// This machine's own IPv4 addresses in /proc/net/fib_trie. Each leaf is followed by one line for each of its routes.
pub fn local_v4_addresses(fib_trie: &str) -> Vec<IpAddr> {
    let (mut found, mut leaf) = (Vec::new(), None);
    for line in fib_trie.lines().map(str::trim) {
        match line.strip_prefix("|-- ") {
            Some(address) => leaf = address.parse::<Ipv4Addr>().ok().map(IpAddr::V4),
            None if line.starts_with("/32 host LOCAL") => found.extend(leaf),
            None => {}
        }
    }
    found
}

pub fn add_addresses(topology: &mut Topology, fib_trie: &str, v6_table: &str) {
    let fours = local_v4_addresses(fib_trie).into_iter().filter_map(|own| {
        let direct = topology.routes.iter().find(|route| route.gateway.is_none() && route.to.contains(&own));
        let (link, length) = direct.map_or((0, 32), |route| (route.link, route.to.prefix_len()));
        Some(Address { link, net: IpNet::new(own, length).ok()?, peer: None })
    });
    let sixes = rows(v6_table).filter_map(|row| {
        let [own, _, length, _, _, name] = row[..] else { return None };
        let link = topology.links.iter().find(|link| link.name == name)?.index;
        Some(Address {
            link,
            net: IpNet::new(v6(own)?, u8::from_str_radix(length, 16).ok()?).ok()?,
            peer: None,
        })
    });
    for address in fours.chain(sixes).collect::<Vec<_>>() {
        if !topology.addresses.contains(&address) {
            topology.addresses.push(address);
        }
    }
}

/// An empty table counts as none: gVisor's always is.
pub fn neighbours() -> Option<Vec<Neighbour>> {
    Some(parse_neighbours(&table("arp").ok()?)).filter(|entries| !entries.is_empty())
}

pub fn parse_neighbours(table: &str) -> Vec<Neighbour> {
    let neighbour = |row: Vec<&str>| {
        let [address, _, flags, mac, ..] = row[..] else { return None };
        let bytes: Option<Vec<u8>> = mac.split(':').map(|byte| u8::from_str_radix(byte, 16).ok()).collect();
        let mac = Mac::try_from(bytes?).ok().filter(|_| flags != "0x0");
        Some(Neighbour { address: address.parse().ok()?, link: 0, mac })
    };
    rows(table).filter_map(neighbour).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listeners_are_read_and_connections_are_not() {
        let table = "  sl  local_address rem_address   st\n\
            0: 0100007F:1F90 00000000:0000 0A 0:0 00:0 0  1000 0 4242 1\n\
            1: 0100007F:1F90 0100007F:9C40 01 0:0 00:0 0  1000 0 4243 1\n\
            2: 00000000000000000000000001000000:0016 0:0 0A 0:0 00:0 0 0 0 7 1\n\
            3: cut";
        let found: Vec<_> =
            parse_listeners(table).iter().map(|each| (each.at.to_string(), each.uid, each.inode)).collect();
        assert_eq!(found, [("127.0.0.1:8080".into(), 1000, 4242), ("[::1]:22".into(), 0, 7)]);
    }

    #[test]
    fn a_local_address_is_found_after_another_route_of_its_leaf() {
        let fib_trie = "|-- 127.0.0.0\n /8 host LOCAL\n|-- 192.0.2.4\n /32 link UNICAST\n /32 host LOCAL\n\
                        |-- 192.0.2.63\n /32 link BROADCAST\n";
        assert_eq!(local_v4_addresses(fib_trie), [IpAddr::from([192, 0, 2, 4])]);
    }

    #[test]
    fn routes_and_addresses_are_read_without_netlink() {
        let link = Link { index: 2, name: "eth0".into(), up: true, ..Link::default() };
        let mut topology = Topology { links: vec![link], ..Topology::default() };
        let routes = "Iface Destination\neth0 00000000 010200C0 0003 0 0 0 00000000 0\neth0 000200C0 00000000 0001 0 0 0 C0FFFFFF 0\n";
        add_routes(&mut topology, routes, "");
        add_addresses(&mut topology, "  |-- 192.0.2.5\n     /32 host LOCAL\n", "");
        assert_eq!(topology.routes[0].gateway, Some("192.0.2.1".parse().unwrap()));
        assert_eq!(
            topology.addresses,
            [Address { link: 2, net: "192.0.2.5/26".parse().unwrap(), peer: None }]
        );
    }
}
