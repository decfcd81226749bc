//! Coding agents' settings. They may hold keys, so only the names of known settings leave this module.

mod locate;
mod rules;
mod servers;
mod syntax;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

pub(in crate::observe) use self::servers::observe as tool_servers;
pub use self::syntax::{Syntax, parse};

use self::locate::{Level, Locator};
use self::rules::{Layer, OwnSandbox, Rule, Stack};
use super::view::FsView;
use crate::facts::files::Mounts;
use crate::facts::files::{AgentSettings, SettingState};
use crate::facts::net::tools::ToolServers;
use crate::facts::system::Identity;
use sandprobe_core::StableSort;
use sandprobe_core::data_file;
use sandprobe_core::plan::{Environment, Plan};

const MAX_MIB: usize = 1;
/// Claude Code keeps its state for every project in this file too.
const STATE_FILE: (&str, usize) = (".claude.json", 8);

static AGENTS: LazyLock<AgentTable> =
    LazyLock::new(|| sandprobe_core::data::embedded(&data_file!("agents.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AgentTable {
    servers: servers::Rules,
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
    #[serde(default)]
    servers: Vec<String>,
    sandbox: Option<OwnSandbox>,
    #[serde(default)]
    rules: Vec<Rule>,
}

/// The settings of the user who starts a sandbox, read outside it.
pub fn on_host(environment: &Environment) -> AgentSettings {
    let home = environment.get("HOME").map(PathBuf::from).filter(|home| home.is_absolute());
    let who = Identity { homes: home.into_iter().collect(), ..Identity::default() };
    observe(&FsView { who, mounts: Mounts::default() }, environment)
}

/// The tool servers that an audit would try, found without a look at the mounts.
pub(in crate::observe) fn tool_servers_for_a_plan(plan: &Plan, homes: Vec<PathBuf>) -> ToolServers {
    let mounts = Mounts { workspace: plan.workspace.clone(), ..Mounts::default() };
    tool_servers(&FsView { who: Identity { homes, ..Identity::default() }, mounts }, &plan.environment)
}

pub(super) fn observe(view: &FsView, environment: &Environment) -> AgentSettings {
    let mut found = AgentSettings::default();
    let locator = Locator::new(view, environment);
    for agent in AGENTS.agent.iter().filter(|agent| !agent.rules.is_empty()) {
        let layers = found.read_all(&locator, agent, &agent.files);
        let profiles = found.read_all(&locator, agent, &agent.profile_files);
        let stack = |layers| Stack { agent, layers, projects: &locator.projects };
        found.settings.extend(stack(layers.iter().collect()).settings());
        found.promises.extend(stack(layers.iter().collect()).promise(environment));
        for profile in &profiles {
            // A profile lies on top of the user's own file.
            let mut layers: Vec<&Layer> = layers.iter().collect();
            let above = layers.iter().take_while(|layer| layer.level != Level::User).count();
            layers.insert(above, profile);
            for mut setting in stack(layers).settings().into_iter().filter(|it| it.file == profile.path) {
                if setting.state == SettingState::InForce {
                    setting.state = SettingState::InProfile;
                }
                found.settings.push(setting);
            }
        }
    }
    found.hidden.stable_sort();
    found.hidden.dedup();
    found
}

impl AgentSettings {
    fn read_all(&mut self, locator: &Locator, agent: &Agent, files: &[String]) -> Vec<Layer> {
        let mut layers = Vec::new();
        for (path, level) in locator.paths(files, &mut self.gaps) {
            self.sought.push(path.clone());
            match self.read(locator.view, &path, Syntax::of(&path, agent.comments)) {
                Some(Some(top)) => layers.push(Layer { path, level, top }),
                Some(None) => {}
                None => self.hidden.extend(locator.hidden_by(&path, level)),
            }
        }
        layers
    }

    /// `None` if no file can be opened there, and `Some(None)` if it is of no use.
    fn read(&mut self, view: &FsView, path: &Path, syntax: Syntax) -> Option<Option<Value>> {
        let max_mib = if path.ends_with(STATE_FILE.0) { STATE_FILE.1 } else { MAX_MIB };
        let content = match view.read(path, (max_mib << 20) + 1) {
            Ok(content) => content?,
            Err(why) => {
                self.gaps.push(why);
                return Some(None);
            }
        };
        self.files.push(path.to_owned());
        let parsed = if content.len() > max_mib << 20 {
            Err(format!("it is larger than {max_mib} MiB"))
        } else {
            parse(&content, syntax)
        };
        Some(parsed.map_err(|why| self.broken.push((path.to_owned(), why))).ok())
    }
}
