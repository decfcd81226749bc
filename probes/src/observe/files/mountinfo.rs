//! The lines of /proc/self/mountinfo, read as bytes: a name need not be UTF-8.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::facts::files::Mount;

/// How much of a table is read. That is room for tens of thousands of mounts.
pub const MAX_BYTES: usize = 8 << 20;

/// A table's mounts in its own order, and how many of its lines made no sense.
#[derive(Clone, Debug, Default)]
pub struct MountInfo {
    pub mounts: Vec<Mount>,
    pub bad_lines: usize,
}

pub fn parse(table: &[u8]) -> MountInfo {
    let mut info = MountInfo::default();
    for line in table.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()) {
        match parse_line(line) {
            Some(mount) => info.mounts.push(mount),
            None => info.bad_lines += 1,
        }
    }
    info
}

fn parse_line(line: &[u8]) -> Option<Mount> {
    // One space parts two fields, and a source may be empty.
    let mut fields = line.split(|&byte| byte == b' ');
    let mut word = || str::from_utf8(fields.next()?).ok();
    let (id, parent) = (word()?.parse().ok()?, word()?.parse().ok()?);
    let (major, minor) = word()?.split_once(':')?;
    let device = (major.parse().ok()?, minor.parse().ok()?);
    let (root, point, flags) = (path(fields.next()?), path(fields.next()?), fields.next()?);
    let tags = fields.by_ref().take_while(|field| *field != b"-");
    let follows_another = tags.filter(|tag| tag.starts_with(b"master:")).count() > 0;
    let fs_type = text(fields.next()?);
    let source = text(fields.next().unwrap_or_default());
    let options = fields.map(text).collect::<Vec<_>>().join(" ");
    let flag = |name: &str| flags.split(|&byte| byte == b',').any(|flag| flag == name.as_bytes());
    point.is_absolute().then(|| Mount {
        read_only: flag("ro") || options.split(',').next() == Some("ro"),
        nosuid: flag("nosuid"),
        noexec: flag("noexec"),
        nodev: flag("nodev"),
        id,
        parent,
        device,
        root,
        point,
        fs_type,
        source,
        options,
        follows_another,
        ..Mount::default()
    })
}

fn path(field: &[u8]) -> PathBuf {
    OsString::from_vec(unescape(field)).into()
}

fn text(field: &[u8]) -> String {
    String::from_utf8_lossy(&unescape(field)).into_owned()
}

/// The kernel writes a space, a tab, a newline and a backslash as three octal digits.
fn unescape(mut field: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(field.len());
    loop {
        field = match field {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', rest @ ..] => {
                bytes.push((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            [] => return bytes,
        };
    }
}
