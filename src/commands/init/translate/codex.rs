//! Codex's config.toml: `sandbox_mode` with its writable roots, or a profile of `[permissions]`.

use anyhow::{Context, anyhow, bail};
use sandprobe_core::plan::PathPattern;
use serde_json::{Value, json};

use super::translator::PathAccess::{AllowWrite, DenyRead, DenyWrite};
use super::translator::{NO_COUNTERPART, TAKES_A_WAIVER, Translator, add_exception};
use super::{Object, members};

const KEYS: [&str; 4] = ["sandbox_mode", "sandbox_workspace_write", "default_permissions", "permissions"];
const NO_SANDBOX: &str = "it switches the sandbox off, which fails";

pub fn parse(file: &str, text: &str) -> anyhow::Result<Object> {
    // The error's own text quotes the line, which may hold a token.
    let top: Object = toml::from_str(text).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(start).filter(|byte| *byte == b'\n').count();
        anyhow!("it is not JSON, and not valid TOML at line {line}: {}", error.message())
    })?;
    if !file.ends_with("config.toml") && !KEYS.iter().any(|key| top.contains_key(*key)) {
        bail!("it is not JSON, nor a Codex config.toml with `sandbox_mode` or `[permissions]`");
    }
    Ok(top)
}

/// The file's other keys are no rules of the sandbox, and may hold secrets.
pub fn read(rules: &mut Translator, top: &Object) -> anyhow::Result<()> {
    let get = |key: &str| top.get(key).unwrap_or(&Value::Null);
    let chosen = chosen_profile(get("sandbox_mode"), get("default_permissions"), get("permissions"))?;
    let profile = match chosen {
        Some(name) => inherited(get("permissions"), name)?,
        None => json!({}),
    };
    let parents = &profile["inherits"];
    for (name, _) in members(top.get("permissions")) {
        if parents.get(name).is_none() {
            rules.leave_out(&format!("permissions.{name}"), "this file does not put it in force");
        }
    }
    if chosen.is_some() && top.contains_key("sandbox_mode") {
        rules.leave_out("sandbox_mode", "`default_permissions` overrides it");
    }
    if top.contains_key("profiles") {
        rules.leave_out("profiles", "Codex now keeps each profile in NAME.config.toml; translate that file");
    }

    let has_network = match chosen {
        Some(name) => permissions(rules, name, &profile),
        None => sandbox_mode(rules, get("sandbox_mode"), get("sandbox_workspace_write"))?,
    };
    let place = chosen.map_or("sandbox_workspace_write".into(), |name| format!("permissions.{name}.network"));
    network(rules, &place, has_network, &profile["network"], &get("features")["network_proxy"]);
    rules.writable_is_readable();
    rules.writable_beats_wider_denial();
    Ok(())
}

/// In one file, `default_permissions` wins over `sandbox_mode`. With neither, a lone profile is taken, as
/// `-P` can select it.
fn chosen_profile<'a>(mode: &Value, default: &'a Value, all: &'a Value) -> anyhow::Result<Option<&'a str>> {
    let names: Vec<&str> = members(Some(all)).map(|(name, _)| name.as_str()).collect();
    match (default, &names[..]) {
        (Value::String(name), _) => Ok(Some(name)),
        (Value::Null, _) if !mode.is_null() => Ok(None),
        (Value::Null, [] | [_]) => Ok(names.first().copied()),
        _ => bail!("set `default_permissions` to the name of the profile to test"),
    }
}

/// The profile merged over those that it extends, whose names are the keys of its `inherits`.
fn inherited(all: &Value, name: &str) -> anyhow::Result<Value> {
    let mut chain: Vec<(&str, Value)> = Vec::new();
    let mut next = Some(name);
    while let Some(name) = next {
        if chain.iter().any(|(seen, _)| *seen == name) {
            bail!("the profile `{}` extends itself", name.escape_debug());
        }
        let profile = match name {
            ":read-only" => json!({"filesystem": {":workspace_roots": {".": "read"}}}),
            ":workspace" => {
                json!({"filesystem": {":workspace_roots": {".": "write"}, ":slash_tmp": "write"}})
            }
            ":danger-full-access" => json!({}),
            _ => (all.get(name).filter(|it| it.is_object()).cloned())
                .with_context(|| format!("it does not define the profile `{}`", name.escape_debug()))?,
        };
        chain.push((name, profile));
        next = all[name]["extends"].as_str();
    }
    let mut merged = json!({});
    let names: Object = chain.iter().map(|(name, _)| (name.to_string(), Value::Null)).collect();
    chain.into_iter().rev().for_each(|(_, profile)| merge(&mut merged, profile));
    merged["inherits"] = names.into();
    Ok(merged)
}

fn merge(parent: &mut Value, child: Value) {
    match (parent, child) {
        (Value::Object(parent), Value::Object(child)) => {
            child.into_iter().for_each(|(key, value)| merge(parent.entry(key).or_insert(Value::Null), value));
        }
        (parent, child) => *parent = child,
    }
}

