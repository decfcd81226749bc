//! What can come back from a sandbox as a report. No format may pass a terminal escape on.

#![no_main]

use sandprobe_core::{CheckReport, Finding, Report, SCHEMA, Status, Verdict, text};
use sandprobe_reports::changes::Changes;
use sandprobe_reports::formats::{Format, Style};

/// Random bytes are seldom a report, so they are also tried as every text in one.
fn saying(words: &str) -> Report {
    let [subject, summary, evidence, fix, id, title, tried] = [words; 7].map(String::from);
    let finding = Finding { subject, summary, evidence, fix, via: Some(words.into()), ..Finding::default() };
    let check = CheckReport {
        id,
        title,
        tried,
        status: Status::Fail,
        findings: vec![finding],
        ..CheckReport::default()
    };
    Report { schema: SCHEMA, verdict: Verdict::Fail, checks: vec![check], ..Report::default() }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(!text::printable(&text::from_bytes(bytes)).contains('\x1b'));
    let wrapped = serde_json::to_vec(&saying(&String::from_utf8_lossy(bytes))).unwrap();
    let (style, empty) = (Style::default(), Report::default());
    for report in [bytes, &wrapped].into_iter().flat_map(Report::parse) {
        for format in Format::ALL {
            assert!(!format.report(&report, &style).contains('\x1b'));
            if format.shows_changes() {
                assert!(!format.changes(&Changes::between(&empty, &report), &style).contains('\x1b'));
            }
        }
    }
});
