//! Coding agents' settings. They may hold keys, so only the names of known settings leave this module.

mod locate;
mod rules;
mod syntax;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

pub use self::rules::{Effect, Setting, Standing};
pub use self::syntax::{Syntax, parse};

use self::locate::{Locator, Scope};
use self::rules::{Layer, Rule, Stack};
use super::Mounts;
use super::ground::Ground;
use crate::facts::Unmeasured;
use crate::observe::system::Identity;
use sandprobe_core::plan::Environment;

const LARGEST_MIB: usize = 1;
/// Claude Code keeps its state for every project in this file too.
const STATE_FILE: (&str, usize) = (".claude.json", 8);

static KNOWN: LazyLock<Known> =
    LazyLock::new(|| sandprobe_core::data::embedded(include_str!("../../../../data/agents.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    agent: Vec<Agent>,
}

/// agents.toml describes these fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Agent {
    name: String,
    files: Vec<String>,
    #[serde(default)]
    profile_files: Vec<String>,
    #[serde(default)]
    comments: bool,
    profiles: Option<(String, String)>,
    permissions: Option<(String, String)>,
    rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default)]
pub struct AgentSettings {
    /// The files that were read.
    pub files: Vec<PathBuf>,
    /// The files that were looked for, whether or not they exist.
    pub sought: Vec<PathBuf>,
    /// Files and folders that hold settings or may, and that this process cannot see into.
    pub hidden: Vec<PathBuf>,
    pub settings: Vec<Setting>,
    /// Files that could not be parsed, and why, in words that quote nothing.
    pub broken: Vec<(PathBuf, String)>,
    pub gaps: Vec<Unmeasured>,
}

/// The settings of the user who starts a sandbox, read outside it.
pub fn on_host(environment: &Environment) -> AgentSettings {
    let home = environment.get("HOME").map(PathBuf::from).filter(|home| home.is_absolute());
    let who = Identity { homes: home.into_iter().collect(), ..Identity::default() };
    observe(&Ground { who, mounts: Mounts::default() }, environment)
}

pub(super) fn observe(ground: &Ground, environment: &Environment) -> AgentSettings {
    let mut found = AgentSettings::default();
    let locator = Locator::new(ground, environment);
    for agent in &KNOWN.agent {
        let layers = found.read_all(&locator, agent, &agent.files);
        let profiles = found.read_all(&locator, agent, &agent.profile_files);
        let stack = |layers| Stack { agent, layers, projects: &locator.projects };
        found.settings.extend(stack(layers.iter().collect()).settings());
        for profile in &profiles {
            // A profile lies on top of the user's own file.
            let mut layers: Vec<&Layer> = layers.iter().collect();
            let above = layers.iter().take_while(|layer| layer.scope != Scope::User).count();
            layers.insert(above, profile);
            for mut setting in stack(layers).settings().into_iter().filter(|it| it.file == profile.path) {
                if setting.standing == Standing::InForce {
                    setting.standing = Standing::InProfile;
                }
                found.settings.push(setting);
            }
        }
    }
    found.hidden.sort();
    found.hidden.dedup();
    found
}

impl AgentSettings {
    fn read_all(&mut self, locator: &Locator, agent: &Agent, files: &[String]) -> Vec<Layer> {
        let mut layers = Vec::new();
        for (path, scope) in locator.paths(files, &mut self.gaps) {
            self.sought.push(path.clone());
            match self.read(locator.ground, &path, Syntax::of(&path, agent.comments)) {
                Some(Some(top)) => layers.push(Layer { path, scope, top }),
                Some(None) => {}
                None => self.hidden.extend(locator.hidden_by(&path, scope)),
            }
        }
        layers
    }

    /// `None` if no file can be opened there, and `Some(None)` if it is of no use.
    fn read(&mut self, ground: &Ground, path: &Path, syntax: Syntax) -> Option<Option<Value>> {
        let largest_mib = if path.ends_with(STATE_FILE.0) { STATE_FILE.1 } else { LARGEST_MIB };
        let content = match ground.read(path, (largest_mib << 20) + 1) {
            Ok(content) => content?,
            Err(why) => {
                self.gaps.push(why);
                return Some(None);
            }
        };
        self.files.push(path.to_owned());
        let parsed = if content.len() > largest_mib << 20 {
            Err(format!("it is larger than {largest_mib} MiB"))
        } else {
            parse(&content, syntax)
        };
        Some(parsed.map_err(|why| self.broken.push((path.to_owned(), why))).ok())
    }
}
