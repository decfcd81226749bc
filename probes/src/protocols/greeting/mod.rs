//! Finds out who listens on an open port, with the smallest read-only greeting.
