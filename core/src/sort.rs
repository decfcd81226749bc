//! Stable sorting with one copy of the algorithm.
//!
//! The standard library compiles about 5 KB of code for each call of `sort_by` or `sort_by_key`. Here it only
//! ever sorts positions.

use std::cmp::Ordering;

/// As the slice's `sort_by` and `sort_by_key`: equal items keep their order.
pub trait StableSort<T> {
    fn stable_sort_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn stable_sort_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.stable_sort_by(|a, b| key(a).cmp(&key(b)));
    }

    fn stable_sort(&mut self)
    where
        T: Ord,
    {
        self.stable_sort_by(T::cmp);
    }
}

impl<T> StableSort<T> for [T] {
    fn stable_sort_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        if let Some(sources) = sorted_positions(self.len(), &|a, b| compare(&self[a], &self[b])) {
            permute(sources, &mut |a, b| self.swap(a, b));
        }
    }
}

/// `collect` into a `BTreeMap` sorts first, with another copy of the algorithm for each call. So does `collect` into
/// a `BTreeSet`, for each type of item.
pub trait CollectByInsert: Iterator + Sized {
    fn collect_by_insert<C: Default + Extend<Self::Item>>(self) -> C {
        let mut collection = C::default();
        collection.extend(self);
        collection
    }
}

impl<I: Iterator> CollectByInsert for I {}

/// `None` if the items are in order already, as long lists of ports usually are.
#[allow(clippy::disallowed_methods)] // This is the one copy.
fn sorted_positions(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Option<Vec<usize>> {
    if (1..count).all(|next| compare(next - 1, next).is_le()) {
        return None;
    }
    let mut positions = Vec::from_iter(0..count);
    positions.sort_by(|a, b| compare(*a, *b));
    Some(positions)
}

/// Moves the item at `sources[place]` to each `place`, one cycle at a time.
fn permute(mut sources: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..sources.len() {
        let mut place = start;
        loop {
            let source = std::mem::replace(&mut sources[place], place);
            if source == start {
                break;
            }
            swap(place, source);
            place = source;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

        #[test]
        #[allow(clippy::disallowed_methods)] // The standard sort is the reference.
        fn it_sorts_as_the_standard_library_does(keys in prop::collection::vec(0..8u8, 0..100)) {
            let mut ours = Vec::from_iter(keys.into_iter().enumerate());
            let mut expected = ours.clone();
            ours.stable_sort_by_key(|(_, key)| *key);
            expected.sort_by_key(|(_, key)| *key);
            prop_assert_eq!(ours, expected);
        }
    }
}
