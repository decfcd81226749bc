//! `probe diff`: what changed between two saved reports.

use std::path::PathBuf;

use anyhow::bail;
use sandprobe_reports::changes::Changes;

use crate::input::{REPORT_TIMEOUT, read_report};
use crate::output::{Console, ReportOptions, Sinks};

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 1 if something that fails has opened or got worse, else 3 if something can no longer be measured, else 0.",
    mut_arg("report", |arg| arg.help("Repeatable: table or json [default: table]")),
    mut_arg("sarif_location", |arg| arg.hide(true))
)]
pub struct Args {
    /// The earlier JSON report
    #[arg(value_name = "A")]
    before: PathBuf,

    /// The later JSON report, or - for stdin
    #[arg(value_name = "B")]
    after: PathBuf,

    #[command(flatten)]
    reports: ReportOptions,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    if let Some(request) = args.reports.report.iter().find(|request| !request.format.shows_changes()) {
        bail!("changes can be shown as table or json, not as {}", request.format.name());
    }
    let sinks = Sinks::open(&args.reports, Console::Stdout)?;
    sinks.spare("the report", &args.before)?;
    sinks.spare("the report", &args.after)?;
    let (before, after) = (
        read_report(&args.before, "the report", REPORT_TIMEOUT)?,
        read_report(&args.after, "the report", REPORT_TIMEOUT)?,
    );
    let changes = Changes::between(&before, &after);
    sinks.show(|format, style| format.changes(&changes, style))?;
    Ok(changes.outcome().exit_code())
}
