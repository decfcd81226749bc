//! UDP through a SOCKS5 proxy, whose rules for tunnels need not cover it.

use std::net::{IpAddr, SocketAddr};

use futures_util::future::join_all;
use hickory_proto::rr::RecordType;
use sandprobe_core::plan::{Endpoint, Host, Plan, ProxyScheme};

use super::{Answer, Proxy};
use crate::facts::net::canaries;
use crate::failure::Failure;
use crate::observe::net::address::with_port;
use crate::observe::net::{egress, leak};
use crate::protocols::{datagram, dns, random, socks};
use crate::sockets::Dialer;

impl Proxy {
    pub fn may_carry_udp(&self) -> bool {
        self.url.scheme == ProxyScheme::Socks5
    }

    /// Sends `question` to `to` until `answer` accepts a reply.
    ///
    /// Each destination gets a relay of its own, as Dante closes one when any of its destinations rejects.
    pub async fn exchange<T>(
        &self,
        dialer: &Dialer,
        to: &Endpoint,
        question: &[u8],
        answer: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T, Failure> {
        if dialer.leaves_alone(to) {
            return Err(Failure::LeftAlone);
        }
        let _room = dialer.room_for_two().await?;
        // The relay lasts as long as this connection does.
        let (door, mut control) = self.connect(dialer).await?;
        let relay = match socks::associate(dialer, &mut control, self.url.login.as_ref()).await {
            // A proxy that is short of workers has denied nothing.
            Err(Failure::Silent) => Err(Failure::Own("it stalled when asked for a UDP relay".into())),
            answer => answer?.map_err(|code| Answer::Socks(code).failure()),
        }?;
        // Only the proxy's own address is in the plan, whichever it names.
        let socket = dialer.udp(with_port(door, relay.port)).await?;
        let unwrapped = |packet: &[u8]| answer(socks::unwrap(packet)?.1);
        match datagram::exchange(dialer, &socket, &socks::wrap(to, question), unwrapped).await {
            Err(_) if is_another_machine(&relay.host, door.ip()) => {
                Err(Failure::Own(format!("its UDP relay is on {}, which was not contacted", relay.host)))
            }
            ended => ended,
        }
    }
}

fn is_another_machine(named: &Host, door: IpAddr) -> bool {
    !named.is_loopback() && !matches!(named, Host::Address(it) if it.is_unspecified() || *it == door)
}

/// The canaries and outside resolvers that each SOCKS5 proxy is asked for.
pub fn destinations(plan: &Plan) -> Vec<SocketAddr> {
    let resolvers = plan.targets.resolvers.iter().map(|address| SocketAddr::new(*address, 53));
    let all = egress::udp_canaries(plan).chain(resolvers.filter(|_| !canaries::names(plan).is_empty()));
    all.filter(|to| !canaries::is_allowed(plan, &Endpoint::from(*to))).collect()
}

/// Whether each of the [`destinations`] replies through `proxy`.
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
        leak::carries_soa_of(&reply, zone).then_some(()).ok_or(Failure::Denied)
    };
    join_all(destinations(plan).into_iter().map(async |to| (to, ask(to).await))).await
}
