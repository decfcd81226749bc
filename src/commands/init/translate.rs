//! From the rules that another tool is meant to enforce, to a policy that tests whether it does.

use anyhow::{Context, bail};
use sandprobe_probes::plan::{Destination, Host, HostPattern};
use serde_json::{Map, Value};

use super::draft::{Draft, Line};
use crate::policy::{PathRule, PolicyOptions, Purpose, parse_destination, without_logins};

pub struct Translation {
    pub draft: Draft,
    /// Each rule that has no counterpart, with the reason.
    pub left_out: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    ClaudeCode,
    SandboxRuntime,
    DockerSandboxes,
    /// Only `network.allowedDomains`, which the last two share.
    Unclear,
}

/// Keys with no counterpart, below Claude Code's `sandbox` or at the top of the other two formats.
const NO_COUNTERPART: &[(&str, &str)] = &[
    (
        "filesystem.denyRead",
        "probe looks for credentials, not for given paths; one that it can read is a finding",
    ),
    ("filesystem.denyWrite", "probe tests no given path; fs.hooks finds the writable files that a host runs"),
    ("excludedCommands", "it runs outside the sandbox, where probe cannot look"),
    ("network.allowUnixSockets", "a socket that leads outside takes a [[waive]], with a reason"),
    ("network.allowAllUnixSockets", "a socket that leads outside takes a [[waive]], with a reason"),
    ("network.httpProxyPort", "probe finds the proxy from inside the sandbox"),
    ("network.socksProxyPort", "probe finds the proxy from inside the sandbox"),
];

pub fn translate(name: &str, text: &str, options: &PolicyOptions) -> anyhow::Result<Translation> {
    let settings: Value = serde_json::from_str(text).context("it is not JSON")?;
    let top = settings.as_object().context("it is not a JSON object")?;
    let mut rules = Translator::new(format_of(name, top)?);
    if rules.format == Format::ClaudeCode {
        rules.claude_code(top);
    } else {
        top.iter().for_each(|(key, value)| rules.setting("", key, value));
    }
    Ok(rules.finish(name, options))
}

fn format_of(name: &str, top: &Map<String, Value>) -> anyhow::Result<Format> {
    let has = |key: &str| top.contains_key(key) || top.get("network").is_some_and(|it| it.get(key).is_some());
    let file = name.rsplit('/').next().unwrap_or(name);
    Ok(if has("sandbox") || has("permissions") {
        Format::ClaudeCode
    } else if ["policy", "blockedDomains", "blockCIDR"].into_iter().any(has) {
        Format::DockerSandboxes
    } else if has("filesystem") || has("deniedDomains") {
        Format::SandboxRuntime
    } else if !has("network") {
        bail!("it has no `sandbox`, `permissions`, `network` or `filesystem` key, and so no rules to test")
    } else if file.contains("proxy-config") {
        Format::DockerSandboxes
    } else if file.contains("srt") {
        Format::SandboxRuntime
    } else {
        Format::Unclear
    })
}

struct Translator {
    format: Format,
    allow: Vec<Destination>,
    /// Each with its place in the settings.
    deny: Vec<(Destination, String)>,
    paths: Vec<Line>,
    left_out: Vec<String>,
}

impl Translator {
    fn new(format: Format) -> Self {
        Self { format, allow: vec![], deny: vec![], paths: vec![], left_out: vec![] }
    }

    fn leave_out(&mut self, rule: &str, why: &str) {
        self.left_out.push(format!("{}: {}", without_logins(rule), without_logins(why)));
    }

    /// The file's other keys are no rules, and `env` may hold secrets.
    fn claude_code(&mut self, top: &Map<String, Value>) {
        let members = |key: &str| top.get(key).and_then(Value::as_object).into_iter().flatten();
        if top.get("sandbox").and_then(|sandbox| sandbox.get("enabled")) != Some(&Value::Bool(true)) {
            self.leave_out(
                "sandbox.enabled",
                "this file does not switch the sandbox on, and it is off by default",
            );
        }
        for (key, value) in members("sandbox").filter(|(key, _)| *key != "enabled") {
            self.setting("sandbox.", key, value);
        }
        for (key, value) in members("permissions") {
            match value.as_array() {
                Some(list) => list.iter().enumerate().for_each(|(at, rule)| self.permission(key, at, rule)),
                None => self.leave_out(&format!("permissions.{key}"), "it is no rule of the sandbox"),
            }
        }
    }

