//! A set of ports, kept as ranges, since one set may hold all 65,535.

use std::fmt;
use std::ops::RangeInclusive;

use crate::StableSort;
use serde::{Deserialize, Serialize};

/// In order. No two overlap or touch. As text, it reads "22,80-81".
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PortRanges(Vec<RangeInclusive<u16>>);

impl PortRanges {
    pub fn new(ranges: impl IntoIterator<Item = RangeInclusive<u16>>) -> Self {
        Self::merged(Vec::from_iter(ranges))
    }

    fn merged(mut ranges: Vec<RangeInclusive<u16>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.stable_sort_by_key(|range| *range.start());
        ranges.dedup_by(|next, kept| {
            let touches = *next.start() <= kept.end().saturating_add(1);
            if touches {
                *kept = *kept.start()..=*kept.end().max(next.end());
            }
            touches
        });
        ranges.shrink_to_fit();
        Self(ranges)
    }

    pub fn all() -> Self {
        Self::new([1..=u16::MAX])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, port: u16) -> bool {
        let first_candidate = self.0.partition_point(|range| *range.end() < port);
        self.0.get(first_candidate).is_some_and(|range| range.contains(&port))
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::new(self.0.iter().chain(&other.0).cloned())
    }

    pub fn without(&self, other: &Self) -> Self {
        self.complement().union(other).complement()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.without(&other.complement())
    }

    fn complement(&self) -> Self {
        let starts = [Some(0)].into_iter().chain(self.0.iter().map(|range| range.end().checked_add(1)));
        let ends = self.0.iter().map(|range| range.start().checked_sub(1)).chain([Some(u16::MAX)]);
        Self(starts.zip(ends).filter_map(|(start, end)| Some(start?..=end?)).collect())
    }
}

impl FromIterator<u16> for PortRanges {
    fn from_iter<I: IntoIterator<Item = u16>>(ports: I) -> Self {
        Self::new(ports.into_iter().map(|port| port..=port))
    }
}

impl fmt::Display for PortRanges {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spelt = self.0.iter().map(|range| match (range.start(), range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        });
        out.write_str(&spelt.collect::<Vec<_>>().join(","))
    }
}

impl From<PortRanges> for String {
    fn from(ports: PortRanges) -> Self {
        ports.to_string()
    }
}

impl TryFrom<String> for PortRanges {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        let ranges: Option<Vec<_>> = text.split_terminator(',').map(range).collect();
        ranges.map(Self::new).ok_or("expected ports such as 22,8000-8100")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ports(text: &str) -> PortRanges {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn sets_combine_up_to_both_ends() {
        assert_eq!(ports("81,22,80,65534-65535").to_string(), "22,80-81,65534-65535");
        assert_eq!(ports("0-65535").without(&ports("0,22,65535")), ports("1-21,23-65534"));
        assert_eq!(ports("1-10,20-30").intersection(&ports("5-20")), ports("5-10,20"));
        assert!(ports("").is_empty() && ports("22").without(&PortRanges::all()).is_empty());
        assert!(PortRanges::try_from("ssh".to_owned()).is_err());
    }
}
