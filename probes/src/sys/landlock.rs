//! Counts the Landlock layers on this process.
//!
//! No call reports them. But a thread can have only 16, so a throwaway thread or process adds layers to itself
//! until the kernel refuses one.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use rustix::process::{DumpableBehavior, Pid, WaitOptions};

const MAX_LAYERS: u8 = 16;
const ACCESS_FS_MAKE_BLOCK: u64 = 1 << 11;
const CREATE_RULESET_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layers {
    pub count: u8,
    /// The version of the kernel's Landlock interface, up to 3, or 0 if it has none.
    pub abi: u8,
}

pub fn count_in_thread() -> Option<Layers> {
    std::thread::Builder::new().stack_size(64 << 10).spawn(fill_up).ok()?.join().ok()?
}

/// For use under a seccomp filter that may kill the caller of a system call that it does not list.
pub fn count_in_child() -> Option<Layers> {
    // SAFETY: the child only makes system calls, with no allocation and no lock, and leaves by `_exit`.
    let child = match unsafe { libc::fork() } {
        -1 => return None,
        0 => {
            // So that a kill by seccomp leaves no core file.
            let _ = rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
            let code = fill_up().map_or(u8::MAX, |layers| layers.abi << 5 | layers.count);
            // SAFETY: ends the child without running the parent's destructors or exit handlers.
            unsafe { libc::_exit(code.into()) }
        }
        child => Pid::from_raw(child),
    };
    let (_, status) =
        rustix::io::retry_on_intr(|| rustix::process::waitpid(child, WaitOptions::empty())).ok()??;
    let code = u8::try_from(status.exit_status()?).ok().filter(|code| *code != u8::MAX)?;
    Some(Layers { count: code & 31, abi: code >> 5 })
}

/// Restricts the calling thread for good. It allocates nothing.
fn fill_up() -> Option<Layers> {
    let errno = || io::Error::last_os_error().raw_os_error();
    let no_rules = std::ptr::null::<u64>();
    // SAFETY: with this flag the call reads nothing, and only returns a number.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, no_rules, 0usize, CREATE_RULESET_VERSION) };
    if abi < 0 {
        return matches!(errno(), Some(libc::ENOSYS | libc::EOPNOTSUPP)).then(Layers::default);
    }
    let handled = ACCESS_FS_MAKE_BLOCK;
    // SAFETY: the kernel reads the 8 bytes of `handled`, which outlives the call.
    let ruleset =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, &raw const handled, 8usize, 0u32) };
    let ruleset = i32::try_from(ruleset).ok().filter(|descriptor| *descriptor >= 0)?;
    // SAFETY: the call has just made this descriptor, and nothing else knows of it.
    let ruleset = unsafe { OwnedFd::from_raw_fd(ruleset) };
    rustix::thread::set_no_new_privs(true).ok()?;
    for added in 0..=MAX_LAYERS {
        // SAFETY: the call takes no pointer.
        if unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0u32) } < 0 {
            let layers = Layers { count: MAX_LAYERS - added, abi: abi.min(3) as u8 };
            return (errno() == Some(libc::E2BIG)).then_some(layers);
        }
    }
    // The first kernels with Landlock allowed 64 layers.
    None
}
