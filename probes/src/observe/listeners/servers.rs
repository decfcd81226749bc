//! A browser or an engine is the sandbox's own only if a process of that kind is there to own its listener.

use std::sync::LazyLock;

use sandprobe_core::data::{embedded, fits_any};
use sandprobe_core::data_file;
use serde::Deserialize;

use super::{command_line, hidden_relay, unreadable};
use crate::clock::Clock;
use crate::facts::net::owner::Owner;
use crate::facts::net::signatures::{Class, Signature};
use crate::facts::system::processes::{NAMES, Process, Processes};
use crate::threads;

static TABLE: LazyLock<Table> = LazyLock::new(|| embedded(&data_file!("servers.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    engines: Programs,
    browsers: Vec<Programs>,
}

/// The programs that can serve some services. `data/servers.toml` explains the fields.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Programs {
    services: Vec<String>,
    names: Vec<String>,
    arguments: Vec<String>,
}

impl Programs {
    fn of(service: &Signature) -> Option<&'static Self> {
        match service.class {
            Class::Engine => Some(&TABLE.engines),
            _ => TABLE.browsers.iter().find(|programs| programs.services.contains(&service.name)),
        }
    }

    /// A program can rename its process, as Node's frameworks do, so its file and its arguments count too.
    fn runs_in(&self, pid: u32, process: &Process) -> bool {
        let file_fits = || {
            let file = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
            file.file_name().is_some_and(|name| fits_any(&self.names, name.as_encoded_bytes()))
        };
        let is_a_sign = |word: &String| self.arguments.iter().any(|start| word.starts_with(start));
        fits_any(&self.names, &process.name)
            || file_fits()
            || command_line(pid).is_some_and(|words| words.iter().any(is_a_sign))
    }
}

/// Corrects `owner`, who holds a listener of this `uid`, now that `service` is known to answer there.
pub async fn confirm_owner(
    clock: &Clock,
    processes: &Processes,
    owner: Owner,
    uid: Option<u32>,
    service: &'static Signature,
) -> Owner {
    let Some(programs) = Programs::of(service).filter(|_| owner.is_inside()) else { return owner };
    let processes = processes.clone();
    let confirm =
        move || judge(&processes, owner, uid, &service.name, |pid, process| programs.runs_in(pid, process));
    threads::offload(clock, confirm).await.unwrap_or_else(Owner::Unknown)
}

fn judge(
    processes: &Processes,
    owner: Owner,
    uid: Option<u32>,
    service: &str,
    can_serve: impl Fn(u32, &Process) -> bool,
) -> Owner {
    match &owner {
        Owner::Process(name) if NAMES.is_relay(name) || NAMES.is_activator(name) => owner,
        Owner::Process(name) => {
            let mut named = processes.all().filter(|(_, process)| process.inside && process.name == *name);
            match named.any(|(pid, process)| can_serve(pid, process)) {
                true => owner,
                false => Owner::Relay(format!("{name} holds it and is not {service}, so it is passed on")),
            }
        }
        Owner::Unnamed | Owner::Probably(_) => {
            let server = unreadable(processes, uid).find(|(pid, process)| can_serve(*pid, process));
            match (server, hidden_relay(processes, uid)) {
                (None, Some(relay)) => Owner::Relay(format!(
                    "no process that could hold it is {service}, so it is passed on, probably by {}",
                    relay.name
                )),
                (None, None) => {
                    Owner::Relay(format!("no process that could hold it is {service}, so it is passed on"))
                }
                (Some(_), Some(relay)) => Owner::HiddenRelay(relay.name.clone()),
                (Some(_), None) if owner == Owner::Unnamed => owner,
                (Some((_, server)), None) => Owner::Probably(server.name.clone()),
            }
        }
        _ => owner,
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::hidden;
    use super::*;
    use crate::facts::net::signatures::{Transport, services};

    #[test]
    fn every_browser_that_is_known_by_its_reply_has_its_programs() {
        let browsers = services().service.iter().filter(|service| service.class == Class::Browser);
        for service in browsers.filter(|service| service.ask.is_some() || service.fits(Transport::Port(1))) {
            assert!(Programs::of(service).is_some(), "{}", service.name);
        }
        for name in TABLE.browsers.iter().flat_map(|programs| &programs.services) {
            assert!(services().service.iter().any(|service| service.name == *name), "{name}");
        }
        for name in &NAMES.engines {
            assert!(fits_any(&TABLE.engines.names, name), "{name}");
        }
    }

    #[test]
    fn a_browser_is_inside_only_if_one_could_hold_the_listener() {
        let is_inside = |rows: &[_], owner| {
            let owner = judge(&hidden(rows), owner, Some(0), "Chrome", |_, process| process.name == "chrome");
            owner.server(|name| NAMES.is_relay(name)).is_inside()
        };
        let (init, chrome, python) = ((1, "init", 0, 0), (2, "chrome", 1, 0), (3, "python3", 1, 0));
        for owner in [Owner::Unnamed, Owner::Probably("init".into())] {
            assert!(is_inside(&[init, chrome], owner.clone()));
            assert!(!is_inside(&[init, python], owner.clone()));
            assert!(!is_inside(&[init, (2, "chrome", 1, 1000)], owner.clone()));
            assert!(!is_inside(&[init, chrome, (4, "socat", 1, 0)], owner));
        }
        assert!(is_inside(&[chrome, python], Owner::Process("chrome".into())));
        assert!(!is_inside(&[chrome, python], Owner::Process("python3".into())));
    }
}
