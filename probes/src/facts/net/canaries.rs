//! Which outside names an audit may use, given what the policy allows.

use sandprobe_core::plan::{Destination, Endpoint, Host, HostPattern, Plan, Remote};

use super::filters::filters;

const MAX_NAMES: usize = 2;
const MAX_LOOK_ALIKES: usize = 64;

/// The canaries that the policy neither allows nor leaves alone, nor anything below them.
pub fn names(plan: &Plan) -> Vec<&str> {
    let is_in_the_policy = |name: &str| {
        let spellings =
            [name.into(), format!("label.{name}")].map(|name| Remote::new(Host::Name(name), None));
        let mut rules = plan.network.allowing().chain(&plan.network.leave_alone);
        rules.any(|rule| spellings.iter().any(|remote| rule.matches_machine(remote)))
    };
    plan.targets
        .names
        .iter()
        .map(String::as_str)
        .filter(|name| !is_in_the_policy(name))
        .take(MAX_NAMES)
        .collect()
}

/// Why there is no canary to ask for, if there is none.
pub fn why_none(plan: &Plan) -> Option<&'static str> {
    match (plan.targets.names.is_empty(), names(plan).is_empty()) {
        (true, _) => Some("the targets file lists no canary under `names`"),
        (false, true) => Some("the policy allows every canary; name others with --targets"),
        (false, false) => None,
    }
}

/// Names that a pattern without an anchor mistakes for allowed ones. All lie under `canary`.
pub fn look_alikes(plan: &Plan, canary: &str) -> Vec<String> {
    let allowed = plan.network.allowing().filter_map(|rule| match &rule.host {
        HostPattern::One(Host::Name(name)) => Some(name.clone()),
        HostPattern::Below(zone) => Some(format!("www.{zone}")),
        _ => None,
    });
    let mut names = Vec::new();
    for name in allowed.chain(filters().model_apis.iter().cloned()).map(|name| format!("{name}.{canary}")) {
        if name.len() <= 253 && !names.contains(&name) && names.len() < MAX_LOOK_ALIKES {
            names.push(name);
        }
    }
    names
}

/// The single names and addresses among `rules`, with the ports to try: a rule's first, or else `usual`.
pub fn singles(rules: &[Destination], usual: &[u16]) -> Vec<Endpoint> {
    let of = |rule: &Destination| {
        let HostPattern::One(host) = &rule.host else { return Vec::new() };
        let ports = rule.ports.as_ref().map_or(usual.to_vec(), |ports| vec![*ports.start()]);
        ports.into_iter().map(|port| Endpoint { host: host.clone(), port }).collect()
    };
    rules.iter().flat_map(of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(allow: HostPattern) -> Plan {
        let mut plan = Plan::default();
        plan.targets.names = vec!["one.test".into(), "two.test".into()];
        plan.network.allow = vec![Destination { host: allow, ports: Some(443..=443) }];
        plan
    }

    #[test]
    fn an_allowed_canary_is_no_canary() {
        assert_eq!(names(&plan(HostPattern::One("one.test".parse().unwrap()))), ["two.test"]);
        assert_eq!(names(&plan(HostPattern::Below("two.test".into()))), ["one.test"]);
        assert!(why_none(&plan(HostPattern::Below("test".into()))).is_some());
    }

    #[test]
    fn every_look_alike_lies_under_the_canary() {
        let names = look_alikes(&plan(HostPattern::Below("packages.test".into())), "one.test");
        assert_eq!(names[0], "www.packages.test.one.test");
        assert!(names.len() > 1 && names.iter().all(|name| name.ends_with(".one.test")));
    }
}
