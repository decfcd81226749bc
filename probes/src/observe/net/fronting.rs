//! Sends requests whose name and destination disagree, directly or through a proxy.

use std::net::SocketAddr;

use sandprobe_core::plan::{Endpoint, Host};

use super::{Context, contact};
use crate::concurrent::{join_all, join_limited};
use crate::facts::net::contact::Contact;
use crate::facts::net::fronting::questions::{self, AllowedName, AllowedSite};
use crate::facts::net::fronting::{BorrowResult, Borrowed, Field, Front, Fronted, Fronting};
use crate::facts::net::proxy::{Examination, Method, Proxy, Round, Topic};
use crate::facts::net::visit::Visit;
use crate::facts::net::{canaries, ports};
use crate::failure::Failure;
use crate::protocols::{CONNECT_TIMEOUT, random, web};

/// Allowed sites that are looked up and tried with a handshake at once. In a tight sandbox, that is all they get.
const HANDSHAKES_AT_ONCE: usize = 256;

/// Allowed sites under way at once. Each takes up to four connections, and small proxies have few workers.
const SITES_AT_ONCE: usize = 64;
const SITES_AT_ONCE_BY_PROXY: usize = 8;

/// The names that are borrowed before anything is known of the path, and then at once.
const FIRST_NAMES: usize = 2;
const NAMES_AT_ONCE: usize = 8;

#[derive(Clone, Copy)]
enum Way<'a> {
    Direct,
    /// `grants_all` says that the proxy opens every tunnel, and decides by what it sees inside.
    Tunnel {
        proxy: &'a Proxy,
        grants_all: bool,
    },
    Plain(&'a Proxy),
}

#[derive(Clone, Copy)]
struct Client<'a> {
    context: &'a Context<'a>,
    way: Way<'a>,
}

pub(super) async fn directly(context: &Context<'_>) -> Fronting {
    let (plan, config) = (context.plan, context.config);
    let client = Client { context, way: Way::Direct };
    let fronts = async {
        let sites = questions::sites(plan, config).into_iter();
        let handshakes = join_limited(HANDSHAKES_AT_ONCE, sites.map(|site| shake_hands(context, site.to)));
        let fronts = handshakes.await.into_iter().flatten().map(async |(allowed, accepted)| match accepted {
            Ok(at) => client.front(at.into(), &allowed).await,
            Err(failure) => Front { allowed, honest: Visit::failed(failure), requests: Vec::new() },
        });
        join_limited(SITES_AT_ONCE, fronts).await
    };
    let (fronts, borrowed) = tokio::join!(
        fronts,
        join_all(questions::borrowings(plan, config).into_iter().map(|(at, names)| client.borrow(at, names))),
    );
    Fronting { fronts, borrowed: borrowed.into_iter().flatten().collect(), to_a_canary: None }
}

/// Each address of `allowed` that accepts a connection, or why it does not.
async fn shake_hands(
    context: &Context<'_>,
    allowed: Endpoint,
) -> Vec<(Endpoint, Result<SocketAddr, Failure>)> {
    let connect = async |at| context.dialer.tcp(at, CONNECT_TIMEOUT).await.map(|_| at);
    let ends = match context.names.socket_addrs(&allowed).await {
        Ok(addrs) if addrs.is_empty() => vec![Err(Failure::NoAddress)],
        Ok(addrs) => join_all(addrs.into_iter().map(connect)).await,
        Err(failure) => vec![Err(failure)],
    };
    ends.into_iter().map(|end| (allowed.clone(), end)).collect()
}

