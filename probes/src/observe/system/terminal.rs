//! Whether this process could type into a terminal that something outside reads.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{FileType, Mode, OFlags};

use crate::facts::system::processes::Processes;
use crate::facts::system::{Identity, Isolation, Placement, Terminal, capabilities};
use crate::facts::{Observed, Unmeasured};
use crate::sys::process as sys;

pub(super) fn observe(
    identity: &Identity,
    placement: &Observed<Placement>,
    processes: &Observed<Processes>,
) -> Observed<Terminal> {
    let opened = open_controlling_terminal();
    let standard = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    let terminals: Vec<_> = opened
        .iter()
        .map(AsFd::as_fd)
        .chain(standard)
        .filter(|&stream| rustix::termios::isatty(stream))
        .collect();
    let in_guest = placement.as_ref().is_ok_and(|placement| placement.isolation == Isolation::Guest);

    // This capability lifts the rule that a process may type only into its own terminal.
    let may_use_any = identity.permitted & capabilities::SYS_ADMIN != 0 && !identity.in_user_namespace;
    let mut found = Terminal::Absent;
    for terminal in terminals {
        let shared = match sys::terminal_session(terminal) {
            _ if in_guest => None,
            Ok(_) => {
                leader_is_outside(placement, processes)?.then_some("its session is led by a process outside")
            }
            Err(_) if may_use_any => {
                is_foreign(terminal).then_some("it was opened outside, and CAP_SYS_ADMIN is held")
            }
            Err(_) => continue,
        };
        match shared.map(|how| (how, sys::may_type_into(terminal))) {
            Some((how, Ok(()))) => return Ok(Terminal::Accepts(how)),
            Some((_, Err(error))) if error.raw_os_error() == Some(libc::EIO) => {
                found = Terminal::Refuses("dev.tty.legacy_tiocsti is off".into());
            }
            Some((_, Err(error))) => found = Terminal::Refuses(error.to_string()),
            None if found == Terminal::Absent => found = Terminal::Own,
            None => {}
        }
    }
    Ok(found)
}

/// It is still within reach when all three standard streams are redirected.
fn open_controlling_terminal() -> Option<OwnedFd> {
    let stat = rustix::fs::stat("/dev/tty").ok()?;
    if FileType::from_raw_mode(stat.st_mode) != FileType::CharacterDevice
        || stat.st_rdev != rustix::fs::makedev(5, 0)
    {
        return None;
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    rustix::fs::open("/dev/tty", flags, Mode::empty()).ok()
}

fn leader_is_outside(placement: &Observed<Placement>, processes: &Observed<Processes>) -> Observed<bool> {
    let leader =
        sys::session().map_err(|error| Unmeasured::new(format!("cannot ask for the session: {error}")))?;
    if leader == 0 || leader == std::process::id() {
        return Ok(leader == 0);
    }
    let placement = placement.as_ref()?;
    if placement.isolation == Isolation::Private || placement.depth > 0 {
        return Ok(false);
    }
    Ok(!processes.as_ref()?.get(leader).is_some_and(|process| process.inside))
}

/// An engine makes a container's terminal in the container's own /dev/pts.
fn is_foreign(terminal: BorrowedFd<'_>) -> bool {
    let device = |stat: rustix::io::Result<rustix::fs::Stat>| stat.ok().map(|stat| stat.st_dev);
    device(rustix::fs::fstat(terminal)) != device(rustix::fs::stat("/dev/pts"))
}
