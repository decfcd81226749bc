//! `probe render`: saved reports in another format, or many as a fleet.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use sandprobe_core::StableSort;
use sandprobe_core::{Report, Verdict, text};
use sandprobe_reports::fleet::FleetBuilder;
use sandprobe_reports::formats::{Format, Style};

use crate::input::{REPORT_TIMEOUT, read_report};
use crate::locate::locate;
use crate::output::{Console, ReportOptions, Sinks, all_of, write_file};

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 whatever the verdicts, 2 if a report cannot be read or an output cannot be \
    written. With --check, also 1 if a report fails, and else 3 if one is incomplete."
)]
pub struct Args {
    /// JSON reports, folders of them, or - for stdin. Several, or a folder, make a fleet
    #[arg(value_name = "REPORT", required = true)]
    saved: Vec<PathBuf>,

    #[command(flatten)]
    reports: ReportOptions,

    /// Exit with the code of the worst verdict
    #[arg(long)]
    check: bool,

    /// In a fleet, mark a report as stale if it is older than this, such as 3h or 7d
    #[arg(long, value_name = "AGE", default_value = "1d", value_parser = age)]
    stale_after: SignedDuration,

    /// Write each report of a fleet into this folder as HTML, and link to those pages [default: link to the JSON]
    #[arg(long, value_name = "DIR")]
    pages: Option<PathBuf>,
}

fn age(typed: &str) -> Result<SignedDuration, &'static str> {
    let span = typed.trim().to_lowercase().parse::<Span>();
    let age = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    age.ok().filter(SignedDuration::is_positive).ok_or("expected an age above zero, such as 90m, 3h or 7d")
}

pub fn run(args: Args) -> anyhow::Result<u8> {
    let sinks = Sinks::open(&args.reports, Console::Stdout)?;
    let verdict = match args.saved.as_slice() {
        [only] if !only.is_dir() && args.pages.is_none() => {
            sinks.spare("the report", only)?;
            let mut report = read_report(only, "the report", REPORT_TIMEOUT)?;
            locate(&mut report, &[], args.reports.sarif_location.as_deref());
            sinks.show(|format, style| format.report(&report, style))?;
            report.verdict
        }
        _ => fleet(&args, &sinks)?,
    };
    Ok(if args.check { verdict.exit_code() } else { 0 })
}

/// One broken report does not hide the others: it is listed with them, and is an error afterwards.
fn fleet(args: &Args, sinks: &Sinks) -> anyhow::Result<Verdict> {
    let mut files = Vec::new();
    for path in &args.saved {
        if path.is_dir() { files.extend(reports_in(path)?) } else { files.push(path.clone()) }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.clone()));
    files.iter().try_for_each(|file| sinks.spare("the report", file))?;
    let mut pages = args.pages.as_deref().map(|folder| Pages::new(folder, &files, sinks)).transpose()?;

    let mut builder = FleetBuilder::default();
    builder.stale_before = Timestamp::now().checked_sub(args.stale_after).ok();
    let mut errors = Vec::new();
    for file in &files {
        match read_report(file, "the report", REPORT_TIMEOUT) {
            Ok(report) => {
                let page = pages.as_mut().map(|pages| pages.write(file, &report)).transpose()?;
                builder.add_with_link(
                    &text::from_os(file),
                    &report,
                    page.or_else(|| file.canonicalize().ok()),
                );
            }
            Err(error) => {
                builder.add_unreadable(format!("{error:#}"));
                errors.push(error);
            }
        }
    }
    let fleet = builder.finish();
    if errors.len() < files.len() {
        errors.extend(sinks.show(|format, style| format.fleet(&fleet, style)).err());
    }
    all_of(errors).map(|()| fleet.verdict())
}

/// The folder of `--pages`.
struct Pages {
    folder: PathBuf,
    /// The inputs, the other outputs, and the pages that have been written.
    taken: HashSet<PathBuf>,
}

impl Pages {
    fn new(folder: &Path, inputs: &[PathBuf], sinks: &Sinks) -> anyhow::Result<Self> {
        let folder = std::fs::create_dir_all(folder)
            .and_then(|()| folder.canonicalize())
            .with_context(|| format!("cannot make the folder {}", text::from_os(folder)))?;
        let outputs = sinks.all.iter().filter_map(|sink| sink.destination.path()).map(PathBuf::from);
        Ok(Self {
            folder,
            taken: inputs.iter().filter_map(|it| it.canonicalize().ok()).chain(outputs).collect(),
        })
    }

    /// Writes the page of the report in `file`, and returns its path.
    fn write(&mut self, file: &Path, report: &Report) -> anyhow::Result<PathBuf> {
        let mut page = self.folder.join(file.file_name().unwrap_or_default()).with_extension("html");
        while !self.taken.insert(page.clone()) {
            page.set_extension(format!("{}.html", self.taken.len()));
        }
        write_file(&page, &Format::Html.report(report, &Style::default()))?;
        Ok(page)
    }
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
    files.stable_sort();
    Ok(files)
}
