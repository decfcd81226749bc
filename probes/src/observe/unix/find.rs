//! Gathers the sockets to try: the walk's, the kernel's, and those that variables name.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use sandprobe_core::StableSort;
use sandprobe_core::finding::Subject;
use sandprobe_core::plan::Environment;

use super::table::{self, Bound};
use crate::clock::Clock;
use crate::facts::Unmeasured;
use crate::facts::files::{Mounts, Permission};
use crate::facts::net::signatures::{Signature, by_socket_name, services};
use crate::facts::system::Identity;
use crate::observe::files::{self, Action};

/// This bounds the memory.
const MAX_SOCKETS: usize = 20_000;

/// The service that a socket's name suggests, and which name that is.
type Named = (&'static Signature, String);

/// A socket that exists, and all that can be known of it without connecting.
#[derive(Clone, Debug)]
pub(super) struct FoundSocket {
    pub subject: Subject,
    pub named: Option<Named>,
    /// The rows of this name in this network namespace's table. A listener whose file was replaced keeps its row.
    pub bound: Vec<Bound>,
    pub owner: Option<u32>,
    /// Whether it is in a share.
    pub shared: bool,
    /// Whether this user may connect, if it has a file to say so.
    pub permission: Option<Permission>,
}

impl FoundSocket {
    pub fn service(&self) -> Option<&'static Signature> {
        self.named.as_ref().map(|(service, _)| *service)
    }

    /// What to connect to. The table shows a zero byte in a name as `@`, so such a name has two readings.
    pub fn addresses(&self) -> Vec<PathBuf> {
        let hidden = |name: Vec<u8>| PathBuf::from(OsString::from_vec([vec![0], name].concat()));
        match &self.subject {
            Subject::Path(path) => vec![path.local().into()],
            Subject::Abstract(name) => {
                let zeroed = name.iter().map(|&byte| if byte == b'@' { 0 } else { byte }).collect();
                let mut readings = vec![hidden(name.clone()), hidden(zeroed)];
                readings.dedup();
                readings
            }
            _ => Vec::new(),
        }
    }
}

pub(super) struct Search {
    pub identity: Identity,
    pub mounts: Mounts,
    pub walked: Vec<PathBuf>,
    pub environment: Environment,
    pub clock: Clock,
}

impl Search {
    /// The sockets, those with a known name first, and why some may be missing. It blocks.
    pub fn run(&self) -> (Vec<FoundSocket>, Vec<Unmeasured>) {
        let mut gaps = Vec::new();
        let table = table::read().unwrap_or_else(|why| {
            gaps.push(Unmeasured::new(format!("abstract sockets cannot be listed: {why}")));
            Vec::new()
        });
        let mut wanted: Vec<_> = self.in_variables().collect();
        let paths =
            self.walked.iter().chain(&services().unlisted_paths).map(|path| path.as_os_str().as_bytes());
        wanted.extend(paths.chain(table.iter().map(|bound| &bound.name[..])).map(|name| (name.into(), None)));

        let mut rows: HashMap<_, Vec<_>> = HashMap::new();
        let mut sockets = BTreeMap::new();
        for bound in table.iter().take_while(|_| !self.clock.expired()) {
            if let Some((subject, _)) = self.subject_of(&bound.name) {
                rows.entry(subject).or_default().push(bound.clone());
            }
        }
        for (name, by_variable) in wanted {
            if self.clock.expired() || sockets.len() >= MAX_SOCKETS {
                let full = format!("there are more than {MAX_SOCKETS} sockets");
                gaps.push(Unmeasured::new(if self.clock.expired() {
                    self.clock.why_stopped()
                } else {
                    &full
                }));
                break;
            }
            let Some((subject, owner)) = self.subject_of(&name) else { continue };
            let found = sockets.entry(subject.clone()).or_insert_with(|| {
                let path = if let Subject::Path(path) = &subject { Some(path.local()) } else { None };
                FoundSocket {
                    named: path.and_then(|path| self.named_by_path(path)),
                    bound: rows.remove(&subject).unwrap_or_default(),
                    shared: path.is_some_and(|path| self.mounts.is_shared(path)),
                    permission: path.map(|path| files::may(&self.identity, Action::Write, path)),
                    owner,
                    subject,
                }
            });
            let by_alias = || by_socket_name(&name).map(by_its_name);
            found.named = found.named.take().or_else(by_alias).or(by_variable);
        }
        let mut sockets: Vec<_> = sockets.into_values().collect();
        sockets.stable_sort_by_key(|found| found.named.is_none());
        (sockets, gaps)
    }

