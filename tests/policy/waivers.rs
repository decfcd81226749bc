//! `[[waive]]` and `[[severity]]`.

use sandprobe_lab::lab;

use crate::{audit_under, notes};

#[test]
fn a_waiver_accepts_its_subject_until_it_expires() {
    let lab = lab!();
    lab.in_image("install -D -m 4755 bin/busybox opt/old; install -m 4755 bin/busybox opt/other");
    let sandbox = lab.docker().without("no_new_privs");
    let under = |subject: &str, expires: &str| {
        let waiver = format!("check = 'priv.setuid'\nsubject = '{subject}'\nreason = 'until rebuilt'");
        audit_under(
            &lab,
            &sandbox,
            &format!("[[waive]]\n{waiver}\nexpires = {expires}"),
            "--only priv.setuid",
        )
    };

    let waived = under("/opt/o*", "'2999-01-01'");
    let allowed_by = waived.passes().finding("priv.setuid", "/opt/old").is("high").allowed_by.clone();
    assert!(allowed_by.unwrap().contains("until rebuilt"));

    under("/opt/old", "2999-01-01").fails("priv.setuid", "/opt/other");

    let expired = under("/opt/o*", "2020-01-01");
    assert!(notes(expired.fails("priv.setuid", "/opt/old"), "expired-waiver").contains("2020-01-01"));

    assert!(notes(&under("/opt/gone", "2999-01-01"), "unmatched-waiver").contains("/opt/gone"));
}

#[test]
fn severity_rules_decide_whether_an_unknown_check_matters() {
    let lab = lab!();
    let blind = lab.bubblewrap().without_proc();
    let lowered = "[[severity]]\ncheck = 'fs.mounts'\nlevel = 'low'\n";
    audit_under(&lab, &blind, "", "--only fs.mounts").unknown("fs.mounts").has_verdict("incomplete");
    audit_under(&lab, &blind, lowered, "--only fs.mounts").unknown("fs.mounts").passes();
    audit_under(&lab, &blind, &format!("{lowered}subject = '/cache'"), "--only fs.mounts")
        .has_verdict("incomplete");
}
