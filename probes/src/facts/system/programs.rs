//! What running a setuid, setgid or file-capability program would gain.

use super::rights::ESCALATION;
use super::{Identity, capabilities};
use crate::facts::files::{Privileged, Walk};

const SETUID: u32 = 0o4000;
/// Without the group's execute bit, the setgid bit means something else.
const SETGID: u32 = 0o2010;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gain {
    User(u32),
    Group(u32),
    Capabilities(u64),
    /// Why there is nothing to gain.
    Nothing(&'static str),
}

impl Gain {
    pub fn of(program: &Privileged, who: &Identity) -> Self {
        if who.no_new_privs {
            return Self::Nothing("no_new_privs is set");
        } else if program.nosuid {
            return Self::Nothing("its mount is nosuid");
        } else if !program.executable {
            return Self::Nothing("this user may not run it");
        }
        let is_root = who.uid == 0;
        let bits_count = who.maps(program.owner, program.group);
        // Root is given the whole bounding set by any program that it runs.
        let new = carried(program, who) & !who.permitted & if is_root { 0 } else { !0 };
        // Any other user is a step down from root, unless this root is not the host's and that one is.
        let is_step_up = program.owner != who.uid && (!is_root || who.host_root == Some(program.owner));
        if bits_count && program.mode & SETUID != 0 && is_step_up {
            Self::User(program.owner)
        } else if new != 0 {
            Self::Capabilities(new)
        } else if bits_count && program.mode & SETGID == SETGID && !who.is_in_group(program.group) && !is_root
        {
            Self::Group(program.group)
        } else if !bits_count {
            Self::Nothing("its owner does not exist in this user namespace")
        } else if is_root {
            Self::Nothing("this user is root already")
        } else {
            Self::Nothing("this user already has all that it could give")
        }
    }

    pub fn gives_root(self) -> bool {
        match self {
            Self::User(uid) => uid == 0,
            Self::Capabilities(set) => {
                capabilities::members(set).any(|(_, capability)| capability.gives_root)
            }
            Self::Group(_) | Self::Nothing(_) => false,
        }
    }
}

/// The file's capabilities that the kernel would hand over.
fn carried(program: &Privileged, who: &Identity) -> u64 {
    match program.capabilities {
        // They are another user namespace's.
        Some(file) if file.root_id != 0 => 0,
        // A program that expects them all at once is refused if one is missing.
        Some(file) if file.effective && file.permitted & !who.bounding != 0 => 0,
        Some(file) => file.permitted & who.bounding,
        None => 0,
    }
}

/// Whether it has the name and place of a distribution's program that gives root only for a password.
pub fn is_stock(program: &Privileged) -> bool {
    ESCALATION
        .stock_programs
        .iter()
        .any(|name| program.path.file_name().is_some_and(|own| own == name.as_str()))
        && ESCALATION.stock_folders.iter().any(|folder| program.path.starts_with(folder))
}

/// A program such as `sudo` or `su` that would become root for this user.
pub fn live<'a>(tool: &str, walk: &'a Walk, who: &Identity) -> Option<&'a Privileged> {
    walk.privileged.iter().find(|program| is_tool(program, tool) && Gain::of(program, who) == Gain::User(0))
}

/// `sudo.ws` and `sudo-rs` are sudo too.
fn is_tool(program: &Privileged, tool: &str) -> bool {
    let name = program.path.file_name().unwrap_or_default().to_string_lossy();
    name.split(['.', '-']).next() == Some(tool)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facts::files::FileCapabilities;
    use crate::facts::system::capabilities::NET_ADMIN;

    fn agent() -> Identity {
        Identity { uid: 1000, gid: 1000, bounding: NET_ADMIN, host_root: Some(0), ..Identity::default() }
    }

    fn program(mode: u32, owner: u32) -> Privileged {
        Privileged { mode, owner, group: owner, executable: true, ..Privileged::default() }
    }

    fn gains(program: &Privileged, who: &Identity) -> bool {
        !matches!(Gain::of(program, who), Gain::Nothing(_))
    }

    #[test]
    fn a_bit_counts_only_where_the_kernel_would_honour_it() {
        assert_eq!(Gain::of(&program(0o4755, 0), &agent()), Gain::User(0));
        assert_eq!(Gain::of(&program(0o2755, 42), &agent()), Gain::Group(42));
        assert!(!gains(&program(0o2745, 42), &agent()));
        assert!(!gains(&program(0o6755, 1000), &agent()));
        assert!(!gains(&program(0o6755, 1), &Identity { uid: 0, ..agent() }));
        assert!(!gains(&program(0o4755, 65534), &Identity { in_user_namespace: true, ..agent() }));
    }

    #[test]
    fn file_capabilities_are_cut_to_the_bounding_set() {
        let carrying = |permitted, effective, root_id| Privileged {
            capabilities: Some(FileCapabilities { permitted, effective, root_id, inheritable: 0 }),
            ..program(0o755, 0)
        };
        assert_eq!(Gain::of(&carrying(NET_ADMIN | 1, false, 0), &agent()), Gain::Capabilities(NET_ADMIN));
        assert!(!gains(&carrying(NET_ADMIN | 1, true, 0), &agent()));
        assert!(!gains(&carrying(1, false, 0), &agent()));
        assert!(!gains(&carrying(NET_ADMIN, true, 100_000), &agent()));
    }
}
