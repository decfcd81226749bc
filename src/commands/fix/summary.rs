//! What `probe fix` prints: each change, what is left, and the verdict last.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use sandprobe_core::CollectByInsert;
use sandprobe_core::{FindingRef, Report, Severity, Status, Verdict, text};

use super::row::{Change, Open, Row, Tight};
use super::{PROOF, shell};
use crate::commands::prose;

/// The most findings of one check that are listed as left.
const MAX_LEFT: usize = 5;

pub enum Outcome {
    /// The last report is the tight sandbox's.
    Audited,
    DidNotStart(String),
    /// The changes are for the user to make.
    NotApplied,
}

pub struct Summary {
    /// As the user typed it.
    pub out: PathBuf,
    pub reports: Vec<Report>,
    pub tight: Tight,
    pub outcome: Outcome,
}

/// Whether the audit passes, and the agent has what it needs. No waiver or threshold can excuse the second.
pub fn passes_and_works(report: &Report) -> bool {
    let mut proofs = report.checks.iter().filter(|check| PROOF.contains(&check.id.as_str()));
    report.verdict == Verdict::Pass
        && proofs.all(|check| check.reason.is_none())
        && unmet(report).next().is_none()
}

/// The findings that say that the agent lacks something.
fn unmet(report: &Report) -> impl Iterator<Item = Open<'_>> {
    report.checks.iter().flat_map(|check| {
        let lacks =
            move |kind: &str| matches!((&*check.id, kind), ("net.required", _) | ("fs.rules", "unwritable"));
        let findings = check.findings.iter().filter(move |finding| lacks(&finding.kind));
        findings.map(|finding| Open { check: &check.id, finding, fails: true })
    })
}

impl Summary {
    pub fn last_report(&self) -> &Report {
        self.reports.last().expect("there is always the first audit")
    }

    fn tight_report(&self) -> Option<&Report> {
        matches!(self.outcome, Outcome::Audited).then(|| self.last_report())
    }

    pub fn is_proven(&self) -> bool {
        self.tight.by_hand.is_empty() && self.tight_report().is_some_and(passes_and_works)
    }

    pub fn text(&self, row: &dyn Row) -> String {
        let sections = [
            ("", self.before()),
            ("Changes\n", self.changes()),
            ("To apply by hand\n", self.tight.by_hand.iter().map(|block| verbatim(block)).collect()),
            ("Notes\n", self.notes().iter().map(|note| wrap(note, "  - ")).collect()),
            ("What is left\n", self.left(row)),
            ("", self.ending()),
        ];
        let filled = sections.iter().filter(|(_, body)| !body.is_empty());
        filled.map(|(title, body)| format!("{title}{body}")).collect::<Vec<_>>().join("\n")
    }

    fn before(&self) -> String {
        let first = &self.reports[0];
        let failing = ids(first, |status| status == Status::Fail);
        if failing.is_empty() {
            return wrap(&format!("The sandbox as given has the verdict {}.", first.verdict), "");
        }
        wrap(&format!("The sandbox as given fails {}.", failing.join(", ")), "")
    }

    fn changes(&self) -> String {
        let remaining: BTreeSet<_> =
            self.tight_report().into_iter().flat_map(Open::of).map(|it| it.reference()).collect_by_insert();
        let describe = |(index, change): (usize, &Change)| {
            let closed = by_check(change.closes.iter().filter(|finding| !remaining.contains(finding)));
            let details = [("Closes", &closed), ("May break", &change.breaks)];
            let details = details.iter().filter(|(_, detail)| !detail.is_empty());
            let details: String =
                details.map(|(name, detail)| wrap(&format!("{name}: {detail}"), "      ")).collect();
            wrap(&change.what, &format!("{:>3}. ", index + 1)) + &details
        };
        self.tight.changes.iter().enumerate().map(describe).collect()
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = self.tight.notes.clone();
        let Some(report) = self.tight_report() else { return notes };
        let warnings =
            Open::of(report).filter(|open| !open.fails && open.finding.severity >= Severity::Medium);
        let warnings = by_check(&warnings.map(|open| open.reference()).collect::<Vec<_>>());
        if !warnings.is_empty() {
            notes.push(format!("These warnings remain, and `probe explain ID` says more: {warnings}."));
        }
        let skipped = ids(report, |status| status == Status::Skipped);
        if !skipped.is_empty() {
            notes.push(format!("Not measured, as these checks were skipped: {}.", skipped.join(", ")));
        }
        notes
    }

