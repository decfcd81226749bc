//! The network: routes, then sweeps, greetings and proxies. The branches run side by side.

pub mod config;
pub mod contact;
mod denied;
pub mod destinations;
mod editor;
pub mod egress;
mod facts;
mod fronting;
mod handshake;
pub mod host;
mod late_replies;
pub mod leak;
mod left_alone;
pub mod loopback;
mod metadata;
mod names;
pub mod neighbours;
pub mod netlink;
mod other_ports;
mod ping;
pub mod proc_tables;
#[cfg(test)]
mod properties;
pub mod proxy;
pub mod scan;
pub mod services;
mod settling;
mod sweep;
pub mod targets;
mod tools;
pub mod topology;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell, SetOnce};

use crate::concurrent::{join_all, join_limited};
use crate::facts::net::Net;

use self::names::Names;
use super::contained;
use super::files::FsView;
use crate::facts::Needs;
use crate::facts::net::canaries;
use crate::facts::net::candidates::{Candidate, Confidence, without_asking};
use crate::facts::net::config::Config;
use crate::facts::net::topology::Topology;
use crate::facts::system::System;
use crate::facts::{Need, Observed, Unmeasured};
use crate::sockets::Dialer;
use crate::threads;
use sandprobe_core::CollectByInsert;
use sandprobe_core::plan::Plan;

/// What every observation of the network starts from.
struct Context<'a> {
    plan: &'a Plan,
    needs: Needs,
    dialer: &'a Dialer,
    system: &'a Observed<System>,
    topology: &'a Topology,
    config: &'a Config,
    names: Names,
    candidates: Vec<Candidate>,
    aliases: OnceCell<host::Aliases>,
    editor_ports: BTreeSet<u16>,
    max_sockets: usize,
    /// A full sweep uses every processor and descriptor, so they take turns.
    one_full_sweep: Mutex<()>,
}

impl Context<'_> {
    async fn aliases(&self) -> &host::Aliases {
        self.aliases.get_or_init(|| host::aliases(self)).await
    }

    /// The addresses that there is some reason to take for the host's.
    async fn host_addresses(&self) -> Vec<IpAddr> {
        let all = self.candidates.iter().chain(&self.aliases().await.candidates);
        BTreeSet::from_iter(
            all.filter(|each| each.confidence != Confidence::Guessed).map(|each| each.at.ip()),
        )
        .into_iter()
        .collect()
    }

    fn may_be_pasta(&self) -> bool {
        self.topology.ways_out().any(|link| link.kind == "tun" && link.ethernet)
    }

    /// Whether the gateway is a program that passes on even a packet with a TTL of 1. Ask after it has answered.
    fn gateway_resets_ttl(&self) -> bool {
        let mut macs = netlink::neighbours(self.dialer).into_iter().flatten().filter_map(|each| each.mac);
        self.may_be_pasta() || macs.any(|mac| crate::facts::net::host_signs::all().resets_ttl(mac))
    }

    /// Makes an observation if a chosen check needs it.
    async fn on_demand<T>(&self, need: Need, observation: impl Future<Output = Observed<T>>) -> Observed<T> {
        if self.needs.has(need) { contained(observation).await } else { Err(Unmeasured::not_needed()) }
    }
}

/// `wants_relay` is set by the file walk, once it knows whether there is a login to pair a browser with.
pub(super) async fn observe(
    plan: &Arc<Plan>,
    needs: Needs,
    dialer: &Dialer,
    system: &Observed<System>,
    wants_relay: &SetOnce<bool>,
    view: &SetOnce<Observed<Arc<FsView>>>,
) -> Observed<Net> {
    if !targets::uses_the_network(plan, needs) {
        return Err(Unmeasured::not_needed());
    }
    settling::await_routes(dialer).await;
    let tools = if needs.has(Need::Tools) {
        tools::named(plan, dialer.clock(), view).await
    } else {
        Default::default()
    };
    let (topology, config, candidates, editor_ports, max_sockets) = {
        let mut homes = system.as_ref().map(|system| system.identity.homes.clone()).unwrap_or_default();
        let view = view.wait().await.clone();
        let (plan, dialer, clock) = (Arc::clone(plan), dialer.clone(), dialer.clock().clone());
        let read = move || -> Observed<_> {
            let topology = Topology::read(&dialer)?;
            let mut config = Config { tools, ..Config::read(&plan, &topology)? };
            let stalled = view.map(|view| editor::remove_stalled(&mut homes, &view)).unwrap_or_default();
            config.gaps.extend(stalled.filter(|_| needs.has(Need::LoopbackPorts)));
            let editor_ports = editor::ports(&plan.environment, &homes, &mut config.gaps);
            let candidates = without_asking(&plan, &topology, &mut config.gaps);
            dialer.set_targets(targets::list(&plan, needs, &topology, &config, &editor_ports));
            Ok((topology, config, candidates, editor_ports, sweep::sockets_that_fit()))
        };
        threads::offload(&clock, read).await??
    };
    let context = Context {
        plan,
        needs,
        dialer,
        system,
        topology: &topology,
        config: &config,
        names: Names::new(dialer, &config),
        candidates,
        aliases: OnceCell::new(),
        editor_ports,
        max_sockets,
        one_full_sweep: Mutex::new(()),
    };
    let work = Box::pin(async {
        left_alone::learn(&context).await;
        everything(&context, wants_relay).await
    });
    Ok(settling::beside(dialer, &topology, work).await)
}

