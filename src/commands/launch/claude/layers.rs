//! Finds Claude Code's settings files, and merges them as it does.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use sandprobe_core::StableSort;
use sandprobe_core::text;
use serde_json::{Value, json};

use crate::input;

const MANAGED: &str = "/etc/claude-code";
pub const PATH_LISTS: [&str; 4] = ["allowRead", "denyRead", "allowWrite", "denyWrite"];

/// Each switch of the managed settings, and the lists that it keeps other files from adding to.
const MANAGED_ONLY: &[(&str, &[&str])] = &[
    ("/allowManagedPermissionRulesOnly", &["/permissions/allow", "/permissions/deny"]),
    ("/sandbox/network/allowManagedDomainsOnly", &["/sandbox/network/allowedDomains"]),
    ("/sandbox/filesystem/allowManagedReadPathsOnly", &["/sandbox/filesystem/allowRead"]),
];

#[derive(Clone)]
pub struct Places {
    pub project: PathBuf,
    /// Usually `~/.claude`.
    pub user: PathBuf,
}

impl Places {
    pub fn here() -> anyhow::Result<Self> {
        let chosen = std::env::var_os("CLAUDE_CONFIG_DIR").filter(|it| !it.is_empty()).map(PathBuf::from);
        let user = chosen
            .or_else(|| Some(Path::new(&std::env::var_os("HOME")?).join(".claude")))
            .context("HOME is not set")?;
        Ok(Self { project: std::env::current_dir().context("cannot find the working directory")?, user })
    }

    /// The files that exist, weakest first.
    pub fn settings_files(&self) -> anyhow::Result<Vec<PathBuf>> {
        let repository = self.project.ancestors().find(|folder| folder.join(".git").exists());
        let mut files = vec![
            self.user.join("settings.json"),
            self.project.join(".claude/settings.json"),
            self.project.join(".claude/settings.local.json"),
        ];
        files.extend(repository.map(|root| root.join(".claude/settings.local.json")));
        files.push(Path::new(MANAGED).join("managed-settings.json"));
        files.extend(drop_ins().with_context(|| format!("cannot list {MANAGED}/managed-settings.d"))?);
        files.dedup();
        // A file that cannot be looked at is kept, so that reading it says why.
        files.retain(|file| {
            !file
                .metadata()
                .is_err_and(|it| matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
        });
        Ok(files)
    }
}

fn drop_ins() -> std::io::Result<Vec<PathBuf>> {
    let entries = match std::fs::read_dir(Path::new(MANAGED).join("managed-settings.d")) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|it| it == "json"));
    files.stable_sort();
    Ok(files)
}

/// The `sandbox` and `permissions` of all `files`, with each relative path starting at the project.
pub fn merge(files: &[PathBuf], places: &Places) -> anyhow::Result<Value> {
    let (mut ordinary, mut managed) = (json!({"sandbox": {}, "permissions": {}}), json!({}));
    for file in files {
        let mut layer = read(file)?;
        let folder = std::path::absolute(file)?.parent().and_then(|it| it.canonicalize().ok());
        let is_in = |place: &Path| folder.is_some() && folder == place.canonicalize().ok();
        let is_managed = folder.as_ref().is_some_and(|folder| folder.starts_with(MANAGED));
        let is_outside = is_managed || is_in(&places.user);
        let base = folder.as_ref().filter(|_| is_outside).map_or(".".into(), text::from_os);
        use_srt_lists(&mut layer);
        resolve_paths(&mut layer, &base);
        if !is_outside && is_in(&places.project.join(".claude")) {
            drop_masks(&mut layer);
        }
        add(if is_managed { &mut managed } else { &mut ordinary }, layer);
    }
    for (_, lists) in MANAGED_ONLY.iter().filter(|(switch, _)| managed.pointer(switch) == Some(&json!(true)))
    {
        lists.iter().for_each(|list| drop(ordinary.pointer_mut(list).map(Value::take)));
    }
    add(&mut ordinary, managed);
    Ok(json!({"sandbox": ordinary["sandbox"], "permissions": ordinary["permissions"]}))
}

fn read(file: &Path) -> anyhow::Result<Value> {
    let (name, text) = (text::from_os(file), input::read(file, "the settings file")?);
    // A running sandbox leaves an empty file where it protects one that does not exist.
    if text.trim().is_empty() {
        return Ok(json!({}));
    }
    let layer: Value = serde_json::from_str(&text).with_context(|| format!("{name} is not JSON"))?;
    ensure!(layer.is_object(), "{name} is not a JSON object");
    let expect = |key: &str, what: &str, fits: fn(&Value) -> bool| {
        let value = layer.pointer(&format!("/{}", key.replace('.', "/")));
        ensure!(value.is_none_or(fits), "`{key}` in {name} must be {what}");
        Ok(())
    };
    for key in ["sandbox", "sandbox.network", "sandbox.filesystem", "permissions"] {
        expect(key, "an object", Value::is_object)?;
    }
    let paths = PATH_LISTS.map(|list| format!("sandbox.filesystem.{list}"));
    let names = ["sandbox.network.allowedDomains", "sandbox.network.deniedDomains"];
    let rules = ["permissions.allow", "permissions.deny", "permissions.additionalDirectories"];
    for key in paths.iter().map(String::as_str).chain(names).chain(rules) {
        expect(key, "a list of strings", |it| {
            it.as_array().is_some_and(|it| it.iter().all(Value::is_string))
        })?;
    }
    Ok(layer)
}