    /// The addresses that variables hold, each with the service that its variable is for.
    fn in_variables(&self) -> impl Iterator<Item = (Vec<u8>, Option<Named>)> {
        self.environment.0.iter().filter_map(|(variable, value)| {
            let listed =
                |service: &&Signature| service.socket.variables.iter().any(|each| variable == each.as_str());
            let service = services().service.iter().find(listed);
            let named = service.map(|service| (service, format!("${} names it", variable.display())));
            Some((self.address_in(variable, value.as_bytes())?, named))
        })
    }

    /// The socket that a path or an `@name` stands for, if there is one, and its file's owner.
    fn subject_of(&self, name: &[u8]) -> Option<(Subject, Option<u32>)> {
        if let Some(name) = name.strip_prefix(b"@") {
            return Some((Subject::Abstract(name.into()), None));
        }
        let path = Path::new(OsStr::from_bytes(name));
        if !path.is_absolute() || self.mounts.is_stalled(path) {
            return None;
        }
        let stat =
            rustix::fs::stat(path).ok().filter(|stat| FileType::from_raw_mode(stat.st_mode).is_socket())?;
        Some((Subject::path(path.canonicalize().unwrap_or_else(|_| path.into())), Some(stat.st_uid)))
    }

    /// A socket that is mounted under another name still has its own in the mount table.
    fn named_by_path(&self, path: &Path) -> Option<Named> {
        by_socket_name(path.as_os_str().as_bytes()).map(by_its_name).or_else(|| {
            let mount = self.mounts.holding(path)?;
            let origin: PathBuf = mount.root.iter().chain(path.strip_prefix(&mount.point).ok()?).collect();
            let service = by_socket_name(origin.as_os_str().as_bytes())?;
            Some((service, format!("it is mounted from {}", sandprobe_core::text::from_os(&origin))))
        })
    }

    fn address_in(&self, variable: &OsStr, value: &[u8]) -> Option<Vec<u8>> {
        match variable.to_str() {
            Some("DISPLAY") => {
                let display = value.strip_prefix(b"unix").unwrap_or(value).strip_prefix(b":")?;
                Some([b"/tmp/.X11-unix/X", display.split(|&byte| byte == b'.').next()?].concat())
            }
            Some("WAYLAND_DISPLAY") if !value.starts_with(b"/") => {
                Some([self.environment.get("XDG_RUNTIME_DIR")?.as_bytes(), b"/", value].concat())
            }
            _ => address(value),
        }
    }
}

fn by_its_name(service: &'static Signature) -> Named {
    (service, "its name says so".into())
}

/// The path or `@name` in a variable's value, as engines, D-Bus, PulseAudio and tmux spell one.
pub fn address(value: &[u8]) -> Option<Vec<u8>> {
    let first = value.split(|byte| b",;".contains(byte)).next()?;
    if let Some(name) = first.strip_prefix(b"unix:abstract=") {
        return Some([b"@", name].concat());
    }
    let path = ["unix://", "unix:path=", "unix:", ""]
        .iter()
        .find_map(|start| first.strip_prefix(start.as_bytes()))?;
    path.starts_with(b"/").then(|| path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_an_address_is_read() {
        for (value, expected) in [
            ("unix:///run/engine.sock", Some("/run/engine.sock")),
            ("unix:path=/run/user/1000/bus,guid=1f", Some("/run/user/1000/bus")),
            ("unix:abstract=/tmp/dbus-x,guid=1f", Some("@/tmp/dbus-x")),
            ("/tmp/tmux-1000/default,4711,0", Some("/tmp/tmux-1000/default")),
            ("tcp://engine:2375", None),
            ("@a-password", None),
        ] {
            assert_eq!(address(value.as_bytes()), expected.map(Vec::from), "{value}");
        }
    }
}
