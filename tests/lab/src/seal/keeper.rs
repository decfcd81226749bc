//! Stays outside, ends the lab when its time is up or its caller is gone, and cleans up.

use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::cgroups::Groups;
use super::{Doing, Orders, Part, exit_code};
use crate::sys;

const NAMESPACES: [&str; 6] = ["--net", "--mount", "--pid", "--ipc", "--uts", "--cgroup"];

pub fn run(orders: &Orders) -> io::Result<i32> {
    if !rustix::process::geteuid().is_root() {
        return Err(io::Error::other("the lab needs root, to make namespaces and start container engines"));
    }
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    rustix::process::umask(0o022.into());

    // Not /tmp, which is often a tmpfs: a folder shared from a disk is what sandboxes really get.
    let home = tempfile::Builder::new().prefix("sandprobe-lab.").tempdir_in("/var/tmp").doing("scratch")?;
    rustix::fs::chmod(home.path(), 0o700.into())?;
    let groups = Groups::create(&home.path().file_name().unwrap_or_default().to_string_lossy())?;
    fs::create_dir(home.path().join("root"))?;
    fs::create_dir(home.path().join("scratch"))?;
    let binary = locate(&orders.binary)?;

    let program = fs::File::open("/proc/self/exe")?;
    let mut command = Command::new("unshare");
    command.args(NAMESPACES).args(["--fork", "--kill-child", "--"]);
    command.arg(format!("/proc/{}/fd/{}", std::process::id(), program.as_raw_fd()));
    command.args(env::args_os().skip(1)).env_clear().env("PATH", "/usr/sbin:/usr/bin");
    Orders { home: home.path().into(), binary, ..orders.clone() }.hand_to(Part::Init, &mut command);
    sys::tether(&mut command, groups.doors()?);
    let mut lab = command.spawn().doing("starting unshare")?;

    let began = Instant::now();
    let why = loop {
        if let Some(status) = lab.try_wait()? {
            return Ok(exit_code(status));
        }
        if stop.load(Ordering::Relaxed) || std::os::unix::process::parent_id() != orders.caller {
            break "interrupted".to_owned();
        }
        if let Some(deadline) = orders.deadline.filter(|deadline| began.elapsed() > *deadline) {
            break format!("still running at its deadline of {deadline:?}");
        }
        thread::sleep(Duration::from_millis(25));
    };
    // That takes init with it, and init every process in its namespace.
    lab.kill()?;
    lab.wait()?;
    Err(io::Error::other(why))
}

/// Cargo starts a test in its package's folder, so a relative path is tried from the repository too.
fn locate(binary: &Path) -> io::Result<std::path::PathBuf> {
    let found = binary.canonicalize().or_else(|_| super::repository().join(binary).canonicalize());
    found.doing(format!("the binary under test, {}", binary.display()))
}
