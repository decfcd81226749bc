//! `docker compose run` and `exec`, and the same of `docker-compose`.

use std::time::Duration;

use anyhow::Context;

use super::engine::Engine;
use super::exec::Exec;
use super::words::{self, Flag, Grammar, Inner};
use super::{Recognised, Site, Wrapper, run};
use crate::commands::launch::session::{Runner, Session, Start, TIME_TO_UNDO, tidy};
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

/// What there was before `run` started the services that the sandbox depends on.
struct Before {
    containers: Vec<String>,
    running: Vec<String>,
    networks: Vec<String>,
}

impl Project {
    fn step<'a>(&self, verb: &str) -> Step<'a> {
        let program = match &self.program {
            Some(program) => Step::new("docker-compose", program),
            None => self.engine.step("compose"),
        };
        program.with(&self.flags).with(verb.split(' '))
    }

    fn survey(&self, containers: &str) -> anyhow::Result<Before> {
        Ok(Before {
            containers: containers.split_whitespace().map(String::from).collect(),
            running: self.engine.list("ps", &["--no-trunc"])?,
            networks: self.engine.list("network ls", &["--filter", "label=com.docker.compose.project"])?,
        })
    }

    /// Removes the containers and networks that `run` made, and stops those that it woke.
    fn restore(&self, before: &Before) -> anyhow::Result<()> {
        let now = self.survey(&tidy(self.step("ps --all --quiet"), TIME_TO_UNDO)?)?;
        // Somebody else's `run`, begun in the meantime.
        let others = ["--all", "--no-trunc", "--filter", "label=com.docker.compose.oneoff=True"];
        let others = self.engine.list("ps", &others)?;
        let (others, services): (Vec<_>, Vec<_>) = now.containers.iter().partition(|id| others.contains(id));
        let (old, new): (Vec<_>, Vec<_>) =
            services.into_iter().partition(|id| before.containers.contains(id));
        let is_woken = |id: &&String| now.running.contains(id) && !before.running.contains(id);
        let woken: Vec<_> = old.into_iter().filter(is_woken).collect();
        // `run` may have replaced a stale container of a project that was up, which must stay up.
        let was_replaced = before.containers.iter().any(|id| !now.containers.contains(id));
        if !woken.is_empty() {
            tidy(self.engine.step("stop").with(woken), TIME_TO_UNDO)?;
        }
        if !new.is_empty() && !was_replaced {
            tidy(self.engine.step("rm --force --volumes").with(new), TIME_TO_UNDO)?;
        }
        let has_new_network = now.networks.iter().any(|id| !before.networks.contains(id));
        if has_new_network && before.containers.is_empty() && others.is_empty() {
            tidy(self.step("down"), TIME_TO_UNDO)?;
        }
        Ok(())
    }
}

/// Makes a volume that holds the parcel as `probe`. Compose has no step between creating a container and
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
        .prepare(engine.step("import").with(["-", name]).fed(session.parcel.archive("parcel/probe")?))?;
    let holder = format!("{name}-parcel");
    engine.remove_later(session, &holder);
    let create = engine.step("create").with(["--name", &holder, "--network", "none"]);
    session.runner.prepare(create.with(["--volume", &format!("{name}:/parcel"), name, "never-started"]))?;
    Ok(())
}

impl Wrapper for Compose {
    fn site(&self, runner: &Runner) -> anyhow::Result<Site> {
        self.project.engine.site(runner)
    }

    fn audit(&self, session: &mut Session, site: &Site) -> anyhow::Result<Finished> {
        let (project, name) = (self.project.clone(), session.name);
        if let Some(index) = self.index {
            let ids = session.runner.prepare(project.step("ps --quiet").with([&self.service]))?;
            let id = index.checked_sub(1).and_then(|at| ids.split_whitespace().nth(at));
            let container =
                id.with_context(|| format!("the service {} is not running", self.service))?.into();
            let (flags, inner) = (self.flags.clone(), self.inner.clone());
            return Exec { engine: project.engine, flags, container, inner }.audit(session, site);
        }
        let before = project.survey(&session.runner.prepare(project.step("ps --all --quiet"))?)?;
        stock_volume(&project.engine, session).context("cannot copy probe in")?;
        session.remove_later("a service of the compose project".into(), move || project.restore(&before));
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
