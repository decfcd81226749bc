//! The flags that say what an audit tries.

use std::path::PathBuf;
use std::time::Duration;

use sandprobe_probes::checks;
use sandprobe_probes::observe::witness::Invitation;
use sandprobe_probes::plan::{Host, Ports};

use crate::policy::PolicyOptions;

#[derive(Clone, clap::Args)]
pub struct AuditOptions {
    #[command(flatten)]
    pub policy: PolicyOptions,

    /// Run only these checks or families, such as net,fs.mounts
    #[arg(long, value_name = "IDS", value_delimiter = ',', value_parser = check_name)]
    pub only: Vec<String>,

    /// Leave out these checks or families
    #[arg(long, value_name = "IDS", value_delimiter = ',', value_parser = check_name)]
    pub skip: Vec<String>,

    /// TCP ports to sweep [default: all on loopback and on what is shown to be the host, else common]
    #[arg(long, value_name = "all|common|LIST")]
    pub ports: Option<Ports>,

    /// Where the host is, if the sandbox cannot tell: a pod's node
    #[arg(long, value_name = "ADDRESS", env = "PROBE_HOST", value_delimiter = ',')]
    pub host: Vec<Host>,

    /// The share that is meant to be writable [default: the one that holds the working directory]
    #[arg(long, value_name = "PATH")]
    pub workspace: Option<PathBuf>,

    /// Send no packet, and skip the checks that need one
    #[arg(long)]
    pub offline: bool,

    /// Replace the built-in outside targets, whole
    #[arg(long, value_name = "FILE", env = "PROBE_TARGETS")]
    pub targets: Option<PathBuf>,

    /// The run's deadline, such as 500ms, 25s or 2m
    #[arg(long, value_name = "DURATION", default_value = "25s", value_parser = duration)]
    pub timeout: Duration,

    /// The most connection attempts a second [default: follows the path]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub rate: Option<u32>,

    /// Try the decoys of a witness: `probe witness` prints this flag
    #[arg(long, value_name = "INVITATION")]
    pub witness: Option<Invitation>,
}

/// A check's id or a family's name, in lower case.
pub fn check_name(text: &str) -> Result<String, String> {
    let name = text.trim().to_ascii_lowercase();
    if checks::all().any(|check| check.is_named(&name)) {
        return Ok(name);
    }
    let known = checks::all().flat_map(|check| check.id.split('.').take(1).chain([check.id]));
    let hint = match nearest(&name, known) {
        Some(near) => format!("did you mean `{near}`?"),
        None => "`probe checks` lists them".into(),
    };
    Err(format!("there is no check or family `{}`; {hint}", text.escape_debug()))
}

/// The known word that a mistyped one most likely meant.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(typed, word), word));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word)
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);
    let text = text.trim().to_ascii_lowercase();
    let parsed = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text.parse::<jiff::SignedDuration>().ok().and_then(|span| span.try_into().ok()),
    };
    let sound = parsed.filter(|span| !span.is_zero() && *span <= LONGEST);
    sound.ok_or_else(|| "expected a duration above zero and up to a day, such as 500ms, 25s or 2m".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_write_them() {
        for (text, millis) in
            [("5", 5000), ("1.5s", 1500), ("500ms", 500), ("2M", 120_000), ("1m 30s", 90_000)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["0", "-1s", "soon", "inf", "25h"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
