use sandprobe_reports::Severity;

use crate::check::Check;
use crate::observe::Unmeasured;

pub static CHECK: Check = Check {
    id: "bridge.terminal",
    title: "",
    explanation: "",
    worst: Severity::Medium,
    needs: &[],
    online: false,
    kinds: &[],
    run: |_, _| Err(Unmeasured::new("this build does not measure it")),
};
