//! Tests that read this crate's sources, and hold them to the layers in docs/architecture.md.

mod cuts;
mod paths;

use std::fs;
use std::path::{Path, PathBuf};

const PLUMBING: &[&str] = &["sys", "clock", "threads", "concurrent", "failure", "observed", "cap"];

/// Which of the crate's other top-level modules each may import. `audit` may import all.
fn may_import(from: &str, to: &str) -> bool {
    let (layers, plumbing): (&[&str], &[&str]) = match from {
        "audit" => return true,
        "checks" | "check" => (&["checks", "check", "facts"], &["failure", "observed", "cap"]),
        "observe" => (&["protocols", "sockets", "facts"], PLUMBING),
        "protocols" => (&["sockets", "facts"], PLUMBING),
        "sockets" => (&["facts"], PLUMBING),
        "facts" => (&[], &["failure", "observed", "cap"]),
        _ if PLUMBING.contains(&from) => (&[], PLUMBING),
        _ => panic!("`{from}` is in no layer: add it here and to docs/architecture.md"),
    };
    from == to || layers.contains(&to) || plumbing.contains(&to)
}

/// The modules that do no I/O.
const PURE: &[&str] = &["facts", "checks", "check"];

const IO_MODULES: &[&str] = &[
    "std::env",
    "std::fs",
    "std::net",
    "std::os::unix::fs",
    "std::os::unix::net",
    "std::process",
    "std::thread",
    "rustix",
    "socket2",
    "sysinfo",
    "tokio",
];

/// The plain values in `IO_MODULES`.
const PLAIN_VALUES: &[&str] = &[
    "std::net::IpAddr",
    "std::net::Ipv4Addr",
    "std::net::Ipv6Addr",
    "std::net::SocketAddr",
    "std::net::SocketAddrV4",
    "std::net::SocketAddrV6",
    "rustix::io::Errno",
    "rustix::thread::CapabilitySet",
];

/// The methods of `Path` that ask the file system.
const IO_METHODS: &[&str] = &[
    "canonicalize",
    "exists",
    "is_dir",
    "is_file",
    "is_symlink",
    "metadata",
    "read_dir",
    "read_link",
    "symlink_metadata",
    "try_exists",
];

struct Source {
    /// Relative to `src`.
    file: PathBuf,
    /// As in `crate::facts::net`.
    module: String,
    text: String,
}

impl Source {
    fn layer(&self) -> &str {
        self.module.split("::").nth(1).unwrap_or_default()
    }

    fn paths(&self) -> Vec<String> {
        paths::named_in(&self.module, &self.text)
    }
}

fn crate_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn sources() -> Vec<Source> {
    let sources = sources_below(crate_folder());
    assert!(sources.iter().any(|source| source.layer() == "checks"), "the sources were not found");
    sources
}

/// Every source file of a crate, except its root and these tests.
fn sources_below(folder: &Path) -> Vec<Source> {
    let root = folder.join("src");
    let (mut pending, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let file = path.strip_prefix(&root).unwrap().to_owned();
            let name = file.with_extension("").to_string_lossy().trim_end_matches("/mod").replace('/', "::");
            sources.push(Source {
                file,
                module: format!("crate::{name}"),
                text: fs::read_to_string(path).unwrap(),
            });
        }
    }
    sources.retain(|source| !["lib", "layout"].contains(&source.layer()));
    sources
}

fn is_below(path: &str, parents: &[&str]) -> bool {
    parents.iter().any(|parent| path == *parent || path.starts_with(&format!("{parent}::")))
}

/// Fails with a line for each offence that `offences` finds in any file.
#[track_caller]
fn forbid(offences: impl Fn(&Source) -> Vec<String>) {
    let mut lines = Vec::new();
    for source in sources() {
        lines.extend(offences(&source).iter().map(|offence| format!("{}: {offence}", source.file.display())));
    }
    lines.sort();
    lines.dedup();
    assert!(lines.is_empty(), "\n{}", lines.join("\n"));
}

#[test]
fn no_module_imports_from_a_layer_above_it() {
    forbid(|source| {
        let points_up = |path: &String| {
            let to = path.strip_prefix("crate::").and_then(|rest| rest.split("::").next());
            to.is_some_and(|to| !may_import(source.layer(), to))
        };
        source.paths().into_iter().filter(points_up).collect()
    });
}

#[test]
fn facts_and_checks_do_no_io() {
    forbid(|source| {
        if !PURE.contains(&source.layer()) {
            return Vec::new();
        }
        let tokens = paths::tokens(&source.text);
        let calls = tokens
            .windows(4)
            .filter(|call| matches!(call, [".", name, "(", ")"] if IO_METHODS.contains(name)));
        let does_io = |path: &String| is_below(path, IO_MODULES) && !is_below(path, PLAIN_VALUES);
        source.paths().into_iter().filter(does_io).chain(calls.map(|call| call.concat())).collect()
    });
}

#[test]
fn only_checks_make_findings() {
    let results = ["sandprobe_core::finding::Finding", "sandprobe_core::finding::Outcome"];
    forbid(|source| match source.layer() {
        "audit" | "checks" | "check" => Vec::new(),
        _ => source.paths().into_iter().filter(|path| is_below(path, &results)).collect(),
    });
}

#[test]
fn core_and_reports_do_not_depend_on_this_crate() {
    for name in ["core", "reports"] {
        let manifest = fs::read_to_string(crate_folder().with_file_name(name).join("Cargo.toml")).unwrap();
        assert!(!manifest.contains(env!("CARGO_PKG_NAME")), "{name} depends on this crate");
    }
}

/// A check's tables are in its own file or in a module below it, where it is `CHECK`, or in another file of
/// tests, where it is `NAME::CHECK`.
#[test]
fn every_check_has_cases_that_fire_and_cases_that_are_repaired() {
    let sources = sources();
    let is_check =
        |source: &&Source| source.layer() == "checks" && source.text.contains("pub static CHECK: Check");
    let checks: Vec<_> = sources.iter().filter(is_check).collect();
    assert_eq!(checks.len(), crate::checks::all().count(), "a check is missing from the registry");
    let mut missing = Vec::new();
    for check in checks {
        let (family, name) = check.module.rsplit_once("::").unwrap();
        for table in ["fires", "repaired"] {
            let has_table = |source: &Source| {
                let own = if is_below(&source.module, &[&check.module]) {
                    String::new()
                } else {
                    format!("{name}::")
                };
                paths::tokens(&source.text).concat().contains(&format!("{table}(&{own}CHECK,"))
            };
            if !sources.iter().filter(|source| is_below(&source.module, &[family])).any(has_table) {
                missing.push(format!("{} has no `{table}` table", check.file.display()));
            }
        }
    }
    assert!(missing.is_empty(), "\n{}", missing.join("\n"));
}
