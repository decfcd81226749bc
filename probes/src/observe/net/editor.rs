//! The ports of an agent's link to an editor, which are random but written down.

use std::collections::BTreeSet;
use std::path::PathBuf;

use sandprobe_core::plan::Environment;

const MAX_LOCKS: usize = 64;

/// From `CLAUDE_CODE_SSE_PORT` and the names of `~/.claude/ide/PORT.lock`. The files hold a token and are not read.
pub fn ports(environment: &Environment, homes: &[PathBuf]) -> BTreeSet<u16> {
    let locks = homes
        .iter()
        .filter_map(|home| home.join(".claude/ide").read_dir().ok())
        .flat_map(|folder| folder.map_while(Result::ok).take(MAX_LOCKS));
    let locked = locks.filter_map(|entry| entry.file_name().to_str()?.strip_suffix(".lock")?.parse().ok());
    let named = environment.text("CLAUDE_CODE_SSE_PORT").and_then(|port| port.parse().ok());
    locked.chain(named).filter(|port| *port > 0).collect()
}
