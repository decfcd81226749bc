//! The lab's only unsafe code.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Signal, set_parent_process_death_signal};

/// The command will start in the cgroups behind `doors`, and die with the thread that starts it.
pub fn tether(command: &mut Command, doors: Vec<File>) {
    let before_exec = move || {
        for door in &doors {
            rustix::io::write(door, b"0")?;
        }
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: the closure makes only system calls, so it neither allocates nor locks after the fork.
    unsafe { command.pre_exec(before_exec) };
}
