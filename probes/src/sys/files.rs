//! File system calls.

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::process::{Pid, Signal, WaitOptions};

/// A copy of this process that touches one mount and ends. It runs no program.
///
/// Once a FUSE server has taken a request, not even SIGKILL frees the thread that waits for the answer, and
/// that thread's process can neither exit nor exec. A child process can be left behind.
pub struct TouchProcess(Option<Pid>);

impl TouchProcess {
    pub fn spawn(point: &CStr) -> io::Result<Self> {
        // SAFETY: the child only makes system calls, with no allocation and no lock, and leaves by `_exit`.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                close_all_descriptors();
                touch(point);
                // SAFETY: ends the child without running the parent's destructors or exit handlers.
                unsafe { libc::_exit(0) }
            }
            child => Ok(Self(Pid::from_raw(child))),
        }
    }

    pub fn has_exited(&mut self) -> bool {
        // An error means that it is gone already, as where SIGCHLD is ignored.
        self.0.take_if(|pid| !matches!(rustix::process::waitpid(Some(*pid), WaitOptions::NOHANG), Ok(None)));
        self.0.is_none()
    }
}

impl Drop for TouchProcess {
    fn drop(&mut self) {
        if let Some(pid) = self.0 {
            let _ = rustix::process::kill_process(pid, Signal::KILL);
        }
    }
}

/// So that a stuck child keeps no pipe, socket or lock open.
fn close_all_descriptors() {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    for descriptor in 0..limit.unwrap_or(u64::MAX).min(1 << 16) {
        // SAFETY: only the child calls this, and it uses none of the descriptors that it inherited.
        unsafe { libc::close(descriptor as libc::c_int) };
    }
}

/// Asks a mount each kind of question that an audit will. Only that they return matters. It allocates nothing.
pub fn touch(point: &CStr) {
    let _ = rustix::fs::stat(point);
    let _ = rustix::fs::statfs(point);
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let opened = rustix::fs::open(point, flags | OFlags::NOATIME, Mode::empty())
        .or_else(|_| rustix::fs::open(point, flags, Mode::empty()));
    if let Ok(folder) = opened {
        let _ = RawDir::new(&folder, &mut [MaybeUninit::uninit(); 1024]).next();
        let _ = rustix::fs::statat(&folder, c".git", rustix::fs::AtFlags::SYMLINK_NOFOLLOW);
    }
}
