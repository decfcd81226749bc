//! What a person can type: a policy, a targets file and the values of flags.

#![no_main]
#![allow(dead_code, unused_imports, reason = "only the parsers of the program's modules are used")]

#[path = "../../src/options.rs"]
mod options;
#[path = "../../src/policy/mod.rs"]
mod policy;

use sandprobe_probes::observe::witness::Invitation;
use sandprobe_probes::plan::{Host, Ports, Targets};

use policy::{PathRule, Policy, PolicyOptions, SubjectPattern};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = (text.parse::<Host>(), text.parse::<Ports>(), text.parse::<Invitation>());
    let _ = (text.parse::<PathRule>(), text.parse::<SubjectPattern>());
    let _ = (Targets::parse(text), options::duration(text));

    let as_a_rule = format!("[network]\nallow = [{0}]\nrequire = [{0}]", toml::Value::from(text));
    for text in [text, &as_a_rule] {
        if let Ok(policy) = Policy::from_text(&PolicyOptions::default(), Some(text)) {
            let _ = (policy.network_rules(), policy.describe());
        }
    }
});
