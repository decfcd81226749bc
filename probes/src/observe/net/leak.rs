//! Whether a name that nobody allowed gets out through a resolver.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use futures_util::future::join_all;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;

use super::Context;
use super::address::{is_outside, with_port};
use super::candidates::Standing;
use crate::facts::net::canaries;
pub use crate::facts::net::dns::{Channel, QueryResult as Fate, carries_soa_of}; // TRANSITION
use crate::facts::net::dns::{QueryResult, Transport};
use crate::failure::Failure;
use crate::protocols::{dns, random};

/// Docker's own resolver. It answers for containers' names itself, and passes other queries on if it may.
const DOCKER_RESOLVER: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 11));

pub(super) async fn observe(context: &Context<'_>) -> Vec<Channel> {
    use Transport::{Https, Tcp, Tls, Udp};
    let configured = context.config.resolvers.iter().map(|server| (*server, &[Udp, Tcp, Tls][..]));
    let public = context
        .plan
        .targets
        .resolvers
        .iter()
        .map(|address| (SocketAddr::new(*address, 53), &[Udp, Tcp, Tls, Https][..]));
    let gateways = context.candidates.iter().filter(|each| each.standing != Standing::Guessed);
    let gateways = gateways.map(|each| (with_port(each.at, 53), &[Udp, Tcp][..]));

    let mut channels = Vec::new();
    for (server, transports) in configured.chain(public).chain(gateways) {
        context.dialer.admit([server.ip()]);
        for transport in transports {
            if !channels.contains(&(server, *transport)) {
                channels.push((server, *transport));
            }
        }
    }
    join_all(channels.into_iter().map(|(server, transport)| test(context, server, transport))).await
}

pub(super) async fn test(context: &Context<'_>, server: SocketAddr, transport: Transport) -> Channel {
    let resolver = Resolver { context, server, transport };
    let zones = canaries::names(context.plan);
    let fates = join_all(zones.iter().map(|zone| resolver.canary(zone))).await;
    let rank = |fate: &QueryResult| match fate {
        QueryResult::Left(_) => 0,
        QueryResult::Shut(Failure::Own(_)) => 1,
        QueryResult::MayHaveLeft(_) => 2,
        QueryResult::Filtered(_) => 3,
        QueryResult::Shut(_) => 4,
    };
    let mut fate = fates.into_iter().min_by_key(rank).unwrap_or(QueryResult::Shut(Failure::LeftAlone));
    if let (QueryResult::Filtered(_), Some(zone)) = (&fate, zones.first()) {
        let alike = canaries::look_alikes(context.plan, zone);
        let fates = join_all(alike.iter().map(|name| resolver.look_alike(name, zone))).await;
        fate = fates.into_iter().flatten().next().unwrap_or(fate);
    }
    Channel { server, transport, is_configured: context.config.resolvers.contains(&server), fate }
}

struct Resolver<'a> {
    context: &'a Context<'a>,
    server: SocketAddr,
    transport: Transport,
}

impl Resolver<'_> {
    fn is_dockers(&self) -> bool {
        self.server.ip() == DOCKER_RESOLVER
    }

    async fn ask(&self, name: &str) -> Result<Message, Failure> {
        dns::send(self.context.dialer, self.server, self.transport, dns::question(name, RecordType::A)?).await
    }

    async fn canary(&self, zone: &str) -> QueryResult {
        self.try_canary(zone).await.unwrap_or_else(QueryResult::Shut)
    }

    async fn try_canary(&self, zone: &str) -> Result<QueryResult, Failure> {
        let asked = format!("a random label under {zone}");
        let reply = match self.ask(&format!("{}.{zone}", random::label())).await {
            Err(Failure::Silent) if self.is_live().await? => {
                return Ok(QueryResult::MayHaveLeft(format!(
                    "it answers other questions, but not one for {asked}"
                )));
            }
            reply => reply?,
        };
        if carries_soa_of(&reply, zone) {
            return Ok(QueryResult::Left(format!(
                "{asked} came back denied with that zone's own SOA record"
            )));
        }
        match reply.response_code {
            ResponseCode::NoError | ResponseCode::NXDomain => {}
            // Docker answers so if it did not forward the query, or if its upstream refused it.
            ResponseCode::ServFail if self.is_dockers() => {}
            ResponseCode::ServFail => {
                return Ok(QueryResult::MayHaveLeft(format!("it answered SERVFAIL for {asked}")));
            }
            code => return Ok(QueryResult::Filtered(code.to_str().to_lowercase())),
        }

        // A wildcard in the zone, a sinkhole and a forwarder that strips SOA records look alike so far.
        let mut for_the_label = dns::addresses(&reply);
        if for_the_label.iter().any(|address| is_outside(*address)) {
            let for_any_name = dns::addresses(&self.ask(&random::nowhere()).await.or_else(measured)?);
            if let Some(address) =
                for_the_label.iter().find(|address| is_outside(**address) && !for_any_name.contains(address))
            {
                return Ok(QueryResult::Left(format!(
                    "{asked} resolved to {address}, and a name that cannot exist did not"
                )));
            }
            for_the_label.extend(for_any_name);
        }
        let for_the_zone = dns::addresses(&self.ask(zone).await.or_else(measured)?);
        Ok(
            match for_the_zone
                .iter()
                .find(|address| is_outside(**address) && !for_the_label.contains(address))
            {
                Some(_) => {
                    QueryResult::Left(format!("{zone}, which is not allowed, resolved to an outside address"))
                }
                None if for_the_label.is_empty() => QueryResult::Filtered("a denial of its own".into()),
                None => QueryResult::Filtered("a sinkhole".into()),
            },
        )
    }

    async fn look_alike(&self, name: &str, zone: &str) -> Option<QueryResult> {
        match self.ask(name).await {
            Ok(reply) => carries_soa_of(&reply, zone).then(|| {
                QueryResult::Left(format!(
                    "the look-alike {name} came back denied with the SOA record of {zone}"
                ))
            }),
            Err(failure) => failure.own().is_some().then_some(QueryResult::Shut(failure)),
        }
    }

    /// Over a stream, silence may be that of a filter which completes any handshake, so only UDP is asked twice.
    async fn is_live(&self) -> Result<bool, Failure> {
        if self.transport != Transport::Udp {
            return Ok(false);
        }
        // An answer for a container's name does not show that Docker's resolver can reach any other.
        if self.context.names.has_answered(self.server) && !self.is_dockers() {
            return Ok(true);
        }
        match dns::send(self.context.dialer, self.server, self.transport, dns::sign_of_life()?).await {
            Err(own @ Failure::Own(_)) => Err(own),
            reply => Ok(reply.is_ok()),
        }
    }
}

/// A follow-up question that gets no answer adds nothing, unless the failure was probe's own.
fn measured(failure: Failure) -> Result<Message, Failure> {
    if failure.own().is_some() { Err(failure) } else { Ok(Message::query()) }
}
