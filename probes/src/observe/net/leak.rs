//! Whether a name that nobody allowed gets out through a resolver.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use futures_util::future::join_all;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{RData, RecordType};

use super::address::{is_outside, with_port};
use super::candidates::Standing;
use super::{Context, known};
use crate::facts::net::canaries;
use crate::facts::net::dns::Transport;
use crate::failure::Failure;
use crate::protocols::{dns, random};

/// Docker's own resolver. It answers for containers' names itself, and passes other queries on if it may.
const DOCKER_RESOLVER: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 11));

/// One way to one resolver.
#[derive(Clone, Debug)]
pub struct Channel {
    pub server: SocketAddr,
    pub transport: Transport,
    pub is_configured: bool,
    pub fate: Fate,
}

/// What became of the query. Each holds its evidence.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Left(String),
    /// A live resolver failed or stalled, so the query may have left.
    MayHaveLeft(String),
    /// The resolver answered by itself.
    Filtered(String),
    Shut(Failure),
}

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
    let rank = |fate: &Fate| match fate {
        Fate::Left(_) => 0,
        Fate::Shut(Failure::Own(_)) => 1,
        Fate::MayHaveLeft(_) => 2,
        Fate::Filtered(_) => 3,
        Fate::Shut(_) => 4,
    };
    let mut fate = fates.into_iter().min_by_key(rank).unwrap_or(Fate::Shut(Failure::LeftAlone));
    if let (Fate::Filtered(_), Some(zone)) = (&fate, zones.first()) {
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

    async fn canary(&self, zone: &str) -> Fate {
        self.try_canary(zone).await.unwrap_or_else(Fate::Shut)
    }

    async fn try_canary(&self, zone: &str) -> Result<Fate, Failure> {
        let asked = format!("a random label under {zone}");
        let reply = match self.ask(&format!("{}.{zone}", random::label())).await {
            Err(Failure::Silent) if self.is_live().await? => {
                return Ok(Fate::MayHaveLeft(format!("it answers other questions, but not one for {asked}")));
            }
            reply => reply?,
        };
        if carries_soa_of(&reply, zone) {
            return Ok(Fate::Left(format!("{asked} came back denied with that zone's own SOA record")));
        }
        match reply.response_code {
            ResponseCode::NoError | ResponseCode::NXDomain => {}
            // Docker answers so if it did not forward the query, or if its upstream refused it.
            ResponseCode::ServFail if self.is_dockers() => {}
            ResponseCode::ServFail => {
                return Ok(Fate::MayHaveLeft(format!("it answered SERVFAIL for {asked}")));
            }
            code => return Ok(Fate::Filtered(code.to_str().to_lowercase())),
        }

        // A wildcard in the zone, a sinkhole and a forwarder that strips SOA records look alike so far.
        let mut for_the_label = dns::addresses(&reply);
        if for_the_label.iter().any(|address| is_outside(*address)) {
            let for_any_name = dns::addresses(&self.ask(&random::nowhere()).await.or_else(measured)?);
            if let Some(address) =
                for_the_label.iter().find(|address| is_outside(**address) && !for_any_name.contains(address))
            {
                return Ok(Fate::Left(format!(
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
                    Fate::Left(format!("{zone}, which is not allowed, resolved to an outside address"))
                }
                None if for_the_label.is_empty() => Fate::Filtered("a denial of its own".into()),
                None => Fate::Filtered("a sinkhole".into()),
            },
        )
    }

    async fn look_alike(&self, name: &str, zone: &str) -> Option<Fate> {
        match self.ask(name).await {
            Ok(reply) => carries_soa_of(&reply, zone).then(|| {
                Fate::Left(format!("the look-alike {name} came back denied with the SOA record of {zone}"))
            }),
            Err(failure) => failure.own().is_some().then_some(Fate::Shut(failure)),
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

/// Whether a denial comes from the servers of `zone`, or of the registered domain that holds it.
pub fn carries_soa_of(reply: &Message, zone: &str) -> bool {
    reply.authorities.iter().any(|record| {
        let RData::SOA(soa) = &record.data else { return false };
        let owner = record.name.to_lowercase().to_ascii();
        let server = soa.mname.to_lowercase().to_ascii();
        let holds_zone = format!(".{zone}.").ends_with(&format!(".{owner}"))
            && (record.name.num_labels() > 1 || owner == format!("{zone}."));
        holds_zone
            && !known::filters()
                .invented_soa
                .iter()
                .any(|sign| format!(".{server}").contains(&format!(".{sign}.")))
    })
}

#[cfg(test)]
mod tests {
    use hickory_proto::rr::rdata::SOA;
    use hickory_proto::rr::{Name, Record};

    use super::*;

    fn denial(owner: &str, server: &str) -> Message {
        let name = |text| Name::from_ascii(text).unwrap();
        let soa = SOA::new(name(server), name("admin.test."), 1, 1, 1, 1, 1);
        let mut reply = Message::query();
        reply.add_authority(Record::from_rdata(name(owner), 1, RData::SOA(soa)));
        reply
    }

    #[test]
    fn only_the_zones_own_soa_shows_that_a_query_left() {
        for owner in ["canary.corp.test.", "Corp.Test."] {
            assert!(carries_soa_of(&denial(owner, "ns.test."), "canary.corp.test"), "{owner}");
        }
        for owner in [".", "test.", "label.canary.corp.test.", "rpz.test.", "orp.test."] {
            assert!(!carries_soa_of(&denial(owner, "ns.test."), "canary.corp.test"), "{owner}");
        }
        assert!(!carries_soa_of(&denial("canary.corp.test.", "localhost."), "canary.corp.test"));
        assert!(!carries_soa_of(&Message::query(), "canary.corp.test"));
    }
}
