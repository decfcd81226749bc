//! The one source of advice: each [`Remedy`] in each sandbox's own words, with what it may break.
//!
//! `data/remedies.toml` holds the words, and explains the fields of a [`Wording`].

mod change;
mod choice;
mod finding;
pub mod host_rules;
mod spelling;

use std::sync::LazyLock;

use serde::Deserialize;

pub use change::{Change, change, is_pasteable, secret_folder};
pub use choice::{Advice, advise, domain};
pub use finding::fix;
pub use spelling::{compose, devcontainer, merge, settings_file};

use crate::data_file;
use crate::{Launcher, Remedy};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wording {
    remedy: Remedy,
    subject: Option<String>,
    #[serde(default)]
    answers: Vec<String>,
    #[serde(default)]
    add: Vec<String>,
    for_folder: Option<Vec<String>>,
    by_hand: Option<String>,
    compose: Option<String>,
    devcontainer: Option<String>,
    breaks: Option<String>,
}

impl Wording {
    fn settings(&self, is_folder: bool) -> &[String] {
        self.for_folder.as_ref().filter(|_| is_folder).unwrap_or(&self.add)
    }

    fn by_hand(&self, launcher: Launcher) -> Option<&str> {
        let own = match launcher {
            Launcher::Compose => self.compose.as_deref(),
            Launcher::Devcontainer => self.devcontainer.as_deref(),
            _ => None,
        };
        own.or(self.by_hand.as_deref())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Remedies {
    agent_logins: Vec<String>,
    secret_folders: Vec<String>,
    container: Vec<Wording>,
    pod: Vec<Wording>,
    bubblewrap: Vec<Wording>,
    firejail: Vec<Wording>,
    srt: Vec<Wording>,
    codex: Vec<Wording>,
    vm: Vec<Wording>,
}

static REMEDIES: LazyLock<Remedies> = LazyLock::new(|| crate::data::embedded(&data_file!("remedies.toml")));

fn wordings(launcher: Launcher) -> &'static [Wording] {
    match launcher {
        Launcher::Docker | Launcher::Podman | Launcher::Compose | Launcher::Devcontainer => {
            &REMEDIES.container
        }
        Launcher::Kubernetes => &REMEDIES.pod,
        Launcher::Bubblewrap => &REMEDIES.bubblewrap,
        Launcher::Firejail => &REMEDIES.firejail,
        Launcher::Srt | Launcher::ClaudeCode => &REMEDIES.srt,
        Launcher::Codex => &REMEDIES.codex,
        Launcher::Vm => &REMEDIES.vm,
        Launcher::Other => &[],
    }
}

/// The entry that is for this very subject, or else the one for any subject.
fn wording(remedy: Remedy, launcher: Launcher, subject: &str) -> Option<&'static Wording> {
    let own = || wordings(launcher).iter().filter(|wording| wording.remedy == remedy);
    own().find(|it| it.subject.as_deref() == Some(subject)).or_else(|| own().find(|it| it.subject.is_none()))
}

/// What removes a kind of finding under this launcher. `usual` is the remedy that the kind declares.
pub fn remedy_for(launcher: Launcher, check: &str, kind: &str, usual: Option<Remedy>) -> Option<Remedy> {
    let is_meant = |name: &String| name == check || name.split_once('/') == Some((check, kind));
    let own = wordings(launcher).iter().find(|wording| wording.answers.iter().any(is_meant));
    own.map(|wording| wording.remedy).or(usual)
}

/// What a remedy may break in a container. It follows the words "May break:".
pub fn breaks(remedy: Remedy) -> &'static str {
    breaks_under(remedy, Launcher::Docker)
}

/// As [`breaks`], for any launcher. It is empty if nothing is known to break.
pub fn breaks_under(remedy: Remedy, launcher: Launcher) -> &'static str {
    let mut own = wordings(launcher).iter().filter(|wording| wording.remedy == remedy);
    own.find_map(|wording| wording.breaks.as_deref()).unwrap_or_default()
}

/// The flags that a remedy adds to `docker run`, each with its value, as in `--cap-drop ALL`.
pub fn flags(remedy: Remedy, subject: &str) -> Vec<String> {
    let settings = wording(remedy, Launcher::Docker, subject).into_iter().flat_map(|wording| &wording.add);
    settings.map(|setting| setting.replace("{}", subject)).collect()
}

/// The arguments that a remedy adds to a command. No shell reads them, so the subject may be any text.
pub fn arguments(remedy: Remedy, launcher: Launcher, subject: &str, is_folder: bool) -> Vec<String> {
    let settings = wording(remedy, launcher, subject).into_iter().flat_map(|it| it.settings(is_folder));
    settings.flat_map(|setting| setting.split(' ')).map(|word| word.replace("{}", subject)).collect()
}

/// Whether an agent logs in to its model with this variable.
pub fn is_agent_login(name: &str) -> bool {
    REMEDIES.agent_logins.iter().any(|login| login == name)
}

#[cfg(test)]
mod tests;
