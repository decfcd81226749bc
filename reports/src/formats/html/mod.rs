//! One page that needs no script and fetches nothing. The markup is in `templates/`.

mod fleet;
mod picture;

use std::cmp::Reverse;
use std::fmt;

use askama::Template;
use askama::filters::{Escaper, Html};
use sandprobe_core::StableSort;
use sandprobe_core::digest::{Category, Group};
use sandprobe_core::{CheckReport, FindingRef, Report, Verdict, text};

use crate::fixes::Fixes;
pub(super) use fleet::fleet;
use picture::{Picture, State};

/// How many distinct pieces of evidence a group shows.
const EXHIBITS: usize = 500;

/// What every value in a template passes through: `askama.toml` names it.
#[derive(Clone, Copy)]
pub struct Inert;

impl Escaper for Inert {
    fn write_escaped_str<W: fmt::Write>(&self, page: W, value: &str) -> fmt::Result {
        Html.write_escaped_str(page, &text::printable(value))
    }
}

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    verdict: Verdict,
    name: &'a str,
    report: &'a Report,
    picture: Picture<'a>,
    /// Worst first, each with its place in the report, which names its anchor.
    checks: Vec<(usize, &'a CheckReport, Vec<Group<'a>>)>,
    fixes: Option<Fixes>,
}

impl ReportPage<'_> {
    fn place_of(&self, finding: &FindingRef) -> Option<usize> {
        self.report.checks.iter().position(|check| check.id == finding.check)
    }

    fn sandbox_name(&self) -> String {
        let sandbox = &self.report.sandbox;
        match sandbox.runtime.as_ref().or(sandbox.hypervisor.as_ref()) {
            _ if sandbox.unconfined => "No sandbox".into(),
            Some(known) => format!("Sandbox: {}", text::shortened(&known.name, 24)),
            None => "Sandbox".into(),
        }
    }
}

/// A sentence in pieces, each marked with whether it stood in backticks.
fn pieces(sentence: &str) -> Vec<(bool, &str)> {
    if sentence.matches('`').count() % 2 == 1 {
        return vec![(false, sentence)];
    }
    sentence.split('`').enumerate().map(|(place, piece)| (place % 2 == 1, piece)).collect()
}

pub(super) fn report(report: &Report) -> String {
    let mut checks: Vec<_> = report
        .checks
        .iter()
        .enumerate()
        .map(|(place, check)| (place, check, check.groups(report.fail_on)))
        .collect();
    checks.stable_sort_by_key(|(_, check, groups)| {
        let worst =
            groups.first().filter(|group| group.category.is_fault()).map(|group| group.first().severity);
        Reverse((check.status, worst))
    });
    let (picture, fixes) = (Picture::of(report), Fixes::of(report));
    format!(
        "{}\n",
        ReportPage { verdict: report.verdict, name: report.name(), report, picture, checks, fixes }
    )
}
