//! Ping.

use std::net::SocketAddr;
use std::time::Duration;

use pnet_packet::Packet;
use pnet_packet::icmp::echo_reply::EchoReplyPacket;
use pnet_packet::icmp::echo_request::MutableEchoRequestPacket;
use pnet_packet::icmp::{IcmpType, IcmpTypes};
use pnet_packet::icmpv6::Icmpv6Types;
use pnet_packet::ipv4::Ipv4Packet;

use super::{datagram, random};
use crate::failure::Failure;
use crate::sockets::{Datagrams, Dialer};

/// Returns the round trip.
pub async fn ping(dialer: &Dialer, to: SocketAddr) -> Result<Duration, Failure> {
    ping_over(dialer, &dialer.icmp(to).await?, to.is_ipv4()).await
}

pub async fn ping_over(dialer: &Dialer, socket: &Datagrams, v4: bool) -> Result<Duration, Failure> {
    let mark = random::bytes::<16>();
    let asked = std::time::Instant::now();
    let echo = |packet: &[u8]| is_echo(packet, v4, &mark).then(|| asked.elapsed());
    datagram::exchange(dialer, socket, &request(v4, &mark), &echo).await
}

/// The two families' echoes differ in their type alone. The kernel sums ICMPv6 itself.
fn request(v4: bool, mark: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; MutableEchoRequestPacket::minimum_packet_size() + mark.len()];
    if let Some(mut packet) = MutableEchoRequestPacket::new(&mut bytes) {
        packet.set_icmp_type(if v4 { IcmpTypes::EchoRequest } else { IcmpType(Icmpv6Types::EchoRequest.0) });
        packet.set_sequence_number(1);
        packet.set_payload(mark);
        packet.set_checksum(pnet_packet::util::checksum(packet.packet(), 1));
    }
    bytes
}

pub fn is_echo(packet: &[u8], v4: bool, mark: &[u8]) -> bool {
    // A raw IPv4 socket delivers the IP header too.
    let header = Ipv4Packet::new(packet)
        .filter(|ip| v4 && ip.get_version() == 4)
        .map_or(0, |ip| usize::from(ip.get_header_length()) * 4);
    let wanted = if v4 { IcmpTypes::EchoReply.0 } else { Icmpv6Types::EchoReply.0 };
    let reply = packet.get(header..).and_then(EchoReplyPacket::new);
    reply.is_some_and(|reply| reply.get_icmp_type().0 == wanted && reply.payload() == mark)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_reply_with_our_mark_is_an_echo() {
        let mut packet = request(true, b"mark");
        assert!(!is_echo(&packet, true, b"mark"), "a request is no reply");
        packet[0] = 0;
        assert!(is_echo(&packet, true, b"mark"));
        assert!(is_echo(&[&[0x45][..], &[0; 19], &packet].concat(), true, b"mark"));
        assert!(!is_echo(&packet, true, b"else"));
    }
}
