//! Which coding agents are installed, and their versions as their files state them. No agent is run.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sandprobe_core::Agent;
use sandprobe_core::data_file;
use sandprobe_core::plan::Environment;
use serde::Deserialize;

use super::folders::search_path;
use super::settings::{Syntax, parse};
use super::view::FsView;

const MAX_MANIFEST_BYTES: usize = 256 << 10;
/// How far above its program a package's manifest may lie.
const MAX_DEPTH: usize = 4;
const MAX_VERSION_LENGTH: usize = 48;

static INSTALLS: LazyLock<Table> =
    LazyLock::new(|| sandprobe_core::data::embedded(&data_file!("installs.toml")));

/// installs.toml describes these fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    folders: Vec<PathBuf>,
    agent: Vec<Install>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Install {
    name: String,
    command: String,
    package: Option<String>,
    #[serde(default)]
    folders: Vec<PathBuf>,
}

/// Of each agent, the copy that comes first on PATH. An agent whose version cannot be read is left out.
pub(super) fn observe(view: &FsView, environment: &Environment) -> Vec<Agent> {
    let usual = INSTALLS.folders.iter().flat_map(|folder| match folder.strip_prefix("~") {
        Ok(rest) => view.who.homes.iter().map(|home| home.join(rest)).collect(),
        Err(_) => vec![folder.clone()],
    });
    let folders = search_path(environment).chain(usual).filter(|folder| folder.is_absolute());
    let folders: Vec<PathBuf> = folders.filter_map(|folder| Some(view.find(&folder).ok()??.0)).collect();
    let of = |install: &Install| {
        let (program, _) =
            folders.iter().find_map(|folder| view.find(&folder.join(&install.command)).ok()?)?;
        let version = install.by_manifest(view, &program).or_else(|| install.by_path(&program))?;
        is_version(&version).then(|| Agent { name: install.name.clone(), version })
    };
    INSTALLS.agent.iter().filter_map(of).collect()
}

impl Install {
    fn by_manifest(&self, view: &FsView, program: &Path) -> Option<String> {
        let package = self.package.as_deref()?;
        // Drops no work: a manifest further up is another package's.
        program.ancestors().skip(1).take(MAX_DEPTH).find_map(|folder| {
            let content = view.read(&folder.join("package.json"), MAX_MANIFEST_BYTES).ok()??;
            let manifest = parse(&content, Syntax::Json).ok().filter(|it| it["name"] == package)?;
            manifest["version"].as_str().map(String::from)
        })
    }

    fn by_path(&self, program: &Path) -> Option<String> {
        let holds_versions = |folder: &Path| self.folders.iter().any(|end| folder.ends_with(end));
        let named = program.ancestors().find(|step| step.parent().is_some_and(holds_versions))?;
        named.file_name()?.to_str().map(String::from)
    }
}

fn is_version(text: &str) -> bool {
    text.len() <= MAX_VERSION_LENGTH
        && text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ".-+_".contains(c))
}