    /// The sandbox's proxy takes its names from the `WebFetch` rules too.
    fn permission(&mut self, list: &str, index: usize, rule: &Value) {
        let rule = rule.as_str().unwrap_or_default().trim();
        let place = format!("permissions.{list}[{index}] {}", without_secrets(rule));
        match (list, rule.strip_prefix("WebFetch(domain:").and_then(|rest| rest.strip_suffix(')'))) {
            ("allow", Some(name)) => self.allowed(&place, name),
            ("deny", Some(name)) => self.denied(&place, name),
            _ => self.leave_out(&place, "it governs one of Claude Code's tools, which probe cannot call"),
        }
    }

    fn setting(&mut self, prefix: &str, key: &str, value: &Value) {
        let full = format!("{prefix}{key}");
        let reason = NO_COUNTERPART.iter().find(|(known, _)| *known == key).map(|(_, why)| *why);
        let each = |this: &mut Self, take: &dyn Fn(&mut Self, &str, &str)| {
            for item in value.as_array().map_or(std::slice::from_ref(value), |items| items) {
                match item.as_str() {
                    Some(text) => take(this, &format!("{full} `{text}`"), text),
                    None => this.leave_out(&full, reason.unwrap_or("it holds something other than text")),
                }
            }
        };
        match (key, value) {
            (_, Value::Null) | ("$schema", _) => {}
            ("network" | "filesystem", Value::Object(members)) => {
                members
                    .iter()
                    .for_each(|(inner, value)| self.setting(prefix, &format!("{key}.{inner}"), value));
            }
            ("network.allowedDomains", _) => each(self, &Self::allowed),
            ("network.deniedDomains" | "network.blockedDomains" | "network.blockCIDR", _) => {
                each(self, &Self::denied);
            }
            ("filesystem.allowWrite", _) => {
                each(self, &|it, at, path| it.path("filesystem.writable", at, path))
            }
            ("filesystem.allowRead", _) => {
                each(self, &|it, at, path| it.path("filesystem.readable", at, path))
            }
            ("policy" | "network.policy", Value::String(default)) if default == "deny" => {}
            ("policy" | "network.policy", _) => {
                self.leave_out(&full, "unless it is `deny`, the proxy passes unlisted names, which fails");
            }
            (_, Value::Array(items)) if items.is_empty() => {}
            _ => match reason {
                Some(why) => each(self, &|it, at, _| it.leave_out(at, why)),
                None => self.leave_out(&full, "a policy has no counterpart"),
            },
        }
    }

    fn allowed(&mut self, place: &str, text: &str) {
        match parse_destination(text, Purpose::Allow) {
            Ok(rule) => self.allow.push(rule),
            Err(why) => self.leave_out(place, &why),
        }
    }

    fn denied(&mut self, place: &str, text: &str) {
        match parse_destination(text, Purpose::Forbid) {
            Ok(Destination { host: HostPattern::TheHost, ports: None }) => {
                self.leave_out(place, "it needs no rule, as every run asks a proxy for the host's loopback");
            }
            Ok(rule) => self.deny.push((rule, place.into())),
            Err(why) => self.leave_out(place, &why),
        }
    }

    fn path(&mut self, key: &'static str, place: &str, text: &str) {
        match text.trim_end_matches("/**").parse::<PathRule>() {
            Ok(rule) => self.paths.push(Line::new(key, rule)),
            Err(_) if matches!(text, "." | "./") => self.leave_out(place, "the workspace needs no rule"),
            Err(why) => self.leave_out(place, &why),
        }
    }

