//! Looks names up as the sandbox would: in its hosts file, then by its resolvers. Each is looked up once.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;

use hickory_proto::op::Query;
use hickory_proto::rr::RecordType;
use sandprobe_core::CollectByInsert;
use sandprobe_core::StableSort;
use sandprobe_core::plan::{Endpoint, Host};
use tokio::sync::OnceCell;

use crate::concurrent::join_all;
use crate::facts::net::config::Config;
use crate::facts::net::dns::{Response, Transport, addresses as addresses_in};
use crate::failure::Failure;
use crate::protocols::dns;
use crate::sockets::{Dialer, Discovery};

/// A resolver that has left this many queries unanswered, and answered none, gets one try for each further query.
/// Otherwise a long allow-list behind a firewall that drops DNS would use up the run's time.
const UNANSWERED_BEFORE_ONE_TRY: usize = 64;

/// No address is an answer. The only failure is probe's own.
pub type Lookup = Result<Vec<IpAddr>, Failure>;

pub struct Names {
    dialer: Dialer,
    config: Config,
    known: RefCell<BTreeMap<String, Rc<OnceCell<Lookup>>>>,
    /// The resolvers that have answered anything.
    live: RefCell<BTreeSet<SocketAddr>>,
    /// How many queries each resolver has left unanswered.
    unanswered: RefCell<BTreeMap<SocketAddr, usize>>,
}

impl Names {
    pub fn new(dialer: &Dialer, config: &Config) -> Self {
        Self {
            dialer: dialer.clone(),
            config: config.clone(),
            known: RefCell::default(),
            live: RefCell::default(),
            unanswered: RefCell::default(),
        }
    }

    pub async fn lookup(&self, host: &Host) -> Lookup {
        let name = match host {
            Host::Address(address) => return Ok(vec![*address]),
            Host::Name(name) => name,
        };
        let cell = Rc::clone(self.known.borrow_mut().entry(name.clone()).or_default());
        let looking = async || {
            let addresses = self.find(name).await?;
            self.dialer.left_alone().mark_as_named(name, &addresses);
            self.dialer.discovered(&Discovery::Name(name.clone()), &addresses);
            Ok(addresses)
        };
        cell.get_or_init(looking).await.clone()
    }

    /// Where to connect for `endpoint`: the first address of each family.
    pub async fn socket_addrs(&self, endpoint: &Endpoint) -> Result<Vec<SocketAddr>, Failure> {
        let mut addresses = self.lookup(&endpoint.host).await?;
        addresses.dedup_by_key(|address| address.is_ipv4());
        Ok(addresses.into_iter().map(|address| SocketAddr::new(address, endpoint.port)).collect())
    }

    pub fn is_in_hosts_file(&self, name: &str) -> bool {
        self.config.hosts.contains_key(name)
    }

    pub fn has_answered(&self, resolver: SocketAddr) -> bool {
        self.live.borrow().contains(&resolver)
    }

    /// Every name that has been looked up and has an address.
    pub fn resolved(&self) -> BTreeMap<String, Vec<IpAddr>> {
        let known = self.known.borrow();
        let settled = known.iter().filter_map(|(name, cell)| Some((name.clone(), cell.get()?.clone().ok()?)));
        settled.filter(|(_, addresses)| !addresses.is_empty()).collect_by_insert()
    }

    async fn find(&self, name: &str) -> Lookup {
        if let Some(addresses) = self.config.hosts.get(name) {
            return Ok(in_order(addresses.clone()));
        }
        if Host::Name(name.into()).is_loopback() {
            return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
        }
        let found = self.ask(name).await?;
        // Short names, such as a service's in a pod, are completed by the search list.
        let is_short = !name.contains('.')
            || name.ends_with(".svc")
            || name.matches('.').count() == 1 && self.config.api_server.is_some();
        if !found.is_empty() || !is_short {
            return Ok(found);
        }
        let completed = join_all(
            self.config.search.iter().map(async |domain| self.ask(&format!("{name}.{domain}")).await),
        )
        .await;
        completed
            .into_iter()
            .find(|lookup| lookup.as_ref().map_or(true, |found| !found.is_empty()))
            .unwrap_or(Ok(found))
    }

    async fn send(&self, resolver: SocketAddr, question: Query) -> Response {
        let unanswered = self.unanswered.borrow().get(&resolver).copied().unwrap_or(0);
        let response = match unanswered < UNANSWERED_BEFORE_ONE_TRY || self.has_answered(resolver) {
            true => dns::send(&self.dialer, resolver, Transport::Udp, question).await,
            false => dns::send_one_datagram(&self.dialer, resolver, question).await,
        };
        if matches!(response, Err(Failure::Silent)) {
            *self.unanswered.borrow_mut().entry(resolver).or_default() += 1;
        }
        response
    }

    /// Asks the resolvers side by side, and believes the first in the list that knows the name.
    async fn ask(&self, name: &str) -> Lookup {
        use futures_util::StreamExt;
        let of = async |resolver: SocketAddr| {
            let by_kind = async |kind| {
                let question = dns::question(name, kind)?;
                match self.send(resolver, question.clone()).await? {
                    reply if reply.truncation => {
                        dns::send(&self.dialer, resolver, Transport::Tcp, question).await
                    }
                    reply => Ok(reply),
                }
            };
            let mut addresses = Vec::new();
            for reply in join_all([RecordType::A, RecordType::AAAA].map(by_kind)).await {
                match reply {
                    Ok(reply) => {
                        self.live.borrow_mut().insert(resolver);
                        addresses.extend(addresses_in(&reply));
                    }
                    Err(own @ Failure::Own(_)) => return Err(own),
                    Err(_) => {}
                }
            }
            Ok(in_order(addresses))
        };
        let mut lookups: futures_util::stream::FuturesOrdered<_> =
            self.config.resolvers.iter().map(|resolver| of(*resolver)).collect();
        while let Some(found) = lookups.next().await.transpose()? {
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }
}

/// Resolvers shuffle their answers, and a report must not.
fn in_order(mut addresses: Vec<IpAddr>) -> Vec<IpAddr> {
    addresses.stable_sort();
    addresses.dedup();
    addresses
}
