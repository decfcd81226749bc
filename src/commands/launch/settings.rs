//! Reads agents' settings on the host, for a sandbox that is made of the host's files and may hide them.
//!
//! That happens after the sandbox has ended, so nothing of these files gets into it.

use std::path::Path;

use sandprobe_core::audit::{Audit, Surroundings};
use sandprobe_core::finding::Outcome;
use sandprobe_core::{Report, judge, text};
use sandprobe_probes::checks::agent::settings::{CHECK, NOT_SEEN, describe};
use sandprobe_probes::observe::files::settings;

use super::brief::Extras;
use crate::run::Prepared;

/// Replaces what the sandbox said of each file that the host can see, and keeps the rest.
pub fn read_on_host(report: &mut Report, extras: &Extras, here: &Prepared) {
    let told = report.checks.iter_mut().find(|check| check.id == CHECK.id);
    let Some(told) = told.filter(|_| here.plan.runs(CHECK.id)) else { return };

    let found = settings::on_host(&here.plan.environment);
    let mut outcome = Outcome::default();
    describe(&found, &mut outcome);
    outcome.sort_and_dedup();
    let homes = extras.homes.iter().map(sandprobe_core::SandboxPath::new).collect();
    let surroundings = Surroundings { sandbox: report.sandbox.clone(), homes, ..Surroundings::default() };
    let audit = Audit {
        outcomes: vec![(sandprobe_core::catalog::get(CHECK.id).expect("it is in the catalog"), outcome)],
        surroundings,
        ..Audit::default()
    };
    let today = jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).date();
    let mut judged = judge::judge(&audit, &here.policy, today);
    let Some(on_host) = judged.checks.pop() else { return };

    let read: Vec<String> = found.files.iter().map(text::from_os).collect();
    told.findings.retain(|finding| {
        if finding.kind == NOT_SEEN.name {
            !found.sought.iter().any(|path| path.starts_with(Path::new(&finding.subject)))
        } else {
            !read.contains(&finding.subject)
        }
    });
    told.findings.extend(on_host.findings);
    told.tried = format!("on the host, {}; in the sandbox, {}", on_host.tried, told.tried);
    told.reason = on_host.reason.or(told.reason.take());
    // A waiver that matched nothing inside may match here.
    report.notes.retain(|note| {
        note.kind != "unmatched-waiver" || !note.text.contains(CHECK.id) || judged.notes.contains(note)
    });
}
