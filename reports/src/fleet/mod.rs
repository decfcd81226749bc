//! Many reports as one: sandboxes by checks. Each report is boiled down as it is read, so that thousands fit in memory.

mod findings;
mod member;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use sandprobe_core::StableSort;
use sandprobe_core::digest::{self, Category};
use sandprobe_core::{Report, Severity, Status, Verdict, text};

pub(crate) use findings::SharedFinding;
pub(crate) use member::{Cell, Member};

/// Gathers reports into a [`Fleet`].
#[derive(Default)]
pub struct FleetBuilder {
    fleet: Fleet,
    places: HashMap<String, usize>,
    findings: findings::Index,
    /// A report that began before this, or has no date, is stale.
    pub stale_before: Option<jiff::Timestamp>,
}

#[derive(Default)]
pub struct Fleet {
    /// Every check that any report has, in the reports' order.
    pub(crate) checks: Vec<Column>,
    /// Worst first.
    pub(crate) sandboxes: Vec<Member>,
    /// Worst first, then the most common.
    pub(crate) findings: Vec<SharedFinding>,
    /// The files that could not be read, each with the reason.
    pub(crate) unreadable: Vec<String>,
}

pub(crate) struct Column {
    pub id: String,
    pub title: String,
    /// How many sandboxes have each status, in the order of [`Status::ALL`].
    counts: [usize; Status::ALL.len()],
}

impl Column {
    pub fn count(&self, status: Status) -> usize {
        self.counts[status as usize]
    }
}

impl FleetBuilder {
    pub fn add(&mut self, file: &str, report: &Report) {
        self.add_with_link(file, report, None);
    }

    /// `link` is the absolute path of the file that the sandbox's name leads to in HTML.
    pub fn add_with_link(&mut self, file: &str, report: &Report, link: Option<PathBuf>) {
        let id = self.fleet.sandboxes.len() as u32;
        self.findings.add(id, report);
        let mut faults = [0; Severity::ALL.len()];
        report.faults().for_each(|(_, found)| faults[found.severity as usize] += 1);
        let mut cells = Vec::with_capacity(report.checks.len());
        for check in &report.checks {
            let columns = &mut self.fleet.checks;
            let column = *self.places.entry(text::printable(&check.id)).or_insert_with_key(|id| {
                columns.push(Column {
                    id: id.clone(),
                    title: check.title.clone(),
                    counts: Default::default(),
                });
                columns.len() - 1
            });
            columns[column].counts[check.status as usize] += 1;
            let faults = check.findings.iter().filter(|found| Category::of(found, report.fail_on).is_fault());
            let worst = faults.map(|found| found.severity).max();
            cells.push(Cell { column: column as u32, status: check.status, worst });
        }
        cells.stable_sort_by_key(|cell| cell.column);
        self.fleet.sandboxes.push(Member {
            id,
            link,
            source: report.source.clone(),
            labels: report.labels.clone(),
            is_stale: report.start_time() < self.stale_before,
            name: text::shortened(report.name(), 253),
            file: text::printable(file),
            verdict: report.verdict,
            qualifiers: report.qualifiers(),
            baseline: report.known().map(|known| (known, report.closed().len())),
            started: report.start_time(),
            duration_ms: report.duration_ms,
            faults,
            cells,
        });
    }

    /// Keeps a sandbox whose report is broken from dropping out of sight.
    pub fn add_unreadable(&mut self, why: String) {
        self.fleet.unreadable.push(why);
    }

    pub fn finish(self) -> Fleet {
        let mut fleet = self.fleet;
        name_apart(&mut fleet.sandboxes);
        fleet.sandboxes.sort_by_cached_key(|member| {
            let mut from_critical = member.faults;
            from_critical.reverse();
            (Reverse((member.verdict, from_critical)), member.name.clone())
        });
        let mut places = vec![0; fleet.sandboxes.len()];
        fleet.sandboxes.iter().zip(0..).for_each(|(member, place)| places[member.id as usize] = place);
        fleet.findings = self.findings.finish(&places);
        fleet
    }
}

/// A sandbox chooses its own host name, and clones share one. Those go by their files as well.
fn name_apart(members: &mut [Member]) {
    let mut uses: HashMap<String, usize> = HashMap::new();
    members.iter().for_each(|member| *uses.entry(member.name.clone()).or_default() += 1);
    let mut taken = HashSet::new();
    for member in members {
        if member.name.is_empty() {
            member.name = member.file.clone();
        } else if uses[&member.name] > 1 {
            member.name = format!("{} ({})", member.name, member.file);
        }
        while !taken.insert(member.name.clone()) {
            member.name = format!("{} ({})", member.name, taken.len());
        }
    }
}

impl Fleet {
    /// The worst of its members' verdicts.
    pub fn verdict(&self) -> Verdict {
        let unread = (!self.unreadable.is_empty()).then_some(Verdict::Incomplete);
        self.sandboxes.iter().map(|member| member.verdict).chain(unread).max().unwrap_or_default()
    }

    pub(crate) fn tally(&self) -> String {
        let count = |verdict| self.sandboxes.iter().filter(|member| member.verdict == verdict).count();
        let mut parts: Vec<_> = Verdict::ALL.iter().rev().map(|&each| (count(each), each.word())).collect();
        parts.push((self.unreadable.len(), "unreadable"));
        let total = self.sandboxes.len() + self.unreadable.len();
        let mut tally = digest::tally(&text::counted(total, "sandbox", "sandboxes"), &parts);
        let with = |test: fn(&Member) -> bool| self.sandboxes.iter().filter(|member| test(member)).count();
        for (count, what) in [
            (with(|member| member.baseline.is_some()), "against a baseline"),
            (
                with(|member| member.cells.iter().any(|cell| cell.status == Status::Skipped)),
                "with checks left out",
            ),
            (with(|member| member.is_stale), "stale"),
        ] {
            if count > 0 {
                tally += &format!("; {count} {what}");
            }
        }
        tally
    }

    pub(crate) fn members_with(&self, found: &SharedFinding) -> impl ExactSizeIterator<Item = &Member> {
        found.members.iter().map(|place| &self.sandboxes[*place as usize])
    }

    /// Members with the same results, worst first. A fleet is mostly clones.
    pub(crate) fn alike(&self) -> Vec<Vec<&Member>> {
        digest::gather(&self.sandboxes, |member| {
            (member.verdict, &member.cells, &member.qualifiers, member.is_stale)
        })
    }

    /// The ids of a member's checks that have a status.
    pub(crate) fn ids_with(&self, member: &Member, status: Status) -> Vec<&str> {
        let cells = member.cells.iter().filter(|cell| cell.status == status);
        cells.map(|cell| self.checks[cell.column as usize].id.as_str()).collect()
    }
}
