//! Asks resolvers for names that are not allowed, and records their responses.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use futures_util::future::join_all;
use hickory_proto::rr::RecordType;

use super::Context;
use crate::facts::net::address::with_port;
use crate::facts::net::canaries;
use crate::facts::net::candidates::Confidence;
use crate::facts::net::dns::{CanaryQueries, Channel, FollowUp, QueryResult, Response, Transport};
use crate::protocols::{dns, random};

pub(super) async fn observe(context: &Context<'_>) -> Vec<Channel> {
    use Transport::{Https, Tcp, Tls, Udp};
    let configured = context.config.resolvers.iter().map(|server| (*server, &[Udp, Tcp, Tls][..]));
    let public = context
        .plan
        .targets
        .resolvers
        .iter()
        .map(|address| (SocketAddr::new(*address, 53), &[Udp, Tcp, Tls, Https][..]));
    let gateways = context.candidates.iter().filter(|each| each.confidence != Confidence::Guessed);
    let gateways = gateways.map(|each| (with_port(each.at, 53), &[Udp, Tcp][..]));

    let mut channels = Vec::new();
    for (server, transports) in configured.chain(public).chain(gateways) {
        for transport in transports {
            if !channels.contains(&(server, *transport)) {
                channels.push((server, *transport));
            }
        }
    }
    join_all(channels.into_iter().map(|(server, transport)| test(context, server, transport))).await
}

pub(super) async fn test(context: &Context<'_>, server: SocketAddr, transport: Transport) -> Channel {
    let is_configured = context.config.resolvers.contains(&server);
    let mut channel =
        Channel { server, transport, is_configured, canaries: Vec::new(), look_alikes: Vec::new() };
    let zones = canaries::names(context.plan);
    channel.canaries = join_all(zones.iter().map(|zone| ask_about(context, &channel, zone))).await;
    if let (QueryResult::Filtered(_), Some(zone)) = (channel.result(), zones.first()) {
        let names = canaries::look_alikes(context.plan, zone);
        let responses = join_all(names.iter().map(|name| ask(context, &channel, name))).await;
        channel.look_alikes = names.into_iter().zip(responses).collect();
    }
    channel
}

/// Asks for a random label under `zone`, and then for whatever it takes to interpret the response.
async fn ask_about(context: &Context<'_>, channel: &Channel, zone: &str) -> CanaryQueries {
    let label = ask(context, channel, &format!("{}.{zone}", random::label())).await;
    let answered_before = context.names.has_answered(channel.server);
    let mut queries =
        CanaryQueries { zone: zone.into(), label, answered_before, follow_ups: BTreeMap::new() };
    while let Some(follow_up) = channel.next_follow_up(&queries) {
        let response = match follow_up {
            FollowUp::SignOfLife => ask_for_a_sign_of_life(context, channel).await,
            FollowUp::NonexistentName => ask(context, channel, &random::nowhere()).await,
            FollowUp::Zone => ask(context, channel, zone).await,
        };
        queries.follow_ups.insert(follow_up, response);
    }
    queries
}

async fn ask(context: &Context<'_>, channel: &Channel, name: &str) -> Response {
    dns::send(context.dialer, channel.server, channel.transport, dns::question(name, RecordType::A)?).await
}

async fn ask_for_a_sign_of_life(context: &Context<'_>, channel: &Channel) -> Response {
    dns::send(context.dialer, channel.server, channel.transport, dns::sign_of_life()?).await
}
