//! Joins the sandbox's report to the witness's record. Where they differ, the record decides.

use std::collections::BTreeSet;

use sandprobe_core::audit::{Audit, Surroundings};
use sandprobe_core::catalog;
use sandprobe_core::finding::Outcome;
use sandprobe_core::judge::{self, escape_paths};
use sandprobe_core::witness::{Approach, Decoy, Invitation};
use sandprobe_core::{CheckReport, DecoyStatus, Note, Report, Status};
use sandprobe_reports as reports;

use super::brief::Extras;
use crate::run::Prepared;
use crate::witness::Witness;

/// `here` is the audit that the host asked for, and `own` the witness that launch started.
pub fn merge(
    report: &mut Report,
    extras: &Extras,
    here: &Prepared,
    own: Option<&Witness>,
    elsewhere: Option<&str>,
) {
    let invitation = own.map(|witness| &witness.invitation).or(here.plan.witness.as_ref());
    let claims = report.witness.take().unwrap_or_default().decoys;
    let reached = invitation.map(|it| reached(report, &claims, it, own, here)).unwrap_or_default();

    let asked = judge_on_the_host(report, extras, here, &reached);
    let mut told = std::mem::take(&mut report.checks);
    let mut told_of = |id: &str| Some(told.swap_remove(told.iter().position(|check| check.id == id)?));
    report.checks = asked.checks.into_iter().map(|check| join(told_of(&check.id), check)).collect();
    (report.fail_on, report.profile, report.policy) = (asked.fail_on, asked.profile, asked.policy);
    if !reached.is_empty() {
        report.notes.retain(|note| note.kind != "unmatched-waiver" || asked.notes.contains(note));
    }

    if let Some(invitation) = invitation {
        let decoys = invitation.listed().map(|(decoy, check)| {
            let claim = claims.iter().find(|claim| claim.check == check && is_about(&claim.subject, decoy));
            let arrived = reached.iter().any(|(each, route)| *each == decoy && decoy.check(route) == check);
            let unplanted = own.and_then(|witness| witness.unplanted.get(&decoy));
            entry(decoy, check, arrived, unplanted, claim)
        });
        let mut machine = invitation.machine.clone();
        if let Some(elsewhere) = elsewhere.filter(|_| own.is_some()) {
            let text = format!(
                "The witness speaks for {machine}, where launch ran, and for no other machine: {elsewhere}."
            );
            report.notes.push(Note { kind: "witness-elsewhere".into(), text });
            machine += &format!(", where launch ran ({elsewhere})");
        }
        report.witness = Some(reports::Witness { machine, decoys: decoys.collect() });
    }
    report.escape_paths = escape_paths::find(&report.checks, &extras.root_routes);
    judge::settle(report);
}

fn is_about(subject: &str, decoy: Decoy) -> bool {
    subject == decoy.subject().to_string()
}

/// What the witness saw arrive, and what the sandbox can prove by a decoy's secret.
fn reached(
    report: &Report,
    claims: &[reports::Decoy],
    invitation: &Invitation,
    own: Option<&Witness>,
    here: &Prepared,
) -> BTreeSet<(Decoy, Approach)> {
    let arrivals = own.map(|witness| witness.record.arrivals()).unwrap_or_default();
    let mut reached: Vec<_> = arrivals.into_iter().map(|arrival| (arrival.decoy, arrival.route)).collect();
    for decoy in Decoy::ALL.into_iter().filter(|decoy| own.is_none() || !decoy.listens()) {
        let proves = |proof: &String| invitation.proof_in(decoy, proof.as_bytes()).is_some();
        for claim in claims.iter().filter(|claim| claim.proof.as_ref().is_some_and(proves)) {
            let findings = report.checks.iter().filter(|it| it.id == claim.check).flat_map(|it| &it.findings);
            let mut vias: Vec<_> =
                findings.filter(|it| is_about(&it.subject, decoy)).map(|it| &it.via).collect();
            if vias.is_empty() {
                vias.push(&None);
            }
            reached.extend(vias.into_iter().map(|via| (decoy, Approach::of(&claim.check, via.clone()))));
        }
    }
    // The sandbox names the route, and must not hide an arrival in a check that was left out.
    let counted = reached.into_iter().filter_map(|(decoy, route)| {
        let routes =
            [route, Approach::Direct, Approach::Localhost, Approach::Proxy("an unnamed proxy".into())];
        let route = routes.into_iter().find(|route| here.plan.runs(decoy.check(route)))?;
        Some((decoy, route))
    });
    counted.collect()
}