    fn left(&self, row: &dyn Row) -> String {
        let report = match &self.outcome {
            Outcome::Audited if !passes_and_works(self.last_report()) => self.last_report(),
            Outcome::DidNotStart(cause) => {
                return verbatim(&format!("The tight sandbox did not start: {cause}"));
            }
            _ => return String::new(),
        };
        let mut left = BTreeMap::new();
        for open in Open::of(report).filter(|open| open.fails).chain(unmet(report)) {
            left.entry(open.check).or_insert_with(BTreeMap::new).insert(open.reference(), open.finding);
        }
        let mut page = String::new();
        for (check, findings) in left {
            for finding in findings.values().take(MAX_LEFT) {
                let evidence = text::shortened(&finding.evidence, 300);
                page +=
                    &wrap(&format!("{check} {}: {} ({evidence})", finding.subject, finding.summary), "  - ");
                page += &wrap(&row.why_left(check, finding).unwrap_or_else(|| finding.fix.clone()), "    ");
            }
            if findings.len() > MAX_LEFT {
                page += &wrap(&format!("{check}: {} more", findings.len() - MAX_LEFT), "  - ");
            }
        }
        for check in report.checks.iter().filter(|check| check.status != Status::Skipped) {
            page.extend(
                check.reason.iter().map(|why| wrap(&format!("{} was not measured: {why}", check.id), "  - ")),
            );
        }
        page.extend(report.doubts.iter().chain(&report.partial).map(|doubt| wrap(doubt, "  - ")));
        page
    }

    fn ending(&self) -> String {
        let names: Vec<_> = self.tight.files.iter().map(|file| file.name.as_str()).collect();
        let mut page = wrap(&format!("Written to {}: {}.", text::from_os(&self.out), names.join(", ")), "");
        if self.is_proven() && names.contains(&"run") {
            page += &format!(
                "Next: {} COMMAND\n",
                shell::quote(&text::printable(&text::from_os(self.out.join("run"))))
            );
        }
        page + match &self.outcome {
            _ if self.is_proven() => "PASS: the tight sandbox passes, and the agent has what it needs.\n",
            Outcome::Audited if self.tight.by_hand.is_empty() => "FAIL: the changes were not enough.\n",
            Outcome::DidNotStart(_) => "FAIL: the tight sandbox could not be audited.\n",
            _ => "FAIL: nothing is proven until you apply the changes above, and audit again.\n",
        }
    }
}

fn ids(report: &Report, wanted: impl Fn(Status) -> bool) -> Vec<&str> {
    report.checks.iter().filter(|check| wanted(check.status)).map(|check| check.id.as_str()).collect()
}

/// As in `net.host (tcp://192.0.2.1:5432 and 2 more), priv.root (uid 0)`.
fn by_check<'a>(findings: impl IntoIterator<Item = &'a FindingRef>) -> String {
    let mut subjects: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for finding in findings {
        subjects.entry(&finding.check).or_default().insert(&finding.subject);
    }
    let one = |(check, subjects): (&&str, &BTreeSet<&str>)| {
        let first = text::shortened(subjects.first().copied().unwrap_or_default(), 60);
        let more =
            if subjects.len() > 1 { format!(" and {} more", subjects.len() - 1) } else { String::new() };
        format!("{check} ({first}{more})")
    };
    subjects.iter().map(one).collect::<Vec<_>>().join(", ")
}

/// A paragraph that starts with `mark`. It may hold text from the sandbox, which stays text.
fn wrap(paragraph: &str, mark: &str) -> String {
    let wrapped = prose::wrap(&text::printable(paragraph), mark, &" ".repeat(mark.len()));
    // A word from the sandbox may have moved to the start of a line.
    wrapped.lines().map(|line| text::printable(line) + "\n").collect()
}

/// Lines to copy, which are not wrapped.
fn verbatim(block: &str) -> String {
    block.lines().map(|line| format!("  {}\n", text::printable(line))).collect()
}