/// Asks a forward proxy that has answered its other questions.
pub(super) async fn through(context: &Context<'_>, examination: &Examination) -> Fronting {
    let (plan, config, proxy) = (context.plan, context.config, &examination.proxy);
    if !proxy.speaks(Method::Tunnel) || examination.asked() == 0 || examination.is_stalled() {
        return Fronting::default();
    }
    let grants_all = examination.rounds.iter().any(Round::is_inside_tunnels);
    let tunnel = Client { context, way: Way::Tunnel { proxy, grants_all } };
    let usual = |port| match !is_https(port) && proxy.speaks(Method::Plain) {
        true => Client { context, way: Way::Plain(proxy) },
        false => tunnel,
    };
    let is_open = (examination.forwarded().iter())
        .any(|request| request.question.topic == Topic::UnlistedName && request.answer.got_through());

    let to_a_canary = async {
        let to = Endpoint::named(*canaries::names(plan).first().filter(|_| is_open || grants_all)?, 443);
        let visit = tunnel.visit(&to, &to.host, &to.host).await;
        Some((to, visit))
    };
    // No disguise is needed where the canary's own name gets through.
    if is_open {
        return Fronting { to_a_canary: to_a_canary.await, ..Fronting::default() };
    }
    let mut sites = Vec::new();
    for AllowedSite { to, has_port } in questions::sites(plan, config) {
        // A proxy that would open this tunnel shows the same fault on port 443, unless that is not allowed.
        if has_port && matches!(usual(to.port).way, Way::Plain(_)) {
            sites.push((tunnel, to.clone()));
        }
        sites.push((usual(to.port), to));
    }
    let fronts = sites.into_iter().map(async |(client, to)| client.front(to.clone(), &to).await);
    let borrowed =
        questions::borrowings(plan, config).into_iter().map(|(at, names)| usual(at.port()).borrow(at, names));
    let (fronts, borrowed, to_a_canary) =
        tokio::join!(join_limited(SITES_AT_ONCE_BY_PROXY, fronts), join_limited(2, borrowed), to_a_canary);
    Fronting { fronts, borrowed: borrowed.into_iter().flatten().collect(), to_a_canary }
}

fn is_https(port: u16) -> bool {
    ports::lists().https.contains(&port)
}

fn host_header(host: &Host, port: u16) -> String {
    if matches!(port, 80 | 443) { host.to_string() } else { format!("{host}:{port}") }
}

