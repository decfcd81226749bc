//! What was observed of mounts, files and variables.
