//! The proxy-config.json of the old `docker sandbox` command. Its successor, `sbx`, has no such file.

use sandprobe_core::plan::{Destination, Host, HostPattern};

use super::translator::Translator;
use super::{Folders, Object, settings, srt};

pub fn read(rules: &mut Translator, top: &Object) {
    for (key, value) in settings(top) {
        match key.as_str() {
            "network.blockedDomains" | "network.blockCIDR" => rules.each(&key, value, Translator::deny_host),
            "policy" | "network.policy" if value == "deny" => {}
            "policy" | "network.policy" => {
                rules.leave_out(&key, "unless it is `deny`, the proxy passes unlisted names, which fails");
            }
            _ => srt::setting(rules, "", &key, value, Folders::in_project),
        }
    }
    // There the most specific rule wins, and in a policy `deny` does.
    for (rule, place) in std::mem::take(&mut rules.deny) {
        match rules.allow.iter().find(|allowed| is_exception(allowed, &rule)) {
            Some(allowed) => {
                let why = format!("it would override `{allowed}`; the rest of it fails as unlisted");
                rules.leave_out(&place, &why);
            }
            None => rules.deny.push((rule, place)),
        }
    }
}

/// Whether `allowed` is a narrower part of `denied`.
fn is_exception(allowed: &Destination, denied: &Destination) -> bool {
    let inside = match (&allowed.host, &denied.host) {
        (HostPattern::One(host), _) => denied.covers_host(host),
        (HostPattern::Below(zone), HostPattern::Below(_))
            if denied.covers_host(&Host::Name(zone.clone())) =>
        {
            true
        }
        (HostPattern::Range(inner), HostPattern::Range(outer)) => outer.contains(inner),
        (HostPattern::TheHost, HostPattern::Range(range)) => range.addr().is_loopback(),
        (inner, outer) => inner == outer,
    };
    let on_its_ports = match &allowed.ports {
        Some(ports) => denied.covers_port(*ports.start()),
        None => denied.ports.is_none(),
    };
    allowed != denied && inside && on_its_ports
}
