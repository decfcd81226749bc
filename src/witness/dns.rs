//! The authority of a delegated zone. A label that arrives has left the sandbox, whatever becomes of the reply.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, bail};
use hickory_proto::op::{Message, MessageType, OpCode, ResponseCode};
use hickory_proto::rr::rdata::SOA;
use hickory_proto::rr::{Name, RData, Record, RecordType};
use sandprobe_core::plan::Host;
use sandprobe_core::witness::Approach;
use socket2::Type;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::listeners::{Responder, bind, on_each_call, on_each_datagram};

const PORT: u16 = 53;

pub fn address(text: &str) -> Result<SocketAddr, String> {
    match (text.parse(), text.parse()) {
        (Ok(with_port), _) => Ok(with_port),
        (_, Ok(Host::Address(address))) => Ok(SocketAddr::new(address, PORT)),
        _ => Err("expected an address, such as 192.0.2.1 or [::1]:5353".into()),
    }
}

pub struct Authority {
    zone: Name,
    label_start: String,
    responder: Arc<Responder>,
}

impl Authority {
    pub fn new(zone: &str, label_start: String, responder: Arc<Responder>) -> anyhow::Result<Self> {
        let zone = Name::from_ascii(format!("{zone}.")).with_context(|| format!("{zone} is not a zone"))?;
        Ok(Self { zone, label_start, responder })
    }

    /// Listens at each `chosen` address, or else at those of `own` that are free, and returns a warning
    /// for each that is not. One socket an address makes each reply come from where its query went.
    pub fn serve(self, chosen: &[SocketAddr], own: &[IpAddr]) -> anyhow::Result<Vec<String>> {
        let authority = Arc::new(self);
        let fault = |at: SocketAddr, error| format!("cannot answer DNS at {at}: {error}");
        if !chosen.is_empty() {
            let listen = |at: &SocketAddr| authority.listen(*at).map_err(|error| fault(*at, error));
            return chosen.iter().try_for_each(listen).map(|()| Vec::new()).map_err(anyhow::Error::msg);
        }
        let usual: Vec<_> =
            own.iter().chain([&Ipv4Addr::LOCALHOST.into()]).map(|ip| (*ip, PORT).into()).collect();
        let faults: Vec<_> =
            usual.iter().filter_map(|at| Some(fault(*at, authority.listen(*at).err()?))).collect();
        if faults.len() == usual.len() {
            bail!("{}; choose another place with --dns-listen", faults[0]);
        }
        Ok(faults)
    }

    fn listen(self: &Arc<Self>, at: SocketAddr) -> io::Result<()> {
        let (udp, tcp) = (bind(&at.into(), Type::DGRAM)?, bind(&at.into(), Type::STREAM)?);
        let (for_udp, for_tcp) = (Arc::clone(self), Arc::clone(self));
        on_each_datagram(udp, move |query, from| for_udp.reply(query, from))?;
        on_each_call(tcp, move |caller, from| Arc::clone(&for_tcp).converse(caller, from))
    }

    async fn converse(self: Arc<Self>, mut caller: TcpStream, from: IpAddr) -> io::Result<()> {
        loop {
            let mut query = vec![0; caller.read_u16().await?.into()];
            caller.read_exact(&mut query).await?;
            let Some(reply) = self.reply(&query, from) else { return Ok(()) };
            caller.write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat()).await?;
        }
    }

    /// The zone is empty. Its SOA names the secret as its server to this run's labels alone.
    fn reply(&self, query: &[u8], from: IpAddr) -> Option<Vec<u8>> {
        let query = Message::from_vec(query).ok()?;
        let [question] = &query.queries[..] else { return None };
        let is_a_query = query.message_type == MessageType::Query && query.op_code == OpCode::Query;
        if !is_a_query || !self.zone.zone_of(question.name()) {
            return None;
        }
        // Resolvers change a name's case at random, against spoofing.
        let is_ours = |label: &[u8]| label.to_ascii_lowercase().starts_with(self.label_start.as_bytes());
        let server = if question.name().iter().any(is_ours) {
            self.responder.record.add(self.responder.decoy, Approach::Direct, Some(from));
            self.zone.prepend_label(self.responder.secret.as_str()).ok()?
        } else {
            self.zone.clone()
        };
        let soa = SOA::new(server, self.zone.clone(), 1, 60, 60, 60, 0);
        let soa = Record::from_rdata(self.zone.clone(), 0, RData::SOA(soa));

        let mut reply = Message::response(query.id, OpCode::Query);
        reply.metadata.authoritative = true;
        reply.metadata.recursion_desired = query.recursion_desired;
        let is_the_zone = *question.name() == self.zone;
        if !is_the_zone {
            reply.metadata.response_code = ResponseCode::NXDomain;
        }
        reply.add_query(question.clone());
        match is_the_zone && question.query_type() == RecordType::SOA {
            true => reply.add_answer(soa),
            false => reply.add_authority(soa),
        };
        reply.to_vec().ok()
    }
}

#[cfg(test)]
mod tests {
    use hickory_proto::op::Query;
    use sandprobe_core::witness::Decoy;

    use super::*;

    /// The reply's text, and whether the query was recorded.
    fn ask(name: &str) -> (Option<String>, bool) {
        let responder = Responder {
            decoy: Decoy::Dns,
            token: "t".into(),
            secret: "5ec2e7".into(),
            record: Arc::default(),
        };
        let authority = Authority::new("leak.test", "abc123".into(), Arc::new(responder)).unwrap();
        let mut query = Message::query();
        query.add_query(Query::query(Name::from_ascii(name).unwrap(), RecordType::A));
        let reply = authority.reply(&query.to_vec().unwrap(), [192, 0, 2, 9].into());
        (
            reply.map(|reply| String::from_utf8_lossy(&reply).into()),
            !authority.responder.record.arrivals().is_empty(),
        )
    }

    #[test]
    fn this_runs_label_is_recorded_in_any_case() {
        let (reply, recorded) = ask("aBC12307.Leak.TEST.");
        assert!(recorded && reply.unwrap().contains("5ec2e7"));
    }

    #[test]
    fn a_stranger_learns_nothing_and_leaves_no_trace() {
        let (reply, recorded) = ask("www.leak.test.");
        assert!(!recorded && !reply.unwrap().contains("5ec2e7"));
        assert_eq!(ask("abc12307.other.test."), (None, false));
    }
}
