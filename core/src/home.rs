//! Where hosts keep their users' home folders.
