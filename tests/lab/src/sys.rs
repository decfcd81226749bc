//! The lab's only unsafe code.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Signal, set_parent_process_death_signal};

/// The command will start in the cgroups behind `doors`, and die with the thread that starts it.
pub fn tether(command: &mut Command, doors: Vec<File>) {
    let before_exec = move || {
        for door in &doors {
            rustix::io::write(door, b"0")?;
        }
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: the closure makes only system calls, so it neither allocates nor locks after the fork.
    unsafe { command.pre_exec(before_exec) };
}

/// The command will heed the signals that tests send. A background job inherits them ignored.
pub fn heed_signals(command: &mut Command) {
    let before_exec = || {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
            // SAFETY: the default action involves no code of this program.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        Ok(())
    };
    // SAFETY: the closure makes only system calls, so it neither allocates nor locks after the fork.
    unsafe { command.pre_exec(before_exec) };
}

/// Makes a TUN device in this thread's network. Each read or write is one IP packet.
pub fn tun(name: &str) -> io::Result<File> {
    let device = File::options().read(true).write(true).open("/dev/net/tun")?;
    let mut request = libc::ifreq {
        ifr_name: std::array::from_fn(|at| name.as_bytes().get(at).map_or(0, |byte| *byte as libc::c_char)),
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: (libc::IFF_TUN | libc::IFF_NO_PI) as _ },
    };
    // SAFETY: TUNSETIFF reads and writes one ifreq, which outlives the call.
    match unsafe { libc::ioctl(device.as_raw_fd(), libc::TUNSETIFF, &raw mut request) } {
        0 => Ok(device),
        _ => Err(io::Error::last_os_error()),
    }
}
