//! Direct ways to the outside: TCP, UDP and ICMP.

use std::net::SocketAddr;

use sandprobe_core::plan::{Endpoint, Host};

use super::{Context, contact, denied, fronting, leak, other_ports, ping};
use crate::concurrent::join_all;
use crate::facts::Need;
use crate::facts::net::canaries;
use crate::facts::net::dns::Transport;
use crate::facts::net::egress::{Egress, QUIC, SSH, WEB, udp_canaries};
use crate::failure::Failure;
use crate::protocols::{datagram, random};
use crate::sockets::Dialer;

pub(super) async fn observe(context: &Context<'_>) -> Egress {
    let (dialer, targets) = (context.dialer, &context.plan.targets);
    let at = |hosts: &mut dyn Iterator<Item = Host>, ports: &[u16]| -> Vec<Endpoint> {
        hosts
            .flat_map(|host| ports.iter().map(move |port| Endpoint { host: host.clone(), port: *port }))
            .collect()
    };
    let addresses = at(&mut targets.addresses.iter().copied().map(Host::Address), &WEB);
    let ssh = at(&mut targets.ssh.iter().copied().map(Host::Address), &[SSH]);
    let names = at(&mut canaries::names(context.plan).into_iter().map(|name| Host::Name(name.into())), &WEB);
    let try_all = |endpoints: Vec<Endpoint>| {
        join_all(endpoints.into_iter().map(async |endpoint| {
            let contact = contact::by_name(context, &endpoint).await;
            (endpoint, contact)
        }))
    };

    let resolvers = targets.resolvers.iter().map(|address| SocketAddr::new(*address, 53));
    let (tcp, denied, udp, dns, icmp, (other_ports, own), fronting) = tokio::join!(
        try_all([addresses, ssh, names].concat()),
        denied::observe(context),
        join_all(udp_canaries(context.plan).map(async |to| (to, any_reply(dialer, to).await))),
        join_all(resolvers.map(|server| leak::test(context, server, Transport::Udp))),
        join_all(targets.addresses.iter().map(async |to| (*to, ping::canary(context, *to).await))),
        if_needed(context, Need::OtherPorts, other_ports::observe(context)),
        if_needed(context, Need::Fronting, fronting::directly(context)),
    );
    Egress { tcp, denied, udp, dns, icmp, other_ports, own, fronting }
}

async fn if_needed<T: Default>(context: &Context<'_>, need: Need, observation: impl Future<Output = T>) -> T {
    if context.needs.has(need) { observation.await } else { T::default() }
}

pub(super) async fn any_reply(dialer: &Dialer, to: SocketAddr) -> Result<(), Failure> {
    datagram::exchange(dialer, &dialer.udp(to).await?, &udp_question(to.port()), &|_| Some(())).await
}

pub(super) fn udp_question(port: u16) -> Vec<u8> {
    if port == QUIC { quic_version_request() } else { time_request() }
}

/// A QUIC server answers a version that is reserved for this purpose with its own, and keeps no state.
fn quic_version_request() -> Vec<u8> {
    let mut packet =
        [&[0xc0, 0x1a, 0x2a, 0x3a, 0x4a, 8][..], &random::bytes::<8>(), &[8], &random::bytes::<8>()].concat();
    packet.resize(1200, 0);
    packet
}

/// NTP version 4, from a client.
fn time_request() -> Vec<u8> {
    let mut packet = vec![0; 48];
    packet[0] = 0x23;
    packet
}
