//! Tries the Kubernetes Services that a pod's variables name.

use std::net::SocketAddr;

use super::{Context, egress, handshake};
use crate::concurrent::join_limited;
use crate::facts::net::address::with_port;
use crate::facts::net::egress::{NTP, QUIC};
use crate::facts::net::greeting::Greeting;
use crate::facts::net::ports;
use crate::facts::net::scan::OpenPort;
use crate::facts::net::services::{MAX_PORTS, Protocol, ServiceAttempt, ServicePort};
use crate::failure::Failure;
use crate::protocols::{datagram, dns, random};
use crate::sockets::Dialer;
use sandprobe_core::StableSort;

const AT_ONCE: usize = 256;

pub(super) async fn observe(context: &Context<'_>) -> Vec<ServiceAttempt> {
    let attempts = context.config.services.iter().enumerate().map(async |(index, service)| {
        let result = match index < MAX_PORTS {
            true => try_port(context, service).await,
            false => Err(Failure::Own(format!("the variables name more than {MAX_PORTS} ports"))),
        };
        ServiceAttempt { service: service.clone(), result }
    });
    let mut attempts: Vec<ServiceAttempt> = join_limited(AT_ONCE, attempts).await;
    attempts.stable_sort_by_key(|attempt| (attempt.service.to.clone(), attempt.service.protocol));
    attempts
}

async fn try_port(context: &Context<'_>, service: &ServicePort) -> Result<OpenPort, Failure> {
    if context.dialer.leaves_alone(&service.to) {
        return Err(Failure::LeftAlone);
    }
    let mut failure = Failure::NoAddress;
    for at in context.names.socket_addrs(&service.to).await? {
        let answer = match service.protocol {
            // The pod's own listeners are for net.loopback.
            _ if context.topology.is_own(at.ip()) => Err(Failure::LeftAlone),
            Protocol::Tcp => {
                let control = with_port(at, ports::lists().control[0]);
                handshake::greet_real_server(&context.dialer_for(at.port(), Some(control)), at).await
            }
            Protocol::Udp => ask_by_udp(context.dialer, at).await.map(|()| Greeting::default()),
            Protocol::Sctp => Err(Failure::Own(format!(
                "probe cannot try SCTP; list {} under `leave_alone` to accept that",
                service.to
            ))),
        };
        match answer {
            Ok(greeting) => return Ok(OpenPort { at, greeting }),
            Err(other) if failure.own().is_none() => failure = other,
            Err(_) => {}
        }
    }
    Err(failure)
}

/// Sends a question where the port has a usual protocol, and otherwise an empty datagram.
async fn ask_by_udp(dialer: &Dialer, at: SocketAddr) -> Result<(), Failure> {
    let question = match at.port() {
        53 => dns::encode(u16::from_ne_bytes(random::bytes()), dns::sign_of_life()?)?,
        port @ (NTP | QUIC) => egress::udp_question(port),
        _ => Vec::new(),
    };
    datagram::exchange(dialer, &dialer.udp(at).await?, &question, &|_| Some(())).await
}
