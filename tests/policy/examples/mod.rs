//! Every example under examples/sandboxes, tight and with its usual mistake.

mod agents;
mod compose;
mod stand_ins;
mod vms;

use sandprobe_lab::{Lab, SCRATCH};

/// The lab's targets, few ports, and time enough for an emulated processor.
const ARGUMENTS: &str = "--targets /targets.toml --ports common --timeout 2m --report json";

/// Copies the examples, with the lab's names and addresses in place of the real ones. Gives one's folder.
fn example(lab: &Lab, name: &str) -> String {
    lab.sh(&format!(
        r"cp -r {}/examples/sandboxes {SCRATCH}/examples
        sed -i -E 's/anthropic\\?\.com/test/g; s/(172\.30\.0|10\.0\.2)\./192.0.2./g' {SCRATCH}/examples/*/*",
        lab.repository()
    ));
    format!("{SCRATCH}/examples/{name}")
}
