//! The path patterns of the data files.
//!
//! A pattern fits the end of a path, or all of it if it starts with `/`. A `*` stands for any part of one
//! name, and a last `/**` for the folder and all below it. Hundreds are loaded at every start and some are
//! tried on every file, which rules out compiling them to regular expressions.

use std::collections::HashSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub(super) struct Pattern {
    names: Vec<String>,
    from_root: bool,
    and_below: bool,
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        let folder = text.strip_suffix("/**");
        let names = folder.unwrap_or(&text).split('/').filter(|name| !name.is_empty());
        Self {
            names: names.map(String::from).collect(),
            from_root: text.starts_with('/'),
            and_below: folder.is_some(),
        }
    }
}

impl Pattern {
    pub fn names(&self) -> &[String] {
        &self.names
    }

    fn fits(&self, path: &[&[u8]]) -> bool {
        let Some(spare) = path.len().checked_sub(self.names.len()) else { return false };
        let first = if self.and_below { 0 } else { spare };
        let last = if self.from_root { 0 } else { spare };
        (first..=last).any(|start| {
            self.names.iter().zip(&path[start..]).all(|(wanted, name)| name_fits(wanted.as_bytes(), name))
        })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct Patterns(pub Vec<Pattern>);

impl Patterns {
    pub fn fit(&self, path: impl AsRef<Path>) -> bool {
        let names = path.as_ref().as_os_str().as_bytes().split(|&byte| byte == b'/');
        let names: Vec<&[u8]> = names.filter(|name| !name.is_empty()).collect();
        self.0.iter().any(|pattern| pattern.fits(&names))
    }
}

fn name_fits(wanted: &[u8], name: &[u8]) -> bool {
    match wanted {
        [] => name.is_empty(),
        [b'*'] => true,
        [b'*', rest @ ..] => (0..name.len()).any(|skipped| name_fits(rest, &name[skipped..])),
        [byte, rest @ ..] => name.first() == Some(byte) && name_fits(rest, &name[1..]),
    }
}

/// Tells from a name alone whether one of many patterns might fit, which spares building most paths.
#[derive(Debug, Default)]
pub(super) struct NameFilter {
    exact: HashSet<Vec<u8>>,
    anywhere: Vec<Wild>,
    /// The folders of patterns such as `.ssh/*`.
    folders: Vec<String>,
}

/// What a name must start and end with.
#[derive(Debug)]
struct Wild(Vec<u8>, Vec<u8>);

impl Wild {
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
            let mut names = pattern.names.iter().rev();
            let Some(last) = names.next() else { continue };
            let Some(((start, _), (_, end))) = last.split_once('*').zip(last.rsplit_once('*')) else {
                filter.exact.insert(last.clone().into());
                continue;
            };
            match names.next().filter(|folder| !folder.contains('*')) {
                Some(folder) => filter.folders.push(folder.clone()),
                None => filter.anywhere.push(Wild(start.into(), end.into())),
            }
        }
        filter
    }

    /// Whether a folder of this name has patterns of its own, so that every name in it must be tried.
    pub fn watches(&self, folder: &[u8]) -> bool {
        self.folders.iter().any(|name| name.as_bytes() == folder)
    }

    pub fn passes(&self, name: &[u8]) -> bool {
        self.exact.contains(name) || self.anywhere.iter().any(|wild| wild.passes(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fits(pattern: &str, path: &str) -> bool {
        Patterns(vec![pattern.to_owned().into()]).fit(path)
    }

    #[test]
    fn patterns_match_by_whole_names() {
        assert!(fits(".aws/credentials", "/home/a/.aws/credentials"));
        assert!(!fits(".aws/credentials", "/home/a/x.aws/credentials"));
        assert!(!fits(".aws/credentials", "/home/a/.aws/credentials/more"));
        assert!(fits("/home/*", "/home/a") && !fits("/home/*", "/home/a/b") && !fits("/home/*", "/x/home/a"));
        assert!(fits("/etc/**", "/etc") && fits("/etc/**", "/etc/a/b") && !fits("/etc/**", "/a/etc"));
        assert!(fits("lib/python*/**", "/usr/lib/python3.12/test/key.pem"));
        assert!(fits("*service*account*.json", "/my-service_account.json") && !fits("*.pem", "/a.pem.txt"));
    }

    #[test]
    fn the_sieve_keeps_what_a_pattern_could_fit() {
        let patterns = ["*.pem", ".env.*", ".aws/credentials", ".ssh/*"].map(|text| text.to_owned().into());
        let filter = NameFilter::new(&patterns);
        assert!(filter.passes(b"a.pem") && filter.passes(b".env.local") && filter.passes(b"credentials"));
        assert!(!filter.passes(b"main.c") && !filter.passes(b"em"));
        assert!(filter.watches(b".ssh") && !filter.watches(b".aws"));
    }
}
