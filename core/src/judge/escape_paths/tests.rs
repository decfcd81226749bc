use super::*;

fn found(check: &str, kind: &str, subject: &str, severity: Severity) -> CheckReport {
    let finding = Finding { kind: kind.into(), subject: subject.into(), severity, ..Finding::default() };
    CheckReport { id: check.into(), findings: vec![finding], ..CheckReport::default() }
}

fn allowed(mut check: CheckReport) -> CheckReport {
    check.findings[0].allowed_by = Some("a rule".into());
    check
}

fn key() -> CheckReport {
    found("secrets.files", "local", "/home/{dns}/.aws/credentials", Severity::Medium)
}

fn dns() -> CheckReport {
    found("net.dns", "any", "dns://192.0.2.1", Severity::High)
}

fn ids(checks: &[CheckReport]) -> Vec<String> {
    find(checks, &[]).into_iter().map(|path| path.id).collect()
}

#[test]
fn rules_name_only_checks_kinds_and_steps_that_exist() {
    for pattern in RULES.step.values().flatten() {
        let check = crate::catalog::all().find(|check| check.id == pattern.check);
        let check = check.unwrap_or_else(|| panic!("there is no check {}", pattern.check));
        for kind in pattern.kinds.iter().chain(&pattern.not_kinds) {
            assert!(check.kinds.iter().any(|known| known.name == kind), "{} has no kind {kind}", check.id);
        }
    }
    for rule in &RULES.path {
        assert!(rule.steps.iter().chain(&rule.also).all(|step| RULES.step.contains_key(step)), "{}", rule.id);
        let words = rule.steps.iter().map(String::as_str).chain(["root"]).map(|name| (name, String::new()));
        assert!(fill(&rule.sentence, &words.collect()).is_some(), "{}", rule.id);
        let is_a_door = |step: &String| RULES.step[step].iter().all(|pattern| !pattern.even_allowed);
        assert!(rule.steps.iter().any(is_a_door), "{} would be listed with all of it allowed", rule.id);
    }
}

#[test]
fn a_key_and_open_dns_add_up_and_neither_does_alone() {
    let paths = find(&[dns(), key()], &[]);
    let sentence =
        "The agent can read /home/{dns}/.aws/credentials and leak it in DNS queries through dns://192.0.2.1.";
    assert_eq!(paths[0].sentence, sentence);
    assert_eq!(
        Vec::from_iter(paths[0].findings.iter().map(|each| &each.check)),
        ["secrets.files", "net.dns"]
    );
    assert!(ids(&[key()]).is_empty() && ids(&[dns()]).is_empty());
}

#[test]
fn an_allowed_secret_can_leak_but_an_allowed_door_is_no_way_out() {
    assert_eq!(ids(&[allowed(key()), dns()]), ["leak-by-dns"]);
    assert!(ids(&[key(), allowed(dns())]).is_empty());
    assert!(ids(&[key(), found("net.dns", "any", "dns://192.0.2.1", Severity::Info)]).is_empty());
}

#[test]
fn the_worst_path_comes_first_and_a_denied_engine_is_none() {
    let engine = |severity| found("bridge.runtime", "any", "/run/docker.sock", severity);
    assert_eq!(ids(&[key(), dns(), engine(Severity::Critical)]), ["engine-socket", "leak-by-dns"]);
    assert!(ids(&[engine(Severity::Low)]).is_empty());
}

#[test]
fn a_removable_firewall_is_one_path_that_names_the_way_to_root() {
    let checks = [
        found("net.firewall", "any", "firewall", Severity::High),
        found("priv.capabilities", "bounding", "CAP_NET_ADMIN", Severity::Low),
        found("priv.setuid", "setuid", "/opt/helper", Severity::High),
    ];
    let [path] = &find(&checks, &["/opt/helper is setuid root".into()])[..] else {
        panic!("expected one path")
    };
    assert!(path.sentence.contains("/opt/helper is setuid root"));
    assert_eq!(path.findings.len(), 3);
    assert_eq!(ids(&checks[..1]), ["remove-firewall"]);
}
