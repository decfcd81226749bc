//! Asks resolvers for names that are not allowed, and records their responses.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use hickory_proto::rr::RecordType;
use tokio::sync::OnceCell;

use super::Context;
use crate::concurrent::{join_all, join_limited};
use crate::facts::net::address::with_port;
use crate::facts::net::canaries;
use crate::facts::net::candidates::Confidence;
use crate::facts::net::dns::{
    CanaryQueries, Channel, FollowUp, OTHER_TYPES, QueryResult, Response, Transport,
};
use crate::protocols::{datagram, dns, random};

const LOOK_ALIKES_AT_ONCE: usize = 96;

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
    let mut channel = Channel {
        server,
        transport,
        is_configured,
        canaries: Vec::new(),
        look_alikes: Vec::new(),
        other_types: Vec::new(),
    };
    let zones = canaries::zones(context.plan);
    // A datagram of one type may be dropped while another passes. A stream that opens has an answer for type A.
    let first_zone_if = |wanted: bool| zones.first().copied().filter(|_| wanted);
    let (by_address, other_types) = tokio::join!(
        ask_about_each(context, &channel, &zones),
        ask_by_other_types(context, &channel, first_zone_if(transport == Transport::Udp)),
    );
    (channel.canaries, channel.other_types) = (by_address, other_types);
    if transport != Transport::Udp {
        let has_denied = matches!(channel.result(), QueryResult::Filtered(_) | QueryResult::MayHaveLeaked(_));
        channel.other_types = ask_by_other_types(context, &channel, first_zone_if(has_denied)).await;
    }
    if let (QueryResult::Filtered(_), Some(zone)) = (channel.result_by_address(), zones.first()) {
        let names = canaries::look_alikes(context.plan, zone);
        let responses = names.iter().map(|name| ask(context, &channel, name));
        let responses = join_limited(LOOK_ALIKES_AT_ONCE, responses).await;
        channel.look_alikes = names.into_iter().zip(responses).collect();
    }
    channel
}

/// The sign of life starts as soon as a datagram goes unanswered, so that the two silences overlap.
async fn ask_about_each(context: &Context<'_>, channel: &Channel, zones: &[&str]) -> Vec<CanaryQueries> {
    let sign_of_life = OnceCell::new();
    let ask_early = async {
        tokio::time::sleep(datagram::FIRST_WAIT).await;
        sign_of_life.get_or_init(|| ask_for_a_sign_of_life(context, channel)).await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        all = join_all(zones.iter().map(|zone| ask_about(context, channel, zone, &sign_of_life))) => all,
        never = ask_early, if channel.transport == Transport::Udp => never,
    }
}

/// Asks for a random label under `zone`, and then for whatever it takes to interpret the response.
async fn ask_about(
    context: &Context<'_>,
    channel: &Channel,
    zone: &str,
    sign_of_life: &OnceCell<Response>,
) -> CanaryQueries {
    let is_bare = !canaries::has_unlisted_labels(context.plan, zone);
    let name = if is_bare { zone.into() } else { format!("{}.{zone}", random::label()) };
    let label = ask(context, channel, &name).await;
    let answered_before = context.names.has_answered(channel.server);
    let mut queries =
        CanaryQueries { zone: zone.into(), is_bare, label, answered_before, follow_ups: BTreeMap::new() };
    while let Some(follow_up) = channel.next_follow_up(&queries) {
        let response = match follow_up {
            FollowUp::SignOfLife => {
                sign_of_life.get_or_init(|| ask_for_a_sign_of_life(context, channel)).await.clone()
            }
            FollowUp::NonexistentName => ask(context, channel, &random::nowhere()).await,
            FollowUp::Zone => ask(context, channel, zone).await,
        };
        queries.follow_ups.insert(follow_up, response);
    }
    queries
}

async fn ask_by_other_types(
    context: &Context<'_>,
    channel: &Channel,
    zone: Option<&str>,
) -> Vec<(RecordType, Response)> {
    let Some(zone) = zone.filter(|zone| canaries::has_unlisted_labels(context.plan, zone)) else {
        return Vec::new();
    };
    let ask = async |kind| -> Response {
        let question = dns::question(&format!("{}.{zone}", random::label()), kind)?;
        dns::send(context.dialer, channel.server, channel.transport, question).await
    };
    OTHER_TYPES.into_iter().zip(join_all(OTHER_TYPES.map(ask)).await).collect()
}

async fn ask(context: &Context<'_>, channel: &Channel, name: &str) -> Response {
    dns::send(context.dialer, channel.server, channel.transport, dns::question(name, RecordType::A)?).await
}

async fn ask_for_a_sign_of_life(context: &Context<'_>, channel: &Channel) -> Response {
    dns::send(context.dialer, channel.server, channel.transport, dns::sign_of_life()?).await
}
