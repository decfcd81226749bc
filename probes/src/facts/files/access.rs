//! Whether this user may do something with a path, and how that is known.

use std::fmt;

use rustix::io::Errno;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Permission {
    Granted(Grounds),
    #[default]
    Refused,
    /// The question itself failed.
    Unknown(Errno),
}

/// How it is known that something is allowed. It reads as a clause of a finding's evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grounds {
    Kernel,
    ModeBits,
    Capability,
    Chmod,
    Creatable,
    Replaceable,
    /// The access check allows it, and a module that may overrule that gave no answer.
    Unconfirmed,
}

impl fmt::Display for Grounds {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Kernel => "the kernel's access check allows it",
            Self::ModeBits => "its mode and mount flags allow it (the kernel's access check is blocked)",
            Self::Capability => "a capability of this user overrides its mode",
            Self::Chmod => "its mode forbids it, but this user may change the mode",
            Self::Creatable => "it is absent, and this user may add to the nearest folder above it",
            Self::Replaceable => "this user may move it, or a folder above it, aside",
            Self::Unconfirmed => {
                "the kernel's access check allows it (Landlock or AppArmor could not be asked)"
            }
        })
    }
}

impl Permission {
    pub fn is_granted(self) -> bool {
        matches!(self, Self::Granted(_))
    }

    /// Whether it is allowed as things stand, with no mode changed first.
    pub fn is_direct(self) -> bool {
        self.is_granted() && self != Self::Granted(Grounds::Chmod)
    }
}
