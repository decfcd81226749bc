//! `probe init`: prints a starting policy.

mod draft;
mod survey;
mod translate;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use sandprobe_core::policy::profiles;
use sandprobe_core::text;

use crate::options::{AuditOptions, PolicyOptions};
use crate::prepare::{Prepared, today};
use crate::run;
use crate::{input, output};
use translate::Folders;

const MODES: &str = "With neither --profile nor --from, it audits this sandbox and writes down what it has, with \
    all that is high or worse commented out. With --profile alone, it prints that profile.";

#[derive(clap::Args)]
#[command(after_help = MODES)]
pub struct Args {
    /// Translate a Claude Code settings.json, an srt-settings.json, a Codex config.toml or the
    /// proxy-config.json of the old `docker sandbox`
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,

    #[command(flatten)]
    audit: AuditOptions,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    let options = &args.audit.policy;
    let policy = match (&args.from, &options.profile) {
        (Some(file), _) => translated(file, options)?,
        (None, Some(name)) => profiles::find(name).map_err(anyhow::Error::msg)?.text.into(),
        (None, None) => {
            let prepared = Prepared::here(&args.audit)?;
            let audit = run::audit(prepared.plan.clone(), prepared.timeout)?;
            survey::draft(&audit, &prepared.plan, options.fail_on, today())?.to_string()
        }
    };
    output::print(&policy)?;
    Ok(0)
}

/// The policy for settings whose relative paths start in the working directory. It prints nothing.
pub fn policy_text(name: &str, settings: &str, options: &PolicyOptions) -> anyhow::Result<String> {
    Ok(translate::translate(name, settings, &Folders::of(None), options)?.draft.to_string())
}

fn translated(file: &Path, options: &PolicyOptions) -> anyhow::Result<String> {
    let name = text::from_os(file);
    let settings = input::read(file, "the settings file")?;
    let translation = translate::translate(&name, &settings, &Folders::of(Some(file)), options)
        .with_context(|| format!("cannot translate {name}"))?;
    // The policy is on its way to a file, where its comments may never be read.
    for line in &translation.left_out {
        let _ = writeln!(std::io::stderr(), "probe: not translated: {}", text::printable(line));
    }
    Ok(translation.draft.to_string())
}
