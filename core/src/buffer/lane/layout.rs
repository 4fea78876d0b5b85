//! The sizes of a lane's parts, and where each part lies.
//!
//! Most threads record little, so a lane starts small. When a part proves too small, the lane gains
//! a larger one at its end, and a word of the header says where that is. No part ever moves or
//! shrinks, so readers of the lane need not be stopped or told.

use std::ops::Range;

use super::header::{
    FIRST_RANGE_WORDS, FIRST_RING_WORDS, LANE_HEADER_WORDS, LATER_RANGES, LATER_RINGS,
};
use crate::buffer::ring::Ring;

/// Every part is a whole number of pages.
const PAGE_WORDS: usize = 512;
/// The first area for open ranges holds about 50 short ones.
const SMALL_RANGE_WORDS: usize = PAGE_WORDS;
/// The sizes of the rings that come before the full one: 32 KiB and 128 KiB.
const SMALL_RING_WORDS: [usize; LATER_RINGS.len()] = [4 * 1024, 16 * 1024];

const RING_SIZE_BITS: u32 = 5;
const RING_PLACE_BITS: u32 = 16;
/// A ring's start has to fit its bits in the header, and no more than two small rings lie before it.
const _: () = {
    let ranges = SMALL_RANGE_WORDS + Layout::THREAD.range_words;
    let last_start = LANE_HEADER_WORDS + ranges + SMALL_RING_WORDS[0] + SMALL_RING_WORDS[1];
    assert!(last_start / PAGE_WORDS < 1 << (RING_PLACE_BITS - RING_SIZE_BITS));
};

/// The sizes that a lane's parts may grow to, in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The size of the area for open ranges.
    pub range_words: usize,
    /// The size of the ring. It is a power of two of at least a page, or 0 for no ring.
    pub ring_words: usize,
}

impl Layout {
    /// A thread's lane to the sink. With smaller segments, waking the writer would add to a call's cost.
    pub const THREAD: Self = Self { range_words: 192 * 1024 / 8, ring_words: 1024 * 1024 / 8 };

    /// A lane with only a ring.
    pub const fn ring(bytes: usize) -> Self {
        Self { range_words: 0, ring_words: bytes / 8 }
    }

    /// The size of a new lane.
    pub fn first_bytes(self) -> usize {
        8 * (LANE_HEADER_WORDS + self.first_range_words() + self.first_ring_words())
    }

    /// The size of a lane that has grown in every way. Its addresses are reserved from the start.
    pub fn most_bytes(self) -> usize {
        let ranges: usize = self.range_sizes().sum();
        let rings: usize = self.ring_sizes().sum();
        8 * (LANE_HEADER_WORDS + ranges + rings)
    }

    pub(super) fn first_range_words(self) -> usize {
        self.range_words.min(SMALL_RANGE_WORDS)
    }

    pub(super) fn first_ring_words(self) -> usize {
        self.ring_words.min(SMALL_RING_WORDS[0])
    }

    /// The sizes that the rings may have, smallest first.
    pub(super) fn ring_sizes(self) -> impl Iterator<Item = usize> {
        let small = SMALL_RING_WORDS.into_iter().filter(move |words| *words < self.ring_words);
        small.chain([self.ring_words])
    }

    fn range_sizes(self) -> impl Iterator<Item = usize> {
        let small = (SMALL_RANGE_WORDS < self.range_words).then_some(SMALL_RANGE_WORDS);
        small.into_iter().chain([self.range_words])
    }
}

/// The ring that holds a position. `header` reads a word of the lane's header.
pub fn ring_at(header: impl Fn(usize) -> u64, position: u64) -> Ring {
    let later = LATER_RINGS.into_iter().rev().filter_map(|index| unpack_ring(header(index)));
    let mut begun = later.filter(|ring| ring.first_position <= position);
    begun.next().unwrap_or_else(|| Ring {
        first_position: 0,
        start: header(FIRST_RANGE_WORDS).saturating_add(LANE_HEADER_WORDS as u64),
        capacity: header(FIRST_RING_WORDS),
    })
}

/// A later ring is described by a single word, so that no reader can see half of it.
pub(super) fn pack_ring(ring: Ring) -> u64 {
    let page = ring.start / PAGE_WORDS as u64;
    ring.first_position << RING_PLACE_BITS
        | page << RING_SIZE_BITS
        | u64::from(ring.capacity.ilog2())
}

fn unpack_ring(word: u64) -> Option<Ring> {
    let place = word % (1 << RING_PLACE_BITS);
    (word != 0).then(|| Ring {
        first_position: word >> RING_PLACE_BITS,
        start: (place >> RING_SIZE_BITS) * PAGE_WORDS as u64,
        capacity: 1 << (place % (1 << RING_SIZE_BITS)),
    })
}

/// The indices of the area that holds the open ranges.
pub(super) fn range_area(header: impl Fn(usize) -> u64) -> Range<usize> {
    let (start, size) = match header(LATER_RANGES) {
        0 => (LANE_HEADER_WORDS, header(FIRST_RANGE_WORDS) as usize),
        word => ((word >> 32) as usize, word as u32 as usize),
    };
    start..start.saturating_add(size)
}

pub(super) fn pack_range_area(start: usize, words: usize) -> u64 {
    (start as u64) << 32 | words as u64
}