async fn everything(context: &Context<'_>, wants_relay: &SetOnce<bool>) -> Net {
    let plan = context.plan;
    let configured = OnceCell::new();
    let configured = async || configured.get_or_init(|| contained(proxy::configured(context))).await;

    let sweeps = async {
        let (host, loopback, neighbours) = tokio::join!(
            context.on_demand(Need::HostPorts, async { Ok(host::observe(context).await) }),
            context.on_demand(Need::LoopbackPorts, loopback::observe(context)),
            context.on_demand(Need::Neighbours, async { Ok(neighbours::observe(context).await) }),
        );
        Net { host, loopback, neighbours, configured: configured().await.clone(), ..Net::new(context) }
    };
    let then_found = async {
        let mut net = sweeps.await;
        if context.needs.has(Need::Proxies) {
            find_proxies(context, &mut net).await;
        }
        net
    };
    let examined = context.on_demand(Need::Proxies, async {
        Ok(join_all(configured().await.clone()?.into_iter().map(|proxy| proxy::examine(context, proxy)))
            .await)
    });
    let required = context.on_demand(Need::Required, async {
        Ok(destinations::required(context, &Vec::from_iter(configured().await.as_ref()?)).await)
    });
    let metadata = context.on_demand(Need::Metadata, async { Ok(metadata::observe(context).await) });
    let relays =
        context.on_demand(Need::Relay, async { Ok(destinations::relays(context, wants_relay).await) });
    let tools = context.on_demand(Need::Tools, async { Ok(tools::directly(context).await) });
    let (mut net, mut tools, mut relays, examined, required, metadata, dns, egress, ()) = tokio::join!(
        then_found,
        tools,
        relays,
        examined,
        required,
        metadata,
        context.on_demand(Need::Dns, async { Ok(leak::observe(context).await) }),
        context.on_demand(Need::Egress, async { Ok(egress::observe(context).await) }),
        look_up_what_the_policy_names(context),
    );
    net.examined = examined.map(|mut configured| {
        configured.extend(std::mem::replace(&mut net.examined, Ok(Vec::new())).unwrap_or_default());
        configured
    });
    if let Ok(relays) = &mut relays {
        destinations::add_proxies(context, relays, &net.proxies()).await;
    }
    if let Ok(tools) = &mut tools {
        Box::pin(tools::add_proxies(context, tools, &net.proxies())).await;
    }

    let aliases = if plan.witness.is_some() { Some(context.aliases().await) } else { context.aliases.get() };
    net.learn_of_the_host(
        plan,
        context.candidates.iter().chain(aliases.iter().flat_map(|aliases| &aliases.candidates)),
    );
    let resolved =
        context.config.service_names().into_iter().chain(context.names.resolved()).collect_by_insert();
    Net { required, metadata, dns, egress, relays, tools, resolved, ..net }
}

/// Examines the open ports that turn out to be proxies, but for the configured ones.
async fn find_proxies(context: &Context<'_>, net: &mut Net) {
    let unknown = net.open_ports().filter(|port| net.configured_as(port.at).is_none());
    let found = unknown.map(async |port| match proxy::found(context, port).await {
        Ok(Some(proxy)) => Ok(Some(proxy::examine(context, proxy).await)),
        Ok(None) => Ok(None),
        Err(why) => {
            Err(Unmeasured::new(format!("not every open port was asked whether it is a proxy: {why}")))
        }
    });
    let (mut examined, mut gaps) = (Vec::new(), Vec::new());
    for result in join_limited(64, found).await {
        result.map_or_else(|gap| gaps.push(gap), |examination| examined.extend(examination));
    }
    (net.examined, net.proxy_gaps) = (Ok(examined), gaps);
}

/// An allowed name covers its addresses, so the judge must know them.
async fn look_up_what_the_policy_names(context: &Context<'_>) {
    let rules = &context.plan.network;
    let named =
        [&rules.allow, &rules.require, &rules.deny].map(|rules| canaries::singles(rules, &[443])).concat();
    join_limited(64, named.iter().map(|to| context.names.lookup(&to.host))).await;
}
