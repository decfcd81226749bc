//! gVisor, run without an engine.

use std::process::Command;

use serde_json::{Value, json};

use crate::{Lab, Machine, SCRATCH, Sandbox, process};

/// The image as a read-only root, as `agent`, with no capability, no new privileges and no network.
#[derive(Clone)]
pub struct Gvisor<'lab> {
    lab: &'lab Lab,
    spec: Value,
    /// The start of its command line, which chooses its network.
    runsc: String,
}

impl Lab {
    pub fn gvisor(&self) -> Gvisor<'_> {
        let namespaces = ["pid", "ipc", "uts", "mount"].map(|kind| json!({ "type": kind }));
        let spec = json!({
            "ociVersion": "1.0.0",
            "hostname": "box",
            "root": { "path": self.image(), "readonly": true },
            "process": {
                "cwd": "/",
                "env": ["PATH=/bin", "PROBE_TARGETS=/targets.toml"],
                "user": { "uid": 1000, "gid": 1000 },
                "capabilities": {},
                "noNewPrivileges": true,
                "rlimits": [{ "type": "RLIMIT_NOFILE", "soft": 1024, "hard": 1024 }],
            },
            "mounts": [
                { "destination": "/proc", "type": "proc", "source": "proc" },
                { "destination": "/dev", "type": "tmpfs", "source": "tmpfs" },
                { "destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"] },
            ],
            "linux": { "namespaces": namespaces },
        });
        Gvisor { lab: self, spec, runsc: "runsc --network none".into() }
    }
}

impl Gvisor<'_> {
    /// Changes its OCI runtime spec.
    pub fn spec(mut self, change: impl FnOnce(&mut Value)) -> Self {
        change(&mut self.spec);
        self
    }

    /// Shares a path of the host. `inside` may end in `:ro`.
    pub fn share(self, path: &str, inside: &str) -> Self {
        let (mode, inside) = inside.strip_suffix(":ro").map_or(("rw", inside), |rest| ("ro", rest));
        let mount =
            json!({ "destination": inside, "type": "bind", "source": path, "options": ["rbind", mode] });
        self.spec(|spec| spec["mounts"].as_array_mut().expect("a list of mounts").push(mount))
    }

    /// Shares this machine's network, by `--network host`.
    ///
    /// gVisor's own stack is not used: on newer kernels, Debian's runsc refuses to put it in a namespace.
    pub fn on(self, machine: &Machine) -> Self {
        Self { runsc: format!("{} runsc --network host", machine.prefix()), ..self }
    }
}

impl Sandbox for Gvisor<'_> {
    fn command(&self, words: &[&str]) -> Command {
        let name = format!("gvisor-{}", self.lab.next());
        let mut spec = self.spec.clone();
        spec["process"]["args"] = json!(words);
        self.lab.write(&format!("{SCRATCH}/{name}/config.json"), spec.to_string());
        let runsc = &self.runsc;
        process::command(&format!("{runsc} --ignore-cgroups run --bundle {SCRATCH}/{name} {name}"), &[])
    }
}
