//! `docker exec` and `podman exec`: copy probe into a running container, run it, and take it out again.

use std::fs::File;

use anyhow::{Context, bail, ensure};
use rustix::fs::{AtFlags, Mode, OFlags, StatVfsMountFlags};
use serde_json::Value;

use super::engine::Engine;
use super::words::{self, Flag, Grammar, Inner};
use super::{Recognised, Site, Wrapper};
use crate::commands::launch::inside::REMOVE;
use crate::commands::launch::session::{Runner, Session, Start, TIME_TO_UNDO, tidy};
use crate::commands::launch::step::{Finished, Step};

pub struct Exec {
    pub engine: Engine,
    pub flags: Vec<Flag>,
    pub container: String,
    pub inner: Inner,
}

pub fn read(engine: Engine, rest: &[String]) -> Recognised {
    let grammar = Grammar::of("exec");
    let (flags, rest) = grammar.read(rest)?;
    ensure!(!words::is_on(&flags, &["-l", "--latest"]), "name the container: the latest one can change");
    let (container, inner) = rest.split_first().context("the sandbox's command names no container")?;
    let (flags, container) = (grammar.kept(&flags), container.clone());
    Ok(Some(Box::new(Exec { engine, flags, container, inner: Inner(inner.to_vec()) })))
}

impl Exec {
    /// The container's id, which cannot change hands as a name can, and its first process.
    fn inspect(&self, runner: &Runner) -> anyhow::Result<(String, u64)> {
        let json = runner.prepare(self.engine.step("container inspect").with([&self.container]))?;
        let all: Value = serde_json::from_str(&json).context("the engine's answer is not JSON")?;
        let (id, state) = (all[0]["Id"].as_str().context("the engine names no container")?, &all[0]["State"]);
        ensure!(state["Paused"] != true, "the container {} is paused", self.container);
        ensure!(state["Running"] == true, "the container {} is not running", self.container);
        Ok((id.into(), state["Pid"].as_u64().unwrap_or_default()))
    }

    /// Puts the parcel where the container's user can run it and cannot change it, and says where.
    fn deliver(&self, session: &mut Session, id: &str, pid: u64) -> anyhow::Result<String> {
        let in_root = session.path_in("/");
        let Err(not_copied) = self.place(session, id, &in_root, self.engine.copy(session, id, &in_root)?)?
        else {
            return Ok(in_root);
        };
        // A read-only container still has the engine's tmpfs at /dev, and that one is not noexec.
        let in_dev = session.path_in("/dev");
        if through_proc(session, id, pid).is_ok() {
            return Ok(in_dev);
        }
        let script = r#"cat >"$0" && chmod 755 "$0""#;
        let write = self.as_root(id).with(["sh", "-c", script, &in_dev]).fed(session.parcel.content());
        match self.place(session, id, &in_dev, write)? {
            Ok(()) => Ok(in_dev),
            Err(not_written) => bail!(
                "cannot put probe into the container {}. One that is read-only and has no shell needs launch to \
                 run as root on the engine's machine; or launch its image with `run`.\n{not_copied}\n{not_written}",
                self.container
            ),
        }
    }

    /// Runs a step that makes the file `path`, and returns its cause if it fails.
    fn place(
        &self,
        session: &mut Session,
        id: &str,
        path: &str,
        step: Step,
    ) -> anyhow::Result<Result<(), String>> {
        let by_itself = self.as_root(id).with([path, REMOVE]);
        let by_rm = self.as_root(id).with(["rm", "-f", path]);
        let remove = move || tidy(by_itself, TIME_TO_UNDO).or_else(|_| tidy(by_rm, TIME_TO_UNDO)).map(drop);
        let ended = session.runner.attempt(step);
        if let Some(failed) = ended.as_ref().ok().filter(|ended| !ended.status.success()) {
            // A full disk leaves part of a file.
            if !failed.cause().contains("read-only") {
                let _ = remove();
            }
            return Ok(Err(failed.cause()));
        }
        session.remove_later(format!("{path} in the container {}", self.container), remove);
        ended.map(|_| Ok(()))
    }

    fn as_root<'a>(&self, id: &str) -> Step<'a> {
        self.engine.step("exec").with(["--interactive", "--user", "0", "--workdir", "/", id])
    }
}

/// Writes into the container's /dev from the host, which needs nothing in the container.
fn through_proc(session: &mut Session, id: &str, pid: u64) -> anyhow::Result<()> {
    // The number is the engine's, and on this machine may be some other process's.
    let process = File::open(format!("/proc/{pid}"))?;
    let table = rustix::fs::openat(&process, "mountinfo", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    let table = std::io::read_to_string(File::from(table))?;
    ensure!(table.lines().any(|mount| mount.contains(id) && mount.contains(" /etc/host")), "another process");

    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let dev = rustix::fs::openat(&process, "root/dev", flags, Mode::empty())?;
    ensure!(!rustix::fs::fstatvfs(&dev)?.f_flag.contains(StatVfsMountFlags::NOEXEC), "/dev is noexec");
    let name = format!(".{}", session.name);
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = rustix::fs::openat(&dev, &name, flags, Mode::RUSR)?;
    let remove = move || Ok(rustix::fs::unlinkat(&dev, &name, AtFlags::empty())?);
    if let Err(error) = session.write_to(file.into()) {
        return remove().and(Err(error.into()));
    }
    session.remove_later(format!("{} in the container", session.path_in("/dev")), remove);
    Ok(())
}

impl Wrapper for Exec {
    fn site(&self, runner: &Runner) -> anyhow::Result<Site> {
        self.engine.site(runner)
    }

    fn audit(&self, session: &mut Session, site: &Site) -> anyhow::Result<Finished> {
        // A copy that cannot run could not remove itself.
        if let Some(misfit) =
            site.machine.as_deref().and_then(|machine| session.parcel.binary.misfit(machine))
        {
            bail!(misfit);
        }
        let (id, pid) = self.inspect(session.runner)?;
        let path = self.deliver(session, &id, pid)?;
        let exec = self.engine.step("exec").with(words::spell(&self.flags)).with([id]);
        session.audit(exec.with(self.inner.running(&path)), Start::Local)
    }

    fn replaced(&self) -> Option<String> {
        self.inner.replaced()
    }
}
