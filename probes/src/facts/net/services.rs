//! The Kubernetes Services that a pod's variables name, and whether the pod reached them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use sandprobe_core::CollectByInsert;
use sandprobe_core::plan::{Endpoint, Environment, Host};

use super::scan::OpenPort;
use crate::facts::Unmeasured;
use crate::failure::Failure;

/// The most ports that are tried, over all Services. Any more make the check `unknown`.
pub const MAX_PORTS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Tcp,
    Udp,
    /// Not tried, since opening such a socket makes the kernel load a module.
    Sctp,
}

/// One port of a Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServicePort {
    /// As Kubernetes spells it: `my-db` for `MY_DB_SERVICE_HOST`.
    pub name: String,
    pub to: Endpoint,
    pub protocol: Protocol,
}

#[derive(Debug)]
pub struct ServiceAttempt {
    pub service: ServicePort,
    /// The address that answered and what it said, or why none did.
    pub result: Result<OpenPort, Failure>,
}

impl ServiceAttempt {
    pub fn gap(&self) -> Option<Unmeasured> {
        let why = self.result.as_ref().err()?.own()?;
        Some(Unmeasured::new(format!("not every Service was tried: {why}")))
    }
}

/// Every port that the variables name, once each. Outside a pod, such variables are an application's own settings.
pub fn from_variables(environment: &Environment) -> Vec<ServicePort> {
    let variables: BTreeMap<&str, &str> = environment
        .0
        .iter()
        .filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?.trim())))
        .collect_by_insert();
    // The kubelet always sets these. A manifest can empty them, but not remove them.
    if !["KUBERNETES_SERVICE_HOST", "KUBERNETES_PORT"].iter().any(|name| variables.contains_key(name)) {
        return Vec::new();
    }

    let mut ports = BTreeMap::new();
    for (variable, value) in &variables {
        if let Some((name, to, protocol)) = link_variable(variable, value) {
            ports.entry((to, protocol)).or_insert(name);
        }
    }
    // `NAME_SERVICE_PORT` gives no protocol, so it means TCP unless a link variable has said otherwise.
    let linked: BTreeSet<Endpoint> = ports.keys().map(|(to, _)| to.clone()).collect_by_insert();
    for (variable, value) in &variables {
        if let Some((name, to)) =
            port_variable(variable, value, &variables).filter(|(_, to)| !linked.contains(to))
        {
            ports.entry((to, Protocol::Tcp)).or_insert(name);
        }
    }
    let remote = ports.into_iter().filter(|((to, _), _)| to.port != 0 && !to.host.is_loopback());
    let service = |((to, protocol), name): (_, &str)| ServicePort {
        name: name.to_ascii_lowercase().replace('_', "-"),
        to,
        protocol,
    };
    remote.map(service).collect()
}

/// `NAME_SERVICE_PORT` or `NAME_SERVICE_PORT_PORTNAME`, with its `NAME_SERVICE_HOST`.
fn port_variable<'a>(
    variable: &'a str,
    value: &str,
    all: &BTreeMap<&str, &str>,
) -> Option<(&'a str, Endpoint)> {
    let port = value.parse().ok()?;
    variable.match_indices("_SERVICE_PORT").find_map(|(at, marker)| {
        let (name, rest) = (&variable[..at], &variable[at + marker.len()..]);
        let host = all.get(format!("{name}_SERVICE_HOST").as_str())?.parse().ok()?;
        (rest.is_empty() || rest.starts_with('_')).then_some((name, Endpoint { host, port }))
    })
}

/// The forms of Docker's links: `NAME_PORT` and `NAME_PORT_5432_TCP` hold a URL, and `NAME_PORT_5432_TCP_ADDR`
/// an address.
fn link_variable<'a>(variable: &'a str, value: &str) -> Option<(&'a str, Endpoint, Protocol)> {
    let protocol = |text: &str| match text.to_ascii_lowercase().as_str() {
        "tcp" => Some(Protocol::Tcp),
        "udp" => Some(Protocol::Udp),
        "sctp" => Some(Protocol::Sctp),
        _ => None,
    };
    let (name, rest) = variable.rsplit_once("_PORT")?;
    let (scheme, host, port) = match rest.split('_').collect::<Vec<_>>()[..] {
        ["", port, scheme, "ADDR"] => (scheme, value, port),
        [""] | ["", _, _] => {
            let (scheme, authority) = value.split_once("://")?;
            let (host, port) = authority.rsplit_once(':')?;
            (scheme, host, port)
        }
        _ => return None,
    };
    Some((name, Endpoint { host: host.parse().ok()?, port: port.parse().ok()? }, protocol(scheme)?))
}

