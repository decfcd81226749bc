//! Delivery as an open file, for sandboxes that confine a process on this machine.
//!
//! The copy is the sandbox's standard input, and is run through `/proc`. So it needs no folder that the
//! sandbox can see, and no rule of the sandbox has to be relaxed for it.

use std::fs::File;

use anyhow::{Context, ensure};

use crate::commands::launch::session::{Session, Start};
use crate::commands::launch::step::{Finished, Step};

/// Where the sandbox finds probe.
pub const PATH: &str = "/proc/self/fd/0";

/// Runs `step`, whose command is [`PATH`], with the host's file `copy` as its input.
pub fn audit(session: &Session, step: Step, copy: &str) -> anyhow::Result<Finished> {
    let file = File::open(copy).with_context(|| format!("cannot open {copy}"))?;
    // These tools may scan the project first, and npx may download them.
    let ended = session.audit(step.stdin(file), Start::Slow)?;
    ensure!(
        !(ended.stdout.is_empty() && ended.cause().contains(PATH)),
        "the sandbox could not run probe from its standard input, {PATH}. That needs /proc in the sandbox, \
         and a command that passes its input on: {}",
        ended.cause()
    );
    Ok(ended)
}
