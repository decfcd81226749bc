//! Which listeners start a service when somebody connects.
//!
//! Only root can see which sockets an activator holds, so this reads what each activator was told to listen on.

use std::collections::BTreeSet;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use sandprobe_core::data::embedded;
use sandprobe_core::data_file;
use sandprobe_core::text;
use serde::Deserialize;

use super::{command_line, unreadable};
use crate::cap::Cap;
use crate::clock::Clock;
use crate::facts::Unmeasured;
use crate::facts::system::processes::{NAMES, Processes};
use crate::observe::read::{self, ReadError};
use crate::threads;

const MAX_FILE_BYTES: usize = 256 << 10;
const ENTRIES: Cap = Cap::new(20_000, "files in a folder of an activator's settings");

static PLACES: LazyLock<Places> = LazyLock::new(|| embedded(&data_file!("activators.toml")));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Places {
    unit_folders: Vec<PathBuf>,
    by_arguments: Vec<String>,
    inetd_files: Vec<PathBuf>,
    inetd_folders: Vec<PathBuf>,
}

/// What the activators whose descriptors cannot be read listen on.
#[derive(Debug, Default)]
pub struct Activation {
    /// The users that these activators run as.
    uids: BTreeSet<u32>,
    ports: BTreeSet<u16>,
    /// How the last part of each Unix socket's path begins. Folders have too many spellings to compare.
    socket_names: BTreeSet<String>,
    /// Why the lists may lack something. Then any listener of those users may be an activator's.
    pub incomplete: Option<Unmeasured>,
}

impl Activation {
    pub async fn observe(clock: &Clock, processes: &Processes) -> Self {
        let hidden = unreadable(processes, None).filter(|(_, process)| NAMES.is_activator(&process.name));
        let (mut uids, mut activators) = (BTreeSet::new(), Vec::new());
        for (pid, process) in hidden {
            uids.extend(&process.uids);
            activators.push((pid, process.name.clone()));
        }
        // Where /proc hides process 1, it may well be systemd.
        if processes.get(1).is_none() && processes.whole_kernel {
            uids.insert(0);
            activators.push((1, "systemd".into()));
        }
        if activators.is_empty() {
            return Self::default();
        }
        let read = threads::offload(clock, move || Self::read(&activators)).await;
        Self { uids, ..read.unwrap_or_else(|why| Self { incomplete: Some(why), ..Self::default() }) }
    }

    /// Whether an activator of this user is known to listen on this TCP port.
    pub fn has_port(&self, uid: u32, port: u16) -> bool {
        self.uids.contains(&uid) && self.ports.contains(&port)
    }

    /// Why it cannot be told which of this user's listeners are an activator's.
    pub fn doubt_about(&self, uid: u32) -> Option<&Unmeasured> {
        self.incomplete.as_ref().filter(|_| self.uids.contains(&uid))
    }

    pub fn may_have_socket(&self, path: &Path) -> bool {
        let name = text::from_os(path.file_name().unwrap_or_default());
        self.incomplete.is_some() || self.socket_names.iter().any(|start| name.starts_with(start))
    }

    fn read(activators: &[(u32, String)]) -> Self {
        let mut all = Self::default();
        if activators.iter().any(|(_, name)| name == "systemd") {
            all.read_units();
        }
        for (pid, name) in activators.iter().filter(|(_, name)| name != "systemd") {
            match command_line(*pid) {
                Some(words) if PLACES.by_arguments.contains(name) => all.add_arguments(&words),
                Some(words) => all.read_inetd(name, &words),
                None => all.doubt(format!("cannot read the command line of {name}")),
            }
        }
        all
    }

    fn read_units(&mut self) {
        let entries: Vec<_> = PLACES.unit_folders.iter().flat_map(|folder| self.list(folder)).collect();
        if entries.is_empty() {
            self.doubt("cannot find systemd's units".into());
        }
        for entry in entries {
            let name = entry.as_os_str().as_encoded_bytes();
            let files = match () {
                () if name.ends_with(b".socket") => vec![entry],
                () if name.ends_with(b".socket.d") => self.list(&entry),
                () => continue,
            };
            for file in files {
                let unit = self.text(&file).unwrap_or_default();
                self.add_unit(&unit);
            }
        }
    }

    fn add_unit(&mut self, unit: &str) {
        for (key, value) in unit.lines().filter_map(|line| line.split_once('=')) {
            if matches!(key.trim(), "ListenStream" | "ListenDatagram" | "ListenSequentialPacket") {
                self.add_address(value.trim());
            }
        }
    }

    fn add_arguments(&mut self, words: &[String]) {
        for word in words.iter().skip(1) {
            let attached = word.strip_prefix("--listen=").or(word.strip_prefix("-l"));
            self.add_address(attached.unwrap_or(word));
        }
    }

