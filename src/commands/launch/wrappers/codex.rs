//! `codex sandbox`, which runs one command as Codex would, with no login and no agent.

use super::words::{self, Flag, Grammar, Inner};
use super::{Recognised, Site, Wrapper, stdin};
use crate::commands::launch::session::Session;
use crate::commands::launch::step::{Finished, Step};

struct Codex {
    /// All before the command.
    words: Vec<String>,
    inner: Inner,
    /// Whether the command line chooses the sandbox's rules.
    names_rules: bool,
}

pub fn read(program: &[String], rest: &[String]) -> Recognised {
    let grammar = Grammar::of("codex");
    let (global, rest) = grammar.read(rest)?;
    let Some((verb, rest)) = rest.split_first().filter(|(verb, _)| *verb == "sandbox") else {
        return Ok(None);
    };
    // Older releases name the platform: `codex sandbox linux`.
    let names_platform = rest.first().is_some_and(|word| word == "linux" || word == "landlock");
    let (platform, rest) = rest.split_at(names_platform.into());
    let (flags, inner) = grammar.read(rest)?;
    let names_rules = global.iter().chain(&flags).any(names_rules);
    let (global, flags) = (words::spell_joined(&global), words::spell_joined(&flags));
    let words = [program, &global, std::slice::from_ref(verb), platform, &flags].concat();
    Ok(Some(Box::new(Codex { words, inner: Inner(inner.to_vec()), names_rules })))
}

fn names_rules(flag: &Flag) -> bool {
    let key = flag.value().split('=').next().unwrap_or_default().trim();
    flag.is(&["-P", "--permission-profile", "--sandbox-state-json", "--full-auto"])
        || flag.is(&["-c", "--config"]) && matches!(key, "sandbox_mode" | "default_permissions")
}

impl Wrapper for Codex {
    fn shares_host_files(&self) -> bool {
        true
    }

    fn audit(&self, session: &mut Session, _site: &Site) -> anyhow::Result<Finished> {
        let copy = session.host_copy()?;
        let step = Step::new("codex sandbox", &self.words).with(["--"]).with(self.inner.running(stdin::PATH));
        stdin::audit(session, step, &copy)
    }

    fn replaced(&self) -> Option<String> {
        self.inner.replaced()
    }

    fn left_out(&self) -> Option<&'static str> {
        (!self.names_rules).then_some(
            "`codex sandbox` ignores `sandbox_mode` in config.toml, so unless that file sets \
             `default_permissions`, this audit was of the read-only mode. Name the agent's own mode with \
             `-c sandbox_mode=workspace-write`, or its permissions with `-P NAME`.",
        )
    }
}
