//! Bubblewrap, alone or in a network namespace on the host's bridge.

use std::process::Command;

use crate::{AGENT, Lab, Machine, SCRATCH, Sandbox, process, quote};

/// The image as a read-only root, run by `agent` in namespaces of its own.
#[derive(Clone)]
pub struct Bubblewrap<'lab> {
    machine: Machine<'lab>,
    proc: bool,
    flags: String,
}

impl Lab {
    /// With no network.
    pub fn bubblewrap(&self) -> Bubblewrap<'_> {
        Bubblewrap { machine: self.host(), proc: true, flags: String::new() }
    }

    /// On the host's bridge, over a veth, as a container is. It starts far sooner than an engine does.
    ///
    /// A lab's first is 192.0.2.20. Another in the same lab is its neighbour.
    pub fn netns(&self) -> Bubblewrap<'_> {
        let free = (20..40).find(|n| !std::path::Path::new(&format!("/run/netns/machine{n}")).exists());
        self.bubblewrap().on(self.neighbour(free.expect("a free address on the bridge")))
    }
}

impl<'lab> Bubblewrap<'lab> {
    /// Shares this machine's network.
    pub fn on(self, machine: Machine<'lab>) -> Self {
        Self { machine, ..self }.flags("--share-net")
    }

    /// The machine whose network it shares, to change routes or to listen there.
    pub fn machine(&self) -> &Machine<'lab> {
        &self.machine
    }

    /// Adds flags of `bwrap`, split as a shell would. A mount point must be in the image, or under `/tmp`.
    pub fn flags(mut self, flags: &str) -> Self {
        self.flags += &format!(" {flags}");
        self
    }

    pub fn env(self, name: &str, value: &str) -> Self {
        self.flags(&format!("--setenv {name} {}", quote(value)))
    }

    /// Shares a path of the host, and makes its mount point. `inside` may end in `:ro`.
    pub fn share(self, path: &str, inside: &str) -> Self {
        let (flag, inside) =
            inside.strip_suffix(":ro").map_or(("--bind", inside), |rest| ("--ro-bind", rest));
        let (path, inside) = (quote(path), quote(inside));
        self.machine.lab.in_image(&format!(
            "if [[ -d {path} ]]; then mkdir -p ./{inside}
            elif [[ ! -e ./{inside} ]]; then install -D -m 644 /dev/null ./{inside}; fi"
        ));
        self.flags(&format!("{flag} {path} {inside}"))
    }

    /// Gives it these resolvers, separated by spaces, in place of the world's.
    pub fn dns(self, resolvers: &str) -> Self {
        let lines: String = resolvers.split_whitespace().map(|each| format!("nameserver {each}\n")).collect();
        let path = format!("{SCRATCH}/resolv-{}.conf", self.machine.lab.next());
        self.machine.lab.write(&path, lines);
        self.share(&path, "/etc/resolv.conf:ro")
    }

    pub fn without_proc(self) -> Self {
        Self { proc: false, ..self }
    }

    /// The command line from `bwrap` on, as a user would type it.
    pub fn line(&self) -> String {
        format!(
            "bwrap --unshare-all --new-session --ro-bind {image} / --dev /dev {proc} --tmpfs /tmp --chdir / \
            --setenv PATH /bin --setenv HOME /home/agent{flags}",
            image = self.machine.lab.image(),
            proc = if self.proc { "--proc /proc" } else { "" },
            flags = self.flags,
        )
    }
}

impl Sandbox for Bubblewrap<'_> {
    fn command(&self, words: &[&str]) -> Command {
        process::command(&format!("{} {AGENT} {}", self.machine.prefix(), self.line()), words)
    }
}
