//! `ssh`: one connection carries probe in and the report out.

use std::net::IpAddr;

use anyhow::Context;

use super::words::{self, Grammar, Inner};
use super::{Recognised, Site, Wrapper, shell};
use crate::commands::launch::session::{Runner, Session};
use crate::commands::launch::step::{Finished, Step};

struct Ssh {
    program: Vec<String>,
    /// The user's flags, and the destination.
    words: Vec<String>,
    inner: Inner,
}

pub fn read(program: &[String], rest: &[String]) -> Recognised {
    let grammar = Grammar::of("ssh");
    let (before, rest) = grammar.read(rest)?;
    let (destination, rest) = rest.split_first().context("the sandbox's command names no destination")?;
    let (after, command) = grammar.read(rest)?;
    let mut words = words::spell(&grammar.kept(&[before, after].concat()));
    words.extend(["--".into(), destination.clone()]);
    // ssh joins its words, and a shell splits them again.
    Ok(Some(Box::new(Ssh { program: program.to_vec(), words, inner: Inner(vec![command.join(" ")]) })))
}

impl Ssh {
    /// ssh takes the first value of a setting, so these come before the user's.
    fn step(&self, first: &[&str]) -> Step<'static> {
        let ours = ["-T", "-o", "RemoteCommand=none"].iter().chain(first).copied();
        Step::new("ssh", &self.program).with(ours).with(&self.words)
    }
}

impl Wrapper for Ssh {
    /// A port on this machine's loopback is how a local VM is entered. Of any other, ssh cannot tell.
    fn site(&self, runner: &Runner) -> anyhow::Result<Site> {
        let settings = runner.attempt(self.step(&["-G"]))?.text().unwrap_or_default();
        let setting =
            |name: &str| settings.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        let host = setting("hostname").unwrap_or("another machine");
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|host: IpAddr| host.is_loopback());
        let is_local = is_loopback && setting("proxyjump").or(setting("proxycommand")).is_none();
        let elsewhere =
            (!is_local).then(|| format!("the sandbox is {host}, whose host may be another machine"));
        Ok(Site { elsewhere, ..Site::default() })
    }

    fn audit(&self, session: &mut Session, _site: &Site) -> anyhow::Result<Finished> {
        let script = Inner([&["sh".into(), "-c".into()], &self.inner.0[..]].concat());
        let inner = if self.inner.0[0].trim() == words::PLACEHOLDER { &self.inner } else { &script };
        shell::audit(session, inner, |command, is_unattended| {
            let line = shlex::try_join(command.iter().map(String::as_str))?;
            Ok(self.step(if is_unattended { &["-o", "BatchMode=yes"] } else { &[] }).with([line]))
        })
    }

    fn replaced(&self) -> Option<String> {
        self.inner.replaced()
    }
}
