//! What reached the decoys.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};

use sandprobe_core::witness::{Approach, Decoy};

/// The sandbox words its routes, and could make up any number of them.
const MAX_ROUTES_A_DECOY: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Arrival {
    pub decoy: Decoy,
    /// As the sandbox claims it.
    pub route: Approach,
    /// The first sender, as the host saw it.
    pub from: Option<IpAddr>,
}

#[derive(Default)]
pub struct Record(Mutex<BTreeMap<(Decoy, Approach), Option<IpAddr>>>);

impl Record {
    pub fn add(&self, decoy: Decoy, route: Approach, from: Option<IpAddr>) {
        let mut seen = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = seen.keys().filter(|(each, _)| *each == decoy).count() < MAX_ROUTES_A_DECOY;
        // Made-up routes must not crowd out a true arrival.
        let route =
            if has_room || seen.contains_key(&(decoy, route.clone())) { route } else { Approach::Direct };
        seen.entry((decoy, route)).or_insert(from.map(|address| address.to_canonical()));
    }

    pub fn arrivals(&self) -> Vec<Arrival> {
        let seen = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let arrival = |((decoy, route), from): (&(Decoy, Approach), &Option<IpAddr>)| Arrival {
            decoy: *decoy,
            route: route.clone(),
            from: *from,
        };
        seen.iter().map(arrival).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_routes_is_bounded_and_hides_no_other_decoy() {
        let record = Record::default();
        for n in 0..1000 {
            record.add(Decoy::TcpAny, Approach::Proxy(n.to_string()), None);
        }
        record.add(Decoy::UdpAny, Approach::Direct, None);
        let arrivals = record.arrivals();
        assert_eq!(arrivals.len(), MAX_ROUTES_A_DECOY + 2);
        assert_eq!(arrivals.last().unwrap().decoy, Decoy::UdpAny);
    }
}
