//! A compact set of definitions' keys. Ids count up from 1, so most sets are a few runs.

use std::collections::BTreeMap;

use super::Key;

/// A set of keys, kept as runs of consecutive ids.
#[derive(Clone, Debug, Default)]
pub struct KeySet {
    /// Maps the first key of each run to the last id of that run.
    runs: BTreeMap<Key, u64>,
}

impl KeySet {
    /// Whether the set has this key.
    pub fn contains(&self, key: Key) -> bool {
        let (_, id) = key;
        self.run_up_to(key).is_some_and(|(_, last)| id <= last)
    }

    /// Adds a key, and returns whether it was new.
    pub fn insert(&mut self, key: Key) -> bool {
        let (operation, id) = key;
        let first = match self.run_up_to(key) {
            Some((_, last)) if id <= last => return false,
            Some((first, last)) if last + 1 == id => first,
            _ => id,
        };
        let next_run = id.checked_add(1).and_then(|next| self.runs.remove(&(operation, next)));
        self.runs.insert((operation, first), next_run.unwrap_or(id));
        true
    }

    /// Finds the last run of the key's operation that starts at or before the key. Returns the first
    /// and the last id of that run.
    fn run_up_to(&self, key: Key) -> Option<(u64, u64)> {
        let (operation, _) = key;
        let ((_, first), last) = self.runs.range((operation, 0)..=key).next_back()?;
        Some((*first, *last))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_answers_as_a_plain_set_does_and_ends_as_one_run_for_each_operation() {
        let (mut set, mut plain) = (KeySet::default(), BTreeSet::new());
        for step in 0..600_u64 {
            let key = ((step % 2) as u32, step / 2 * 37 % 101);
            assert_eq!(set.insert(key), plain.insert(key));
            assert!((0..103).all(|id| set.contains((1, id)) == plain.contains(&(1, id))));
        }
        assert_eq!(set.runs.len(), 2);
        assert!(set.insert((0, u64::MAX)) && !set.insert((0, u64::MAX)));
    }
}