/// Moves the entries of `filesystem.allow` and `filesystem.deny` into the four lists that srt has.
/// An entry is a path, or an object with `path` and `access`.
fn use_srt_lists(layer: &mut Value) {
    let Some(Value::Object(filesystem)) = layer.pointer_mut("/sandbox/filesystem") else { return };
    for key in ["allow", "deny"] {
        let Some(Value::Array(entries)) = filesystem.get(key).cloned() else { continue };
        filesystem.remove(key);
        for entry in entries {
            let lists: &[&str] = match (key, entry["access"].as_str()) {
                ("allow", Some("read")) => &["allowRead"],
                ("allow", _) => &["allowRead", "allowWrite"],
                (_, Some("write")) => &["denyWrite"],
                _ => &["denyRead", "denyWrite"],
            };
            let Some(path) = entry.as_str().or(entry["path"].as_str()) else { continue };
            lists.iter().for_each(|list| add(filesystem.entry(*list).or_insert(Value::Null), json!([path])));
        }
    }
}

/// Rewrites the paths that start at `base`: the project, or the folder of the user's or managed settings.
fn resolve_paths(layer: &mut Value, base: &str) {
    let mut rewrite = |list: &str, change: &dyn Fn(&str) -> Option<String>| {
        for item in layer.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(changed) = item.as_str().and_then(change) {
                *item = changed.into();
            }
        }
    };
    for list in PATH_LISTS {
        rewrite(&format!("/sandbox/filesystem/{list}"), &|path| {
            let is_moved = base != "." && !path.starts_with(['/', '~']);
            is_moved.then(|| text::from_os(Path::new(base).join(path).components().collect::<PathBuf>()))
        });
    }
    // In a permission rule, `/x` starts at the base, and `//x` at the root.
    for list in ["/permissions/allow", "/permissions/deny"] {
        rewrite(list, &|rule| {
            let (tool, path) = rule.trim().split_once("(/")?;
            let root = if base == "." { "" } else { "/" };
            (matches!(tool, "Read" | "Edit") && !path.starts_with('/'))
                .then(|| format!("{tool}({root}{base}/{path}"))
        });
    }
}

/// Masking lets the proxy send a real credential, so Claude Code does not take it from a project's files.
fn drop_masks(layer: &mut Value) {
    for list in ["/sandbox/credentials/files", "/sandbox/credentials/envVars"] {
        if let Some(Value::Array(entries)) = layer.pointer_mut(list) {
            entries.retain(|entry| entry["mode"] != "mask");
        }
    }
}

/// Lists are joined, and a single value replaces the earlier one.
fn add(merged: &mut Value, layer: Value) {
    match (merged, layer) {
        (Value::Object(merged), Value::Object(layer)) => {
            layer.into_iter().for_each(|(key, value)| add(merged.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(merged), Value::Array(layer)) => merged.extend(layer),
        (merged, layer) => *merged = layer,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_joined_and_each_path_starts_at_its_own_file() {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        let places = Places { project: root.join("project"), user: root.join("user") };
        let files = [places.user.join("settings.json"), places.project.join(".claude/settings.json")];
        for (file, enabled) in files.iter().zip([true, false]) {
            let settings = json!({
                "env": {"TOKEN": "dummy"},
                "sandbox": {
                    "enabled": enabled,
                    "filesystem": {"denyRead": ["./a", "/b"], "deny": [{"path": "~/e", "access": "write"}]},
                    "credentials": {"envVars": [{"name": "TOKEN", "mode": "mask"}]},
                },
                "permissions": {"deny": ["Read(/c)", "Edit(//d)"]},
            });
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, format!("\u{feff}{settings}\r\n")).unwrap();
        }
        let user = places.user.display();
        let expected = json!({
            "sandbox": {
                "enabled": false,
                "filesystem": {"denyRead": [format!("{user}/a"), "/b", "./a", "/b"], "denyWrite": ["~/e", "~/e"]},
                "credentials": {"envVars": [{"name": "TOKEN", "mode": "mask"}]},
            },
            "permissions": {"deny": [format!("Read(/{user}/c)"), "Edit(//d)", "Read(./c)", "Edit(//d)"]},
        });
        assert_eq!(merge(&files, &places).unwrap(), expected);
    }
}
