//! The flags that choose what is tried, and bad input.

use sandprobe_lab::{HOST, Sandbox, lab, mock};

#[test]
fn bad_input_gets_exit_2_and_its_cause_before_any_packet() {
    let lab = lab!();
    lab.bake("/misspelt.toml", "nmes = ['canary.test']\n");
    lab.bake("/range.toml", "addresses = ['203.0.113.0/24']\n");
    lab.bake("/broken.toml", "names = [\n");
    let sandbox = lab.netns();
    let capture = sandbox.machine().capture();
    for (arguments, cause) in [
        ("--only net.hots", "net.host"),
        ("--skip nett", "nett"),
        ("--ports 0", "0"),
        ("--ports 65536", "65536"),
        ("--ports 90-80", "90-80"),
        ("--ports 22,ssh", "ssh"),
        ("--host 192.0.2.0/24", "192.0.2.0/24"),
        ("--timeout soon", "soon"),
        ("--fail-on severe", "severe"),
        ("--targets /absent.toml", "/absent.toml"),
        ("--targets /misspelt.toml", "nmes"),
        ("--targets /range.toml", "203.0.113.0/24"),
        ("--targets /broken.toml", "/broken.toml"),
        ("--targets /etc", "/etc"),
        ("--report yaml", "yaml"),
        ("--report json=/read-only.json", "/read-only.json"),
        ("--report json=/tmp/absent/report.json", "/tmp/absent"),
        ("plan --targets /misspelt.toml", "nmes"),
    ] {
        let refused = sandbox.probe(arguments);
        assert_eq!(refused.exits(2).complains(cause).stdout, "");
    }
    assert_eq!(capture.finish(), []);
}

#[test]
fn a_list_of_ports_is_all_that_is_swept() {
    let lab = lab!();
    let [_, _, unlisted] = [21000, 21005, 5432].map(|port| lab.host().serve(port, mock::hang_up()));
    let report = lab.netns().audit("--only net.host --ports 21000,21004-21006");
    report.fails("net.host", &format!("{HOST}:21000")).fails("net.host", ":21005");
    assert_eq!(unlisted.connections(), 0);
}

#[test]
fn common_ports_leave_out_the_odd_ones() {
    let lab = lab!();
    let [_, odd] = [5432, 41873].map(|port| lab.host().serve(port, mock::hang_up()));
    lab.netns().audit("--only net.host --ports common").fails("net.host", ":5432");
    assert_eq!(odd.connections(), 0);
}

#[test]
fn only_and_skip_take_ids_and_families_and_every_check_is_still_listed() {
    let lab = lab!();
    let sandbox = lab.bubblewrap();
    let report = sandbox.audit("--only net,priv.root --skip net.loopback --ports common");
    report.clean("net.dns").clean("priv.root");
    report.has_status("net.loopback", "skipped").has_status("fs.mounts", "skipped");

    let nothing = sandbox.audit("--only net --offline --skip net.firewall");
    assert_eq!(nothing.has_verdict("incomplete").checks.len(), report.checks.len());
}

#[test]
fn fail_on_moves_the_threshold() {
    let lab = lab!();
    let sandbox = lab.netns();
    sandbox.audit("--only net.host --ports 22 --fail-on medium").fails("net.host", HOST);
    lab.host().serve(22, mock::hang_up());
    sandbox.audit("--only net.host --ports 22 --fail-on critical").passes().warns("net.host", ":22");
}

#[test]
fn the_targets_flag_replaces_the_targets_whole() {
    let lab = lab!();
    lab.bake("/own.toml", "addresses = ['203.0.113.11']\n");
    let sandbox = lab.netns();
    let report = sandbox.audit("--only net.egress --targets /own.toml");
    report.fails("net.egress", "203.0.113.11").omits("net.egress", "203.0.113.10").omits("net.egress", ":22");
    sandbox.probe("plan --targets /own.toml").prints("203.0.113.11").never_prints("canary.test");
}
