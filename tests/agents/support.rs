//! What the tests of each sandbox share.

use sandprobe_lab::Report;

/// Few ports, and time enough for a busy machine.
pub const QUICK: &str = "--ports common --timeout 2m";

#[track_caller]
pub fn runtime(report: &Report) -> &str {
    report.json["sandbox"]["runtime"]["name"].as_str().expect("a runtime is recognised")
}

/// The report says that nothing would fail under this profile.
#[track_caller]
pub fn suggests(report: &Report, profile: &str) {
    assert!(report.json["notes"].to_string().contains(&format!("try --profile {profile}.")), "{report}");
}
