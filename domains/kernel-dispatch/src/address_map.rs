//! A map from addresses to small numbers, which every launch reads twice and takes no lock for.
//!
//! It is a hash table with linear probing, in which an address and its number share one atomic word.
//! So a reader sees an entry whole or not at all. Entries never move, so a reader cannot miss one that
//! is there throughout its search.

#[cfg(not(test))]
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[cfg(test)]
use loom::sync::atomic::AtomicU64;

/// A word has the number in these low bits, and the address above them. An address has 56 bits at most,
/// and its lowest three are zero.
const NUMBER_BITS: u32 = 11;
const ALIGNMENT_BITS: u32 = 3;
/// Numbers are below this.
pub(crate) const NUMBERS: usize = 1 << NUMBER_BITS;

/// A search ends here. Neither this nor the next word is an entry, since no address is 0.
const EMPTY: u64 = 0;
/// An entry was removed from here, and a search has to go on past it.
const REMOVED: u64 = 1;

/// Any thread may read it at any time. Its owner lets only one thread at a time change it.
pub(crate) struct AddressMap {
    /// Their count is a power of two.
    words: Box<[AtomicU64]>,
}

#[inline]
fn key_of(address: u64) -> u64 {
    address >> ALIGNMENT_BITS
}

impl AddressMap {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self { words: (0..capacity.next_power_of_two()).map(|_| AtomicU64::new(EMPTY)).collect() }
    }

    #[inline]
    pub(crate) fn get(&self, address: u64) -> Option<usize> {
        self.find(address).map(|(_, word)| word as usize % NUMBERS)
    }

    /// Adds an address that is not in the map. Returns false if the map is full.
    pub(crate) fn insert(&self, address: u64, number: usize) -> bool {
        let is_free = |at: &usize| matches!(self.words[*at].load(Relaxed), EMPTY | REMOVED);
        let Some(free) = self.probes(address).find(is_free) else { return false };
        self.words[free].store(key_of(address) << NUMBER_BITS | number as u64, Release);
        true
    }

    pub(crate) fn remove(&self, address: u64) {
        let Some((mut at, _)) = self.find(address) else { return };
        let mask = self.words.len() - 1;
        self.words[at].store(REMOVED, Relaxed);
        // No search needs the removed entries at the end of a run. Left there, they would fill the table.
        while self.words[at].load(Relaxed) == REMOVED
            && self.words[(at + 1) & mask].load(Relaxed) == EMPTY
        {
            self.words[at].store(EMPTY, Relaxed);
            at = at.wrapping_sub(1) & mask;
        }
    }

    /// The place and the word of an address's entry.
    #[inline]
    fn find(&self, address: u64) -> Option<(usize, u64)> {
        let key = Some(key_of(address)).filter(|key| *key != 0)?;
        self.probes(address)
            .map(|at| (at, self.words[at].load(Acquire)))
            .take_while(|(_, word)| *word != EMPTY)
            .find(|(_, word)| word >> NUMBER_BITS == key)
    }

    /// The places at which an address may be, in the order of the search.
    #[inline]
    fn probes(&self, address: u64) -> impl Iterator<Item = usize> + use<> {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let first = (key_of(address).wrapping_mul(GOLDEN_RATIO) >> 40) as usize;
        let length = self.words.len();
        (0..length).map(move |step| (first + step) & (length - 1))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use loom::sync::Arc;

    use super::*;

    /// Three addresses whose searches begin at the same place.
    fn colliding(map: &AddressMap) -> [u64; 3] {
        let first_probe = |address: u64| map.probes(address).next();
        let mut alike = (1..).map(|n| 64 * n).filter(|n| first_probe(*n) == first_probe(64));
        std::array::from_fn(|_| alike.next().unwrap())
    }

    #[test]
    fn loom_a_lasting_entry_is_found_while_its_neighbours_come_and_go() {
        loom::model(|| {
            let map = Arc::new(AddressMap::with_capacity(4));
            let [leaving, lasting, coming] = colliding(&map);
            assert!(map.insert(leaving, 1) && map.insert(lasting, 2));
            let for_writer = map.clone();
            let writer = loom::thread::spawn(move || {
                for_writer.remove(leaving);
                assert!(for_writer.insert(coming, 3));
                for_writer.remove(coming);
            });
            assert_eq!(map.get(lasting), Some(2));
            assert!(matches!(map.get(coming), None | Some(3)));
            writer.join().unwrap();
            assert_eq!([leaving, lasting, coming].map(|key| map.get(key)), [None, Some(2), None]);
        });
    }

    #[test]
    fn it_agrees_with_a_hash_map_and_leaves_no_trace_of_what_is_removed() {
        let mut one_thread = loom::model::Builder::new();
        one_thread.max_branches = 100_000;
        one_thread.check(|| {
            let map = AddressMap::with_capacity(16);
            let mut expected = HashMap::new();
            let mut random = fastrand::Rng::with_seed(1);
            for number in 0..500 {
                let address = 0x7fff_ffff_0000 + 4096 * random.u64(..10);
                assert_eq!(map.get(address), expected.get(&address).copied());
                if expected.remove(&address).is_some() {
                    map.remove(address);
                } else {
                    assert!(map.insert(address, number));
                    expected.insert(address, number);
                }
            }
            expected.keys().for_each(|address| map.remove(*address));
            assert!(map.words.iter().all(|word| word.load(Relaxed) == EMPTY));
            assert_eq!(map.get(0), None);
        });
    }
}
