//! `docker compose run` and `exec`, and the same of `docker-compose`.

use std::time::Duration;

use anyhow::Context;

use super::engine::Engine;
use super::exec::Exec;
use super::words::{self, Flag, Grammar, Inner};
use super::{Recognised, Site, Wrapper, run};
use crate::commands::launch::session::{Runner, Session, Start, TIME_TO_UNDO, tidy};
use crate::commands::launch::signals::say;
use crate::commands::launch::step::{Finished, Step};

/// The flags of `docker-compose` that say where the engine is.
const FOR_THE_ENGINE: &[&str] =
    &["-H", "--host", "-c", "--context", "--tls", "--tlsverify", "--tlscacert", "--tlscert", "--tlskey"];

#[derive(Clone)]
struct Project {
    engine: Engine,
    /// The standalone program, if it is not the engine's plugin.
    program: Option<Vec<String>>,
    flags: Vec<String>,
}

struct Compose {
    project: Project,
    /// For `exec`: which of the service's running containers, from 1.
    index: Option<usize>,
    flags: Vec<Flag>,
    service: String,
    inner: Inner,
}

pub fn read_plugin(engine: Engine, rest: &[String]) -> Recognised {
    let (flags, rest) = Grammar::of("compose").read(rest)?;
    read(Project { engine, program: None, flags: words::spell(&flags) }, rest)
}

pub fn read_standalone(program: &[String], rest: &[String]) -> Recognised {
    let (flags, rest) = Grammar::of("compose").read(rest)?;
    let docker = [&program[..program.len() - 1], &["docker".into()]].concat();
    let for_engine: Vec<_> = flags.iter().filter(|flag| flag.is(FOR_THE_ENGINE)).cloned().collect();
    let engine = Engine::new(&docker, &for_engine);
    read(Project { engine, program: Some(program.to_vec()), flags: words::spell(&flags) }, rest)
}

fn read(project: Project, rest: &[String]) -> Recognised {
    let (grammar, is_exec) = match rest.first().map(String::as_str) {
        Some("run") => (Grammar::of("compose-run"), false),
        Some("exec") => (Grammar::of("exec"), true),
        _ => return Ok(None),
    };
    let (flags, rest) = grammar.read(&rest[1..])?;
    let (service, inner) = rest.split_first().context("the sandbox's command names no service")?;
    let index =
        words::last(&flags, &["--index"]).map_or(Ok(1), str::parse).context("--index is not a number")?;
    Ok(Some(Box::new(Compose {
        project,
        index: is_exec.then_some(index),
        flags: grammar.kept(&flags),
        service: service.clone(),
        inner: Inner(inner.to_vec()),
    })))
}

impl Project {
    fn step<'a>(&self, verb: &str) -> Step<'a> {
        let program = match &self.program {
            Some(program) => Step::new("docker-compose", program),
            None => self.engine.step("compose"),
        };
        program.with(&self.flags).with(verb.split(' '))
    }

    /// Which of the project's containers are running services. Those made by `compose run` are none.
    fn running_services(&self, of_project: &str) -> anyhow::Result<Vec<String>> {
        let filter = ["--no-trunc", "--filter", "label=com.docker.compose.oneoff=False"];
        let mut running = self.engine.list("ps", &filter)?;
        running.retain(|id| of_project.split_whitespace().any(|ours| ours == id));
        Ok(running)
    }

    /// Names the services that have started since `before`, and leaves them running.
    ///
    /// `run` starts the services that the sandbox depends on, but so may the user or another launch, and
    /// `up` takes over a running service without a trace. Nothing proves that one is launch's to remove.
    fn report_started(&self, before: &[String]) -> anyhow::Result<()> {
        let mut started = self.running_services(&tidy(self.step("ps --all --quiet"), TIME_TO_UNDO)?)?;
        started.retain(|id| !before.contains(id));
        if !started.is_empty() {
            let names = self.engine.step("inspect").with(["--format", "{{.Name}}"]).with(started);
            let names = tidy(names, TIME_TO_UNDO)?;
            let names: Vec<_> = names.lines().map(|name| name.trim_start_matches('/')).collect();
            say(format!("left running, as `compose run` leaves a project's services: {}", names.join(", ")));
        }
        Ok(())
    }
}

/// Makes a volume that holds the payload as `probe`. Compose has no step between creating a container and
/// starting it, and the engine fills a new volume from the image of the first container to mount it.
fn stock_volume(engine: &Engine, session: &mut Session) -> anyhow::Result<()> {
    let name = session.name;
    for (what, verb) in [("image", "rmi --force"), ("volume", "volume rm --force")] {
        let (engine, name) = (engine.clone(), name.to_string());
        session.remove_later(format!("the {what} {name}"), move || {
            let is_there = tidy(engine.step(&format!("{what} inspect")).with([&name]), TIME_TO_UNDO).is_ok();
            if is_there { tidy(engine.step(verb).with([name]), TIME_TO_UNDO).map(drop) } else { Ok(()) }
        });
    }
    session
        .runner
        .prepare(engine.step("import").with(["-", name]).fed(session.payload.archive("payload/probe")?))?;
    let holder = format!("{name}-payload");
    engine.remove_later(session, &holder);
    let create = engine.step("create").with(["--name", &holder, "--network", "none"]);
    session.runner.prepare(create.with(["--volume", &format!("{name}:/payload"), name, "never-started"]))?;
    Ok(())
}

impl Compose {
    /// For `exec`: the same command for the engine, with the service's container.
    fn exec(&self, runner: &Runner) -> anyhow::Result<Option<Exec>> {
        let Some(index) = self.index else { return Ok(None) };
        let ids = runner.prepare(self.project.step("ps --quiet").with([&self.service]))?;
        let id = index.checked_sub(1).and_then(|at| ids.split_whitespace().nth(at));
        let container = id.with_context(|| format!("the service {} is not running", self.service))?.into();
        let (engine, flags, inner) = (self.project.engine.clone(), self.flags.clone(), self.inner.clone());
        Ok(Some(Exec { engine, flags, container, inner }))
    }
}

impl Wrapper for Compose {
    fn site(&self, runner: &Runner) -> anyhow::Result<Site> {
        match self.exec(runner)? {
            Some(exec) => exec.site(runner),
            None => self.project.engine.site(runner),
        }
    }

    fn audit(&self, session: &mut Session, site: &Site) -> anyhow::Result<Finished> {
        let (project, name) = (self.project.clone(), session.name);
        if let Some(exec) = self.exec(session.runner)? {
            return exec.audit(session, site);
        }
        let before = project.running_services(&session.runner.prepare(project.step("ps --all --quiet"))?)?;
        stock_volume(&project.engine, session).context("cannot copy probe in")?;
        session
            .remove_later("a service of the compose project".into(), move || project.report_started(&before));
        self.project.engine.remove_later(session, name);

        let folder = session.path_in("/");
        let (flags, command) = run::starting(&self.flags, &self.inner, &format!("{folder}/probe"));
        let volume = format!("{name}:{folder}:ro");
        let step = self.project.step("run --rm -T").with(["--name", name, "--volume", &volume]);
        let ended = session.audit(step.with(flags).with([&self.service]).with(command), Start::Slow);
        // The engine may still be making what Compose asked for just before it was stopped.
        ended.inspect_err(|_| std::thread::sleep(Duration::from_secs(1)))
    }

    fn replaced(&self) -> Option<String> {
        run::replaced(&self.flags, &self.inner)
    }
}
