//! Delivery through a shell's input, for wrappers that offer nothing else.

use std::time::Duration;

use anyhow::bail;

use super::words::Inner;
use crate::commands::launch::session::{Session, Start, tidy};
use crate::commands::launch::step::{Finished, Step};

const TIME_TO_RETURN: Duration = Duration::from_secs(8);

/// Audits with the step that `enter` makes for a command. Its flag is set for a second visit, to clean up.
pub fn audit(
    session: &Session,
    inner: &Inner,
    enter: impl Fn(Vec<String>, bool) -> anyhow::Result<Step<'static>>,
) -> anyhow::Result<Finished> {
    let lines = include_str!("deliver.sh").lines().map(str::trim).filter(|line| !line.starts_with('#'));
    let script = lines.collect::<Vec<_>>().join(" ");
    let command = |mode: &str| ["sh", "-c", &script, "sh", session.name, mode].map(String::from).to_vec();

    // The script adds the path as a last word, which a script of the user's own gets as $0.
    const ADDED: &str = r#""$0""#;
    let mut wrapping = inner.running(ADDED);
    wrapping.pop_if(|last| last == ADDED);
    let step = enter([command(&format!("{:o}", session.folder_mode)), wrapping].concat(), false)?;
    let ended = session.audit(step.fed(session.payload.content()), Start::Slow);
    if ended.is_err() {
        // The script removes the file when probe ends. This makes that now, and may fail as the first did.
        let _ = tidy(enter(command("remove"), true)?, TIME_TO_RETURN);
    }
    let ended = ended?;
    // Some shells take a foreign binary for a script, and complain of its syntax.
    let cause = ended.cause();
    let machine = cause.rsplit_once("(machine ").and_then(|(_, rest)| Some(rest.split_once(')')?.0));
    match machine.and_then(|machine| session.payload.binary.misfit(machine)) {
        Some(misfit) if !ended.stdout.contains(&b'{') => bail!(misfit),
        _ => Ok(ended),
    }
}
