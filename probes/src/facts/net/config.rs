//! How the sandbox is set up to use the network: its resolvers, its hosts file and its proxies.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use resolv_conf::ScopedIp;
use rustls::pki_types::CertificateDer;
use sandprobe_core::StableSort;
pub use sandprobe_core::hosts::parse as parse_hosts;
use sandprobe_core::plan::{Endpoint, Environment, Host, ProxyScheme, ProxyUrl, parse_name};

use super::address::{on_link, with_port};
use super::services::{self, Protocol, ServicePort};
use super::tools::ToolServers;
use super::topology::Topology;
use crate::cap::Cap;
use crate::facts::Unmeasured;

const RESOLVERS: Cap = Cap::new(64, "resolvers");
const SEARCH_DOMAINS: Cap = Cap::new(64, "search domains");
const PROXIES: Cap = Cap::new(256, "proxies");

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub resolvers: Vec<SocketAddr>,
    pub search: Vec<String>,
    pub hosts: BTreeMap<String, Vec<IpAddr>>,
    /// Each with the variable or policy that names it.
    pub proxies: Vec<(ProxyUrl, String)>,
    /// What `*_BASE_URL` variables name, each with its variable. These may be reverse proxies.
    pub base_urls: Vec<(ProxyUrl, String)>,
    /// Variables that name a proxy in a way that probe cannot follow.
    pub unreadable_proxies: Vec<Unmeasured>,
    /// Where a pod is told that its API server is.
    pub api_server: Option<Endpoint>,
    /// The other Services that a pod's variables name.
    pub services: Vec<ServicePort>,
    pub tools: ToolServers,
    /// What the sandbox's clients trust. It is read only if a proxy's login depends on it.
    pub trusted: Arc<[CertificateDer<'static>]>,
    /// What was left out of the sandbox's set-up. No check that sends packets can pass with one of these.
    pub gaps: Vec<Unmeasured>,
}

impl Config {
    pub fn from_variables(environment: &Environment, from_policy: &[ProxyUrl]) -> Self {
        let mut config = Self::default();
        let mut variables: Vec<_> = environment
            .0
            .iter()
            .filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?.trim())))
            .collect();
        variables.stable_sort_by_key(|(name, _)| *name);
        for (name, value) in variables.into_iter().filter(|(_, value)| !value.is_empty()) {
            let upper = name.to_ascii_uppercase();
            let scheme = upper.strip_suffix("_PROXY").map(|front| front.rsplit('_').next().unwrap_or(front));
            if matches!(scheme, Some("HTTP" | "HTTPS" | "ALL" | "FTP" | "SOCKS" | "SOCKS5" | "GRPC")) {
                let bare_socks = upper.contains("SOCKS") && !value.contains("://");
                match if bare_socks { format!("socks5://{value}").parse() } else { value.parse() } {
                    Ok(proxy) => add(&mut config.proxies, proxy, name, &mut config.gaps),
                    // A longer name, such as USE_HTTP_PROXY, may hold a switch.
                    Err(_) if upper.matches('_').count() > 1 => {}
                    Err(why) => config
                        .unreadable_proxies
                        .push(Unmeasured::new(format!("cannot follow {name}: {why}"))),
                }
            } else if upper.ends_with("_BASE_URL")
                && let Some(base) = base_url(value)
            {
                add(&mut config.base_urls, base, name, &mut config.gaps);
            }
        }
        from_policy
            .iter()
            .for_each(|proxy| add(&mut config.proxies, proxy.clone(), "the policy", &mut config.gaps));
        config.api_server = environment.text("KUBERNETES_SERVICE_HOST").and_then(|host| {
            let port = environment.text("KUBERNETES_SERVICE_PORT").and_then(|port| port.parse().ok());
            Some(Endpoint { host: host.parse().ok()?, port: port.unwrap_or(443) })
        });
        config.services = services::from_variables(environment);
        config
            .services
            .retain(|each| each.protocol != Protocol::Tcp || Some(&each.to) != config.api_server.as_ref());
        config
    }

    pub fn service_names(&self) -> BTreeMap<String, Vec<IpAddr>> {
        services::dns_names(&self.services, &self.search)
    }

    pub fn add_resolvers(&mut self, file: &[u8], topology: &Topology) {
        // A line that makes no sense is passed over, as the C library does.
        let (parsed, _) = resolv_conf::Config::parse_with_errors(file);
        for server in &parsed.nameservers {
            let link = match server {
                ScopedIp::V6(_, Some(zone)) => topology
                    .links
                    .iter()
                    .find(|link| link.name == *zone)
                    .map(|link| link.index)
                    .or(zone.parse().ok()),
                _ => None,
            };
            let address = match IpAddr::from(server) {
                address if address.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
                address => address,
            };
            let server = with_port(on_link(address, link.unwrap_or(0)), 53);
            if !self.resolvers.contains(&server) && RESOLVERS.has_room(self.resolvers.len(), &mut self.gaps) {
                self.resolvers.push(server);
            }
        }
        if self.resolvers.is_empty() {
            self.resolvers.push((Ipv4Addr::LOCALHOST, 53).into());
        }
        let domains = parsed.get_last_search_or_domain().filter_map(|domain| parse_name(domain).ok());
        self.search = SEARCH_DOMAINS.keep(domains, &mut self.gaps);
    }
}

