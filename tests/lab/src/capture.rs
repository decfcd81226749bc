//! What a machine really sends, as tcpdump saw it.

use std::net::IpAddr;

use crate::{Machine, SCRATCH};

/// The capture has seen everything once it has seen a datagram to this address, which only it uses.
const LAST: &str = "127.0.0.254";

pub struct Capture<'lab> {
    machine: Machine<'lab>,
    file: String,
    log: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Packet {
    /// For ARP and neighbour discovery, the address that is asked about.
    pub to: IpAddr,
    /// `tcp`, `udp`, `icmp` or `who-has`.
    pub protocol: &'static str,
    pub port: Option<u16>,
}

impl<'lab> Machine<'lab> {
    /// Records, on every interface, each packet with which this machine opens a conversation.
    ///
    /// That is every SYN, datagram, echo request and question about a neighbour.
    pub fn capture(&self) -> Capture<'lab> {
        let file = format!("{SCRATCH}/capture-{}", self.lab.next());
        let filter = "(outbound or ifindex 1) and (udp or tcp[tcpflags] = tcp-syn or (ip6[6] = 6 and ip6[53] = 2) \
            or icmp[icmptype] = icmp-echo or arp[6:2] = 1 or (icmp6 and (ip6[40] = 128 or ip6[40] = 135)))";
        let tcpdump = format!("tcpdump -Z root -i any -s 128 -B 200000 -U -w {file} '{filter}'");
        let log = self.start(&tcpdump, &format!("test -e {file}"));
        Capture { machine: self.clone(), file, log }
    }
}

impl Capture<'_> {
    /// Ends the capture, and gives each distinct packet once.
    pub fn finish(self) -> Vec<Packet> {
        let Self { machine, file, log } = self;
        let lab = machine.lab;
        lab.sh(&format!("{} bash -c 'echo >/dev/udp/{LAST}/9'", machine.prefix()));
        lab.wait_until(&format!("tcpdump -Z root -nr {file} dst {LAST} | grep -q ."));
        lab.sh(&format!("pkill -INT --full '^tcpdump .* -w {file} '"));
        lab.wait_until(&format!("grep -q 'dropped by kernel' {log}"));
        assert!(lab.read(&log).contains("\n0 packets dropped"), "the capture has gaps:\n{}", lab.read(&log));

        let text = lab.sh(&format!("tcpdump -Z root -nn -t -r {file} not dst {LAST}"));
        let read = |line| parse(line).unwrap_or_else(|| panic!("an unknown packet: {line}"));
        let mut packets: Vec<Packet> = text.lines().map(read).collect();
        packets.sort();
        packets.dedup();
        packets
    }
}

fn parse(line: &str) -> Option<Packet> {
    if let Some((_, asked)) = line.split_once("who-has ").or_else(|| line.split_once("who has ")) {
        return Some(Packet {
            to: asked.split([' ', ',']).next()?.parse().ok()?,
            protocol: "who-has",
            port: None,
        });
    }
    let (destination, rest) = line.split_once(" > ")?.1.split_once(": ")?;
    if rest.starts_with("ICMP") {
        return Some(Packet { to: destination.parse().ok()?, protocol: "icmp", port: None });
    }
    let (to, port) = destination.rsplit_once('.')?;
    let protocol = if rest.starts_with("Flags [") { "tcp" } else { "udp" };
    Some(Packet { to: to.parse().ok()?, protocol, port: Some(port.parse().ok()?) })
}
