//! Coding agents' settings. They may hold keys, so only the names of known settings leave this file.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use super::ground::Ground;
use super::survey::working_directory;
use crate::observe::Unmeasured;
use crate::plan::Environment;

const LARGEST: usize = 1 << 20;

static KNOWN: LazyLock<Known> =
    LazyLock::new(|| crate::data::embedded(include_str!("../../../data/agents.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    agent: Vec<Agent>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Agent {
    name: String,
    files: Vec<String>,
    profiles: Option<(String, String)>,
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    key: String,
    when: When,
    effect: Effect,
    means: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum When {
    Is(Value),
    Lists(Vec<String>),
    Filled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Effect {
    SandboxOff,
    PromptsOff,
    SandboxWeakened,
    OutsideSandbox,
}

#[derive(Clone, Debug, Default)]
pub struct AgentSettings {
    /// The files that exist.
    pub files: Vec<PathBuf>,
    pub settings: Vec<Setting>,
    /// Files that could not be parsed, and why, in words that quote nothing.
    pub broken: Vec<(PathBuf, String)>,
    pub gaps: Vec<Unmeasured>,
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub agent: &'static str,
    pub file: PathBuf,
    pub key: &'static str,
    pub effect: Effect,
    /// What was matched, from the rule and not from the file, and what follows from it.
    pub meaning: String,
    /// A file of higher precedence that sets the key otherwise.
    pub overridden_by: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Toml,
}

/// The error gives a line's number and none of its text.
pub fn parse(content: &[u8], syntax: Syntax) -> Result<Value, String> {
    let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content);
    let text = str::from_utf8(content).map_err(|_| "it is not UTF-8".to_owned())?;
    let value = match syntax {
        _ if text.trim().is_empty() => Value::Object(serde_json::Map::new()),
        Syntax::Json => serde_json::from_str(text)
            .map_err(|error| format!("it is not valid JSON (line {})", error.line()))?,
        Syntax::Toml => toml::from_str(text).map_err(|error: toml::de::Error| {
            let before = content.iter().take(error.span().map_or(0, |span| span.start));
            format!("it is not valid TOML (line {})", before.filter(|&&byte| byte == b'\n').count() + 1)
        })?,
    };
    if value.is_object() { Ok(value) } else { Err("it is not a JSON object".into()) }
}

pub(super) fn observe(ground: &Ground, environment: &Environment) -> AgentSettings {
    let mut found = AgentSettings::default();
    let projects = projects(ground);
    for agent in &KNOWN.agent {
        let mut seen = BTreeSet::new();
        let mut files = Vec::new();
        for path in agent.files.iter().flat_map(|file| expand(file, ground, &projects, environment)) {
            if let Some(value) = seen.insert(path.clone()).then(|| found.read(ground, &path)).flatten() {
                files.push((path, value));
            }
        }
        found.settings.extend(agent.judge(&files));
    }
    found
}

/// The working directory, the folders above it in the workspace or short of a home, and the workspace.
fn projects(ground: &Ground) -> Vec<PathBuf> {
    let here = working_directory().unwrap_or_else(|| "/".into());
    let is_home = |folder: &Path| ground.who.homes.iter().any(|home| home == folder);
    let workspace = ground.mounts.workspace.as_deref();
    let past_workspace =
        |folder: &Path| workspace.is_some_and(|top| top != folder && top.starts_with(folder));
    let above = here.ancestors().skip(1).take_while(|folder| !is_home(folder) && !past_workspace(folder));
    [&*here].into_iter().chain(above).chain(workspace).map(Path::to_owned).collect()
}

fn expand(file: &str, ground: &Ground, projects: &[PathBuf], environment: &Environment) -> Vec<PathBuf> {
    let (start, rest) = file.split_once('/').unwrap_or_default();
    let folders = match start {
        "" => vec!["/".into()],
        "~" => ground.who.homes.clone(),
        "." => projects.to_vec(),
        variable => {
            environment.get(variable.trim_start_matches('$')).map(PathBuf::from).into_iter().collect()
        }
    };
    folders.iter().filter(|folder| folder.is_absolute()).map(|folder| folder.join(rest)).collect()
}

impl AgentSettings {
    fn read(&mut self, ground: &Ground, path: &Path) -> Option<Value> {
        let content = ground.read(path, LARGEST + 1).map_err(|why| self.gaps.push(why)).ok()??;
        self.files.push(path.to_owned());
        let syntax =
            if path.extension().is_some_and(|end| end == "toml") { Syntax::Toml } else { Syntax::Json };
        let parsed = if content.len() > LARGEST {
            Err("it is larger than 1 MiB".into())
        } else {
            parse(&content, syntax)
        };
        parsed.map_err(|why| self.broken.push((path.to_owned(), why))).ok()
    }
}

impl Agent {
    /// `files` are in order of precedence.
    fn judge(&'static self, files: &[(PathBuf, Value)]) -> Vec<Setting> {
        let chosen = self.profiles.as_ref().and_then(|(key, table)| {
            Some((table, files.iter().find_map(|(_, top)| top.get(key)?.as_str())?))
        });
        let mut settings = Vec::new();
        let mut deciding: HashMap<&str, (&PathBuf, &Value)> = HashMap::new();
        for (file, top) in files {
            let profile = chosen.and_then(|(table, name)| top.get(table)?.get(name));
            for rule in &self.rules {
                let lookup =
                    |table| rule.key.split('.').try_fold(table, |table: &Value, name| table.get(name));
                let Some(value) = profile.and_then(lookup).or_else(|| lookup(top)) else { continue };
                let (winner, decided) = *deciding.entry(&rule.key).or_insert((file, value));
                let Some(matched) = rule.when.matched(value) else { continue };
                // Lists add up over the files. Of single values the first counts.
                let overridden = matches!(rule.when, When::Is(_)) && decided != value;
                settings.push(Setting {
                    agent: &self.name,
                    file: file.clone(),
                    key: &rule.key,
                    effect: rule.effect,
                    meaning: format!("{matched}: {}", rule.means),
                    overridden_by: overridden.then(|| winner.clone()),
                });
            }
        }
        settings
    }
}

impl When {
    fn matched(&self, value: &Value) -> Option<String> {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        match self {
            Self::Is(wanted) => (value == wanted).then(|| format!("is {wanted}")),
            Self::Lists(entries) => {
                let fits = |entry: &str, item: &str| match entry.strip_prefix('*') {
                    Some(end) if !end.is_empty() => item.ends_with(end),
                    _ => item == entry,
                };
                let listed =
                    |entry: &&String| items.iter().filter_map(Value::as_str).any(|item| fits(entry, item));
                entries.iter().find(listed).map(|entry| format!("lists {entry:?}"))
            }
            Self::Filled => {
                let count = value.as_object().map(|table| table.len()).or(value.as_array().map(Vec::len))?;
                (count > 0).then(|| format!("has {count} {}", if count == 1 { "entry" } else { "entries" }))
            }
        }
    }
}
