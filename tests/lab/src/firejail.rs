//! Debian's Firejail. It confines nothing when it finds itself in a container, so it runs in a guest.

use crate::{Guest, HOME, PROJECT, TOOLS, process};

impl Guest<'_> {
    /// Installs `firejail` with its profiles, and gives the user `agent` a project.
    #[track_caller]
    pub fn firejail(self) -> Self {
        let guest = self.program(&format!("{TOOLS}/firejail/usr/bin/firejail")).program("/usr/bin/bash");
        let install = format!(
            "cd {}; cp -a {TOOLS}/firejail/{{etc,usr}} .; chmod u+s usr/bin/firejail
            ln -sf /usr/bin/firejail bin/firejail; mkdir -p var/{{tmp,log}} .{PROJECT}",
            guest.root()
        );
        process::Output::of(process::command("bash -ec", &[&install])).succeeds();
        guest.setup(&format!(
            "chown -R 1000:1000 {HOME}; chmod 1777 /tmp /var/tmp; mount -t tmpfs -o mode=755 tmpfs /run"
        ))
    }
}
