//! Runs one command on the host, bounded in time and in what it may print.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sandprobe_core::{redact, text};

use super::descendants::Descendants;
use super::signals::Interrupt;
use crate::output::notify::secret;

const LARGEST_OUTPUT: usize = 16 << 20;
/// Of stderr only the end is kept, where the cause is.
const KEPT_ERRORS: usize = 4096;
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

pub struct Step<'a> {
    /// Names the step in errors. The words are never shown, as they may hold secrets.
    what: String,
    words: Vec<String>,
    stdin: Stdio,
    input: Option<Box<dyn Read + 'a>>,
}

pub struct Limits {
    pub time: Duration,
    pub interrupt: Interrupt,
    /// How long it may go on after an interrupt. An engine finishes what a killed client has asked for,
    /// perhaps after the clean-up has looked.
    pub grace: Duration,
}

pub struct Finished {
    pub what: String,
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl Finished {
    /// Its status and last words. Docker gives some of its own errors on stdout.
    pub fn cause(&self) -> String {
        let is_an_error = self.stderr.is_empty() && !self.status.success() && self.stdout.len() < KEPT_ERRORS;
        let said = if is_an_error { &self.stdout } else { &self.stderr };
        format!("`{}` ended with {}{}", self.what, self.status, quoted(said))
    }

    /// The rest of the last line of stderr that begins with `start`. The sandbox can write anything there.
    pub fn told(&self, start: &str) -> Option<String> {
        String::from_utf8_lossy(&self.stderr)
            .lines()
            .rev()
            .find_map(|line| Some(line.strip_prefix(start)?.into()))
    }

    /// Its output, if it succeeded.
    pub fn text(self) -> anyhow::Result<String> {
        if !self.status.success() {
            bail!(self.cause());
        }
        Ok(String::from_utf8_lossy(&self.stdout).into_owned())
    }
}

/// The last lines, each behind a bar so that none can pass for a command to a CI runner. Engines and shells
/// repeat the arguments that they refuse, so what may be a secret is starred out.
fn quoted(stderr: &[u8]) -> String {
    let text = redact::foreign(&text::from_bytes(stderr));
    let lines: Vec<_> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(8)..].iter().map(|line| format!("\n  | {line}")).collect()
}

impl<'a> Step<'a> {
    pub fn new(what: impl Into<String>, words: impl IntoIterator<Item: Into<String>>) -> Self {
        let words = words.into_iter().map(Into::into).collect();
        Self { what: what.into(), words, stdin: Stdio::null(), input: None }
    }

    pub fn with(mut self, words: impl IntoIterator<Item: Into<String>>) -> Self {
        self.words.extend(words.into_iter().map(Into::into));
        self
    }

    pub fn fed(self, input: impl Read + 'a) -> Self {
        Self { stdin: Stdio::piped(), input: Some(Box::new(input)), ..self }
    }

    pub fn stdin(self, file: File) -> Self {
        Self { stdin: file.into(), ..self }
    }

    pub fn run(self, limits: &Limits) -> anyhow::Result<Finished> {
        if limits.interrupt.came() {
            bail!("interrupted");
        }
        let (program, arguments) = self.words.split_first().context("there is no command")?;
        let mut command = Command::new(program);
        command.args(arguments).stdin(self.stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        secret::withhold(&mut command);
        // Only the terminal's own process group can ask for a password.
        let own_group = File::open("/dev/tty").is_err();
        if own_group {
            command.process_group(0);
        }
        let program = redact::argument(program);
        let mut child = command.spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => {
                anyhow!("cannot run `{program}`: not found; is it installed, and on PATH?")
            }
            _ => anyhow!("cannot run `{program}`: {error}"),
        })?;
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let mut descendants = Descendants::of(&child, own_group);
        match watch(&mut child, &mut descendants, self.input, limits, &mut stdout, &mut stderr) {
            Ok(status) if limits.interrupt.came() => {
                // A terminal's Ctrl-C reaches the client too, which then does not wait for its engine.
                if !status.success() {
                    std::thread::sleep(limits.grace / 2);
                }
                if !own_group {
                    descendants.end(&mut child);
                }
                bail!("interrupted")
            }
            Ok(status) => Ok(Finished { what: self.what, status, stdout, stderr }),
            Err(why) => {
                descendants.end(&mut child);
                if limits.interrupt.came() {
                    bail!("interrupted");
                }
                bail!("`{}` {why}{}", self.what, quoted(&stderr))
            }
        }
    }
}

fn watch(
    child: &mut Child,
    descendants: &mut Descendants,
    input: Option<Box<dyn Read + '_>>,
    limits: &Limits,
    stdout: &mut Vec<u8>,
    stderr: &mut Vec<u8>,
) -> anyhow::Result<ExitStatus> {
    let (mut to, mut out, mut err) =
        (pipe(child.stdin.take())?, pipe(child.stdout.take())?, pipe(child.stderr.take())?);
    let mut input = BufReader::with_capacity(1 << 16, input.unwrap_or_else(|| Box::new(io::empty())));
    let mut deadline = Instant::now() + limits.time;
    loop {
        // The pipes are not read to their end, which a daemon that the command started may never bring.
        let status = child.try_wait()?;
        while take(&mut out, stdout)? {
            if stdout.len() > LARGEST_OUTPUT {
                bail!("printed more than {} MiB, which is too large for a report", LARGEST_OUTPUT >> 20);
            }
        }
        take(&mut err, stderr)?;
        stderr.drain(..stderr.len().saturating_sub(KEPT_ERRORS));
        if let Some(status) = status {
            return Ok(status);
        }
        give(&mut to, &mut input)?;
        descendants.keep_track(&limits.interrupt);

        if limits.interrupt.came() {
            deadline = deadline.min(Instant::now() + limits.grace);
        }
        if Instant::now() >= deadline {
            bail!("timed out: it did not end within {:?} (see --start-timeout)", limits.time);
        }
        let pipes = [(&to, PollFlags::OUT), (&out, PollFlags::IN), (&err, PollFlags::IN)];
        let open = pipes.into_iter().filter_map(|(pipe, wanted)| Some(PollFd::new(pipe.as_ref()?, wanted)));
        let _ = poll(&mut open.collect::<Vec<_>>(), Some(&TICK));
    }
}

fn pipe(end: Option<impl Into<OwnedFd>>) -> io::Result<Option<File>> {
    let Some(end) = end.map(Into::into) else { return Ok(None) };
    rustix::io::ioctl_fionbio(&end, true)?;
    Ok(Some(end.into()))
}

/// Reads up to one pipeful, and says whether there was any.
fn take(pipe: &mut Option<File>, into: &mut Vec<u8>) -> io::Result<bool> {
    let Some(file) = pipe else { return Ok(false) };
    let mut chunk = [0; 1 << 16];
    match file.read(&mut chunk) {
        Ok(0) => *pipe = None,
        Ok(size) => {
            into.extend_from_slice(&chunk[..size]);
            return Ok(true);
        }
        Err(error) if error.kind() == ErrorKind::WouldBlock => {}
        Err(error) => return Err(error),
    }
    Ok(false)
}

/// Writes what fits. A command that stops reading says why itself.
fn give(pipe: &mut Option<File>, input: &mut impl BufRead) -> io::Result<()> {
    let Some(file) = pipe else { return Ok(()) };
    match file.write(input.fill_buf()?) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {}
        Ok(0) | Err(_) => *pipe = None,
        Ok(size) => input.consume(size),
    }
    Ok(())
}
