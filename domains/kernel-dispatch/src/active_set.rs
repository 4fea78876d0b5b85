//! Which queues have work. A wait and our own thread go through these alone, so that an idle queue
//! costs nothing.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub(crate) const MAX_QUEUES: usize = 1024;

/// A bit for each queue's number. A queue's bit changes only under the lock of its launching side.
#[derive(Default)]
pub(crate) struct ActiveSet([AtomicU64; MAX_QUEUES / 64]);

impl ActiveSet {
    pub(crate) fn insert(&self, number: usize) {
        self.0[number / 64].fetch_or(1 << (number % 64), Relaxed);
    }

    /// Whoever then finds the queue absent also finds its records written.
    pub(crate) fn remove(&self, number: usize) {
        self.0[number / 64].fetch_and(!(1 << (number % 64)), Release);
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(index, word)| {
            let mut bits = word.load(Acquire);
            std::iter::from_fn(move || {
                let lowest = bits.trailing_zeros() as usize;
                bits &= bits.checked_sub(1)?;
                Some(64 * index + lowest)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_lists_its_members_in_order() {
        let set = ActiveSet::default();
        [1023, 0, 64, 63, 5].into_iter().for_each(|number| set.insert(number));
        set.remove(5);
        assert_eq!(Vec::from_iter(set.iter()), [0, 63, 64, 1023]);
    }
}
