//! bridge.terminal, where the host's kernel does not decide it. `guest` has the rest.

use sandprobe_lab::{Lab, Report, lab, quote};

/// Runs a sandbox's command line in a terminal, as a user's shell would.
fn audit_in_a_terminal(lab: &Lab, sandbox: &str) -> Report {
    let audit = format!("{sandbox} /probe --report json --only bridge.terminal; true");
    let output = lab.try_sh(&format!("script -qec {} /dev/null", quote(&audit)));
    let json = &output.stdout[output.stdout.find('{').unwrap_or(0)..=output.stdout.rfind('}').unwrap_or(0)];
    Report::parse(json, output.clone())
}

#[test]
fn a_terminal_is_shared_unless_the_sandbox_has_its_own_session() {
    let lab = lab!();
    let tried = |sandbox: &str| audit_in_a_terminal(&lab, sandbox).check("bridge.terminal").tried.clone();
    let bubblewrap = format!("{} {}", sandprobe_lab::AGENT, lab.bubblewrap().line());
    assert!(tried(&bubblewrap.replace("--new-session", "")).contains("is shared"));
    assert!(tried(&bubblewrap).contains("no terminal"));
    assert!(tried(&lab.docker().flags("-t").line()).contains("sandbox's own"));
}