/// The names that cluster DNS gives the Services. A policy may use them even where the pod cannot reach that DNS.
pub fn dns_names(services: &[ServicePort], search: &[String]) -> BTreeMap<String, Vec<IpAddr>> {
    let domain = search.iter().find_map(|domain| domain.split_once(".svc."));
    let mut names = BTreeMap::new();
    for ServicePort { name, to, .. } in services {
        let Host::Address(address) = to.host else { continue };
        let qualified = domain.iter().flat_map(|(namespace, cluster)| {
            ["", ".svc", &format!(".svc.{cluster}")].map(|suffix| format!("{name}.{namespace}{suffix}"))
        });
        names.extend(qualified.chain([name.clone()]).map(|name| (name, vec![address])));
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(variables: &str) -> Vec<ServicePort> {
        let pairs = variables.split_whitespace().filter_map(|each| each.split_once('='));
        from_variables(&Environment(pairs.map(|(name, value)| (name.into(), value.into())).collect()))
    }

    fn in_a_pod(variables: &str) -> String {
        let services = parse(&format!("KUBERNETES_SERVICE_HOST= {variables}"));
        let show = |each: &ServicePort| format!("{} {:?} {}", each.name, each.protocol, each.to);
        services.iter().map(show).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn each_form_names_a_port_by_itself() {
        for variables in [
            "MY_DB_SERVICE_HOST=192.0.2.9 MY_DB_SERVICE_PORT=5432",
            "MY_DB_SERVICE_HOST=192.0.2.9 MY_DB_SERVICE_PORT_SQL_PORT=5432",
            "MY_DB_PORT=tcp://192.0.2.9:5432",
            "MY_DB_PORT_5432_TCP=tcp://192.0.2.9:5432",
            "MY_DB_PORT_5432_TCP_ADDR=192.0.2.9",
        ] {
            assert_eq!(in_a_pod(variables), "my-db Tcp 192.0.2.9:5432", "{variables}");
        }
    }

    #[test]
    fn a_port_is_listed_once_and_keeps_its_protocol() {
        let variables =
            "A_SERVICE_SERVICE_HOST=2001:db8::9 A_SERVICE_SERVICE_PORT=8125 A_SERVICE_SERVICE_PORT_WEB=80
            A_SERVICE_PORT=udp://[2001:db8::9]:8125 A_SERVICE_PORT_8125_UDP=udp://[2001:db8::9]:8125
            A_SERVICE_PORT_80_TCP=tcp://[2001:db8::9]:80 A_SERVICE_PORT_80_TCP_ADDR=2001:db8::9
            A_SERVICE_PORT_80_TCP_PORT=80 A_SERVICE_PORT_80_TCP_PROTO=tcp";
        assert_eq!(in_a_pod(variables), "a-service Tcp [2001:db8::9]:80, a-service Udp [2001:db8::9]:8125");
    }

    #[test]
    fn other_variables_name_nothing() {
        for variables in [
            "HTTP_PORT=8080",
            "DB_SERVICE_PORT=5432",
            "DB_SERVICE_HOST=192.0.2.0/24 DB_SERVICE_PORT=5432",
            "DB_SERVICE_HOST=localhost DB_SERVICE_PORT=5432",
            "DB_SERVICE_HOST=192.0.2.9 DB_SERVICE_PORT=0 DB_SERVICE_PORTS=3 DB_SERVICE_PORT_X=70000",
            "DB_PORT=tcp://user:dummy@192.0.2.9:5432",
            "DB_PORT=https://192.0.2.9:5432",
        ] {
            assert_eq!(in_a_pod(variables), "", "{variables}");
        }
        assert_eq!(parse("DB_SERVICE_HOST=192.0.2.9 DB_SERVICE_PORT=5432"), [], "this is no pod");
    }

    #[test]
    fn a_service_has_the_names_of_cluster_dns() {
        let services = parse("KUBERNETES_PORT= DB_PORT=tcp://192.0.2.9:5432");
        let names = dns_names(&services, &["ml.svc.cluster.test".into(), "svc.cluster.test".into()]);
        assert_eq!(Vec::from_iter(names.keys()), ["db", "db.ml", "db.ml.svc", "db.ml.svc.cluster.test"]);
    }
}
