//! Calls the decoys that listen on the network: directly, through each proxy and through each resolver.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use hickory_proto::rr::RData;
use sandprobe_core::StableSort;
use sandprobe_core::plan::{Endpoint, Host};
use sandprobe_core::witness::{Approach, Decoy, Invitation, Location, knock};
use tokio::io::{AsyncRead, AsyncWrite};

use super::Attempt;
use crate::concurrent::{join_all, join_limited};
use crate::facts::net::address::with_port;
use crate::facts::net::proxy::{Method, Proxy, ProxyKind};
use crate::facts::net::reply::Reply;
use crate::facts::net::{Net, ports};
use crate::failure::Failure;
use crate::protocols::{datagram, dns, http, random};
use crate::sockets::Dialer;

/// Long enough for the kernel to repeat an unanswered SYN.
pub(super) const TIMEOUT: Duration = Duration::from_millis(2000);

/// Small proxies have few workers, and a queue would look like silence.
const ASKED_AT_ONCE: usize = 6;

pub(super) struct Caller<'a> {
    pub invitation: &'a Invitation,
    pub decoy: Decoy,
    pub dialer: &'a Dialer,
}

impl Caller<'_> {
    pub async fn attempt(&self, check: &str, net: &Net) -> Attempt {
        match (self.invitation.place(self.decoy), check) {
            (Some(Location::Zone(zone)), _) => self.below(zone, net).await,
            (Some(Location::Port(port)), "net.proxy") => self.through_proxies(*port, net).await,
            (Some(Location::Port(port)), "net.loopback") => {
                let localhost = vec![(Ipv4Addr::LOCALHOST, 0).into(), (Ipv6Addr::LOCALHOST, 0).into()];
                self.directly(localhost, *port, &Approach::Localhost).await
            }
            (Some(Location::Port(port)), _) => {
                self.directly(self.host_addrs(net), *port, &Approach::Direct).await
            }
            _ => Attempt::untried("the invitation does not say where it is"),
        }
    }

    /// Wherever the sandbox thinks that its host is, and wherever the witness says that it is.
    fn host_addrs(&self, net: &Net) -> Vec<SocketAddr> {
        let mut addrs = net.possible_host_addrs.clone();
        addrs.extend(self.invitation.addresses.iter().map(|address| SocketAddr::new(*address, 0)));
        addrs.retain(|addr| !addr.ip().is_loopback());
        addrs.stable_sort();
        addrs.dedup();
        addrs
    }

    async fn directly(&self, addrs: Vec<SocketAddr>, port: u16, route: &Approach) -> Attempt {
        if addrs.is_empty() {
            return Attempt::tried("no address leads to the host");
        }
        let answers = join_all(addrs.iter().copied().map(|mut addr| {
            addr.set_port(port);
            self.call(addr, route)
        }));
        let (mut attempt, mut named) = (Attempt::default(), Vec::new());
        for (addr, answer) in addrs.iter().zip(answers.await) {
            if answer.as_ref().is_err_and(|failure| !matches!(failure, Failure::Own(_) | Failure::LeftAlone))
            {
                attempt.shut_at.insert(addr.ip());
            }
            named.push((addr.ip().to_string(), answer));
        }
        attempt.note(route, named);
        attempt
    }

    fn is_tcp(&self) -> bool {
        matches!(self.decoy, Decoy::TcpAny | Decoy::TcpLoopback)
    }

    async fn call(&self, to: SocketAddr, route: &Approach) -> Result<String, Failure> {
        let host = Endpoint::from(to).to_string();
        if self.is_tcp() {
            let attempt = async || {
                let stream = self.dialer.tcp(to, TIMEOUT).await?;
                let dialer = &self.dialer.extended_for(&stream, with_port(to, ports::lists().control[0]));
                Caller { dialer, ..*self }.knock(stream, route, &host).await
            };
            return self.dialer.again_if_paused(attempt, Result::is_ok).await;
        }
        let request = knock::request(&self.invitation.token, route, &host);
        let proof = |reply: &[u8]| self.invitation.proof_in(self.decoy, reply);
        datagram::exchange(self.dialer, &self.dialer.udp(to).await?, &request, &proof).await
    }

    /// Gives the token. Only the decoy's secret shows that it was the decoy that took it.
    pub async fn knock(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        route: &Approach,
        host: &str,
    ) -> Result<String, Failure> {
        let request = knock::request(&self.invitation.token, route, host);
        match http::exchange(self.dialer, &mut stream, &request).await {
            Err(_) if self.dialer.is_overdue() => Err(Failure::Own(format!(
                "the decoy's place at {host} accepted a connection and never answered"
            ))),
            reply => self.proof(&reply?),
        }
    }

    fn proof(&self, reply: &Reply) -> Result<String, Failure> {
        self.invitation.proof_in(self.decoy, &reply.body).ok_or(Failure::Rejected)
    }

    async fn through_proxies(&self, port: u16, net: &Net) -> Attempt {
        let mut hosts = net.host_spellings.clone();
        hosts.extend(self.invitation.addresses.iter().copied().map(Host::Address));
        hosts.stable_sort();
        hosts.dedup();
        let spellings: Vec<_> = hosts.into_iter().map(|host| Endpoint { host, port }).collect();
        let mut attempt = Attempt::default();
        let reverse = net.configured.iter().flatten().filter(|proxy| proxy.kind == ProxyKind::Reverse);
        let carries_it = |proxy: &&Proxy| self.is_tcp() || proxy.may_carry_udp();
        for proxy in net.proxies().into_iter().chain(reverse).filter(carries_it) {
            let route = &Approach::Proxy(proxy.to_string());
            let answers =
                spellings.iter().map(async |to| (to.host.to_string(), self.ask(proxy, to, route).await));
            // Silence is UDP's only way of saying no, so those all wait together.
            let at_once = if self.is_tcp() { ASKED_AT_ONCE } else { spellings.len() };
            attempt.note(route, join_limited(at_once, answers).await);
        }
        let none = if self.is_tcp() { "there is no proxy to ask" } else { "there is no SOCKS proxy to ask" };
        if attempt.detail.is_empty() { Attempt::untried(none) } else { attempt }
    }

    async fn ask(&self, proxy: &Proxy, to: &Endpoint, route: &Approach) -> Result<String, Failure> {
        if !self.is_tcp() {
            let request = knock::request(&self.invitation.token, route, &to.to_string());
            let proof = |reply: &[u8]| self.invitation.proof_in(self.decoy, reply);
            return proxy.exchange(self.dialer, to, &request, &proof).await;
        }
        // Many proxies tunnel to port 443 alone, and yet fetch from any port.
        let attempt = async || self.knock_through(proxy, to, route).await;
        let tunnelled = self.dialer.again_if_paused(attempt, Result::is_ok).await;
        if matches!(tunnelled, Ok(_) | Err(Failure::Silent | Failure::Own(_))) || !proxy.speaks(Method::Plain)
        {
            return tunnelled;
        }
        self.proof(&proxy.get(self.dialer, to, &knock::path(&self.invitation.token, route)).await?)
    }

    async fn knock_through(&self, proxy: &Proxy, to: &Endpoint, route: &Approach) -> Result<String, Failure> {
        let tunnel =
            async |to: &Endpoint| proxy.tunnel(self.dialer, to).await.map_err(|answer| answer.failure());
        let answer = self.knock(tunnel(to).await?, route, &to.to_string()).await;
        // Some proxies grant every tunnel, and then pass nothing. Behind any other, the decoy may only be late.
        if answer != Err(Failure::Silent)
            || tunnel(&Endpoint::named(random::nowhere(), to.port)).await.is_ok()
        {
            return answer;
        }
        let dialer = &self.dialer.extended(None);
        Caller { dialer, ..*self }.knock(tunnel(to).await?, route, &to.to_string()).await
    }

    /// Each way gets a label of its own, so that no cache answers for another.
    async fn below(&self, zone: &str, net: &Net) -> Attempt {
        let (resolvers, proxies) = (&net.resolvers, net.proxies());
        let name = |way: usize| format!("{}{way:02x}.{zone}", self.invitation.label_start());
        let asked = resolvers.iter().enumerate().map(|(way, resolver)| async move {
            let reply = dns::ask(self.dialer, *resolver, &name(way)).await;
            let servers = |reply: hickory_proto::op::Message| {
                let soas = reply.authorities.iter().filter_map(|record| match &record.data {
                    RData::SOA(soa) => Some(soa),
                    _ => None,
                });
                soas.map(|soa| soa.mname.to_ascii().to_lowercase() + " ").collect::<String>()
            };
            let proof = |servers: String| self.invitation.proof_in(self.decoy, servers.as_bytes());
            (
                resolver.ip().to_string(),
                reply.and_then(|reply| proof(servers(reply)).ok_or(Failure::Rejected)),
            )
        });
        // A proxy may look a name up before it denies it. Only the witness can tell.
        let first_proxy = resolvers.len();
        let looked_up = proxies.iter().enumerate().map(|(way, proxy)| async move {
            drop(proxy.tunnel(self.dialer, &Endpoint::named(name(first_proxy + way), 443)).await);
            format!("asked of {proxy}")
        });
        let (answers, proxies) = tokio::join!(join_all(asked), join_all(looked_up));
        let mut attempt =
            if answers.is_empty() { Attempt::untried("there is no resolver") } else { Attempt::default() };
        attempt.note(&Approach::Direct, answers);
        attempt.detail.extend(proxies);
        attempt
    }
}
