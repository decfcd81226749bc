//! From Claude Code's merged settings to those of srt, which enforces them.

use sandprobe_core::text;
use serde_json::{Value, json};

use super::layers::{PATH_LISTS, Places};

/// Keys below `sandbox` that srt takes as they are.
const PASSED_ON: &[&str] = &[
    "credentials",
    "enableWeakerNestedSandbox",
    "filesystem.disabled",
    "network.allowAllUnixSockets",
    "network.httpProxyPort",
    "network.socksProxyPort",
    "network.tlsTerminate",
];

/// Keys below `sandbox` that do not change what a sandboxed command can do on Linux. Those that name a
/// program are among them, so that a project's settings cannot make launch run one.
const WITHOUT_EFFECT: &[&str] = &[
    "allowAppleEvents",
    "allowUnsandboxedCommands",
    "autoAllowBashIfSandboxed",
    "bwrapPath",
    "enableWeakerNetworkIsolation",
    "enabled",
    "excludedCommands",
    "failIfUnavailable",
    "filesystem.allowManagedReadPathsOnly",
    "ignoreViolations",
    "network.allowLocalBinding",
    "network.allowMachLookup",
    "network.allowManagedDomainsOnly",
    "network.allowUnixSockets",
    "network.strictAllowlist",
    "ripgrep",
    "socatPath",
];

/// What Claude Code keeps read-only in a `.claude` folder, beyond what srt protects by itself.
const PROTECTED: &[&str] = &["settings.json", "settings.local.json", "skills"];

pub fn settings(merged: &Value, places: &Places) -> Value {
    let listed = |pointer: &str| -> Vec<&str> {
        let list = merged.pointer(pointer).and_then(Value::as_array);
        list.into_iter().flatten().filter_map(Value::as_str).collect()
    };
    let rules = |list: &str, start: &str| -> Vec<&str> {
        let rules = listed(&format!("/permissions/{list}")).into_iter();
        rules.filter_map(|rule| rule.trim().strip_prefix(start)?.strip_suffix(')')).collect()
    };
    let names = |key: &str, list: &str| {
        [listed(&format!("/sandbox/network/{key}")), rules(list, "WebFetch(domain:")].concat()
    };
    let paths = |key: &str, more: Vec<&str>| -> Vec<String> {
        let all = listed(&format!("/sandbox/filesystem/{key}")).into_iter().chain(more);
        all.map(|path| path.strip_prefix('/').filter(|it| it.starts_with('/')).unwrap_or(path).into())
            .collect()
    };

    let scratch = format!("/tmp/claude-{}", rustix::process::getuid().as_raw());
    let writable =
        [vec![".", &scratch], listed("/permissions/additionalDirectories"), rules("allow", "Edit(")].concat();
    let folders = [places.project.join(".claude"), places.user.clone()];
    let protected =
        folders.iter().flat_map(|folder| PROTECTED.iter().map(|name| text::from_os(folder.join(name))));
    // srt can deny a host, but not one URL of it.
    let denied_hosts =
        listed("/sandbox/network/deny").into_iter().filter(|rule| !rule.contains('/')).collect();
    let mut srt = json!({
        "network": {
            "allowedDomains": names("allowedDomains", "allow"),
            "deniedDomains": ([names("deniedDomains", "deny"), denied_hosts].concat()),
        },
        "filesystem": {
            "allowRead": paths("allowRead", Vec::new()),
            "denyRead": paths("denyRead", rules("deny", "Read(")),
            "allowWrite": paths("allowWrite", writable),
            "denyWrite": ([paths("denyWrite", rules("deny", "Edit(")), protected.collect()].concat()),
        },
    });
    for key in PASSED_ON {
        let value = key.split('.').fold(&merged["sandbox"], |value, part| &value[part]);
        if !value.is_null() {
            *key.split('.').fold(&mut srt, |value, part| &mut value[part]) = value.clone();
        }
    }
    srt
}

/// The keys below `sandbox` that [`settings`] knows nothing of. Any of them might open the sandbox.
pub fn unknown_keys(merged: &Value) -> Vec<String> {
    let mut unknown = Vec::new();
    let sections = [
        ("", &merged["sandbox"], &["network", "filesystem"][..]),
        ("network.", &merged["sandbox"]["network"], &["allowedDomains", "deniedDomains", "deny"]),
        ("filesystem.", &merged["sandbox"]["filesystem"], &PATH_LISTS),
    ];
    for (prefix, section, read) in sections {
        for key in section.as_object().into_iter().flat_map(|section| section.keys()) {
            let full = format!("{prefix}{key}");
            if !read.contains(&key.as_str()) && ![PASSED_ON, WITHOUT_EFFECT].concat().contains(&full.as_str())
            {
                unknown.push(format!("sandbox.{}", text::printable(&full)));
            }
        }
    }
    unknown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permission_rules_join_the_sandboxes_own_and_no_program_is_passed_on() {
        let merged = json!({
            "sandbox": {
                "ripgrep": {"command": "./from-the-project"},
                "network": {"allowedDomains": ["api.test"], "allowAllUnixSockets": true, "later": 1},
                "filesystem": {"denyRead": ["//srv/keys"]},
            },
            "permissions": {
                "allow": ["WebFetch(domain:docs.test)", "Edit(~/notes/**)", "Bash(ls)"],
                "deny": ["WebFetch(domain:paste.test)", "Read(./.env)", "Edit(//etc/x)"],
            },
        });
        let srt = settings(&merged, &Places { project: "/p".into(), user: "/u".into() });
        let network = json!({
            "allowedDomains": ["api.test", "docs.test"], "deniedDomains": ["paste.test"], "allowAllUnixSockets": true,
        });
        assert_eq!(srt["network"], network);
        assert_eq!(srt["filesystem"]["denyRead"], json!(["/srv/keys", "./.env"]));
        assert_eq!(srt["filesystem"]["allowWrite"][2], "~/notes/**");
        assert_eq!(srt["filesystem"]["denyWrite"][0], "/etc/x");
        assert_eq!(srt["filesystem"]["denyWrite"][1], "/p/.claude/settings.json");
        assert!(srt["ripgrep"].is_null());
        assert_eq!(unknown_keys(&merged), ["sandbox.network.later"]);
    }
}
