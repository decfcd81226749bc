//! Reads a file that a person wrote, from a disk or a pipe, within bounds of size and time.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use sandprobe_core::text;

const LARGEST: usize = 1 << 20;

/// How long a pipe's writer may take.
const TIMEOUT: Duration = Duration::from_secs(10);

/// `role` names the file in errors, as in "the policy".
pub fn read(path: &Path, role: &str) -> anyhow::Result<String> {
    let name = text::from_os(path);
    let bytes = start_of(path).with_context(|| format!("cannot read {role} {name}"))?;
    if bytes.len() > LARGEST {
        bail!("{role} {name} is larger than 1 MiB");
    }
    decode(&bytes).with_context(|| format!("{role} {name} is not text"))
}

/// Stops one byte past the limit.
fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    // Without NONBLOCK, opening a pipe that has no writer would never return.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(path, flags, Mode::empty())?).take(LARGEST as u64 + 1);
    let (mut bytes, deadline) = (Vec::new(), Instant::now() + TIMEOUT);
    loop {
        let left = Timespec::try_from(deadline.saturating_duration_since(Instant::now()));
        let mut waiting = [PollFd::new(file.get_ref(), PollFlags::IN)];
        if rustix::io::retry_on_intr(|| poll(&mut waiting, Some(&left.unwrap_or_default())))? == 0 {
            return Err(io::Error::other(format!("its writer did not finish in {TIMEOUT:?}")));
        }
        match file.read_to_end(&mut bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            done => return done.map(|_| bytes),
        }
    }
}

/// UTF-8, or the UTF-16 that PowerShell writes, without its byte order mark.
fn decode(bytes: &[u8]) -> anyhow::Result<String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| odd.is_empty()).context("its UTF-16 is damaged")
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match std::str::from_utf8(rest) {
            Ok(text) => Ok(text.into()),
            Err(error) => {
                let line = rest[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
                bail!("line {line} is not UTF-8; save the file as UTF-8")
            }
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_windows_saves_reads_the_same() {
        let units = || "\u{feff}é = 1".encode_utf16();
        let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = units().flat_map(u16::to_be_bytes).collect();
        for bytes in [&little, &big, "\u{feff}é = 1".as_bytes()] {
            assert_eq!(decode(bytes).unwrap(), "é = 1");
        }
        assert!(decode(b"a = 1\n# caf\xe9\n").unwrap_err().to_string().starts_with("line 2 "));
    }

    #[test]
    fn the_limit_is_one_mebibyte() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 20).unwrap();
        assert_eq!(read(file.path(), "the policy").unwrap().len(), 1 << 20);
        file.as_file().set_len(1 << 40).unwrap();
        assert!(read(file.path(), "the policy").unwrap_err().to_string().ends_with("larger than 1 MiB"));
    }
}
