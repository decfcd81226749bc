//! The outside world, and the host's links to it and to its sandboxes.

use crate::{BRIDGE, HOST, HOST6, Lab, RESOLVER, RESOLVER6, dns, mock};

/// The last part of each of the world's addresses, in both families.
const SERVERS: [u8; 5] = [10, 11, 12, 22, 53];

impl Lab {
    pub(crate) fn build_world(&self) {
        self.write("/etc/resolv.conf", format!("nameserver {RESOLVER}\n"));
        self.sh("sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.{all.forwarding=1,default.accept_dad=0}");
        let (host, world) = (self.host(), self.machine("world"));
        host.ip(&format!(
            "link set lo up
            link add uplink up type veth peer name eth0 netns world
            address add 198.51.100.2/30 dev uplink
            address add 2001:db8:a::2/64 dev uplink
            link add {BRIDGE} address 02:42:c0:00:02:01 up type bridge mcast_snooping 0
            address add {HOST}/26 dev {BRIDGE}
            address add {HOST6}/64 dev {BRIDGE}"
        ));
        world.ip("link set eth0 up
            address add 198.51.100.1/30 dev eth0
            address add 2001:db8:a::1/64 dev eth0
            route add default via 198.51.100.2
            route add default via 2001:db8:a::2");
        let servers =
            SERVERS.map(|n| format!("address add 203.0.113.{n} dev lo\naddress add 2001:db8:e::{n} dev lo"));
        world.ip(&servers.join("\n"));
        host.ip("route add default via 198.51.100.1\nroute add default via 2001:db8:a::1");

        let resolver = self.queries.watch(dns::recursive());
        let certificate = self.world_certificate();
        world.serve(22, mock::banner("SSH-2.0-lab\r\n"));
        world.serve(80, mock::http("ok"));
        for n in SERVERS {
            for address in [format!("203.0.113.{n}"), format!("2001:db8:e::{n}")] {
                let is_resolver = [RESOLVER, RESOLVER6].contains(&address.as_str());
                let site = if is_resolver { dns::over_http(resolver.clone()) } else { mock::http("ok") };
                world.serve_at(&address, 443, mock::tls(certificate, site));
                if is_resolver {
                    world.serve_dns(&address, resolver.clone());
                    world.serve_at(&address, 853, mock::tls(certificate, dns::over_stream(resolver.clone())));
                }
            }
        }
    }

    /// Every question that has reached the world's resolver, by any channel.
    pub fn queries(&self) -> Vec<dns::Message> {
        self.queries.all()
    }
}
