//! Compares what the sandbox says about the decoys with the witness's record. The record decides.

use std::collections::{BTreeMap, BTreeSet};

use super::{Approach, Decoy, Invitation};
use crate::CollectByInsert;
use crate::audit::Audit;
use crate::finding::Subject;
use crate::plan::Plan;
use crate::report::{self, DecoyStatus, Witness};

/// What a witness that runs in this process has seen.
#[derive(Clone, Debug, Default)]
pub struct Record {
    pub arrivals: Vec<(Decoy, Approach)>,
    /// The decoys that could not be planted, and why.
    pub unplanted: BTreeMap<Decoy, String>,
}

/// Replaces the sandbox's claims about decoys with what can be proven.
///
/// `record` is `None` if the witness is another process, so that only the decoys' secrets are proof.
pub fn verify(audit: &mut Audit, plan: &Plan, record: Option<&Record>) {
    let claims = audit.surroundings.witness.take().unwrap_or_default().decoys;
    let reached = plan.witness.as_ref().map(|invitation| {
        let proven = proven_by_secret(audit, &claims, invitation, record.is_some());
        let arrived = record.into_iter().flat_map(|record| record.arrivals.iter().cloned());
        arrived
            .chain(proven)
            .filter_map(|(decoy, how)| in_a_chosen_check(decoy, how, plan))
            .collect_by_insert()
    });
    let reached: BTreeSet<(Decoy, Approach)> = reached.unwrap_or_default();

    for (check, outcome) in &mut audit.outcomes {
        outcome.findings.retain(|finding| !matches!(finding.subject, Subject::Witness(_)));
        let own = reached.iter().filter(|(decoy, how)| decoy.check(how) == check.id);
        outcome.findings.extend(own.map(|(decoy, how)| decoy.finding(how)));
        outcome.sort_and_dedup();
    }

    audit.surroundings.witness = plan.witness.as_ref().map(|invitation| {
        let entries = invitation.listed().map(|(decoy, check)| {
            let claim = claims.iter().find(|claim| claim.check == check && is_about(claim, decoy));
            let was_reached = reached.iter().any(|(each, how)| *each == decoy && decoy.check(how) == check);
            let unplanted = record.and_then(|record| record.unplanted.get(&decoy));
            let (status, detail) = status(was_reached, unplanted, claim);
            report::Decoy {
                subject: decoy.subject().to_string(),
                check: check.into(),
                status,
                detail,
                proof: None,
            }
        });
        Witness { machine: invitation.machine.clone(), decoys: entries.collect() }
    });
}

fn is_about(claim: &report::Decoy, decoy: Decoy) -> bool {
    claim.subject == decoy.subject().to_string()
}

/// The decoys whose secret the sandbox can quote. With a record, a listener needs an arrival instead.
fn proven_by_secret(
    audit: &Audit,
    claims: &[report::Decoy],
    invitation: &Invitation,
    has_record: bool,
) -> Vec<(Decoy, Approach)> {
    let mut proven = Vec::new();
    for decoy in Decoy::ALL.into_iter().filter(|decoy| !(has_record && decoy.listens())) {
        let is_proof = |proof: &String| invitation.proof_in(decoy, proof.as_bytes()).is_some();
        for claim in claims.iter().filter(|claim| claim.proof.as_ref().is_some_and(is_proof)) {
            let outcomes = audit.outcomes.iter().filter(|(check, _)| check.id == claim.check);
            let findings = outcomes.flat_map(|(_, outcome)| &outcome.findings);
            let mut vias: Vec<_> = findings
                .filter(|found| found.subject == decoy.subject())
                .map(|found| found.via.clone())
                .collect();
            if vias.is_empty() {
                vias.push(None);
            }
            proven.extend(vias.into_iter().map(|via| (decoy, Approach::of(&claim.check, via))));
        }
    }
    proven
}

/// The sandbox says how it came. If it names a check that was left out, the arrival goes to one that ran.
fn in_a_chosen_check(decoy: Decoy, claimed: Approach, plan: &Plan) -> Option<(Decoy, Approach)> {
    let all = [claimed, Approach::Direct, Approach::Localhost, Approach::Proxy("an unnamed proxy".into())];
    Some((decoy, all.into_iter().find(|how| plan.runs(decoy.check(how)))?))
}

fn status(
    was_reached: bool,
    unplanted: Option<&String>,
    claim: Option<&report::Decoy>,
) -> (DecoyStatus, String) {
    let detail = claim.map_or("the sandbox's report leaves it out", |claim| &claim.detail).to_string();
    match (was_reached, unplanted, claim.map(|claim| claim.status)) {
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
    }
}
