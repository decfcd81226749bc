//! Docker and Podman.

use std::path::Path;
use std::process::Command;

use crate::{AGENT, HOST, HOST6, Lab, SCRATCH, Sandbox, process, quote};

/// What makes a container hardened, by the names that [`Container::without`] takes.
const HARDENING: [(&str, &str); 6] = [
    ("network", "--network none"),
    ("user", "--user 1000:1000"),
    ("capabilities", "--cap-drop ALL"),
    ("no_new_privs", "--security-opt no-new-privileges"),
    ("read_only", "--read-only --tmpfs /tmp:noexec,nosuid"),
    ("limits", "--pids-limit 256"),
];

#[derive(Clone, Copy, PartialEq)]
enum Engine {
    Docker,
    Podman,
    RootlessPodman,
}

/// A container that is hardened until a test says otherwise.
#[derive(Clone)]
pub struct Container<'lab> {
    lab: &'lab Lab,
    engine: Engine,
    hardening: Vec<(&'static str, &'static str)>,
    flags: String,
    image: Option<String>,
}

impl Lab {
    /// Starts dockerd with these further options, unless it runs already. Its socket is `/run/docker.sock`.
    pub fn dockerd(&self, options: &str) {
        if !Path::new("/run/docker.sock").exists() {
            let network = format!("--bip {HOST}/26 --ipv6 --fixed-cidr-v6 2001:db8:b::/64");
            let daemon = format!("dockerd --data-root {SCRATCH}/docker {network} {options}");
            self.start(&daemon, "test -S /run/docker.sock && docker version");
            self.sh(&format!("ip address replace {HOST6}/64 dev docker0"));
        }
    }

    /// Starts dockerd and gives it the image as it now is. Returns the image's name, `box`.
    pub fn docker_image(&self) -> &'static str {
        self.dockerd("");
        let image = self.image();
        let state = self.sh(&format!("find {image} -printf '%p %C@\\n' | cksum"));
        if self.imported.replace(state.clone()) != state {
            self.sh(&format!("tar -C {image} --xattrs --xattrs-include='*' -c . | docker import - box"));
        }
        "box"
    }

    /// Sets Podman up for a host with no systemd, so that a plain `podman` command works.
    pub fn prepare_podman(&self) {
        let engine = "[engine]\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\nruntime = 'runc'\n";
        self.write("/etc/containers/containers.conf", engine);
        let storage =
            format!("[storage]\ndriver = 'vfs'\nrunroot = '/run/podman'\ngraphroot = '{SCRATCH}/podman'\n");
        self.write("/etc/containers/storage.conf", storage);
        self.sh("install -d -o 1000 -g 1000 -m 700 /run/user/1000");
    }

    /// Put before a command on the host, runs it as `agent` with what rootless Podman needs.
    pub fn rootless(&self) -> String {
        self.prepare_podman();
        format!("{AGENT} env HOME=/home/agent XDG_RUNTIME_DIR=/run/user/1000")
    }

    pub fn docker(&self) -> Container<'_> {
        self.dockerd("");
        Container::new(self, Engine::Docker)
    }

    pub fn podman(&self) -> Container<'_> {
        self.prepare_podman();
        Container::new(self, Engine::Podman)
    }

    /// Podman run by `agent`. It has no limits, as cgroup v1 gives a user none to set.
    pub fn rootless_podman(&self) -> Container<'_> {
        Container::new(self, Engine::RootlessPodman).without("limits")
    }
}

impl<'lab> Container<'lab> {
    fn new(lab: &'lab Lab, engine: Engine) -> Self {
        Self { lab, engine, hardening: HARDENING.into(), flags: String::new(), image: None }
    }

    /// Adds flags of `docker run`, split as a shell would.
    pub fn flags(mut self, flags: &str) -> Self {
        self.flags += &format!(" {flags}");
        self
    }

    pub fn env(self, name: &str, value: &str) -> Self {
        self.flags(&format!("-e {}", quote(&format!("{name}={value}"))))
    }

    /// Shares a path of the host. `inside` may end in `:ro`.
    pub fn share(self, path: &str, inside: &str) -> Self {
        self.flags(&format!("-v {}", quote(&format!("{path}:{inside}"))))
    }

    /// Leaves one of these at the engine's default: `network`, `user`, `capabilities`, `no_new_privs`,
    /// `read_only`, `limits`.
    #[track_caller]
    pub fn without(mut self, setting: &str) -> Self {
        assert!(HARDENING.iter().any(|(name, _)| *name == setting), "there is no setting {setting:?}");
        self.hardening.retain(|(name, _)| *name != setting);
        self
    }

    /// Leaves them all at the engine's default.
    pub fn unhardened(mut self) -> Self {
        self.hardening.clear();
        self
    }

    /// On the engine's default network. Docker's is the host's bridge.
    pub fn bridged(self) -> Self {
        self.without("network")
    }

    pub fn network(self, network: &str) -> Self {
        self.without("network").flags(&format!("--network {network}"))
    }

    /// Runs an image that the engine has, in place of the lab's.
    pub fn image(mut self, name: &str) -> Self {
        self.image = Some(name.into());
        self
    }

    /// The command line up to and including the image, as a user would type it.
    pub fn line(&self) -> String {
        let engine = match self.engine {
            Engine::Docker => "docker".into(),
            Engine::Podman => "podman".into(),
            Engine::RootlessPodman => format!("{} podman", self.lab.rootless()),
        };
        let image = self.image.clone().unwrap_or_else(|| match self.engine {
            Engine::Docker => self.lab.docker_image().into(),
            Engine::Podman => format!("--rootfs {}", self.lab.image()),
            Engine::RootlessPodman => self.import(&engine),
        });
        let hardening = self.hardening.iter().map(|(_, flags)| *flags).collect::<Vec<_>>().join(" ");
        format!("{engine} run --rm -e PROBE_TARGETS=/targets.toml {hardening}{} {image}", self.flags)
    }

    /// A user cannot make mount points in root's folder, so rootless Podman gets a copy.
    fn import(&self, engine: &str) -> String {
        let archive = format!("{SCRATCH}/image.tar");
        self.lab.in_image(&format!("tar --xattrs -cf {archive} .; cd /; {engine} import -q {archive} box"));
        "localhost/box".into()
    }
}

impl Sandbox for Container<'_> {
    fn command(&self, words: &[&str]) -> Command {
        process::command(&self.line(), words)
    }
}
