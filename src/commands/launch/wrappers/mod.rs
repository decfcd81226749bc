//! The commands that make or enter a sandbox, one file each.

mod bwrap;
mod compose;
mod engine;
mod exec;
mod kubectl;
mod run;
mod shell;
mod ssh;
mod template;
mod words;

use anyhow::bail;

use super::session::{Runner, Session};
use super::step::Finished;
use engine::Engine;
use template::Template;
use words::{Grammar, PLACEHOLDER};

pub trait Wrapper {
    /// Finds out where the sandbox will run, and changes nothing.
    fn site(&self, _runner: &Runner) -> anyhow::Result<Site> {
        Ok(Site { machine: Some(std::env::consts::ARCH.into()), ..Site::default() })
    }

    /// Puts the parcel into the sandbox and runs it.
    fn audit(&self, session: &mut Session, site: &Site) -> anyhow::Result<Finished>;

    /// The program of the user's command that probe takes the place of.
    fn replaced(&self) -> Option<String>;
}

#[derive(Default)]
pub struct Site {
    /// Where the sandbox runs, in a clause, unless this machine is known to be its host.
    pub elsewhere: Option<String>,
    /// The processor's architecture, if it is known.
    pub machine: Option<String>,
    pub is_podman: bool,
    /// Addresses of the sandbox's host that the sandbox cannot find by itself, such as a pod's node.
    pub hosts: Vec<std::net::IpAddr>,
}

const PROGRAMS: &[&str] = &["docker", "podman", "podman-remote", "docker-compose", "bwrap", "ssh", "kubectl"];

fn base_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// Where the wrapper's own program is, behind `sudo` and its like.
fn program_at(words: &[String]) -> Option<usize> {
    let reach = if words::is_prefix(base_name(words.first()?)) { words.len() } else { 1 };
    (0..reach).take_while(|at| !words[*at].contains(PLACEHOLDER)).find(|at| {
        // As in `sudo -g docker docker run`, or `env DOCKER_CONFIG=/etc/docker docker run`.
        let is_a_value = *at > 0 && matches!(words[at - 1].as_str(), "-u" | "-g" | "--user" | "--group");
        PROGRAMS.contains(&base_name(&words[*at])) && !is_a_value && !words[*at].contains('=')
    })
}

pub fn recognise(words: &[String]) -> anyhow::Result<Box<dyn Wrapper>> {
    if let Some(at) = program_at(words) {
        let (program, rest) = words.split_at(at + 1);
        let known = match base_name(&words[at]) {
            "bwrap" => bwrap::read(program, rest),
            "ssh" => ssh::read(program, rest),
            "kubectl" => kubectl::read(program, rest),
            "docker-compose" => compose::read_standalone(program, rest),
            _ => of_engine(program, rest),
        };
        if let Some(wrapper) = known? {
            return Ok(wrapper);
        }
    }
    if words.iter().any(|word| word.contains(PLACEHOLDER)) {
        return Ok(Box::new(Template(words.to_vec())));
    }
    bail!(
        "launch does not know how to put probe into this `{}` command. It knows docker and podman run and \
         exec, docker compose run and exec, bwrap, ssh and kubectl exec; in any other, write {{}} where the \
         binary goes",
        words.first().map_or("", |word| base_name(word))
    )
}

/// A wrapper, or `None` if the command is not of the kind that the reader knows.
type Recognised = anyhow::Result<Option<Box<dyn Wrapper>>>;

fn of_engine(program: &[String], rest: &[String]) -> Recognised {
    let (global, rest) = Grammar::of("engine").read(rest)?;
    let engine = Engine::new(program, &global);
    let rest = if rest.first().is_some_and(|word| word == "container") { &rest[1..] } else { rest };
    match rest.split_first().map(|(verb, rest)| (verb.as_str(), rest)) {
        Some(("run", rest)) => run::read(engine, rest),
        Some(("exec", rest)) => exec::read(engine, rest),
        Some(("compose", rest)) => compose::read_plugin(engine, rest),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replaced(line: &str) -> Result<Option<String>, String> {
        let wrapper = recognise(&shlex::split(line).unwrap()).map_err(|error| error.to_string())?;
        Ok(wrapper.replaced())
    }

    #[test]
    fn the_users_own_command_is_found_behind_every_wrapper() {
        for line in [
            "docker run -it --rm box agent --yes",
            "/usr/bin/docker -H unix:///x --tls container run --name=a -- box agent",
            "sudo -g docker env DOCKER_CONFIG=/etc/docker docker run box agent",
            "podman --storage-driver vfs run --rootfs /image agent",
            "docker run --entrypoint agent box --yes",
            "docker exec -itu 1000 box agent",
            "docker compose -f a.yml --profile x run --rm --no-deps box agent",
            "docker-compose -p x exec -T box agent",
            "setpriv --reuid 1000 bwrap --ro-bind / / --unshare-all --setenv A -b agent -x",
            "ssh -tp 2222 -oBatchMode=yes me@vm -A 'agent --key dummy'",
            "kubectl -n x exec -it pod -c main -- agent -t",
            "microk8s kubectl exec -f pod.yaml -- agent",
        ] {
            assert_eq!(replaced(line), Ok(Some("agent".into())), "{line}");
        }
    }

    #[test]
    fn a_placeholder_replaces_nothing() {
        for line in [
            "unshare -n {}",
            "sh -c 'jail {}'",
            "docker run -v {}:/p box /p",
            "ssh vm sudo {}",
            "docker sandbox {}",
        ] {
            assert_eq!(replaced(line), Ok(None), "{line}");
        }
    }

    #[test]
    fn a_command_that_cannot_work_names_its_fault() {
        for (line, fault) in [
            ("docker run --rm", "image"),
            ("docker exec -it", "container"),
            ("docker compose run", "service"),
            ("docker build .", "{}"),
            ("firejail sh", "{}"),
            ("ssh -p", "`-p`"),
            ("ssh -v", "destination"),
            ("kubectl exec -it -- sh", "pod"),
        ] {
            assert!(replaced(line).unwrap_err().contains(fault), "{line}");
        }
    }
}