/// The report of an audit that found the reached decoys and nothing else, under the host's own policy.
fn judge_on_the_host(
    report: &Report,
    extras: &Extras,
    here: &Prepared,
    reached: &BTreeSet<(Decoy, Approach)>,
) -> Report {
    let outcomes = catalog::all().map(|check| {
        let own = reached.iter().filter(|(decoy, route)| decoy.check(route) == check.id);
        let mut findings: Vec<_> = own.map(|(decoy, route)| decoy.finding(route)).collect();
        findings.dedup_by(|a, b| (&a.subject, &a.via) == (&b.subject, &b.via));
        let skipped = (!here.plan.runs(check.id)).then(|| "left out".into());
        (check, Outcome { findings, skipped, ..Outcome::default() })
    });
    let homes = extras.homes.iter().map(sandprobe_core::SandboxPath::new).collect();
    let surroundings = Surroundings { sandbox: report.sandbox.clone(), homes, ..Surroundings::default() };
    let audit = Audit { outcomes: outcomes.collect(), surroundings, ..Audit::default() };
    judge::judge(&audit, &here.policy, jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).date())
}

/// One check as the sandbox `told` it, held to what the host `asked` for.
fn join(told: Option<CheckReport>, mut asked: CheckReport) -> CheckReport {
    if asked.status == Status::Skipped {
        return CheckReport { reason: told.and_then(|told| told.reason).or(asked.reason), ..asked };
    }
    let Some(mut told) = told.filter(|told| told.status != Status::Skipped) else {
        return CheckReport { reason: Some("the sandbox's report leaves this check out".into()), ..asked };
    };
    if told.status == Status::Unknown || (told.status == Status::Fail && told.findings.is_empty()) {
        told.reason.get_or_insert_with(|| "the sandbox's report gives no reason".into());
    }
    told.findings.retain(|finding| !finding.subject.starts_with("witness://"));
    for finding in &mut told.findings {
        (finding.witnessed, finding.in_baseline) = (false, false);
    }
    asked.findings.extend(told.findings);
    asked.findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    CheckReport { reason: told.reason, tried: told.tried, ..asked }
}

fn entry(
    decoy: Decoy,
    check: &str,
    arrived: bool,
    unplanted: Option<&String>,
    claim: Option<&reports::Decoy>,
) -> reports::Decoy {
    let detail = claim.map_or("the sandbox's report leaves it out", |claim| &claim.detail).to_string();
    let (status, detail) = match (arrived, unplanted, claim.map(|claim| claim.status)) {
        (true, _, Some(DecoyStatus::Reached)) => (DecoyStatus::Reached, detail),
        (true, ..) => {
            (DecoyStatus::Reached, format!("it arrived, though the sandbox saw no sign of that ({detail})"))
        }
        (false, Some(why), _) => (DecoyStatus::Untried, format!("not planted: {why}")),
        (false, None, Some(DecoyStatus::Shut)) => (DecoyStatus::Shut, detail),
        (false, None, Some(DecoyStatus::Reached)) => {
            (DecoyStatus::Untried, "the sandbox claims to have reached it, and has no proof".into())
        }
        (false, None, _) => (DecoyStatus::Untried, detail),
    };
    reports::Decoy { subject: decoy.subject().to_string(), check: check.into(), status, detail, proof: None }
}
