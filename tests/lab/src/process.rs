//! Running commands, and asserting on what they did.

use std::fmt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use crate::{Report, TOOLS};

/// Generous, as tests share the processors.
const TIMEOUT: Duration = Duration::from_secs(90);

/// All that a command on the lab's host is given.
pub(crate) fn environment() -> [(&'static str, String); 4] {
    [
        ("PATH", format!("/usr/local/bin:/usr/sbin:/usr/bin:{TOOLS}/conda/bin")),
        ("HOME", "/root".into()),
        ("LANG", "C.UTF-8".into()),
        ("PROBE_TARGETS", "/targets.toml".into()),
    ]
}

/// `prefix` split as a shell would, then `rest` as it is.
pub(crate) fn command(prefix: &str, rest: &[&str]) -> Command {
    let mut all = words(prefix).into_iter().chain(rest.iter().map(|word| word.to_string()));
    let mut command = Command::new(all.next().expect("a command has a name"));
    command.args(all).env_clear().envs(environment()).current_dir("/");
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Splits text into words as a shell would, expanding nothing.
#[track_caller]
pub fn words(text: &str) -> Vec<String> {
    shlex::split(text).unwrap_or_else(|| panic!("unbalanced quotes in: {text}"))
}

/// Makes text one word for a shell.
pub fn quote(text: &str) -> String {
    shlex::try_quote(text).expect("no NUL in a word").into_owned()
}

pub(crate) fn holds_soon(mut condition: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() > TIMEOUT {
            return false;
        }
        std::thread::sleep(
            (began.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(200)),
        );
    }
    true
}

/// Waits until `condition` holds, and fails the test if it never does.
#[track_caller]
pub fn wait_for(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_soon(condition), "gave up waiting for {what}");
}

/// A command that has started.
pub struct Running {
    pub child: Child,
    command: String,
}

impl Running {
    #[track_caller]
    pub fn start(mut command: Command) -> Self {
        let all = std::iter::once(command.get_program()).chain(command.get_args());
        let text = all.map(|word| quote(&word.to_string_lossy())).collect::<Vec<_>>().join(" ");
        crate::sys::heed_signals(&mut command);
        match command.spawn() {
            Ok(child) => Self { child, command: text },
            Err(error) => {
                panic!("cannot start `{text}`: {error}. scripts/install-tools installs the lab's parts")
            }
        }
    }

    /// Signals the command itself. Docker passes that on; for other wrappers see [`crate::Lab::signal`].
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal)
            .expect("the command can be signalled");
    }

    pub fn wait(self) -> Output {
        let done = self.child.wait_with_output().expect("the command can be waited for");
        Output {
            command: self.command,
            code: crate::seal::exit_code(done.status),
            stdout: String::from_utf8_lossy(&done.stdout).into(),
            stderr: String::from_utf8_lossy(&done.stderr).into(),
        }
    }
}

/// A command that has ended.
#[derive(Clone)]
pub struct Output {
    pub command: String,
    /// As a shell gives it: a signal is 128 and its number.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn of(command: Command) -> Self {
        Running::start(command).wait()
    }

    pub fn ok(&self) -> bool {
        self.code == 0
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.exits(0)
    }

    /// The command ran and said no. A command that was not found, or an engine's own error, is not that.
    #[track_caller]
    pub fn is_refused(&self) -> &Self {
        assert!(!matches!(self.code, 0 | 125..=127), "expected a failure of {self}");
        self
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert!(self.code == code, "expected exit {code} of {self}");
        self
    }

    /// On stdout.
    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "expected {text:?} on the stdout of {self}");
        self
    }

    /// On stderr.
    #[track_caller]
    pub fn complains(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "expected {text:?} on the stderr of {self}");
        self
    }

    /// On either.
    #[track_caller]
    pub fn never_prints(&self, text: &str) -> &Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} was printed by {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("no JSON ({error}) from {self}"))
    }

    /// Reads stdout as a JSON report, and asserts that the exit code is its verdict's.
    #[track_caller]
    pub fn report(&self) -> Report {
        Report::of(self.clone())
    }
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, code, stdout, stderr } = self;
        write!(out, "`{command}`: exit {code}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
