//! Who owns a listener, on TCP or on a Unix socket.

/// Who holds a socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    /// A process of this sandbox, by its command's name.
    Inside(String),
    /// Its uid is that of a visible process of this sandbox whose descriptors cannot be read.
    ProbablyInside(String),
    Outside,
}

/// Who serves a socket. Each holds its evidence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Server {
    /// Shown to run in this sandbox.
    Inside(String),
    /// Outside, or a relay in here that leads there.
    Outside(String),
}

impl Server {
    pub fn is_inside(&self) -> bool {
        matches!(self, Self::Inside(_))
    }
}
