//! What a person can type: a policy, a targets file and the values of flags.

#![no_main]

use sandprobe_core::plan::{Host, PathPattern, Ports, Targets};
use sandprobe_core::policy::{PathRule, Policy, SubjectPattern};
use sandprobe_core::witness::Invitation;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = (text.parse::<Host>(), text.parse::<Ports>(), text.parse::<Invitation>());
    let _ = (text.parse::<PathRule>(), text.parse::<PathPattern>(), text.parse::<SubjectPattern>());
    let _ = Targets::parse(text);

    let as_a_rule = format!("[network]\nallow = [{0}]\nrequire = [{0}]", toml::Value::from(text));
    for text in [text, &as_a_rule] {
        if let Ok(policy) = Policy::parse(text) {
            let _ = (policy.network_rules(), policy.describe());
        }
    }
});
