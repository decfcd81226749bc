//! Tells from a file's name alone whether any of many patterns might match its path.
//!
//! The walk asks this of every file, and builds the path only for the few names that pass.

use std::collections::HashSet;

use sandprobe_core::glob::Pattern;

#[derive(Debug, Default)]
pub(super) struct NameFilter {
    exact: HashSet<Vec<u8>>,
    anywhere: Vec<Ends>,
    /// The folders of patterns such as `.ssh/*`.
    folders: Vec<String>,
}

/// What a name must start and end with.
#[derive(Debug)]
struct Ends(Vec<u8>, Vec<u8>);

impl Ends {
    fn passes(&self, name: &[u8]) -> bool {
        // Byte by byte, as the first nearly always differs.
        let agree = |(a, b): (&u8, &u8)| a == b;
        name.len() >= self.0.len() + self.1.len()
            && self.0.iter().zip(name).all(agree)
            && self.1.iter().rev().zip(name.iter().rev()).all(agree)
    }
}

impl NameFilter {
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> Self {
        let mut filter = Self::default();
        for pattern in patterns {
            match pattern.names() {
                [] => {}
                [.., last] if last.is_literal() => {
                    filter.exact.insert(last.as_str().into());
                }
                [.., folder, _] if folder.is_literal() => filter.folders.push(folder.as_str().into()),
                [.., last] => {
                    let (start, end) = last.literal_ends();
                    filter.anywhere.push(Ends(start.into(), end.into()));
                }
            }
        }
        filter
    }

    /// Whether a folder of this name has patterns of its own, so that every name in it must be tried.
    pub fn watches(&self, folder: &[u8]) -> bool {
        self.folders.iter().any(|name| name.as_bytes() == folder)
    }

    pub fn passes(&self, name: &[u8]) -> bool {
        self.exact.contains(name) || self.anywhere.iter().any(|ends| ends.passes(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_that_a_pattern_could_match_passes() {
        let patterns = ["*.pem", ".env.*", ".aws/credentials", ".ssh/*", "key[0-9].{a,b}"];
        let filter = NameFilter::new(&patterns.map(|text| Pattern::try_from(text.to_owned()).unwrap()));
        assert!(
            ["a.pem", ".env.local", "credentials", "key1.b"]
                .iter()
                .all(|name| filter.passes(name.as_bytes()))
        );
        assert!(!filter.passes(b"main.c") && !filter.passes(b"em"));
        assert!(filter.watches(b".ssh") && !filter.watches(b".aws"));
    }
}
