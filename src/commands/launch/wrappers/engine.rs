//! Docker and Podman, through the client and the global flags that the user gave.

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::words::{self, Flag};
use super::{Site, base_name};
use crate::commands::launch::session::{Runner, Session, TIME_TO_UNDO, tidy};
use crate::commands::launch::step::Step;
use crate::witness::machine;

#[derive(Clone)]
pub struct Engine {
    client: String,
    words: Vec<String>,
    /// Where the client is told to find the engine.
    address: Option<String>,
}

impl Engine {
    pub fn new(program: &[String], global: &[Flag]) -> Self {
        let client = program.last().map_or("", |word| base_name(word)).to_string();
        let variable = if client == "docker" { "DOCKER_HOST" } else { "CONTAINER_HOST" };
        let assigned = program.iter().rev().find_map(|word| word.strip_prefix(variable)?.strip_prefix('='));
        let named = words::last(global, &["-H", "--host", "--url"]).or(assigned).map(String::from);
        let has_context = words::last(global, &["-c", "--context", "--connection"]).is_some();
        let address = named.or_else(|| std::env::var(variable).ok().filter(|_| !has_context));
        Self { client, words: [program, &words::spell(global)].concat(), address }
    }

    pub fn step<'a>(&self, verb: &str) -> Step<'a> {
        Step::new(format!("{} {verb}", self.client), &self.words).with(verb.split(' '))
    }

    /// Asks the engine which machine it runs on.
    pub fn site(&self, runner: &Runner) -> anyhow::Result<Site> {
        let asked = runner.attempt(self.step("info").with(["--format", "{{json .}}"]))?;
        let info: Value = serde_json::from_slice(&asked.stdout).unwrap_or_default();
        let fact = |docker, podman| {
            let value = info.pointer(docker).or(info.pointer(podman));
            value.and_then(Value::as_str).filter(|text| !text.is_empty())
        };
        let Some(name) = fact("/Name", "/host/hostname") else {
            // A proxy before the engine's socket may forbid `info` alone. This fails if there is no engine.
            runner.prepare(self.step("version")).context("cannot reach the engine")?;
            let elsewhere = Some("the engine does not say where it runs".into());
            return Ok(Site { elsewhere, ..Site::default() });
        };
        let remote = self.address.as_deref().filter(|at| !at.is_empty() && !at.starts_with("unix:"));
        let is_here =
            name == machine::name() && fact("/KernelVersion", "/host/kernel") == Some(&machine::kernel());
        let elsewhere = match remote {
            // Without a login that the address may hold.
            Some(at) => {
                Some(format!("the engine runs on {name}, at {}", at.rsplit('@').next().unwrap_or(at)))
            }
            None => (!is_here).then(|| format!("the engine runs on {name}")),
        };
        let machine = fact("/Architecture", "/host/arch").map(String::from);
        Ok(Site { elsewhere, machine, is_podman: info.get("host").is_some(), ..Site::default() })
    }

    /// Copies the payload to the file `path` of a container, on any machine, as root's.
    pub fn copy<'a>(&self, session: &Session<'a>, container: &str, path: &str) -> anyhow::Result<Step<'a>> {
        let (folder, file) = path.rsplit_once('/').context("the copy's path has no folder")?;
        let step = self.step("cp").with(["--archive=false", "-", &format!("{container}:{folder}/")]);
        Ok(step.fed(session.payload.archive(file)?))
    }

    /// Has the container `name` removed at the end, with its anonymous volumes.
    pub fn remove_later(&self, session: &mut Session, name: &str) {
        let (engine, name) = (self.clone(), name.to_string());
        session.remove_later(format!("the container {name}"), move || {
            let deadline = Instant::now() + TIME_TO_UNDO;
            let filter = format!("name={name}$");
            while !engine.list("ps", &["--all", "--filter", &filter])?.is_empty() {
                // This fails while the engine is still removing it by itself.
                if let Err(error) =
                    tidy(engine.step("rm").with(["--force", "--volumes", &name]), TIME_TO_UNDO)
                {
                    if Instant::now() > deadline {
                        bail!(error);
                    }
                    std::thread::sleep(Duration::from_millis(200));
                } else {
                    ensure!(Instant::now() < deadline, "the engine still lists it");
                }
            }
            Ok(())
        });
    }

    /// The ids that a listing command prints.
    pub fn list(&self, verb: &str, flags: &[&str]) -> anyhow::Result<Vec<String>> {
        let listed = tidy(self.step(verb).with(["--quiet"]).with(flags.iter().copied()), TIME_TO_UNDO)?;
        Ok(listed.split_whitespace().map(String::from).collect())
    }
}