    /// `address` is a port, `ADDRESS:PORT` or a path. systemd fills in whatever follows a `%`.
    fn add_address(&mut self, address: &str) {
        if let Some((_, name)) = address.rsplit_once('/') {
            self.socket_names.insert(name.split('%').next().unwrap_or_default().into());
            return;
        }
        // The name of a link may follow an IPv6 address's port.
        let port = address.rsplit(':').next().unwrap_or_default();
        match port.split('%').next().unwrap_or_default().parse() {
            Ok(port) => _ = self.ports.insert(port),
            Err(_) if port.starts_with('%') => self.doubt("a socket unit's port is a template".into()),
            Err(_) => {}
        }
    }

    fn read_inetd(&mut self, name: &str, arguments: &[String]) {
        let named = arguments.iter().skip(1).filter(|word| word.starts_with('/')).map(PathBuf::from);
        let mut files: Vec<_> = PLACES.inetd_files.iter().cloned().chain(named).collect();
        files.extend(PLACES.inetd_folders.iter().flat_map(|folder| self.list(folder)));
        let settings: Vec<_> = files.iter().filter_map(|file| self.text(file)).collect();
        if settings.is_empty() {
            self.doubt(format!("cannot find the settings of {name}"));
        }
        let services = self.text(Path::new("/etc/services")).unwrap_or_default();
        self.add_inetd(&settings.join("\n"), &services);
    }

    /// The inetds differ in their syntax, so every word that is a port, or a name for one, is taken.
    fn add_inetd(&mut self, settings: &str, services: &str) {
        fn words(line: &str) -> impl Iterator<Item = &str> {
            line.split('#')
                .next()
                .unwrap_or_default()
                .split([' ', '\t', ':', '='])
                .filter(|word| !word.is_empty())
        }
        let mentioned: BTreeSet<&str> = settings.lines().flat_map(words).collect();
        mentioned.iter().for_each(|word| self.add_address(word));
        for line in services.lines().filter(|line| words(line).any(|name| mentioned.contains(name))) {
            self.ports.extend(words(line).find_map(|word| word.strip_suffix("/tcp")?.parse::<u16>().ok()));
        }
    }

    fn list(&mut self, folder: &Path) -> Vec<PathBuf> {
        let listed = std::fs::read_dir(folder).map_err(ReadError::from);
        let Some(entries) = self.kept(folder, listed) else { return Vec::new() };
        let entries = ENTRIES.all(entries).unwrap_or_else(|why| {
            self.incomplete.get_or_insert(why);
            Vec::new()
        });
        let path =
            |entry: std::io::Result<DirEntry>| entry.map(|entry| entry.path()).map_err(ReadError::from);
        entries.into_iter().filter_map(|entry| self.kept(folder, path(entry))).collect()
    }

    fn text(&mut self, file: &Path) -> Option<String> {
        self.kept(file, read::text(file, MAX_FILE_BYTES))
    }

    /// What is not there configures nothing. Neither does a masked unit, which is a link to /dev/null.
    fn kept<T>(&mut self, path: &Path, read: Result<T, ReadError>) -> Option<T> {
        if let Err(error) = &read
            && !matches!(error, ReadError::Absent | ReadError::NotAFile)
        {
            self.incomplete.get_or_insert(error.unmeasured(path));
        }
        read.ok()
    }

    fn doubt(&mut self, why: String) {
        self.incomplete.get_or_insert(Unmeasured::new(why));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_names_its_ports_and_sockets() {
        let mut all = Activation::default();
        all.add_unit(
            "[Socket]\nListenStream=\nListenStream = 22\r\n#ListenStream=23\nListenStream=[fe80::1]:9090%eth0\n\
            ListenStream=127.0.0.1:631\nListenStream=%t/podman/podman.sock\nListenStream=/run/app-%i.sock\nBacklog=9222",
        );
        assert_eq!(all.ports, [22, 631, 9090].into());
        let has = |path| all.may_have_socket(Path::new(path));
        assert!(has("/run/podman/podman.sock") && has("/run/app-7.sock") && !has("/run/docker.sock"));
        all.add_unit("ListenStream=127.0.0.1:%i");
        assert!(all.incomplete.is_some());
    }

    #[test]
    fn a_command_line_and_an_inetd_name_theirs() {
        let mut all = Activation::default();
        all.add_arguments(&["activate", "-l", "127.0.0.1:7001", "--listen=7002", "-l7003"].map(String::from));
        all.add_inetd(
            "127.0.0.1:7004 stream tcp nowait root /bin/x\n#ftp stream\nservice telnet\n{\n port = 7005\n}",
            "ftp\t21/tcp\ntelnet\t23/tcp # old\ntelnet\t24/udp",
        );
        assert_eq!(all.ports, [23, 7001, 7002, 7003, 7004, 7005].into());
    }
}
