//! Made-up facts about mounts and files.