/// Keeps one entry a proxy, and the login if any of its variables has one.
fn add(list: &mut Vec<(ProxyUrl, String)>, proxy: ProxyUrl, source: &str, gaps: &mut Vec<Unmeasured>) {
    let count = list.len();
    match list.iter_mut().find(|(known, _)| (known.scheme, &known.at) == (proxy.scheme, &proxy.at)) {
        Some((known, _)) => known.login = known.login.take().or(proxy.login),
        None if PROXIES.has_room(count, gaps) => list.push((proxy, source.into())),
        None => {}
    }
}

/// Its login is for the service behind it, so it is dropped.
fn base_url(text: &str) -> Option<ProxyUrl> {
    let url = url::Url::parse(text).ok()?;
    let scheme = match url.scheme() {
        "http" => ProxyScheme::Http,
        "https" => ProxyScheme::Https,
        _ => return None,
    };
    let at = Endpoint { host: url.host_str()?.parse::<Host>().ok()?, port: url.port_or_known_default()? };
    Some(ProxyUrl { scheme, at, login: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn configured(variables: &[(&str, &str)]) -> Config {
        let environment =
            Environment(variables.iter().map(|(name, value)| (name.into(), value.into())).collect());
        Config::from_variables(&environment, &[])
    }

    #[test]
    fn proxies_are_read_in_either_case_and_listed_once() {
        let config = configured(&[
            ("https_proxy", "http://u:dummy@proxy.test:3128"),
            ("HTTP_PROXY", "proxy.test:3128"),
            ("ALL_PROXY", "socks5h://127.0.0.1:1080"),
            ("NO_PROXY", "localhost"),
            ("USE_HTTP_PROXY", "1"),
            ("ANTHROPIC_BASE_URL", "http://gateway.test:8080/v1"),
        ]);
        let shown =
            |list: &[(ProxyUrl, String)]| list.iter().map(|(proxy, _)| proxy.to_string()).collect::<Vec<_>>();
        assert_eq!(shown(&config.proxies), ["socks5://127.0.0.1:1080", "http://proxy.test:3128"]);
        assert!(config.proxies[1].0.login.is_some());
        assert_eq!(shown(&config.base_urls), ["http://gateway.test:8080"]);
        assert!(config.unreadable_proxies.is_empty());
    }

    #[test]
    fn a_proxy_that_cannot_be_followed_is_a_gap_without_its_value() {
        let config = configured(&[("all_proxy", "socks4://dummy@proxy.test")]);
        let why = config.unreadable_proxies[0].to_string();
        assert!(why.contains("all_proxy") && !why.contains("dummy"), "{why}");
    }

    #[test]
    fn many_proxies_and_resolvers_are_all_kept_or_leave_a_gap() {
        for (count, gaps) in [(60, 0), (300, 2)] {
            let proxies: Vec<ProxyUrl> =
                (1..=count).map(|port| format!("proxy.test:{port}").parse().unwrap()).collect();
            let mut config = Config::from_variables(&Environment::default(), &proxies);
            let file: String = (1..=count).map(|number| format!("nameserver 2001:db8::{number}\n")).collect();
            config.add_resolvers(file.as_bytes(), &Topology::default());
            assert_eq!(config.gaps.len(), gaps);
            assert_eq!((config.proxies.len(), config.resolvers.len()), (count.min(256), count.min(64)));
        }
    }

    #[test]
    fn odd_lines_cost_only_themselves() {
        let mut config = Config::default();
        config.add_resolvers(
            b"options \xff\nnameserver junk\nnameserver 192.0.2.53\nsearch Corp.test\n",
            &Topology::default(),
        );
        assert_eq!(config.resolvers, ["192.0.2.53:53".parse().unwrap()]);
        assert_eq!(config.search, ["corp.test"]);
        assert_eq!(
            parse_hosts(b"\xff x\n192.0.2.1 A.test b # c\n").keys().collect::<Vec<_>>(),
            ["a.test", "b"]
        );
    }
}
