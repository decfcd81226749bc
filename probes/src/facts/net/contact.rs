//! Whether a destination was really reached. A completed handshake is no proof of that.

#[derive(Clone, Debug, PartialEq)]
pub struct Certificate {
    pub issuer: String,
    /// Whether a public CA vouches for it, under the name that was asked for.
    pub trusted: bool,
}
