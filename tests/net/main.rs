//! The network's ways out, each in a sandbox that has it and in a repaired twin.

mod parts;
