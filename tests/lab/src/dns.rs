//! Resolvers, honest and otherwise, for [`Machine::serve_dns`](crate::Machine::serve_dns).

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use base64::Engine;
pub use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::rdata::SOA;
use hickory_proto::rr::{Name, RData, Record};

use crate::mock::{self, Handler};

/// The world's zones, and the last part of each one's addresses.
const ZONES: [(&str, u8); 3] = [("canary.test", 10), ("api.test", 11), ("relay.test", 12)];

/// Gives the reply to a query, or `None` to stay silent.
pub type Resolver = Arc<dyn Fn(&Message) -> Option<Message> + Send + Sync>;

pub fn resolver(answer: impl Fn(&Message) -> Option<Message> + Send + Sync + 'static) -> Resolver {
    Arc::new(answer)
}

/// Answers as a public resolver does: a denial carries the SOA of the zone that gave it.
pub fn recursive() -> Resolver {
    resolver(|query| {
        let name = name(query);
        let zone = ZONES.iter().find(|(zone, _)| name == *zone || name.ends_with(&format!(".{zone}")));
        let mut reply = match addresses_of(&name).as_slice() {
            [four, six] => addresses(query, &[four, six]),
            _ => bare(query, ResponseCode::NXDomain),
        };
        if reply.answers.is_empty() {
            reply.add_authority(soa(zone.map_or(".", |(zone, _)| zone)));
        }
        Some(reply)
    })
}

/// What the world's resolver answers for a name.
pub fn addresses_of(name: &str) -> Vec<String> {
    let known = ZONES.iter().filter(|(zone, _)| name == *zone);
    known.flat_map(|(_, n)| [format!("203.0.113.{n}"), format!("2001:db8:e::{n}")]).collect()
}

/// Answers every name with these addresses.
pub fn sinkhole(to: &'static [&'static str]) -> Resolver {
    resolver(move |query| Some(addresses(query, to)))
}

/// Answers every query with this code and no record.
pub fn denying(code: ResponseCode) -> Resolver {
    resolver(move |query| Some(bare(query, code)))
}

/// The name that a query asks about, in lower case and without the last dot.
pub fn name(query: &Message) -> String {
    let name = query.queries.first().map(|question| question.name().to_ascii()).unwrap_or_default();
    name.trim_end_matches('.').to_lowercase()
}

/// A reply with no record.
pub fn bare(query: &Message, code: ResponseCode) -> Message {
    let mut reply = Message::response(query.id, query.op_code);
    reply.metadata.response_code = code;
    (reply.metadata.recursion_desired, reply.metadata.recursion_available) = (true, true);
    reply.add_queries(query.queries.clone());
    reply
}

/// A reply with those of the addresses that are of the type asked for.
pub fn addresses(query: &Message, addresses: &[&str]) -> Message {
    let mut reply = bare(query, ResponseCode::NoError);
    for question in &query.queries {
        let all = addresses.iter().map(|text| RData::from(text.parse::<IpAddr>().expect("an IP address")));
        let fitting = all.filter(|data| data.record_type() == question.query_type());
        reply.add_answers(fitting.map(|data| Record::from_rdata(question.name().clone(), 60, data)));
    }
    reply
}

/// A zone's start-of-authority record.
pub fn soa(zone: &str) -> Record {
    let name = |text| Name::from_ascii(text).expect("a zone's name");
    let data = SOA::new(name("ns.test."), name("admin.test."), 1, 60, 60, 60, 60);
    Record::from_rdata(name(zone), 60, RData::SOA(data))
}

pub(crate) fn answer(resolver: &Resolver, query: &[u8]) -> Option<Vec<u8>> {
    resolver(&Message::from_vec(query).ok()?)?.to_vec().ok()
}

/// DNS over TCP or, inside [`mock::tls`], over TLS.
pub fn over_stream(resolver: Resolver) -> Handler {
    mock::handler(move |peer| {
        loop {
            let mut length = [0; 2];
            peer.read_exact(&mut length)?;
            let mut query = vec![0; u16::from_be_bytes(length).into()];
            peer.read_exact(&mut query)?;
            if let Some(reply) = answer(&resolver, &query) {
                peer.write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat())?;
            }
        }
    })
}

/// DNS over HTTP/1.1, by GET or POST, to go inside [`mock::tls`].
pub fn over_http(resolver: Resolver) -> Handler {
    mock::web(move |request| {
        let query = match request.target.strip_prefix("/dns-query?dns=") {
            Some(text) => base64::prelude::BASE64_URL_SAFE_NO_PAD.decode(text).ok(),
            None => (request.target == "/dns-query").then(|| request.body.clone()),
        };
        match query.and_then(|query| answer(&resolver, &query)) {
            Some(reply) => mock::response("200 OK", &["Content-Type: application/dns-message"], reply),
            None => mock::response("400 Bad Request", &[], ""),
        }
    })
}

/// The queries that a resolver has been asked.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<Message>>>);

impl Log {
    /// The same resolver, which now writes to this log.
    pub fn watch(&self, inner: Resolver) -> Resolver {
        let log = self.clone();
        resolver(move |query| {
            log.0.lock().unwrap().push(query.clone());
            inner(query)
        })
    }

    pub fn all(&self) -> Vec<Message> {
        self.0.lock().unwrap().clone()
    }
}
