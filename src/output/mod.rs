//! Where a report goes.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use sandprobe_reports::{Report, Verdict};

#[derive(Clone, clap::Args)]
pub struct OutputOptions {
    /// Repeatable [default: table]
    #[arg(long, value_name = "FORMAT[=FILE]")]
    pub report: Vec<String>,
}

/// Where a report goes that names no file.
#[derive(Clone, Copy)]
pub enum Console {
    Stdout,
    Stderr,
}

/// Outputs that have been found writable.
pub struct Outputs {
    console: Console,
}

impl Outputs {
    pub fn open(_options: &OutputOptions, console: Console) -> anyhow::Result<Self> {
        Ok(Self { console })
    }

    /// The files that this run reads and writes, as absolute paths.
    pub fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Applies the baseline, writes every output and the state, and returns the final verdict.
    pub fn deliver(self, report: Report) -> anyhow::Result<Verdict> {
        let json = serde_json::to_string_pretty(&report)? + "\n";
        match self.console {
            Console::Stdout => print(&json)?,
            Console::Stderr => std::io::stderr().write_all(json.as_bytes())?,
        }
        Ok(report.verdict)
    }
}

/// Writes to stdout without the panic that `print!` has for a closed one.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).context("cannot write to stdout")
}
