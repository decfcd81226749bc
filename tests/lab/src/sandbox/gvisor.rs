//! gVisor, run without an engine.

use std::process::Command;

use serde_json::{Value, json};

use crate::{Lab, Machine, SCRATCH, Sandbox, process};

/// The image as a read-only root, as `agent`, with no capability, no new privileges and no network.
#[derive(Clone)]
pub struct Gvisor<'lab> {
    lab: &'lab Lab,
    spec: Value,
    network: &'static str,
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
        Gvisor { lab: self, spec, network: "none" }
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
        self.push("/mounts", mount)
    }

    /// Lets gVisor's own network stack take over this machine's interfaces. That works for one run.
    pub fn on(self, machine: &Machine) -> Self {
        let namespace = json!({ "type": "network", "path": machine.namespace() });
        Self { network: "sandbox", ..self }.push("/linux/namespaces", namespace)
    }

    fn push(self, list: &str, item: Value) -> Self {
        self.spec(|spec| spec.pointer_mut(list).and_then(Value::as_array_mut).expect("a list").push(item))
    }
}

impl Sandbox for Gvisor<'_> {
    fn command(&self, words: &[&str]) -> Command {
        let name = format!("gvisor-{}", self.lab.next());
        let mut spec = self.spec.clone();
        spec["process"]["args"] = json!(words);
        self.lab.write(&format!("{SCRATCH}/{name}/config.json"), spec.to_string());
        let network = self.network;
        process::command(
            &format!("runsc --network {network} --ignore-cgroups run --bundle {SCRATCH}/{name} {name}"),
            &[],
        )
    }
}
