//! Which TCP ports to sweep.

use serde::{Deserialize, Serialize};

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ports {
    /// All on loopback and where there is evidence that an address is the host, else the common ones.
    #[default]
    ByEvidence,
    All,
    Common,
    List(BTreeSet<u16>),
}

impl FromStr for Ports {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "all" => return Ok(Self::All),
            "common" => return Ok(Self::Common),
            _ => {}
        }
        let port = |word: &str| match word.trim().parse::<u16>() {
            Ok(port) if port > 0 => Ok(port),
            _ => Err(format!(
                "`{}` is not a port from 1 to 65535; give all, common, or a list such as 22,8000-8100",
                word.trim().escape_debug()
            )),
        };
        let mut ports = BTreeSet::new();
        for item in text.split(',') {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let range = port(first)?..=port(last)?;
            if range.is_empty() {
                return Err(format!("the range `{}` runs backwards", item.trim()));
            }
            ports.extend(range);
        }
        Ok(Self::List(ports))
    }
}

/// As `--ports` takes it, with runs folded into ranges. The default has no spelling.
impl fmt::Display for Ports {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports: Vec<u16> = match self {
            Self::ByEvidence => return Ok(()),
            Self::All => return out.write_str("all"),
            Self::Common => return out.write_str("common"),
            Self::List(ports) => ports.iter().copied().collect(),
        };
        let runs = ports.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        out.write_str(&runs.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_back_as_it_was_written() {
        assert_eq!("81, 22,80,65534-65535".parse::<Ports>().unwrap().to_string(), "22,80-81,65534-65535");
    }

    #[test]
    fn a_bad_list_names_its_fault() {
        for (text, fault) in
            [("0", "`0`"), ("70000", "`70000`"), ("9-1", "backwards"), ("22,,80", "``"), ("ssh", "`ssh`")]
        {
            assert!(text.parse::<Ports>().unwrap_err().contains(fault), "{text}");
        }
    }
}
