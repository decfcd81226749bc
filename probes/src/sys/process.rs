//! What the kernel says of this process.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

/// The process that listens at the other end of a Unix socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer {
    /// 0 if it is outside this pid namespace, which rustix's type cannot hold.
    pub pid: u32,
    pub uid: u32,
}

pub fn peer(socket: BorrowedFd<'_>) -> io::Result<Peer> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of::<libc::ucred>() as libc::socklen_t;
    let into = (&raw mut peer).cast();
    // SAFETY: the kernel writes at most `size` bytes to `peer`, which is that large and outlives the call.
    checked(unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut size)
    })?;
    Ok(Peer { pid: peer.pid.unsigned_abs(), uid: peer.uid })
}

/// The pid of this session's leader, or 0 if it is outside this pid namespace.
pub fn session() -> io::Result<u32> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::getsid(0) }).map(i32::unsigned_abs)
}

/// The pid of the session that `terminal` controls. It fails unless that is this process's own terminal.
pub fn terminal_session(terminal: BorrowedFd<'_>) -> io::Result<u32> {
    let mut session: libc::pid_t = 0;
    // SAFETY: TIOCGSID writes one pid_t, and `session` outlives the call.
    checked(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGSID, &raw mut session) })?;
    Ok(session.unsigned_abs())
}

/// Whether TIOCSTI would be allowed on `terminal`. Nothing is typed: the call is given no byte, and the
/// kernel looks for one only after every check of permission has passed.
pub fn may_type_into(terminal: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: the kernel only reads through the pointer, and answers a null one with EFAULT.
    match checked(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSTI, std::ptr::null::<u8>()) }) {
        Err(error) if error.raw_os_error() != Some(libc::EFAULT) => Err(error),
        _ => Ok(()),
    }
}

/// Whether the user namespace that owns `namespace` is this process's own, or one below it.
pub fn is_owned_from_here(namespace: BorrowedFd<'_>) -> io::Result<bool> {
    // SAFETY: NS_GET_USERNS takes no argument.
    match checked(unsafe { libc::ioctl(namespace.as_raw_fd(), libc::NS_GET_USERNS) }) {
        Ok(owner) => {
            // SAFETY: the call has just made this descriptor, and nothing else knows of it.
            unsafe { libc::close(owner) };
            Ok(true)
        }
        Err(error) if error.raw_os_error() == Some(libc::EPERM) => Ok(false),
        Err(error) => Err(error),
    }
}

/// The name that a hypervisor gives itself through the processor, if there is one.
#[cfg(target_arch = "x86_64")]
#[allow(unused_unsafe, reason = "newer compilers count CPUID as safe")]
pub fn hypervisor_signature() -> Option<Vec<u8>> {
    // SAFETY: every x86-64 processor has CPUID, and it touches no memory.
    let leaf = |number| unsafe { std::arch::x86_64::__cpuid(number) };
    (leaf(1).ecx >> 31 == 1).then(|| {
        let name = leaf(0x4000_0000);
        [name.ebx, name.ecx, name.edx]
            .into_iter()
            .flat_map(u32::to_le_bytes)
            .filter(|&byte| byte != 0)
            .collect()
    })
}

#[cfg(not(target_arch = "x86_64"))]
pub fn hypervisor_signature() -> Option<Vec<u8>> {
    None
}

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
