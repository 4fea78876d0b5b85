//! The ids of the streams that a thread has named lately. With these, a program that goes round a few
//! streams never looks into the map that all threads share.

use std::cell::Cell;

/// Frameworks use a stream each for computing, copying and communicating, on one or two devices.
const CAPACITY: usize = 8;

#[derive(Default)]
pub(crate) struct RecentStreams {
    /// The domain's generation of streams, to which all the entries belong.
    generation: Cell<u64>,
    /// The streams' addresses, or 0.
    addresses: [Cell<u64>; CAPACITY],
    ids: [Cell<u64>; CAPACITY],
    /// The entry that is replaced next.
    oldest: Cell<usize>,
}

impl RecentStreams {
    #[inline(always)]
    pub(crate) fn get(&self, address: u64, generation: u64) -> Option<u64> {
        let place = self.addresses.iter().position(|known| known.get() == address)?;
        (self.generation.get() == generation).then(|| self.ids[place].get())
    }

    pub(crate) fn insert(&self, address: u64, generation: u64, id: u64) {
        if self.generation.replace(generation) != generation {
            self.clear();
        }
        let place = self.oldest.get();
        self.oldest.set((place + 1) % CAPACITY);
        self.ids[place].set(id);
        self.addresses[place].set(address);
    }

    pub(crate) fn clear(&self) {
        for address in &self.addresses {
            address.set(0);
        }
        self.oldest.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_latest_streams_of_one_generation() {
        let streams = RecentStreams::default();
        for address in 1..=CAPACITY as u64 + 1 {
            streams.insert(address, 1, 10 * address);
        }
        assert_eq!([1, 2, 9].map(|address| streams.get(address, 1)), [None, Some(20), Some(90)]);
        assert_eq!(streams.get(2, 2), None);
        streams.insert(3, 2, 31);
        assert_eq!([2, 3].map(|address| streams.get(address, 2)), [None, Some(31)]);
    }
}
