//! Which finding of an earlier run is which of a later one.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use sandprobe_core::Finding;
use sandprobe_core::StableSort;
use sandprobe_core::identity::{self, Role};

use super::weight;

/// The findings of one check in two runs.
pub(crate) struct Pairs {
    /// For each later finding, the place of the earlier one that it continues.
    pub earlier: Vec<Option<usize>>,
    /// The places of the earlier findings that nothing continues.
    pub gone: Vec<usize>,
}

impl Pairs {
    /// Findings pair by subject and `via`, and the rest by identity and kind.
    ///
    /// By identity they pair one to one, so a second agent's socket or a second neighbour is new. Only the host's
    /// addresses all count as one, since they lead to the same ports.
    pub fn of(check: &str, before: &[Finding], after: &[Finding]) -> Self {
        let by_subject: HashMap<_, usize> = before.iter().map(subject).zip(0..).collect();
        let mut earlier: Vec<_> =
            after.iter().map(|found| by_subject.get(&subject(found)).copied()).collect();
        let subjects: HashSet<_> = after.iter().map(subject).collect();
        let is_unpaired = |place: &usize| !subjects.contains(&subject(&before[*place]));

        let mut candidates: HashMap<Key, Vec<usize>> = HashMap::new();
        for place in worst_last(before) {
            let key = Key::of(check, &before[place]);
            if key.is_the_host() || is_unpaired(&place) {
                candidates.entry(key).or_default().push(place);
            }
        }
        let mut hosts = HashSet::new();
        for place in worst_last(after).into_iter().rev() {
            let key = Key::of(check, &after[place]);
            if let (None, Some(alike)) = (earlier[place], candidates.get_mut(&key)) {
                earlier[place] = if key.is_the_host() { alike.last().copied() } else { alike.pop() };
            }
            hosts.extend(Some(key).filter(Key::is_the_host));
        }
        let paired: HashSet<usize> = earlier.iter().flatten().copied().collect();
        let is_gone =
            |place: &usize| !paired.contains(place) && !hosts.contains(&Key::of(check, &before[*place]));
        Self { gone: (0..before.len()).filter(is_unpaired).filter(is_gone).collect(), earlier }
    }
}

fn subject(found: &Finding) -> (&str, Option<&str>) {
    (&found.subject, found.via.as_deref())
}

fn worst_last(findings: &[Finding]) -> Vec<usize> {
    let mut places: Vec<usize> = (0..findings.len()).collect();
    places.stable_sort_by_key(|place| weight(&findings[*place]));
    places
}

#[derive(PartialEq, Eq, Hash)]
struct Key<'a> {
    identity: Cow<'a, str>,
    kind: &'a str,
}

impl<'a> Key<'a> {
    fn of(check: &str, found: &'a Finding) -> Self {
        Self { identity: identity::in_report(check, found), kind: &found.kind }
    }

    /// Whether it is about the host or is reached through it, and no other machine of changing address is involved.
    fn is_the_host(&self) -> bool {
        let roles = || self.identity.split(" via ").filter_map(Role::in_identity);
        roles().next().is_some() && roles().all(|role| role != Role::Neighbour)
    }
}
