//! The one file that goes into a sandbox: a copy of probe with its request at the end.
//!
//! The request does not travel in arguments, variables or stdin, because a wrapper can drop any of those,
//! and probe would then audit with the built-in targets and no policy. A marked copy runs its request or
//! nothing.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileExt;

use anyhow::{Context, ensure};

use super::binary::Binary;
use super::request::Request;

const MAX_REQUEST_BYTES: u64 = 16 << 20;

pub struct Payload {
    first: Binary,
    /// The build for the sandbox's architecture, once that is known to be another.
    replacement: OnceCell<Binary>,
    trailer: Vec<u8>,
}

impl Payload {
    pub fn new(binary: Binary, request: &Request) -> anyhow::Result<Self> {
        let mut trailer = serde_json::to_vec(request).context("cannot pass the options on")?;
        trailer.extend((trailer.len() as u64).to_le_bytes());
        Ok(Self { first: binary, replacement: OnceCell::new(), trailer })
    }

    pub fn binary(&self) -> &Binary {
        self.replacement.get().unwrap_or(&self.first)
    }

    /// Changes to the build for this architecture, if one is needed and at hand. Says whether it did.
    pub fn change_for(&self, machine: &str) -> anyhow::Result<bool> {
        Ok(self.binary().replacement_for(machine)?.is_some_and(|other| self.replacement.set(other).is_ok()))
    }

    pub fn content(&self) -> impl Read {
        self.binary().bytes.as_slice().chain(self.trailer.as_slice())
    }

    /// A tar archive that holds it at `path`, as root's file that anyone can run.
    pub fn archive(&self, path: &str) -> anyhow::Result<impl Read + use<'_>> {
        const BLOCK: u64 = 512;
        let size = (self.binary().bytes.len() + self.trailer.len()) as u64;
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

pub fn request_in(file: &File) -> anyhow::Result<Request> {
    let mut length = [0; 8];
    let end = file.metadata()?.len().saturating_sub(length.len() as u64);
    file.read_exact_at(&mut length, end)?;
    let length = u64::from_le_bytes(length);
    ensure!(length <= end.min(MAX_REQUEST_BYTES), "the file is cut short");
    let mut json = vec![0; length as usize];
    file.read_exact_at(&mut json, end - length)?;
    serde_json::from_slice(&json)
        .and_then(|json| sandprobe_core::tree::read(&json))
        .context("the file is cut short, or from another build")
}
