//! File system calls.
