//! Process 1 of the lab.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{env, io};

use rustix::process::{Pid, WaitOptions};

use super::{Doing, HOST_NAME, Orders, Part, cgroups, exit_code, repository, root, this_program};

pub fn run(orders: &Orders) -> io::Result<i32> {
    if std::process::id() != 1 {
        return Err(io::Error::other("refusing to build a root outside fresh namespaces"));
    }
    let start = env::current_dir()?;
    root::enter(orders)?;
    if env::set_current_dir(start).is_err() {
        env::set_current_dir("/")?;
    }
    rustix::system::sethostname(HOST_NAME.as_bytes()).doing("naming the host")?;
    if !orders.by_hand {
        // A test must not be able to open the terminal of whoever runs it.
        rustix::process::setsid().doing("leaving the terminal")?;
    }

    let mut body = this_program(env::args_os().skip(1));
    // Without this, insta asks cargo, which is not in the lab.
    body.env_clear().env("INSTA_WORKSPACE_ROOT", repository());
    body.envs(crate::process::environment());
    orders.hand_to(Part::Body, &mut body);
    let body = Pid::from_child(&body.spawn().doing("starting the body")?);

    // Orphans come here, and the engines wait for theirs to be reaped.
    loop {
        if let Some((_, status)) =
            rustix::process::wait(WaitOptions::empty())?.filter(|(pid, _)| *pid == body)
        {
            // Here, that mount holds the lab's own groups and no others.
            cgroups::thaw(cgroups::MOUNT.as_ref());
            return Ok(exit_code(ExitStatus::from_raw(status.as_raw())));
        }
    }
}
