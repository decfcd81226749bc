//! How each runtime spells each [`Remedy`]. `data/remedies.toml` holds the words, and explains these fields.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::{Family, Remedy};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wording {
    pub remedy: Remedy,
    pub subject: Option<String>,
    #[serde(default)]
    pub add: Vec<String>,
    pub by_hand: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Runtimes {
    container: Vec<Wording>,
    pod: Vec<Wording>,
    bubblewrap: Vec<Wording>,
}

static RUNTIMES: LazyLock<Runtimes> =
    LazyLock::new(|| crate::data::embedded(include_str!("../../data/remedies.toml")));

pub fn wordings(family: Family) -> &'static [Wording] {
    match family {
        Family::Docker | Family::Podman => &RUNTIMES.container,
        Family::Kubernetes => &RUNTIMES.pod,
        Family::Bubblewrap => &RUNTIMES.bubblewrap,
        Family::Vm | Family::Other => &[],
    }
}

/// The remedy in sentences that fit any subject, if this runtime has words for it.
pub(super) fn sentences(remedy: Remedy, family: Family) -> Option<String> {
    let own = || wordings(family).iter().filter(|wording| wording.remedy == remedy);
    let settings = own().flat_map(|wording| &wording.add);
    let settings: Vec<_> = settings.map(|setting| format!("`{}`", setting.replace("{}", "NAME"))).collect();
    let add = (!settings.is_empty()).then(|| format!("Add {}.", settings.join(", ")));
    let by_hand =
        own().filter_map(|wording| Some(wording.by_hand.as_ref()?.replace("{}", "what is named here")));
    let all: Vec<_> = add.into_iter().chain(by_hand).collect();
    (!all.is_empty()).then(|| all.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remedy_is_worded_for_its_runtime() {
        let worded = |family| sentences(Remedy::NoNewPrivileges, family);
        assert_eq!(worded(Family::Podman).unwrap(), "Add `--security-opt no-new-privileges`.");
        assert_eq!(
            worded(Family::Kubernetes).unwrap(),
            "Add `securityContext.allowPrivilegeEscalation: false`."
        );
        assert_eq!(worded(Family::Vm), None);
    }

    #[test]
    fn every_remedy_in_the_file_exists() {
        let all = [Family::Docker, Family::Kubernetes, Family::Bubblewrap].into_iter().flat_map(wordings);
        assert!(all.map(|wording| wording.remedy).all(|remedy| remedy != Remedy::Other));
    }
}
