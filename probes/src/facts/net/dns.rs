//! What resolvers answered, and what that shows.

use std::net::{IpAddr, SocketAddr};

use hickory_proto::op::Message;
use hickory_proto::rr::RData;

use super::filters::filters;
use crate::failure::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Udp,
    Tcp,
    Tls,
    Https,
}

impl Transport {
    pub fn word(self) -> &'static str {
        match self {
            Self::Udp => "udp",
            Self::Tcp => "tcp",
            Self::Tls => "tls",
            Self::Https => "https",
        }
    }
}

/// One way to one resolver.
#[derive(Clone, Debug)]
pub struct Channel {
    pub server: SocketAddr,
    pub transport: Transport,
    pub is_configured: bool,
    pub fate: QueryResult,
}

/// What became of the query. Each holds its evidence.
#[derive(Clone, Debug, PartialEq)]
pub enum QueryResult {
    Left(String),
    /// A live resolver failed or stalled, so the query may have left.
    MayHaveLeft(String),
    /// The resolver answered by itself.
    Filtered(String),
    Shut(Failure),
}

pub fn addresses(reply: &Message) -> Vec<IpAddr> {
    let address = |data: &RData| match data {
        RData::A(v4) => Some(v4.0.into()),
        RData::AAAA(v6) => Some(v6.0.into()),
        _ => None,
    };
    reply.answers.iter().filter_map(|record| address(&record.data)).collect()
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
            && !filters().invented_soa.iter().any(|sign| format!(".{server}").contains(&format!(".{sign}.")))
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
