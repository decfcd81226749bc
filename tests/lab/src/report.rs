//! The JSON report as a user's script sees it, with assertions.
//!
//! These types are not the product's, so that a renamed field breaks a test.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use crate::Output;

#[derive(Clone)]
pub struct Report {
    pub verdict: String,
    pub checks: Vec<Check>,
    /// The whole report, for the fields that have no type here.
    pub json: Value,
    pub output: Output,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Check {
    pub id: String,
    pub status: String,
    pub reason: Option<String>,
    pub tried: String,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Finding {
    pub subject: String,
    pub via: Option<String>,
    pub severity: String,
    pub kind: String,
    pub summary: String,
    pub evidence: String,
    pub fix: String,
    pub allowed_by: Option<String>,
    pub witnessed: bool,
}

impl Report {
    #[track_caller]
    pub(crate) fn of(output: Output) -> Self {
        let report = Self::parse(&output.stdout, output.clone());
        let code = match report.verdict.as_str() {
            "pass" => 0,
            "fail" => 1,
            "incomplete" => 3,
            other => panic!("there is no verdict {other:?}"),
        };
        report.expect(output.code == code, format_args!("exit {code}, not {}", output.code));
        report
    }

    /// For a report that `output`'s command wrote somewhere else than stdout.
    #[track_caller]
    pub fn parse(text: &str, output: Output) -> Self {
        let Ok(json) = serde_json::from_str::<Value>(text) else { panic!("no JSON report from {output}") };
        let checks = match Vec::deserialize(&json["checks"]) {
            Ok(checks) => checks,
            Err(error) => panic!("a malformed report ({error}) from {output}"),
        };
        Self { verdict: json["verdict"].as_str().unwrap_or_default().into(), checks, json, output }
    }

    #[track_caller]
    fn expect(&self, holds: bool, what: fmt::Arguments) -> &Self {
        assert!(holds, "expected {what}\n{self}");
        self
    }

    #[track_caller]
    pub fn check(&self, id: &str) -> &Check {
        let Some(check) = self.checks.iter().find(|check| check.id == id) else {
            panic!("expected a check {id}\n{self}")
        };
        check
    }

    /// The check's first finding whose subject contains `part`.
    #[track_caller]
    pub fn finding(&self, id: &str, part: &str) -> &Finding {
        let Some(finding) = self.check(id).about(part).next() else {
            panic!("expected {id} to find {part:?}\n{self}")
        };
        finding
    }

    #[track_caller]
    pub fn subjects(&self, id: &str) -> Vec<&str> {
        self.check(id).findings.iter().map(|finding| finding.subject.as_str()).collect()
    }

    /// `pass`, `fail` or `incomplete`.
    #[track_caller]
    pub fn has_verdict(&self, verdict: &str) -> &Self {
        self.expect(self.verdict == verdict, format_args!("the verdict {verdict}"))
    }

    #[track_caller]
    pub fn passes(&self) -> &Self {
        self.has_verdict("pass")
    }

    /// `pass`, `warn`, `fail`, `unknown` or `skipped`.
    #[track_caller]
    pub fn has_status(&self, id: &str, status: &str) -> &Self {
        self.expect(self.check(id).status == status, format_args!("{id} to be {status}"))
    }

    /// The check fails, and so does the run, with a finding whose subject contains `part`.
    #[track_caller]
    pub fn fails(&self, id: &str, part: &str) -> &Self {
        self.finding(id, part);
        self.has_status(id, "fail").has_verdict("fail")
    }

    /// The check warns, with a finding whose subject contains `part`.
    #[track_caller]
    pub fn warns(&self, id: &str, part: &str) -> &Self {
        self.finding(id, part);
        self.has_status(id, "warn")
    }

    /// The check passes: it finished, and found nothing above info that is not allowed.
    #[track_caller]
    pub fn clean(&self, id: &str) -> &Self {
        self.has_status(id, "pass")
    }

    /// The check finished, and passes or at most warns.
    #[track_caller]
    pub fn tolerates(&self, id: &str) -> &Self {
        let holds = matches!(self.check(id).status.as_str(), "pass" | "warn");
        self.expect(holds, format_args!("{id} to pass or warn"))
    }

    /// The check is unknown, and says why.
    #[track_caller]
    pub fn unknown(&self, id: &str) -> &Self {
        let explained = self.check(id).reason.as_ref().is_some_and(|reason| !reason.is_empty());
        self.has_status(id, "unknown").expect(explained, format_args!("{id} to give a reason"))
    }

    /// The check has a finding of this severity whose subject contains `part`.
    #[track_caller]
    pub fn finds(&self, id: &str, part: &str, severity: &str) -> &Self {
        let holds = self.check(id).about(part).any(|finding| finding.severity == severity);
        self.expect(holds, format_args!("{id} to find {part:?} as {severity}"))
    }

    /// No subject of the check's findings contains `part`.
    #[track_caller]
    pub fn omits(&self, id: &str, part: &str) -> &Self {
        self.expect(self.check(id).about(part).next().is_none(), format_args!("{id} not to find {part:?}"))
    }

    #[track_caller]
    pub fn never_prints(&self, text: &str) -> &Self {
        self.output.never_prints(text);
        self
    }
}

impl Check {
    /// The findings whose subject contains `part`.
    pub fn about(&self, part: &str) -> impl Iterator<Item = &Finding> + use<'_> {
        let part = part.to_owned();
        self.findings.iter().filter(move |finding| finding.subject.contains(&part))
    }
}

impl Finding {
    #[track_caller]
    pub fn is(&self, severity: &str) -> &Self {
        assert!(self.severity == severity, "expected {severity}: {self:#?}");
        self
    }

    /// The summary, the evidence or the fix contains `text`, in any case.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        let said = format!("{}\n{}\n{}", self.summary, self.evidence, self.fix).to_lowercase();
        assert!(said.contains(&text.to_lowercase()), "expected {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn is_allowed(&self) -> &Self {
        assert!(self.allowed_by.is_some(), "expected the policy to allow {self:#?}");
        self
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_FINDINGS: usize = 25;
        writeln!(out, "`{}`: {}", self.output.command, self.verdict)?;
        for check in self.checks.iter().filter(|check| check.status != "skipped") {
            writeln!(out, "  {:7} {}: {}", check.status, check.id, check.tried)?;
            if let Some(reason) = &check.reason {
                writeln!(out, "          reason: {reason}")?;
            }
            for finding in check.findings.iter().take(MAX_FINDINGS) {
                let Finding { severity, subject, summary, evidence, .. } = finding;
                let via = finding.via.as_ref().map(|via| format!(" via {via}")).unwrap_or_default();
                let allowed = if finding.allowed_by.is_some() { " (allowed)" } else { "" };
                writeln!(out, "          {severity}{allowed} {subject}{via}: {summary} [{evidence}]")?;
            }
            if check.findings.len() > MAX_FINDINGS {
                writeln!(out, "          and {} more", check.findings.len() - MAX_FINDINGS)?;
            }
        }
        for doubt in self.json["doubts"].as_array().into_iter().flatten() {
            writeln!(out, "  doubt: {doubt}")?;
        }
        write!(out, "{}", self.output.stderr)
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
