//! The sandboxes that agents bring with them, on a developer's machine.

mod apparmor;
mod codex;
mod landlock;
mod process;
mod rules;
mod srt;
mod support;
mod translation;
mod workstation;
