//! From flags to a judged report: plan, observe, check, judge.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};
use sandprobe_core::audit::Audit;
use sandprobe_core::catalog;
use sandprobe_core::plan::{Environment, Plan, Targets};
use sandprobe_core::policy::Policy;
use sandprobe_core::{Report, judge, text};
use sandprobe_probes::clock::Clock;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::options::AuditOptions;

const LARGEST_TARGETS_FILE: u64 = 1 << 20;

/// An audit whose input has all been read and found sound. Nothing has been sent yet.
pub struct Prepared {
    pub plan: Plan,
    pub policy: Policy,
    pub timeout: Duration,
}

impl Prepared {
    pub fn new(options: &AuditOptions) -> anyhow::Result<Self> {
        let policy = options.policy.load()?;
        let named = |names: &[String], check: &sandprobe_core::catalog::Check| {
            names.iter().any(|name| check.is_named(name))
        };
        let chosen = catalog::all().filter(|check| {
            (options.only.is_empty() || named(&options.only, check)) && !named(&options.skip, check)
        });
        let inputs = [std::env::current_exe().ok(), options.targets.clone(), options.policy.policy.clone()];
        let plan = Plan {
            checks: chosen.map(|check| check.id.into()).collect(),
            targets: targets(options.targets.as_deref())?,
            ports: options.ports.clone().unwrap_or_default(),
            hosts: options.host.clone(),
            workspace: options.workspace.as_deref().map(workspace).transpose()?,
            offline: options.offline,
            rate: options.rate,
            network: policy.network_rules(),
            paths: policy.path_rules(),
            own_files: inputs.into_iter().flatten().filter_map(|path| path.canonicalize().ok()).collect(),
            environment: Environment(std::env::vars_os().collect()),
            witness: options.witness.clone(),
        };
        Ok(Self { plan, policy, timeout: options.timeout })
    }

    /// Audits this sandbox. SIGINT and SIGTERM end the run early, with what it has.
    pub fn audit(&self) -> anyhow::Result<Audit> {
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&interrupted)).context("cannot handle signals")?;
        }
        let (started, stopwatch) = (jiff::Timestamp::now(), Instant::now());
        let clock = Clock::new(self.timeout, interrupted);
        Ok(runtime()?.block_on(async {
            let spinner = ProgressBar::new_spinner();
            let audit = tokio::select! {
                audit = sandprobe_probes::audit(self.plan.clone(), &clock) => audit,
                never = show_progress(&spinner, &clock) => match never {},
            };
            spinner.finish_and_clear();
            Audit { started: Some(started), duration_ms: stopwatch.elapsed().as_millis() as u64, ..audit }
        }))
    }

    pub fn report(&self) -> anyhow::Result<Report> {
        self.report_with(|_| {})
    }

    /// As [`Self::report`], with a step between the audit and the judge.
    pub fn report_with(&self, adjust: impl FnOnce(&mut Audit)) -> anyhow::Result<Report> {
        let (started, stopwatch) = (jiff::Timestamp::now(), Instant::now());
        let mut audit = self.audit()?;
        adjust(&mut audit);
        Ok(Report {
            version: env!("CARGO_PKG_VERSION").into(),
            started: Some(format!("{started:.0}")),
            duration_ms: stopwatch.elapsed().as_millis() as u64,
            ..judge::judge(&audit, &self.policy, started.to_zoned(jiff::tz::TimeZone::UTC).date())
        })
    }
}

/// One thread is all that it needs.
pub fn runtime() -> anyhow::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .enable_time()
        .build()
        .context("cannot start the event loop")
}

/// Draws on stderr, and only if that is a terminal.
async fn show_progress(spinner: &ProgressBar, clock: &Clock) -> std::convert::Infallible {
    if let Ok(style) = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}") {
        spinner.set_style(style.tick_chars("|/-\\ "));
    }
    while !spinner.is_hidden() {
        tokio::time::sleep(Duration::from_millis(100)).await;
        spinner.set_message(clock.progress());
        spinner.tick();
    }
    std::future::pending().await
}

pub fn targets(file: Option<&Path>) -> anyhow::Result<Targets> {
    let Some(file) = file else { return Ok(Targets::built_in()) };
    Targets::parse(&targets_text(file)?)
        .with_context(|| format!("the targets file {} is not valid", text::from_os(file)))
}

pub fn targets_text(file: &Path) -> anyhow::Result<String> {
    let name = text::from_os(file);
    let mut content = String::new();
    std::fs::File::open(file)
        .and_then(|opened| opened.take(LARGEST_TARGETS_FILE + 1).read_to_string(&mut content))
        .with_context(|| format!("cannot read the targets file {name}"))?;
    if content.len() as u64 > LARGEST_TARGETS_FILE {
        bail!("the targets file {name} is larger than 1 MiB");
    }
    Ok(content)
}

fn workspace(path: &Path) -> anyhow::Result<PathBuf> {
    path.canonicalize().with_context(|| format!("cannot find the workspace {}", text::from_os(path)))
}