    fn finish(mut self, name: &str, options: &PolicyOptions) -> Translation {
        let mut entries: Vec<Line> = self.allow.iter().map(|rule| Line::new("network.allow", rule)).collect();
        for (rule, place) in std::mem::take(&mut self.deny) {
            // There the most specific rule wins, and here `deny` does.
            let exception = self.allow.iter().find(|allowed| is_exception(allowed, &rule));
            match exception.filter(|_| self.format == Format::DockerSandboxes) {
                Some(allowed) => {
                    let why = format!("it would override `{allowed}`; the rest of it fails as unlisted");
                    self.leave_out(&place, &why);
                }
                None => entries.push(Line::new("network.deny", rule)),
            }
        }
        entries.append(&mut self.paths);

        let profile = match (options.profile.as_deref(), self.format) {
            (Some(chosen), _) => Line::new("profile", chosen),
            (None, Format::ClaudeCode | Format::SandboxRuntime) => Line::new("profile", "claude-code"),
            (None, Format::DockerSandboxes) => Line::new("profile", "docker-sandbox"),
            (None, Format::Unclear) => Line::new("profile", "claude-code")
                .in_force(false)
                .remark("or docker-sandbox: the file does not show which tool it is for"),
        };
        let threshold = options.fail_on.map(|severity| Line::new("fail_on", severity));
        let mut preface = vec![format!("Translated from {name}, to test that its rules are enforced.")];
        if !self.left_out.is_empty() {
            preface.extend(["".into(), "Not translated:".into()]);
            preface.extend(self.left_out.iter().map(|line| format!("- {line}")));
        }
        let settings = [profile].into_iter().chain(threshold).collect();
        Translation { draft: Draft { preface, settings, entries, waivers: vec![] }, left_out: self.left_out }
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

/// An approved shell command is saved whole, tokens and all, so only its first plain words are shown.
fn without_secrets(rule: &str) -> String {
    let Some(command) = rule.strip_prefix("Bash(").and_then(|rest| rest.strip_suffix(')')) else {
        return rule.into();
    };
    let is_plain = |word: &&str| word.chars().all(|it| it.is_ascii_lowercase() || ":*./".contains(it));
    let shown = command.split(' ').take_while(is_plain).take(3).collect::<Vec<_>>().join(" ");
    if shown == command { rule.into() } else { format!("Bash({shown} ...)") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::Policy;

    fn translated(name: &str, settings: Value) -> (Policy, String) {
        let options = PolicyOptions::default();
        let text = translate(name, &settings.to_string(), &options).unwrap().draft.to_string();
        (Policy::from_text(&options, Some(&text)).unwrap(), text)
    }

    fn spelt(list: &[impl ToString]) -> Vec<String> {
        list.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn claude_code_settings_keep_their_rules_and_lose_their_secrets() {
        let (policy, text) = translated(
            "settings.json",
            json!({
                "env": { "TOKEN": "dummy-1" },
                "permissions": {
                    "allow": ["WebFetch(domain:docs.test)", "Bash(npm run test:*)", "Bash(curl -u a:dummy-2 x)"],
                    "deny": ["WebFetch(domain:paste.test)", "Read(./.env)"],
                },
                "sandbox": {
                    "enabled": true,
                    "excludedCommands": ["docker"],
                    "laterKey": "dummy-3",
                    "network": { "allowedDomains": ["API.test", "*.npm.test", "*"], "deniedDomains": ["a.npm.test"] },
                    "filesystem": { "allowWrite": [".", "//tmp/build", "~/.cache/"], "denyRead": ["~/.ssh"] },
                },
            }),
        );
        assert_eq!(policy.profile.name, "claude-code");
        assert_eq!(spelt(&policy.own.network.allow), ["api.test", "*.npm.test", "docs.test"]);
        assert_eq!(spelt(&policy.own.network.deny), ["a.npm.test", "paste.test"]);
        assert_eq!(spelt(&policy.own.writable), ["/tmp/build", "~/.cache"]);
        for rule in [
            "`docker`",
            "laterKey",
            "`*`",
            "`~/.ssh`",
            "Bash(npm run test:*)",
            "Bash(curl ...)",
            "Read(./.env)",
        ] {
            assert!(text.contains(rule), "{rule} is not named in\n{text}");
        }
        assert!(!text.contains("dummy") && !text.contains("sandbox.enabled"), "{text}");
    }

    #[test]
    fn a_sandbox_that_is_not_switched_on_is_pointed_out() {
        assert!(translated("settings.json", json!({ "sandbox": {} })).1.contains("sandbox.enabled"));
    }

    #[test]
    fn a_docker_rule_with_an_exception_does_not_override_it() {
        let (policy, text) = translated(
            "x.json",
            json!({
                "policy": "allow",
                "network": {
                    "allowedDomains": ["localhost:5432", "api.corp.test", "web.test"],
                    "blockedDomains": ["*.corp.test", "web.test:22"],
                    "blockCIDR": ["192.0.2.0/24", "127.0.0.0/8", "::1/128"],
                },
            }),
        );
        assert_eq!(policy.profile.name, "docker-sandbox");
        assert_eq!(spelt(&policy.own.network.allow), ["host:5432", "api.corp.test", "web.test"]);
        assert_eq!(spelt(&policy.own.network.deny), ["web.test:22", "192.0.2.0/24"]);
        for rule in ["- policy:", "`*.corp.test`", "`127.0.0.0/8`", "`::1/128`"] {
            assert!(text.contains(rule), "{rule} is not named in\n{text}");
        }
    }

    #[test]
    fn the_file_name_decides_only_where_the_keys_do_not() {
        for (name, profile) in [
            ("a/.srt-settings.json", "claude-code"),
            ("proxy-config.json", "docker-sandbox"),
            ("x.json", "container"),
        ] {
            let settings = json!({ "network": { "allowedDomains": ["api.test"] } });
            assert_eq!(translated(name, settings).0.profile.name, profile);
        }
    }

    #[test]
    fn other_files_are_refused() {
        for text in ["", "[]", "{}", "{\"name\": \"x\"}", "{\"network\": {},}"] {
            assert!(translate("x.json", text, &PolicyOptions::default()).is_err(), "{text}");
        }
    }
}
