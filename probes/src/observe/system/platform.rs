//! Which runtime and hypervisor this is. Every sign can be forged.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use sandprobe_core::data_file;
use sandprobe_core::plan::Environment;
use sandprobe_core::{Family, Launcher, Recognised};
use serde::Deserialize;

use crate::facts::system::Platform;
use crate::observe::files::mountinfo;
use crate::observe::read;

/// Where an engine mounts something of its own. A host's table names engines too, but not here.
const OWN_MOUNTS: [&str; 5] = ["/", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/run/.containerenv"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SignTable {
    runtime: Vec<Entry>,
    starter: Vec<Starter>,
    hypervisor: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Starter {
    launcher: Launcher,
    over: Vec<String>,
    signs: Vec<Sign>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    family: Option<Family>,
    launcher: Option<Launcher>,
    #[serde(default)]
    own_kernel: bool,
    #[serde(default)]
    wraps_process: bool,
    #[serde(default)]
    nests_guest: bool,
    signs: Vec<Sign>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sign {
    #[serde(rename = "in")]
    source: String,
    has: Option<String>,
    lacks: Option<String>,
}

static SIGNS: LazyLock<SignTable> =
    LazyLock::new(|| sandprobe_core::data::embedded(&data_file!("platforms.toml")));

/// The text of each file, variable or other source that a sign names. It may hold secrets, so it is never shown.
#[derive(Default, Deserialize)]
pub struct SignSources(BTreeMap<String, String>);

impl SignSources {
    pub(super) fn gather(environment: &Environment, launchers: &[String]) -> Self {
        let mut sources = BTreeMap::new();
        let of_platforms = SIGNS.runtime.iter().chain(&SIGNS.hypervisor).flat_map(|entry| &entry.signs);
        for sign in of_platforms.chain(SIGNS.starter.iter().flat_map(|starter| &starter.signs)) {
            if sources.contains_key(&sign.source) {
                continue;
            }
            let text = match sign.source.as_str() {
                "kernel" => sysinfo::System::kernel_version(),
                "cpuid" => crate::sys::process::hypervisor_signature().map(lossy),
                "launchers" => Some(launchers.join("\n")),
                "mounts" => start_of("/proc/self/mountinfo", 1 << 20),
                variable if variable.starts_with('$') => environment.text(&variable[1..]).map(String::from),
                path => start_of(path, 16 << 10),
            };
            sources.extend(text.map(|text| (sign.source.clone(), text)));
        }
        Self(sources)
    }

    pub(super) fn text(&self, source: &str) -> &str {
        self.0.get(source).map_or("", String::as_str)
    }

    /// `booted` says that this root was booted as a machine, so that an engine's marker files are leftovers
    /// of the image that it was made from.
    pub fn identify(&self, booted: bool) -> Platform {
        let shown = |entry: &'static Entry, skip_markers: bool| {
            let counts = |sign: &&Sign| !(skip_markers && sign.has.is_none() && sign.source.starts_with('/'));
            let evidence = entry.signs.iter().filter(counts).find_map(|sign| self.evidence(sign))?;
            Some((entry, Recognised { name: entry.name.clone(), evidence }))
        };
        let runtimes: Vec<_> = SIGNS.runtime.iter().filter_map(|entry| shown(entry, booted)).collect();
        let hypervisor = SIGNS.hypervisor.iter().find_map(|entry| shown(entry, false));
        let runtime = runtimes.split_first().map(|((_, first), others)| {
            let mut first = first.clone();
            for (_, other) in others {
                first.evidence += &format!("; also {}, as {}", other.name, other.evidence);
            }
            first
        });
        // These lift findings, so a variable, which anyone can set, is not enough.
        let is_seen = |entry: &Entry| {
            entry.signs.iter().any(|sign| !sign.source.starts_with('$') && self.evidence(sign).is_some())
        };
        let launcher = runtimes.first().and_then(|(innermost, _)| {
            let starts_it = |starter: &&Starter| {
                starter.over.contains(&innermost.name)
                    && starter.signs.iter().any(|sign| self.evidence(sign).is_some())
            };
            SIGNS.starter.iter().find(starts_it).map(|starter| starter.launcher).or(innermost.launcher)
        });
        Platform {
            runtime,
            launcher,
            family: runtimes.iter().find_map(|(entry, _)| entry.family),
            own_kernel: runtimes.iter().any(|(entry, _)| entry.own_kernel && is_seen(entry)),
            wraps_process: runtimes.iter().any(|(entry, _)| entry.wraps_process),
            wrapper_seen: runtimes.iter().any(|(entry, _)| entry.wraps_process && is_seen(entry)),
            nests_guest: hypervisor.as_ref().is_some_and(|(entry, _)| entry.nests_guest),
            hypervisor: hypervisor.map(|(_, recognised)| recognised),
        }
    }

    /// The evidence, if the sign is there. It quotes the sign and never the source.
    fn evidence(&self, sign: &Sign) -> Option<String> {
        let text = self.0.get(&sign.source)?;
        if sign.lacks.as_ref().is_some_and(|unwanted| text.contains(unwanted)) {
            return None;
        }
        let source = match sign.source.as_str() {
            "kernel" => "the kernel's release",
            "cpuid" => "the processor's hypervisor signature",
            "launchers" => "the name of process 1 or of an ancestor",
            "mounts" => "the mount table",
            other => other,
        };
        let Some(wanted) = &sign.has else {
            return Some(format!("{source} {}", if source.starts_with('/') { "exists" } else { "is set" }));
        };
        let counts = |line: &&str| sign.source != "mounts" || is_own_mount(line);
        let lowered = wanted.to_lowercase();
        (text.lines().filter(counts).any(|line| line.to_lowercase().contains(&lowered)))
            .then(|| format!("{source} has \"{}\"", wanted.trim()))
    }
}

fn is_own_mount(line: &str) -> bool {
    mountinfo::parse(line.as_bytes())
        .mounts
        .iter()
        .any(|mount| OWN_MOUNTS.map(Path::new).contains(&mount.point.as_path()))
}

/// The start of a file. One that exists and cannot be read is empty.
fn start_of(path: &str, limit: usize) -> Option<String> {
    match read::start(path, limit) {
        Ok(bytes) => Some(lossy(bytes)),
        Err(_) => rustix::fs::stat(path).is_ok().then(String::new),
    }
}

fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Fixture {
        runtime: Option<String>,
        hypervisor: Option<String>,
        family: Option<Family>,
        #[serde(default)]
        booted: bool,
        #[serde(default)]
        own_kernel: bool,
        sources: SignSources,
    }

    #[test]
    fn each_fixture_is_recognised() {
        let fixtures: BTreeMap<String, Fixture> =
            toml::from_str(include_str!("platform_fixtures.toml")).unwrap();
        for (name, fixture) in fixtures {
            let platform = fixture.sources.identify(fixture.booted);
            assert!(!format!("{platform:?}").contains("dummy-value"), "{name} shows a variable's value");
            assert_eq!(platform.own_kernel, fixture.own_kernel, "{name}");
            let named = |found: Option<Recognised>| found.map(|found| found.name);
            assert_eq!(
                (named(platform.runtime), named(platform.hypervisor), platform.family),
                (fixture.runtime, fixture.hypervisor, fixture.family),
                "{name}"
            );
        }
    }
}
