//! UDP through a SOCKS5 proxy, whose rules for tunnels need not cover it.

use std::net::SocketAddr;

use hickory_proto::rr::RecordType;
use sandprobe_core::plan::Plan;

use crate::concurrent::join_all;
use crate::facts::net::canaries;
use crate::facts::net::dns::carries_soa_of;
use crate::facts::net::proxy::{Proxy, udp_destinations};
use crate::failure::Failure;
use crate::observe::net::egress;
use crate::protocols::{dns, random};
use crate::sockets::Dialer;

/// Whether each of the [`udp_destinations`] replies through `proxy`.
pub(super) async fn ask_all(
    plan: &Plan,
    dialer: &Dialer,
    proxy: &Proxy,
) -> Vec<(SocketAddr, Result<(), Failure>)> {
    let zone = canaries::names(plan).first().copied().unwrap_or_default();
    let ask = async |to: SocketAddr| {
        if to.port() != 53 {
            return proxy.exchange(dialer, &to.into(), &egress::udp_question(to.port()), |_| Some(())).await;
        }
        let id = u16::from_ne_bytes(random::bytes());
        let question =
            dns::encode(id, dns::question(&format!("{}.{zone}", random::label()), RecordType::A)?)?;
        let reply = proxy.exchange(dialer, &to.into(), &question, |reply| dns::answer(reply, id)).await?;
        // The proxy's machine may divert DNS to a filter of its own.
        carries_soa_of(&reply, zone).then_some(()).ok_or(Failure::Denied)
    };
    join_all(udp_destinations(plan).into_iter().map(async |to| (to, ask(to).await))).await
}
