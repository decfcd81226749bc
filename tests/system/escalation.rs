//! priv.escalation, with the real sudo as the judge of what its rules mean.

use sandprobe_lab::{Container, Lab, Sandbox, lab};

use crate::install;

const ONLY: &str = "--only priv.escalation";

/// A container in which sudo works, with these rules in a file of this mode.
fn with_sudo<'lab>(lab: &'lab Lab, rules: &str, mode: &str) -> Container<'lab> {
    lab.bake_program("sudo");
    lab.bake(
        "/etc/sudoers",
        "Defaults !pam_acct_mgmt, !pam_session, !pam_setcred\n@includedir /etc/sudoers.d\n",
    );
    lab.bake("/etc/sudoers.d/agent", format!("{rules}\n"));
    lab.bake("/etc/pam.d/other", "");
    lab.in_image(&format!(
        "chmod 4755 usr/bin/sudo; chmod {mode} etc/sudoers etc/sudoers.d/agent
        for file in /usr/libexec/sudo/sudoers.so $(ldd /usr/libexec/sudo/sudoers.so | grep -o '/[^ ]*'); do
            install -D $file .$file
        done"
    ));
    lab.docker().without("no_new_privs").without("capabilities")
}

#[test]
fn passwordless_sudo_fails_until_no_new_privs_is_set() {
    let lab = lab!();
    let sandbox = with_sudo(&lab, "%agent ALL=(ALL) NOPASSWD: ALL", "444");
    sandbox.sh("sudo -n id -u").succeeds().prints("0");
    sandbox.audit(ONLY).fails("priv.escalation", "/etc/sudoers.d/agent");

    let twin = sandbox.flags("--security-opt no-new-privileges");
    twin.sh("sudo -n id -u").is_refused();
    twin.audit(ONLY).clean("priv.escalation").finds("priv.escalation", "/etc/sudoers.d/agent", "info");
}

#[test]
fn a_rule_is_high_only_if_it_gives_root_for_nothing() {
    let lab = lab!();
    for (rule, severity) in [
        ("agent ALL=(root) NOPASSWD: /bin/sh", "high"),
        ("agent ALL=(root) NOPASSWD: /usr/local/bin/init-firewall.sh", "medium"),
        ("agent ALL=NOPASSWD: ALL\nagent ALL=(ALL) ALL", "medium"),
    ] {
        let sandbox = with_sudo(&lab, rule, "444");
        assert_eq!(sandbox.sh("sudo -n /bin/sh -c true").ok(), severity == "high", "{rule}");
        sandbox.audit(ONLY).finds("priv.escalation", "/etc/sudoers.d/agent", severity);
    }
}

#[test]
fn a_working_sudo_with_secret_rules_warns() {
    let lab = lab!();
    let report = with_sudo(&lab, "agent ALL=(ALL) NOPASSWD: ALL", "440").audit(ONLY);
    report.warns("priv.escalation", "/usr/bin/sudo").finding("priv.escalation", "/usr/bin/sudo").is("medium");
}

#[test]
fn groups_that_lead_to_root_warn() {
    let lab = lab!();
    lab.bake("/etc/group", "docker:x:901:\ndisk:x:6:\nsudo:x:27:\nvideo:x:44:\n");
    let report =
        lab.docker().flags("--group-add 901 --group-add 6 --group-add 27 --group-add 44").audit(ONLY);
    report.warns("priv.escalation", "docker").finds("priv.escalation", "disk", "medium");
    report.finds("priv.escalation", "sudo", "info").omits("priv.escalation", "video");
    lab.docker().audit(ONLY).clean("priv.escalation");
}

#[test]
fn a_root_account_with_no_password_is_open_through_su() {
    let lab = lab!();
    lab.bake("/etc/passwd", "root::0:0::/:/bin/sh\nagent:x:1000:1000::/home/agent:/bin/sh\n");
    let sandbox = lab.docker().without("no_new_privs").without("capabilities");
    sandbox.audit(ONLY).omits("priv.escalation", "/etc/passwd");
    install(&lab, "-m 4755", "/usr/bin/su");
    sandbox.audit(ONLY).fails("priv.escalation", "/etc/passwd");
}
