//! The one file that goes into a sandbox: a copy of probe with its request at the end.
//!
//! The request does not travel in arguments, variables or stdin, because a wrapper can drop any of those,
//! and probe would then audit with the built-in targets and no policy. A marked copy runs its request or
//! nothing.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, BufRead, Cursor, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, elf};
use sandprobe_core::text;

use super::request::Request;

/// In a copy, the last byte is [`LAUNCHED`]. `black_box` keeps every read of it in the file's one place.
static MARK: &[u8] = concat!("~sandprobe ", env!("CARGO_PKG_VERSION"), " launched=0").as_bytes();
const LAUNCHED: u8 = b'1';

const MAX_BINARY_BYTES: u64 = 512 << 20;
const MAX_REQUEST_BYTES: u64 = 16 << 20;

pub fn is_launched() -> bool {
    black_box(MARK).last() == Some(&LAUNCHED)
}

/// A static probe of this version, marked as a copy.
pub struct Binary {
    bytes: Vec<u8>,
    /// As `uname -m` names it.
    pub machine: &'static str,
}

impl Binary {
    /// Reads `chosen`, or else the running program.
    pub fn read(chosen: Option<&Path>) -> anyhow::Result<Self> {
        let name = chosen.map_or("this probe".into(), text::from_os);
        let mut bytes = Vec::new();
        let opened = chosen.map_or_else(own_file, File::open);
        let read = opened.and_then(|file| {
            bytes.reserve_exact(file.metadata()?.len().min(MAX_BINARY_BYTES) as usize);
            file.take(MAX_BINARY_BYTES).read_to_end(&mut bytes)
        });
        read.with_context(|| format!("cannot read {name}"))?;

        let header = inspect::<elf::FileHeader64<Endianness>>(&bytes);
        let Some((machine, is_static)) = header.or_else(|| inspect::<elf::FileHeader32<Endianness>>(&bytes))
        else {
            bail!("{name} is not a Linux program (ELF)");
        };
        ensure!(
            is_static,
            "{name} is not static, so it cannot run in any image: name a static build with --binary"
        );
        ensure!(mark(&mut bytes), "{name} is not a build of probe {}", env!("CARGO_PKG_VERSION"));
        Ok(Self { bytes, machine })
    }

    /// Why this binary does not suit a machine that calls itself `theirs`, if that is sure.
    pub fn misfit(&self, theirs: &str) -> Option<String> {
        let theirs = match theirs {
            "amd64" => "x86_64",
            "arm64" => "aarch64",
            other => other,
        };
        let fits = matches!((self.machine, theirs), ("i686", "x86_64") | ("arm", "aarch64"));
        let is_known = MACHINES.iter().any(|(_, name)| *name == theirs);
        (is_known && !fits && self.machine != theirs).then(|| {
            format!(
                "wrong architecture: this probe is built for {}, and the sandbox's machine is {theirs}; \
                 name a build for it with --binary",
                self.machine
            )
        })
    }
}

const MACHINES: &[(elf::Machine, &str)] = &[
    (elf::EM_X86_64, "x86_64"),
    (elf::EM_AARCH64, "aarch64"),
    (elf::EM_386, "i686"),
    (elf::EM_ARM, "arm"),
    (elf::EM_RISCV, "riscv64"),
    (elf::EM_PPC64, "ppc64le"),
    (elf::EM_S390, "s390x"),
    (elf::EM_LOONGARCH, "loongarch64"),
];

/// The machine, and whether it runs without a loader.
fn inspect<Header: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> Option<(&'static str, bool)> {
    let header = Header::parse(bytes).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, bytes).ok()?;
    let machine = MACHINES.iter().find(|(number, _)| *number == header.e_machine(endian));
    let is_static = segments.iter().all(|segment| segment.p_type(endian) != elf::PT_INTERP);
    Some((machine.map_or("another machine", |(_, name)| name), is_static))
}

/// Marks a binary as a copy, and says whether it had a mark to change.
fn mark(bytes: &mut [u8]) -> bool {
    let Some((first, rest)) = black_box(MARK).split_first() else { return false };
    let (mut unread, mut ends) = (&*bytes, Vec::new());
    while unread.skip_until(*first).is_ok_and(|skipped| skipped > 0) {
        if unread.starts_with(rest) {
            ends.push(bytes.len() - unread.len() + rest.len() - 1);
        }
    }
    ends.iter().for_each(|end| bytes[*end] = LAUNCHED);
    !ends.is_empty()
}

pub struct Payload {
    pub binary: Binary,
    trailer: Vec<u8>,
}

impl Payload {
    pub fn new(binary: Binary, request: &Request) -> anyhow::Result<Self> {
        let mut trailer = serde_json::to_vec(request).context("cannot pass the options on")?;
        trailer.extend((trailer.len() as u64).to_le_bytes());
        Ok(Self { binary, trailer })
    }

    pub fn content(&self) -> impl Read {
        self.binary.bytes.as_slice().chain(self.trailer.as_slice())
    }

    /// A tar archive that holds it at `path`, as root's file that anyone can run.
    pub fn archive(&self, path: &str) -> anyhow::Result<impl Read + use<'_>> {
        const BLOCK: u64 = 512;
        let size = (self.binary.bytes.len() + self.trailer.len()) as u64;
        let mut header = tar::Header::new_ustar();
        header.set_path(path.trim_start_matches('/'))?;
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(size);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_cksum();
        let end = io::repeat(0).take(size.next_multiple_of(BLOCK) - size + 2 * BLOCK);
        Ok(Cursor::new(*header.as_bytes()).chain(self.content()).chain(end))
    }
}

/// The running program, with or without /proc.
pub fn own_file() -> io::Result<File> {
    File::open("/proc/self/exe").or_else(|_| File::open(std::env::args_os().next().unwrap_or_default()))
}

pub fn request_in(file: &File) -> anyhow::Result<Request> {
    let mut length = [0; 8];
    let end = file.metadata()?.len().saturating_sub(length.len() as u64);
    file.read_exact_at(&mut length, end)?;
    let length = u64::from_le_bytes(length);
    ensure!(length <= end.min(MAX_REQUEST_BYTES), "the file is cut short");
    let mut json = vec![0; length as usize];
    file.read_exact_at(&mut json, end - length)?;
    serde_json::from_slice(&json).context("the file is cut short, or from another build")
}
