//! A whole Debian 12 machine in QEMU, with systemd, sshd, cron and sudo.

use std::process::Command;
use std::time::{Duration, Instant};

use super::modules::Kernel;
use crate::{Lab, Output, Running, SCRATCH, Sandbox, TOOLS, process, quote};

/// The Debian guest's address on the host's bridge.
pub const DEBIAN_GUEST: &str = "192.0.2.50";

/// The guest's processor is emulated, and other tests may run beside it.
const TIMEOUT: Duration = Duration::from_secs(900);

/// The running guest. As a [`Sandbox`], it runs each command in an SSH session.
///
/// A boot takes about a minute, so one test checks many things, in a lab with a later deadline:
/// `lab!(minutes = 30)`. The guest ends with the lab, and every boot starts from the same disk.
#[derive(Clone, Copy)]
pub struct Debian<'lab> {
    lab: &'lab Lab,
    user: &'lab str,
}

impl Lab {
    /// Boots the guest with the host's folder `overlay` copied over its disk, and logs in as root.
    #[track_caller]
    pub fn debian(&self, overlay: &str) -> Debian<'_> {
        let disk = format!("{TOOLS}/debian.img");
        assert!(std::path::Path::new(&disk).exists(), "no {disk}: scripts/install-tools builds it");
        let kernel = Kernel::find(self);
        // ext4 asks for its checksum by an alias, which names no module.
        let modules = kernel
            .load_order(
                &["virtio_pci", "virtio_blk", "virtio_net", "crc32c_generic", "ext4"].map(String::from),
            )
            .join(" ");
        let script = format!("{}/tests/lab/src/guest/debian.sh", self.repository());
        let console = format!("{SCRATCH}/debian-console");
        let line = format!("exec {} {TOOLS} {overlay} {modules} &>{console}", quote(&script));
        let mut qemu = Running::start(process::command("bash -c", &[&line]));

        let guest = Debian { lab: self, user: "root" };
        guest.wait_for("the guest to boot", || {
            let has_ended = qemu.child.try_wait().is_ok_and(|status| status.is_some());
            assert!(!has_ended, "the guest ended while it booted:\n{}", self.read(&console));
            self.try_sh(&format!("{} true", guest.ssh())).ok()
        });
        guest
    }
}

impl<'lab> Debian<'lab> {
    /// Logs in as another user, who must exist. `agent` does, and is in no other group.
    #[track_caller]
    pub fn login(&self, user: &'lab str) -> Self {
        let key = format!("install -D -o {user} -t ~{user}/.ssh /root/.ssh/authorized_keys");
        Self { user: "root", ..*self }.sh(&key).succeeds();
        let session = Self { user, ..*self };
        // The first ssh stays as the connection that later ones share, so it must hold no pipe.
        self.lab.sh(&format!("{} true", session.ssh()));
        session
    }

    /// The host's command that logs in.
    pub fn ssh(&self) -> String {
        format!("ssh -F {SCRATCH}/debian/ssh.conf {}@guest", self.user)
    }

    /// As [`crate::wait_for`], but with the timeout that work in the guest needs.
    #[track_caller]
    pub fn wait_for(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let began = Instant::now();
        while !condition() {
            assert!(began.elapsed() < TIMEOUT, "gave up waiting for {what}");
            std::thread::sleep(Duration::from_secs(3));
        }
    }

    /// Runs a shell script in the guest until it succeeds, and gives its output.
    #[track_caller]
    pub fn wait_until(&self, script: &str) -> Output {
        let mut output = None;
        self.wait_for(script, || output.insert(self.sh(script)).ok());
        output.expect("the script has run")
    }
}

impl Sandbox for Debian<'_> {
    fn command(&self, words: &[&str]) -> Command {
        let line = words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
        process::command(&self.ssh(), &["PROBE_TARGETS=/targets.toml", &line])
    }
}
