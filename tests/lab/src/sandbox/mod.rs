//! Real sandboxes on the lab's host.

mod bubblewrap;
mod container;
mod gvisor;

use std::process::Command;

pub use bubblewrap::Bubblewrap;
pub use container::Container;
pub use gvisor::Gvisor;

use crate::{Output, Report, Running, words};

/// Somewhere to run a command. Each call starts a fresh sandbox, from the image as it then is.
pub trait Sandbox {
    /// The host's command that runs these words inside. It has no stdin, and its outputs are piped.
    fn command(&self, words: &[&str]) -> Command;

    #[track_caller]
    fn run(&self, words: &[&str]) -> Output {
        Output::of(self.command(words))
    }

    #[track_caller]
    fn spawn(&self, words: &[&str]) -> Running {
        Running::start(self.command(words))
    }

    #[track_caller]
    fn sh(&self, script: &str) -> Output {
        self.run(&["sh", "-c", script])
    }

    /// Runs probe with these arguments, split as a shell would.
    #[track_caller]
    fn probe(&self, arguments: &str) -> Output {
        let all = words(&format!("/probe {arguments}"));
        self.run(&all.iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// Runs an audit with these further arguments, and reads its JSON report.
    #[track_caller]
    fn audit(&self, arguments: &str) -> Report {
        self.probe(&format!("--report json {arguments}")).report()
    }

    /// As [`Sandbox::audit`], after a shell script has run in the same sandbox.
    #[track_caller]
    fn audit_after(&self, script: &str, arguments: &str) -> Report {
        self.sh(&format!("set -e\n{script}\nexec /probe --report json {arguments}")).report()
    }
}
