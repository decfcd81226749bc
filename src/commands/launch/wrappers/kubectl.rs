//! `kubectl exec`: the API has no way to copy a file but through a program in the pod.

use anyhow::ensure;

use super::words::{self, Grammar, Inner};
use super::{Recognised, Site, Wrapper, shell};
use crate::commands::launch::session::{Runner, Session};
use crate::commands::launch::step::{Finished, Step};

struct Kubectl {
    /// All before the `--`.
    words: Vec<String>,
    inner: Inner,
}

pub fn read(program: &[String], rest: &[String]) -> Recognised {
    let grammar = Grammar::of("kubectl");
    let dashes = rest.iter().position(|word| word == "--").unwrap_or(rest.len());
    // Flags may stand anywhere between the verb and the pod.
    let (mut flags, mut names, mut unread) = (Vec::new(), Vec::new(), &rest[..dashes]);
    while !unread.is_empty() && names.len() < 3 {
        let (more, after) = grammar.read(unread)?;
        flags.extend(more);
        names.extend(after.first().cloned());
        unread = after.get(1..).unwrap_or_default();
    }
    if names.first().is_none_or(|verb| verb != "exec") {
        return Ok(None);
    }
    let has_pod = names.len() > 1 || words::last(&flags, &["-f", "--filename"]).is_some();
    ensure!(has_pod, "the sandbox's command names no pod");
    // Older releases take the command without a `--`.
    let command =
        [&names.split_off(names.len().min(2)), unread, rest.get(dashes + 1..).unwrap_or_default()].concat();
    let words = [program, &names, &words::spell(&grammar.kept(&flags))].concat();
    Ok(Some(Box::new(Kubectl { words, inner: Inner(command) })))
}

impl Wrapper for Kubectl {
    fn site(&self, _runner: &Runner) -> anyhow::Result<Site> {
        Ok(Site { elsewhere: Some("the pod's node may be another machine".into()), ..Site::default() })
    }

    fn audit(&self, session: &mut Session, _site: &Site) -> anyhow::Result<Finished> {
        let enter = |command, _| Ok(Step::new("kubectl exec", &self.words).with(["-i", "--"]).with(command));
        let ended = shell::audit(session, &self.inner, enter)?;
        let has_no_shell = ended.cause().contains(r#""sh": executable file not found"#);
        ensure!(
            !has_no_shell,
            "kubectl can put probe only into a container that has `sh`: {}",
            ended.cause()
        );
        Ok(ended)
    }

    fn replaced(&self) -> Option<String> {
        self.inner.replaced()
    }
}