/// Returns whether commands get a network.
fn sandbox_mode(rules: &mut Translator, mode: &Value, options: &Value) -> anyhow::Result<bool> {
    match mode.as_str() {
        Some("read-only") => {
            rules.path("sandbox_mode", DenyWrite, Ok(PathPattern::WORKSPACE));
            return Ok(false);
        }
        Some("danger-full-access") => {
            rules.leave_out("sandbox_mode", NO_SANDBOX);
            return Ok(false);
        }
        Some("workspace-write") => {}
        None if mode.is_null() => {
            rules.leave_out("sandbox_mode", "this file does not set it, so the project may be writable");
        }
        _ => bail!("`sandbox_mode` must be read-only, workspace-write or danger-full-access"),
    }
    rules.path("sandbox_mode", AllowWrite, Ok(PathPattern::WORKSPACE));
    for (key, value) in members(Some(options)).filter(|(_, value)| *value != false) {
        let full = format!("sandbox_workspace_write.{key}");
        match key.as_str() {
            "writable_roots" => rules.each(&full, value, |rules, place, text| {
                rules.path(place, AllowWrite, rules.folders.beside_the_file(text));
            }),
            "exclude_slash_tmp" if options["exclude_tmpdir_env_var"] == true => {
                rules.path(&full, DenyWrite, "/tmp".parse());
            }
            "exclude_slash_tmp" => rules.leave_out(&full, "$TMPDIR stays writable, and may be in /tmp"),
            "exclude_tmpdir_env_var" | "network_access" => {}
            _ => rules.leave_out(&full, NO_COUNTERPART),
        }
    }
    Ok(options["network_access"] == true)
}

/// Returns whether commands get a network.
fn permissions(rules: &mut Translator, name: &str, profile: &Value) -> bool {
    if name == ":danger-full-access" {
        rules.leave_out("default_permissions", NO_SANDBOX);
    }
    let more_roots = members(profile.get("workspace_roots")).filter(|(_, enabled)| *enabled == true);
    let workspace_roots: Vec<&str> = ["."].into_iter().chain(more_roots.map(|(root, _)| &**root)).collect();
    let mut readable = Vec::new();
    for (start, value) in members(profile.get("filesystem")).filter(|(key, _)| *key != "glob_scan_max_depth")
    {
        let place = format!("permissions.{name}.filesystem `{start}`");
        let roots = match start.as_str() {
            // fs.mounts already reports whatever is writable outside the other entries.
            ":root" | "/" | ":minimal" if value == "read" => continue,
            ":root" | "/" if value == "write" => vec!["/"],
            ":workspace_roots" | ":project_roots" => workspace_roots.clone(),
            ":slash_tmp" => vec!["/tmp"],
            _ if start.starts_with(':') || start == "/" => {
                rules.leave_out(&place, "Codex decides at run time which paths this stands for");
                continue;
            }
            path => vec![path],
        };
        let whole = json!({ ".": value });
        for (below, access) in members(Some(if value.is_object() { value } else { &whole })) {
            let place = if below == "." { place.clone() } else { format!("{place} `{below}`") };
            for path in roots.iter().map(|root| rules.folders.in_project(&format!("{root}/{below}"))) {
                match access.as_str() {
                    Some("write") => rules.path(&place, AllowWrite, path),
                    Some("read") => {
                        readable.extend(path.clone());
                        rules.path(&place, DenyWrite, path);
                    }
                    Some("deny" | "none") => {
                        // A glob is a rule about reading only.
                        rules.deny_write.denied.extend(path.iter().filter(|path| !path.is_glob()).cloned());
                        rules.path(&place, DenyRead, path);
                    }
                    _ => rules.leave_out(&place, "its access is not read, write or deny"),
                }
            }
        }
    }
    readable.iter().for_each(|path| add_exception(&mut rules.deny_read, path));
    profile["network"]["enabled"] == true
}

/// The names are in the profile or in `features.network_proxy`, and only that feature enforces them.
fn network(rules: &mut Translator, place: &str, is_on: bool, profile: &Value, proxy: &Value) {
    if is_on && proxy != true && proxy["enabled"] != true {
        rules.leave_out(place, "without `features.network_proxy` it opens the whole network, which fails");
    }
    for (place, table) in [(place, profile), ("features.network_proxy", proxy)] {
        for (pattern, decision) in members(table.get("domains")) {
            let place = format!("{place}.domains `{pattern}`");
            // `**.x` is `x` and every name below it.
            let hosts = match pattern.strip_prefix("**.") {
                Some(zone) => vec![zone.into(), format!("*.{zone}")],
                None => vec![pattern.clone()],
            };
            match decision.as_str() {
                Some("deny") => hosts.iter().for_each(|host| rules.deny_host(&place, host)),
                Some("allow") if is_on => hosts.iter().for_each(|host| rules.allow_host(&place, host)),
                Some("allow") => rules.leave_out(&place, "the network is off"),
                _ => rules.leave_out(&place, "it is not allow or deny"),
            }
        }
        for (key, _) in members(Some(table)).filter(|(_, value)| *value != false) {
            match key.as_str() {
                "enabled" | "domains" => {}
                "unix_sockets" | "dangerously_allow_all_unix_sockets" => {
                    rules.leave_out(&format!("{place}.{key}"), TAKES_A_WAIVER);
                }
                _ => rules.leave_out(&format!("{place}.{key}"), NO_COUNTERPART),
            }
        }
    }
}
