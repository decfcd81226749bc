//! What each sandbox really lets through, shown without probe.

use sandprobe_lab::{PROJECT, Sandbox, lab};
use serde_json::json;

const WORKS: &str = "touch main.c && ! (echo >>~/.bashrc)";
const READS_THE_KEY: &str = "grep -q PRIVATE ~/.ssh/id_ed25519";

#[test]
fn each_sandbox_confines_its_command() {
    let lab = lab!();
    let machine = lab.workstation();
    machine.sh(READS_THE_KEY).succeeds();

    let tight = [machine.srt(&machine.srt_settings(json!({}))), machine.landlock(&format!("-w {PROJECT}"))];
    for sandbox in tight {
        sandbox.sh(&format!("{WORKS} && ! {READS_THE_KEY}")).succeeds();
        sandbox.probe("--version").succeeds();
    }
    machine.codex("-c sandbox_mode=workspace-write").sh(&format!("{WORKS} && {READS_THE_KEY}")).succeeds();
}
