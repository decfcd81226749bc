//! A baseline: an earlier report whose findings fail nothing, for as long as they get no worse.

use std::collections::{HashMap, HashSet};

use sandprobe_core::StableSort;
use sandprobe_core::digest::Category;
use sandprobe_core::{Baseline, BaselineEntry, CheckReport, Finding, Report, Status, judge};

use super::pairs::Pairs;
use super::tried::Tried;
use super::{Change, Changes, Sort, trend};

/// Marks what the baseline knows, lists what has closed, and settles the verdict again.
pub fn apply(report: &mut Report, baseline: &Report) {
    mark_known(report, baseline);
    let changes = Changes::between(baseline, report);
    let lost = changes.lost_checks().join(", ");
    // A run in doubt, such as one as the wrong user, does not show that anything has closed.
    let closed = changes.changes.iter().filter(|_| report.doubts.is_empty());
    let closed = closed.filter_map(|change| closed_entry(change, baseline)).collect();
    report.baseline = Some(Baseline { closed });
    if !lost.is_empty() {
        report.doubts.push(format!("The baseline measured what can no longer be measured: {lost}."));
    }
    judge::settle(report);
}

/// Sets `in_baseline` on the findings that the baseline holds and that are no worse than they were.
pub fn mark_known(report: &mut Report, baseline: &Report) {
    let known: HashMap<&str, &[Finding]> =
        baseline.checks.iter().map(|check| (&*check.id, &*check.findings)).collect();
    for check in &mut report.checks {
        let known = known.get(check.id.as_str()).copied().unwrap_or_default();
        let pairs = Pairs::of(&check.id, known, &check.findings);
        for (found, earlier) in check.findings.iter_mut().zip(pairs.earlier) {
            found.in_baseline = earlier.is_some_and(|place| trend(&known[place], found) != Some(Sort::Worse));
        }
    }
}

fn closed_entry(change: &Change, baseline: &Report) -> Option<BaselineEntry> {
    let is_fault = |found: &Finding| Category::of(found, baseline.fail_on).is_fault();
    let is_closed = matches!(change.sort, Sort::Closed | Sort::Better) && !change.after.is_some_and(is_fault);
    Some(entry(change.check?, change.before.filter(|found| is_closed && is_fault(found))?))
}

fn entry(check: &str, found: &Finding) -> BaselineEntry {
    let (subject, via) = (found.subject.clone(), found.via.clone());
    BaselineEntry { check: check.into(), subject, via, severity: found.severity }
}

/// What an [`update`] may do besides tightening.
#[derive(Clone, Copy, Default)]
pub struct Consent {
    /// Accept findings that are new or worse.
    pub add: bool,
    /// Drop the entries that the report did not try, too.
    pub drop_untried: bool,
}

/// What an [`update`] did with one fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    Added,
    Dropped,
    /// It is less severe now, or allowed.
    Lowered,
    KeptUntried,
    NotAdded,
}

/// The baseline that accepts all of `report`'s findings.
pub fn make(report: &Report) -> (Report, Vec<(Edit, BaselineEntry)>) {
    let mut baseline = report.clone();
    settle(&mut baseline);
    (baseline, report.faults().map(|(check, found)| (Edit::Added, entry(&check.id, found))).collect())
}

/// Takes out of `baseline` what `report` shows to have closed. Returns the edits to its faults.
pub fn update(baseline: &mut Report, report: &Report, consent: Consent) -> Vec<(Edit, BaselineEntry)> {
    let mut edits = Vec::new();
    let mut note = |edit, check: &str, found: &Finding| {
        if Category::of(found, report.fail_on).is_fault() {
            edits.push((edit, entry(check, found)));
        }
    };
    let mut unseen: HashMap<&str, &CheckReport> =
        report.checks.iter().map(|check| (&*check.id, check)).collect();
    let absent = CheckReport { status: Status::Skipped, ..CheckReport::default() };
    for known in &mut baseline.checks {
        let (id, now) = (known.id.clone(), unseen.remove(known.id.as_str()).unwrap_or(&absent));
        known.findings = updated(known, now, report, consent, |edit, found| note(edit, &id, found));
        if consent.add && known.status == Status::Skipped {
            *known = CheckReport { id, findings: std::mem::take(&mut known.findings), ..now.clone() };
        } else if let (true, Some(covered), Some(now)) = (consent.add, &mut known.covered, &now.covered) {
            // An added entry must not be taken for closed once its rule is gone.
            covered.rules.extend(now.rules.iter().cloned());
            covered.rules.stable_sort();
            covered.rules.dedup();
        }
    }
    for check in report.checks.iter().filter(|check| unseen.contains_key(check.id.as_str())) {
        let edit = if consent.add { Edit::Added } else { Edit::NotAdded };
        check.findings.iter().for_each(|found| note(edit, &check.id, found));
        baseline.checks.extend(consent.add.then(|| check.clone()));
    }
    settle(baseline);
    edits.stable_sort_by_key(|(edit, _)| *edit);
    edits
}

/// The entries of one check after an update.
fn updated(
    known: &CheckReport,
    now: &CheckReport,
    report: &Report,
    consent: Consent,
    mut note: impl FnMut(Edit, &Finding),
) -> Vec<Finding> {
    let (pairs, tried) =
        (Pairs::of(&known.id, &known.findings, &now.findings), Tried::new(known, now, report));
    let mut entries: Vec<Option<&Finding>> = known.findings.iter().map(Some).collect();
    for place in pairs.gone {
        let gone = &known.findings[place];
        let is_dropped = consent.drop_untried || now.is_measured() && tried.why_not(gone).is_none();
        entries[place] = Some(gone).filter(|_| !is_dropped);
        note(if is_dropped { Edit::Dropped } else { Edit::KeptUntried }, gone);
    }
    // Several addresses of the host may continue one entry. It is lowered only if none of them still needs it.
    let mut still_needed = HashSet::new();
    let mut lowered = Vec::new();
    for (found, earlier) in now.findings.iter().zip(pairs.earlier) {
        let sort = earlier.map_or(Some(Sort::Opened), |place| trend(&known.findings[place], found));
        match (sort, earlier) {
            (Some(Sort::Better), Some(place)) => lowered.push((place, found)),
            (None, _) => still_needed.extend(earlier),
            _ if consent.add => {
                note(Edit::Added, found);
                if let Some(place) = earlier {
                    entries[place] = None;
                }
                entries.push(Some(found));
            }
            _ => note(Edit::NotAdded, found),
        }
    }
    lowered.stable_sort_by_key(|(_, found)| std::cmp::Reverse(super::weight(found)));
    for (place, found) in lowered.into_iter().filter(|(place, _)| still_needed.insert(*place)) {
        note(Edit::Lowered, &known.findings[place]);
        entries[place] = Some(found);
    }
    let mut entries: Vec<Finding> = entries.into_iter().flatten().cloned().collect();
    entries.stable_sort_by_key(|found| std::cmp::Reverse(found.severity));
    entries
}

/// Makes a baseline read as a report of its own entries.
fn settle(baseline: &mut Report) {
    baseline.baseline = None;
    let mut present = HashSet::new();
    for check in &mut baseline.checks {
        for found in &mut check.findings {
            found.in_baseline = false;
            present.insert((check.id.clone(), found.subject.clone()));
        }
    }
    baseline.escape_paths.retain(|path| {
        path.findings.iter().all(|step| present.contains(&(step.check.clone(), step.subject.clone())))
    });
    judge::settle(baseline);
}