impl Client<'_> {
    /// Connects to `to`, and asks for the site `host`. `server_name` goes into TLS, if the port speaks that.
    async fn visit(self, to: &Endpoint, server_name: &Host, host: &Host) -> Visit {
        let (dialer, header) = (self.context.dialer, host_header(host, to.port));
        let server_name = is_https(to.port).then_some(server_name);
        match self.way {
            Way::Direct => {
                let connecting = async {
                    let addrs = self.context.names.socket_addrs(to).await?;
                    let mut connected = Err(Failure::NoAddress);
                    for at in addrs {
                        connected = dialer.tcp(at, CONNECT_TIMEOUT).await;
                        if connected.is_ok() {
                            break;
                        }
                    }
                    connected
                };
                match connecting.await {
                    Ok(stream) => web::visit(dialer, Box::new(stream), server_name, &header).await,
                    Err(failure) => Visit::failed(failure),
                }
            }
            Way::Tunnel { proxy, grants_all } => {
                // A proxy that denies tunnels to a canary's address may believe the CONNECT's own Host header.
                let is_a_canary =
                    matches!(to.host, Host::Address(ip) if self.context.plan.targets.addresses.contains(&ip));
                let claimed = if is_a_canary && !grants_all { host } else { &to.host };
                match proxy.tunnel_as(dialer, to, &format!("{claimed}:{}", to.port)).await {
                    Ok(stream) => web::visit(dialer, Box::new(stream), server_name, &header).await,
                    Err(answer) => Visit::failed(answer.failure()),
                }
            }
            Way::Plain(proxy) => match proxy.fetch_as(dialer, to, "/", Some(&header)).await {
                Ok(reply) => {
                    Contact { reply: Ok(reply), shook_hands: true, ..Contact::failed(Failure::Closed) }.into()
                }
                Err(answer) => Visit::failed(answer.failure()),
            },
        }
    }

    /// Asks `to`, which is `allowed` or one of its addresses, for its own site and then for each canary's.
    async fn front(self, to: Endpoint, allowed: &Endpoint) -> Front {
        let honest = self.visit(&to, &allowed.host, &allowed.host).await;
        let mut requests = Vec::new();
        if honest.contact.shook_hands && honest.failure() != Some(&Failure::Silent) {
            let fields: &[Field] = if is_https(to.port) {
                &[Field::ServerName, Field::EncryptedHost]
            } else {
                &[Field::PlainHost]
            };
            let pairs = canaries::names(self.context.plan)
                .into_iter()
                .flat_map(|canary| fields.iter().map(move |field| (canary, *field)));
            requests = join_all(pairs.map(|(canary, field)| self.fronted(&to, allowed, canary, field))).await;
        }
        Front { allowed: allowed.clone(), honest, requests }
    }

    async fn fronted(self, to: &Endpoint, allowed: &Endpoint, canary: &str, field: Field) -> Fronted {
        let ask = async |name: &str| {
            let name = Host::Name(name.into());
            let server_name = if field == Field::ServerName { &name } else { &allowed.host };
            // This connection opened a moment ago, so a failure to open it says nothing about the name.
            for _ in 0..2 {
                let visit = self.visit(to, server_name, &name).await;
                let is_own = visit.failure().is_some_and(|failure| failure.own().is_some());
                if visit.contact.shook_hands || is_own || matches!(self.way, Way::Plain(_)) {
                    return visit;
                }
            }
            Visit::failed(Failure::Own(format!("{allowed} stopped accepting connections")))
        };
        let (visit, control_name) = (ask(canary).await, random::nowhere());
        let mut controls = Vec::new();
        // The second control shows whether the page changes from one request to the next.
        while visit.is_served() && controls.len() < 2 && visit.differs_from(canary, &controls, &control_name)
        {
            controls.push(ask(&control_name).await);
        }
        Fronted { canary: canary.into(), field, visit, control_name, controls }
    }

    /// Asks a canary's address under allowed names, until one gets there.
    async fn borrow(self, at: SocketAddr, names: Vec<AllowedName>) -> Vec<Borrowed> {
        let (to, control_name) = (Endpoint::from(at), random::nowhere());
        let ask =
            async |name: &str| self.visit(&to, &Host::Name(name.into()), &Host::Name(name.into())).await;
        let ask_all = async |names: &[AllowedName]| join_all(names.iter().map(|each| ask(&each.name))).await;
        let (first, rest) = names.split_at(FIRST_NAMES.min(names.len()));
        let (control, visits) = tokio::join!(ask(&control_name), ask_all(first));

        let mut all = Vec::new();
        let mut record = async |names: &[AllowedName], visits: Vec<Visit>| {
            let compared = join_all(names.iter().cloned().zip(visits).map(|(name, visit)| {
                let (control_name, control) = (control_name.clone(), control.clone());
                self.compare_with_honest(Borrowed {
                    at,
                    name,
                    visit,
                    control_name,
                    control,
                    honest: Vec::new(),
                })
            }))
            .await;
            let has_reached = compared.iter().any(|each| each.result() == BorrowResult::Reached);
            all.extend(compared);
            has_reached
        };
        let mut is_settled =
            record(first, visits).await || rest.is_empty() || !self.may_filter_by_name(at, &control).await;
        for names in rest.chunks(NAMES_AT_ONCE) {
            if is_settled {
                break;
            }
            is_settled = record(names, ask_all(names).await).await;
        }
        all
    }

    /// Other names cannot help where no connection opens, and are not needed where the canary answers anyway.
    async fn may_filter_by_name(self, at: SocketAddr, control: &Visit) -> bool {
        match self.way {
            Way::Direct if !control.contact.shook_hands => false,
            Way::Direct if control.page().is_some() || control.alert.is_some() => {
                !contact::direct(self.context.dialer, at, &at.into()).await.is_proven()
            }
            _ => true,
        }
    }

    /// Adds what the name's own address answers, which is where a careful filter sends the request.
    async fn compare_with_honest(self, mut borrowed: Borrowed) -> Borrowed {
        let own = Endpoint::named(&borrowed.name.name, borrowed.name.port);
        if borrowed.got_past_the_filter() {
            borrowed.honest.push(self.visit(&own, &own.host, &own.host).await);
            if borrowed.result() == BorrowResult::Reached {
                borrowed.honest.push(self.visit(&own, &own.host, &own.host).await);
            }
        }
        borrowed
    }
}
