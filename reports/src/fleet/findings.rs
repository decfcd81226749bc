//! A fleet's faults, each with the sandboxes that share it.

use std::cmp::Reverse;
use std::collections::HashMap;

use sandprobe_core::StableSort;
use sandprobe_core::digest::{self, name_some};
use sandprobe_core::{Report, Severity, identity, text};

/// Past this many different faults, new ones go by their kind alone, so that memory stays bounded.
const MAX_DISTINCT: usize = 20_000;

const OTHER_SUBJECTS: &str = "(other subjects)";

/// Faults of one kind that the same sandboxes have.
pub(crate) struct SharedFinding {
    pub check: String,
    pub kind: String,
    pub severity: Severity,
    pub summary: String,
    pub subjects: Vec<String>,
    /// By their place in the fleet, so the worst first.
    pub members: Vec<u32>,
}

impl SharedFinding {
    pub fn some_subjects(&self, most: usize) -> String {
        name_some(self.subjects.iter().map(String::as_str), most)
    }
}

#[derive(Default)]
pub(super) struct Index {
    /// By check, kind and identity.
    places: HashMap<[String; 3], usize>,
    rows: Vec<SharedFinding>,
}

impl Index {
    pub fn add(&mut self, member: u32, report: &Report) {
        for (check, found) in report.faults() {
            let mut label = digest::label(&found.subject, found.via.as_deref());
            let identity = text::shortened(&identity::in_report(&check.id, found), 300);
            let mut key = [check.id.clone(), found.kind.clone(), identity];
            if self.rows.len() >= MAX_DISTINCT && !self.places.contains_key(&key) {
                label = OTHER_SUBJECTS.into();
                key[2].clone_from(&label);
            }
            let place = self.places.get(&key).copied().unwrap_or_else(|| {
                self.places.insert(key.clone(), self.rows.len());
                self.rows.push(SharedFinding {
                    check: text::shortened(&check.id, 100),
                    kind: text::shortened(&found.kind, 100),
                    severity: found.severity,
                    summary: text::shortened(&found.summary, 300),
                    subjects: vec![label.clone()],
                    members: Vec::new(),
                });
                self.rows.len() - 1
            });
            let row = &mut self.rows[place];
            row.severity = row.severity.max(found.severity);
            // Sandboxes on different subnets have different subjects for the same port of their host.
            if row.subjects[0] != label {
                row.subjects[0].clone_from(&key[2]);
            }
            if row.members.last() != Some(&member) {
                row.members.push(member);
            }
        }
    }

    /// The worst and most common first. `places` has each member's final place, in the order of adding.
    pub fn finish(mut self, places: &[u32]) -> Vec<SharedFinding> {
        for row in &mut self.rows {
            row.members.iter_mut().for_each(|member| *member = places[*member as usize]);
            row.members.stable_sort();
        }
        let alike = digest::gather(&self.rows, |row| (&row.check, &row.kind, row.severity, &row.members));
        let merge = |rows: Vec<&SharedFinding>| SharedFinding {
            check: rows[0].check.clone(),
            kind: rows[0].kind.clone(),
            severity: rows[0].severity,
            summary: rows[0].summary.clone(),
            subjects: rows.iter().map(|row| row.subjects[0].clone()).collect(),
            members: rows[0].members.clone(),
        };
        let mut merged: Vec<SharedFinding> = alike.into_iter().map(merge).collect();
        merged.stable_sort_by_key(|row| Reverse((row.severity, row.members.len())));
        merged
    }
}
