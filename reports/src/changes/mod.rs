//! What differs between two audits: identity, severity and what could be measured. Evidence and times never count.

pub mod baseline;
mod pairs;
mod tried;

use std::cmp::Reverse;
use std::collections::HashMap;

use sandprobe_core::StableSort;
use sandprobe_core::digest::Category;
use sandprobe_core::{CheckReport, Finding, Report, Severity, Status, Verdict};
use serde::Serialize;

pub use baseline::mark_known;
use pairs::Pairs;
use tried::Tried;

#[derive(Debug, Serialize)]
pub struct Changes<'a> {
    pub verdict: Verdict,
    pub verdict_before: Verdict,
    /// What must stand beside the later verdict.
    pub qualifiers: Vec<String>,
    /// When the earlier run began.
    pub since: Option<&'a str>,
    /// Worst first.
    pub changes: Vec<Change<'a>>,
    #[serde(skip)]
    pub(crate) after: &'a Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sort {
    Opened,
    /// More severe, or no longer allowed.
    Worse,
    /// Could be measured, and no longer can. A finding that went with it is not known to be closed.
    Unmeasured,
    Closed,
    /// Less severe, or now allowed.
    Better,
    Measured,
}

/// A change to a finding; to a whole check, if it has no finding; or to the whole run, if it has no check.
#[derive(Debug, Serialize)]
pub struct Change<'a> {
    #[serde(rename = "change")]
    pub sort: Sort,
    pub check: Option<&'a str>,
    pub before: Option<&'a Finding>,
    pub after: Option<&'a Finding>,
    /// Why it cannot be measured.
    pub reason: Option<&'a str>,
    /// Whether that is because the user left it out: the whole check, or by other flags or another policy.
    pub skipped: bool,
}

impl Sort {
    pub fn heading(self) -> &'static str {
        match self {
            Self::Opened => "Opened",
            Self::Worse => "Got worse",
            Self::Unmeasured => "Can no longer be measured",
            Self::Closed => "Closed",
            Self::Better => "Got better",
            Self::Measured => "Can now be measured",
        }
    }
}

impl<'a> Change<'a> {
    fn new(sort: Sort, check: Option<&'a str>) -> Self {
        Self { sort, check, before: None, after: None, reason: None, skipped: false }
    }

    /// The finding as it was last seen.
    pub fn finding(&self) -> Option<&'a Finding> {
        self.after.or(self.before)
    }
}

impl<'a> Changes<'a> {
    pub fn between(before: &'a Report, after: &'a Report) -> Self {
        let by_id = |report: &'a Report| -> HashMap<&str, &CheckReport> {
            report.checks.iter().map(|check| (check.id.as_str(), check)).collect()
        };
        let (earlier, later) = (by_id(before), by_id(after));
        let dropped = before.checks.iter().filter(|check| !later.contains_key(check.id.as_str()));
        let mut changes = Vec::new();
        for id in after.checks.iter().chain(dropped).map(|check| check.id.as_str()) {
            compare(id, earlier.get(id).copied(), later.get(id).copied(), after, &mut changes);
        }
        if before.doubts.is_empty() {
            let doubt = |why: &'a String| Change { reason: Some(why), ..Change::new(Sort::Unmeasured, None) };
            changes.extend(after.doubts.iter().map(doubt));
        }
        changes.stable_sort_by_key(|change| {
            (change.sort, change.finding().map(|found| Reverse(found.severity)))
        });
        let since = before.started.as_deref();
        Self {
            verdict: after.verdict,
            verdict_before: before.verdict,
            qualifiers: after.qualifiers(),
            since,
            changes,
            after,
        }
    }

    /// Leaves out findings that are info on both sides, such as the sandbox's own servers, which come and go.
    pub fn without_info(mut self) -> Self {
        let counts = |found: &Finding| found.severity >= Severity::Low.min(self.after.fail_on);
        self.changes.retain(|change| {
            change.finding().is_none() || change.before.into_iter().chain(change.after).any(counts)
        });
        self
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.verdict == self.verdict_before
    }

    /// The checks that were not left out, and can no longer be measured in whole or in part.
    pub fn lost_checks(&self) -> Vec<&'a str> {
        let lost = self.changes.iter().filter(|change| change.sort == Sort::Unmeasured && !change.skipped);
        let ids: std::collections::BTreeSet<&str> = lost.filter_map(|change| change.check).collect();
        ids.into_iter().collect()
    }

    /// The verdict on the changes alone, at the later run's threshold.
    pub fn outcome(&self) -> Verdict {
        let fail_on = self.after.fail_on;
        let fails = |found: &Finding| Category::of(found, fail_on).is_fault() && found.severity >= fail_on;
        let any = |test: &dyn Fn(&Change) -> bool| self.changes.iter().any(test);
        if any(&|change| change.sort <= Sort::Worse && change.after.is_some_and(fails)) {
            Verdict::Fail
        } else if any(&|change| change.sort == Sort::Unmeasured && !change.skipped) {
            Verdict::Incomplete
        } else {
            Verdict::Pass
        }
    }
}

fn compare<'a>(
    id: &'a str,
    before: Option<&'a CheckReport>,
    after: Option<&'a CheckReport>,
    later_run: &'a Report,
    changes: &mut Vec<Change<'a>>,
) {
    let change = |sort| Change::new(sort, Some(id));
    let unmeasured = || Change {
        reason: after.map_or(Some("the later report has no such check"), |check| check.reason.as_deref()),
        skipped: after.is_some_and(|check| check.status == Status::Skipped),
        ..change(Sort::Unmeasured)
    };
    let measured = |check: Option<&CheckReport>| check.is_some_and(CheckReport::is_measured);
    match (measured(before), measured(after)) {
        (true, false) => changes.push(unmeasured()),
        (false, true) => changes.push(change(Sort::Measured)),
        _ => {}
    }
    let findings = |check: Option<&'a CheckReport>| check.map_or(&[][..], |check| &check.findings);
    let (earlier, later) = (findings(before), findings(after));
    let pairs = Pairs::of(id, earlier, later);
    for (found, place) in later.iter().zip(pairs.earlier) {
        let before = place.map(|place| &earlier[place]);
        if let Some(sort) = before.map_or(Some(Sort::Opened), |before| trend(before, found)) {
            changes.push(Change { before, after: Some(found), ..change(sort) });
        }
    }
    let finished = after.filter(|check| check.is_measured());
    let tried = before.zip(finished).map(|(before, after)| Tried::new(before, after, later_run));
    for gone in pairs.gone.into_iter().map(|place| &earlier[place]) {
        let change = match tried.as_ref().map(|tried| tried.why_not(gone)) {
            None => unmeasured(),
            Some(None) => change(Sort::Closed),
            Some(reason) => Change { reason, skipped: true, ..change(Sort::Unmeasured) },
        };
        changes.push(Change { before: Some(gone), ..change });
    }
}

/// A finding that is not allowed outweighs any that is.
fn weight(found: &Finding) -> (bool, Severity) {
    (found.allowed_by.is_none(), found.severity)
}

fn trend(before: &Finding, after: &Finding) -> Option<Sort> {
    match weight(after).cmp(&weight(before)) {
        std::cmp::Ordering::Greater => Some(Sort::Worse),
        std::cmp::Ordering::Less => Some(Sort::Better),
        std::cmp::Ordering::Equal => None,
    }
}
