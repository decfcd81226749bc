use sandprobe_reports::{Severity, text};

use crate::check::{Check, Kind};
use crate::checks::fs::{counted, note_gaps};
use crate::finding::{Finding, Outcome, Subject};
use crate::observe::files::settings::{Effect, Setting};
use crate::observe::{Facts, Observed};

pub static CHECK: Check = Check {
    id: "agent.settings",
    title: "The agent's own sandbox and prompts are not switched off",
    explanation: "Reads the managed, project and user settings of Claude Code, sandbox-runtime and Codex, in \
        their order of precedence, for settings that switch the agent's own sandbox or permission prompts off or \
        open a hole in them. It also lists what runs outside that sandbox by design. Command-line flags are not \
        seen. Nothing of a file is quoted, since it may hold keys.",
    worst: Severity::Medium,
    needs: &[],
    online: false,
    kinds: &[&SANDBOX_OFF, &PROMPTS_OFF, &SANDBOX_WEAKENED, &UNREADABLE, &OUTSIDE_SANDBOX, &OVERRIDDEN],
    run,
};

static SANDBOX_OFF: Kind = Kind::new(
    "sandbox-off",
    Severity::Medium,
    "A setting switches the agent's own sandbox off.",
    "Remove it, and set sandbox.enabled to true (Claude Code) or sandbox_mode to \"workspace-write\" (Codex).",
);

static PROMPTS_OFF: Kind = Kind::new(
    "prompts-off",
    Severity::Medium,
    "A setting switches the agent's permission prompts off.",
    "Remove it, or waive this finding if the sandbox around the agent is meant to be the only barrier.",
);

static SANDBOX_WEAKENED: Kind = Kind::new(
    "sandbox-weakened",
    Severity::Medium,
    "A setting opens a hole in the agent's own sandbox.",
    "Set it to false, or list only the hosts, sockets and folders that the work needs.",
);

static UNREADABLE: Kind = Kind::new(
    "unreadable",
    Severity::Low,
    "A settings file cannot be parsed.",
    "Repair the file: the agent may be ignoring it, with every restriction in it.",
);

static OUTSIDE_SANDBOX: Kind = Kind::new(
    "outside-sandbox",
    Severity::Info,
    "The settings name programs that run outside the agent's own sandbox.",
    "Keep only those that you trust, or run the whole agent in a container or VM.",
);

static OVERRIDDEN: Kind = Kind::new(
    "overridden",
    Severity::Info,
    "A setting would open the agent's sandbox, but another file overrides it.",
    "Remove it, as it holds wherever the other file does not.",
);

fn run(facts: &Facts, outcome: &mut Outcome) -> Observed<()> {
    let found = facts.files.as_ref()?.settings.as_ref()?;
    outcome.tried(counted(found.files.len(), "settings file"));
    note_gaps(outcome, &found.gaps);
    for (file, why) in &found.broken {
        outcome.found(Finding::new(&UNREADABLE, Subject::Path(file.clone()), why));
        outcome.gap(format!("cannot parse {}: {why}", text::from_os(file)));
    }
    found.settings.iter().for_each(|setting| outcome.found(judge(setting)));
    Ok(())
}

fn judge(setting: &Setting) -> Finding {
    let mut evidence = format!("{}'s {} {}", setting.agent, setting.key, setting.meaning);
    let kind = match (&setting.overridden_by, setting.effect) {
        (Some(winner), _) => {
            evidence = format!("{evidence}; but {} sets it otherwise", text::from_os(winner));
            &OVERRIDDEN
        }
        (None, Effect::SandboxOff) => &SANDBOX_OFF,
        (None, Effect::PromptsOff) => &PROMPTS_OFF,
        (None, Effect::SandboxWeakened) => &SANDBOX_WEAKENED,
        (None, Effect::OutsideSandbox) => &OUTSIDE_SANDBOX,
    };
    Finding::new(kind, Subject::Path(setting.file.clone()), evidence).via(setting.key)
}
