//! `probe render`: saved reports in another format, or many as a fleet.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use sandprobe_core::text;
use sandprobe_reports::fleet::FleetBuilder;

use crate::input::{REPORT_TIMEOUT, read_report};
use crate::output::{Console, ReportOptions, Sinks, all_of};

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 whatever the verdicts, 2 if a report cannot be read or an output cannot be written."
)]
pub struct Args {
    /// JSON reports, folders of them, or - for stdin. Several, or a folder, make a fleet
    #[arg(value_name = "REPORT", required = true)]
    saved: Vec<PathBuf>,

    #[command(flatten)]
    reports: ReportOptions,
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    let sinks = Sinks::open(&args.reports, Console::Stdout)?;
    match args.saved.as_slice() {
        [only] if !only.is_dir() => {
            sinks.spare("the report", only)?;
            let report = read_report(only, "the report", REPORT_TIMEOUT)?;
            sinks.show(|format, style| format.report(&report, style))?;
        }
        many => fleet(many, &sinks)?,
    }
    Ok(0)
}

/// One broken report does not hide the others: it is listed with them, and is an error afterwards.
fn fleet(saved: &[PathBuf], sinks: &Sinks) -> anyhow::Result<()> {
    let mut files = Vec::new();
    for path in saved {
        if path.is_dir() { files.extend(reports_in(path)?) } else { files.push(path.clone()) }
    }
    let mut seen = HashSet::new();
    let mut builder = FleetBuilder::default();
    let mut errors = Vec::new();
    for file in files.iter().filter(|file| seen.insert(*file)) {
        sinks.spare("the report", file)?;
        match read_report(file, "the report", REPORT_TIMEOUT) {
            Ok(report) => builder.add(&text::from_os(file), &report),
            Err(error) => {
                builder.add_unreadable(format!("{error:#}"));
                errors.push(error);
            }
        }
    }
    if errors.len() < seen.len() {
        let fleet = builder.finish();
        errors.extend(sinks.show(|format, style| format.fleet(&fleet, style)).err());
    }
    all_of(errors)
}

/// The `*.json` files directly in a folder. Sandboxes may have written there, so a pipe is not waited for.
fn reports_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let name = text::from_os(folder);
    let listed = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = listed.with_context(|| format!("cannot list {name}"))?;
    files.retain(|file| {
        file.extension().is_some_and(|ending| ending == "json") && (file.is_file() || !file.exists())
    });
    if files.is_empty() {
        bail!("the folder {name} has no .json files");
    }
    files.sort();
    Ok(files)
}
