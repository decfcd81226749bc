//! The last look before a test's body runs. It trusts nothing that the other parts claim.

use std::path::Path;
use std::{fs, io};

use super::{Doing, HOST_NAME};

pub fn verify() -> io::Result<()> {
    let require = |holds: bool, what: &str| match holds {
        true => Ok(()),
        false => Err(io::Error::other(format!("refusing to run, as this is not sealed off: {what}"))),
    };
    require(rustix::system::uname().nodename().to_bytes() == HOST_NAME.as_bytes(), "another host name")?;
    require(std::os::unix::process::parent_id() == 1, "the lab's init is not this process's parent")?;
    require(Path::new(super::root::MARK).exists(), "not the lab's root")?;

    // Some kernels give every namespace idle tunnel devices, so the test is that no link is up.
    for interface in fs::read_dir("/sys/class/net").doing("listing interfaces")? {
        let path = interface?.path();
        if let Ok(state) = fs::read_to_string(path.join("operstate")) {
            require(state.trim() == "down", &format!("{} is up", path.display()))?;
        }
    }
    let routes = fs::read_to_string("/proc/net/route").doing("reading routes")?;
    require(routes.lines().count() <= 1, "it has a route")
}
