//! A lane: one thread's ring of finished records, and what that thread has open.
//!
//! The sink's lanes are files, so this layout is part of the trace format. All is 64-bit words.
//!
//! ```text
//! 0..4      the sink's own: magic, version, stream
//! 4, 5      the size of the first area for open ranges, and of the first ring
//! 6         the id of the thread that has the lane, or 0 while it waits for another
//! 7         0, or a later area for open ranges: its start << 32 | its size
//! 8         published: the head << 16 | open ranges << 6 | open calls
//! 9, 10     0, or a later ring: its first position << 16 | its start / 512 << 5 | log2 of its size
//! 16        the tail
//! 32..48    for domains 0 to 15, events seen
//! 48..64    for those, events begun here less events ended here, of those that change threads
//! 64..316   open calls, a record of four words each
//! 320..352  the same two lists of counts for domains 16 to 31
//! 512..     open ranges, as records end to end; then the first ring; then the later parts
//! ```
//!
//! In place of its end, an open record has 1 if it is to be stored and 0 if only plugins want it.

mod layout;
mod open;
mod writer;

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocscope_plugin::abi::{HEADER_WORDS, MAX_DOMAINS, text_words};
use rocscope_plugin::{Record, RecordIter};

pub use self::layout::{Layout, ring_at};
pub use self::open::{View, copy_state, open_records};
pub(crate) use self::writer::LaneWriter;
pub use self::writer::{Backing, Drain, Need};
use crate::buffer::ring::{self, Memory, Ring};
use crate::os;

const FIRST_RANGE_WORDS: usize = 4;
const FIRST_RING_WORDS: usize = 5;
const LATER_RANGES: usize = 7;
const LATER_RINGS: [usize; 2] = [9, 10];
/// Index of the id of the thread that has the lane.
pub const OWNER: usize = 6;
/// Index of the published word.
pub const PUBLISHED: usize = 8;
/// Index of the ring's tail, on a cache line of its own.
pub const TAIL: usize = 16;
/// Index of the first domain's count of events seen.
pub const SEEN: usize = 32;
/// Index of the first domain's count of events in flight.
pub(crate) const IN_FLIGHT: usize = SEEN + DOMAINS_PER_BANK;
/// Index of the first open call.
pub const OPEN_CALLS: usize = IN_FLIGHT + DOMAINS_PER_BANK;
/// The counts come in two banks, because format 1 had only the first.
const DOMAINS_PER_BANK: usize = 16;
/// Where each bank of counts begins.
const COUNT_BANKS: [usize; 2] = [SEEN, 320];
const _: () = assert!(MAX_DOMAINS <= COUNT_BANKS.len() * DOMAINS_PER_BANK);

/// The index of a domain's word among the counts of [`SEEN`] or [`IN_FLIGHT`].
#[inline(always)]
pub(crate) fn count_index(counts: usize, domain: u8) -> usize {
    let domain = usize::from(domain) % MAX_DOMAINS;
    COUNT_BANKS[domain / DOMAINS_PER_BANK] + counts - SEEN + domain % DOMAINS_PER_BANK
}

/// Words before the open ranges.
pub const LANE_HEADER_WORDS: usize = 512;

const CALL_BITS: u32 = 6;
pub(crate) const MAX_OPEN_CALLS: u16 = (1 << CALL_BITS) - 1;
pub(crate) const MAX_OPEN_RANGES: usize = (u16::MAX >> CALL_BITS) as usize;
/// What one more open range adds to the tag. One more open call adds 1.
pub(crate) const ONE_RANGE: u16 = 1 << CALL_BITS;

/// Far enough for a cache line to arrive from another core before the ring gets there.
const WORDS_AHEAD: usize = 64;

/// A lane's memory. The producer and the consumer have a copy each, which is at their own ring.
#[derive(Clone, Copy)]
pub struct Lane {
    header: &'static [AtomicU64; LANE_HEADER_WORDS],
    /// Only the producer's copy follows the open ranges when they move.
    ranges: &'static [AtomicU64],
    ring: *mut u64,
    capacity: u64,
    memory: *mut u64,
    layout: Layout,
}

// SAFETY: the memory is never unmapped, and the ring's protocol says who may touch which part.
unsafe impl Send for Lane {}
// SAFETY: as above.
unsafe impl Sync for Lane {}

impl Lane {
    /// Makes a lane of some memory.
    ///
    /// # Safety
    /// `memory` is `layout.most_bytes()` of zeroed, aligned addresses that nothing else uses or ever
    /// unmaps. The first `layout.first_bytes()` can be stored to, and so can the rest unless the
    /// lane's writer is given a [`Backing`] to ask.
    pub unsafe fn new(memory: *mut u64, layout: Layout) -> Self {
        let range_words = layout.first_range_words();
        let ring_words = layout.first_ring_words();
        // SAFETY: the header and the first two parts make up `first_bytes`.
        let lane = unsafe {
            Self {
                header: &*memory.cast(),
                ranges: atomic_words(memory, LANE_HEADER_WORDS, range_words),
                ring: memory.add(LANE_HEADER_WORDS + range_words),
                capacity: ring_words as u64,
                memory,
                layout,
            }
        };
        lane.header[FIRST_RANGE_WORDS].store(range_words as u64, Relaxed);
        lane.header[FIRST_RING_WORDS].store(ring_words as u64, Relaxed);
        lane
    }

    pub(crate) fn in_memory(layout: Layout) -> io::Result<Self> {
        let memory = os::leak_pages(layout.most_bytes())?;
        // The kernel would otherwise join the lanes of quiet threads into huge pages, and fill those.
        // SAFETY: the range is the new mapping, and the advice changes none of its contents.
        unsafe { libc::madvise(memory.cast(), layout.most_bytes(), libc::MADV_NOHUGEPAGE) };
        // SAFETY: the pages are new, zeroed and never freed.
        Ok(unsafe { Self::new(memory, layout) })
    }

    /// The words before the open ranges.
    pub fn header(&self) -> &'static [AtomicU64; LANE_HEADER_WORDS] {
        self.header
    }

    /// Adds to one of a domain's counts. Only the lane's thread does, so it needs no atomic add.
    #[inline]
    pub(crate) fn count(&self, counts: usize, domain: u8, change: i64) {
        let count = &self.header[count_index(counts, domain)];
        count.store(count.load(Relaxed).wrapping_add_signed(change), Relaxed);
    }

    #[inline(always)]
    fn open_call_words(&self, depth: u16) -> &[AtomicU64] {
        let slot = OPEN_CALLS + usize::from(depth & MAX_OPEN_CALLS) * HEADER_WORDS;
        &self.header[slot..][..HEADER_WORDS]
    }

    #[inline]
    pub(crate) fn set_open_call(&self, depth: u16, record: [u64; HEADER_WORDS]) {
        let words = self.open_call_words(depth);
        open::write_header(record, |index, value| words[index].store(value, Release));
    }

    /// The first word, the start and the id of an open call.
    #[inline(always)]
    pub(crate) fn open_call(&self, depth: u16) -> (u64, u64, u64) {
        let word = |index: usize| self.open_call_words(depth)[index].load(Relaxed);
        (word(0), word(1), word(3))
    }

    #[inline]
    pub(crate) fn is_open_call_stored(&self, depth: u16) -> bool {
        self.open_call_words(depth)[2].load(Relaxed) != 0
    }

    /// The code of the operation of the open call with this id, or 0.
    #[inline]
    pub(crate) fn open_operation(&self, tag: u16, id: u64) -> u32 {
        let mut calls = (0..tag & MAX_OPEN_CALLS).map(|depth| self.open_call(depth));
        calls.find(|call| call.2 == id).map_or(0, |(first, ..)| first as u32)
    }

    /// Writes an open range at this index of their area, and returns where it ends. `fixed` gives
    /// its header and its parent, and is called only if the range fits.
    #[inline(always)]
    pub(crate) fn set_open_range(
        &self,
        start: usize,
        text: &[u8],
        fixed: impl FnOnce() -> Option<[u64; HEADER_WORDS + 1]>,
    ) -> Option<usize> {
        let end = start + HEADER_WORDS + 1 + text_words(text.len());
        let (words, rest) =
            self.ranges.get(start..end)?.split_first_chunk::<{ HEADER_WORDS + 1 }>()?;
        let [header @ .., parent] = fixed()?;
        open::write_header(header, |index, value| words[index].store(value, Release));
        words[HEADER_WORDS].store(parent, Release);
        store_text(rest, text);
        Some(end)
    }

    /// Lends out the open ranges' area, to be read.
    ///
    /// # Safety
    /// The caller is the lane's thread, this is the producer's copy, and `body` opens no range.
    #[inline]
    pub(crate) unsafe fn with_ranges<R>(&self, body: impl FnOnce(&[u64]) -> R) -> R {
        // SAFETY: only the lane's thread stores to the area, and it does not while `body` runs.
        body(unsafe { std::slice::from_raw_parts(self.ranges.as_ptr().cast(), self.ranges.len()) })
    }

    /// A [copy](copy_state) of the header and the open ranges, which any thread may take.
    pub fn snapshot(&self) -> Vec<u64> {
        // Reading memory cannot fail.
        copy_state(self).unwrap_or_default()
    }

    /// # Safety
    /// These words are a new part of the lane that can be stored to, and this is the producer's copy.
    unsafe fn move_ranges(&mut self, start: usize, words: usize) {
        // SAFETY: the words lie in the lane, and nothing else uses them.
        let area = unsafe { atomic_words(self.memory, start, words) };
        for (new, old) in area.iter().zip(self.ranges) {
            new.store(old.load(Relaxed), Relaxed);
        }
        self.ranges = area;
        self.header[LATER_RANGES].store(layout::pack_range_area(start, words), Release);
    }

    /// Names the next ring in the header. There is a word for each size after the first.
    fn add_ring(&self, ring: Ring) {
        let mut words = LATER_RINGS.into_iter().map(|index| &self.header[index]);
        if let Some(word) = words.find(|word| word.load(Relaxed) == 0) {
            word.store(layout::pack_ring(ring), Release);
        }
    }
}

/// # Safety
/// These words of `memory` stay mapped for good, and are only ever stored to atomically.
unsafe fn atomic_words(memory: *mut u64, start: usize, count: usize) -> &'static [AtomicU64] {
    // SAFETY: `AtomicU64` has the layout of `u64`, and the words outlive every user.
    unsafe { std::slice::from_raw_parts(memory.add(start).cast(), count) }
}

/// Lays a text out as [`write_text`](rocscope_plugin::abi::write_text) does, by atomic stores. Each
/// word is put together in a register: loading it from a buffer would stall on the buffer's stores.
#[inline(always)]
fn store_text(words: &[AtomicU64], text: &[u8]) {
    let length = text.len() as u64;
    let Some((first_word, words)) = words.split_first() else { return };
    if let (Some((first, rest)), Some(last)) = (text.split_first_chunk(), text.last_chunk()) {
        first_word.store(length | u64::from(u32::from_le_bytes(*first)) << 32, Release);
        let (whole, left_over) = rest.as_chunks();
        for (word, bytes) in words.iter().zip(whole) {
            word.store(u64::from_le_bytes(*bytes), Release);
        }
        if let Some(word) = words.get(whole.len()) {
            word.store(u64::from_le_bytes(*last) >> (64 - 8 * left_over.len()), Release);
        }
    } else {
        let half = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes));
        let bytes = match text.first_chunk().zip(text.last_chunk()) {
            Some((first, last)) => half(first) | half(last) << (8 * (text.len() - 4)),
            None => text.iter().rev().fold(0, |bytes, byte| bytes << 8 | u64::from(*byte)),
        };
        first_word.store(length | bytes << 32, Release);
        if let Some(word) = words.first() {
            word.store(bytes >> 32, Release);
        }
    }
}

impl View for Lane {
    /// It gives only words of the header and of the areas for ranges, as a ring's are not atomic.
    fn read(&self, start: usize, count: usize) -> io::Result<Vec<u64>> {
        let first_area = (0, LANE_HEADER_WORDS + self.layout.first_range_words());
        let last_area = layout::range_area(|index| self.header[index].load(Acquire));
        let holds =
            |&(first, size): &(usize, usize)| first <= start && start + count <= first + size;
        if ![first_area, last_area].iter().any(holds) {
            return Ok(Vec::new());
        }
        // SAFETY: the words are in the header, or in an area for ranges that the header names.
        let words = unsafe { atomic_words(self.memory, start, count) };
        Ok(words.iter().map(|word| word.load(Acquire)).collect())
    }
}

impl Memory for Lane {
    #[inline]
    fn capacity(&self) -> u64 {
        self.capacity
    }

    fn ring_at(&self, position: u64) -> Ring {
        ring_at(|index| self.header[index].load(Acquire), position)
    }

    unsafe fn select(&mut self, ring: Ring) {
        // SAFETY: the ring is one of the lane's parts.
        self.ring = unsafe { self.memory.add(ring.start as usize) };
        self.capacity = ring.capacity;
    }

    fn published(&self) -> u64 {
        self.header[PUBLISHED].load(Acquire)
    }

    #[inline]
    fn set_published(&self, word: u64) {
        self.header[PUBLISHED].store(word, Release);
    }

    fn tail(&self) -> u64 {
        self.header[TAIL].load(Acquire)
    }

    fn set_tail(&self, position: u64) {
        self.header[TAIL].store(position, Release);
    }

    /// The consumer's core has read these lines, and a store would wait to get them back.
    #[inline(always)]
    fn prepare_ahead_of(&self, index: u64) {
        os::prefetch_for_write(self.ring.wrapping_add(index as usize + WORDS_AHEAD));
    }

    #[inline]
    unsafe fn with_words<R>(
        &self,
        index: u64,
        length: usize,
        body: impl FnOnce(&mut [u64]) -> R,
    ) -> R {
        // SAFETY: the caller vouches that the words are in the ring and are its alone.
        body(unsafe { std::slice::from_raw_parts_mut(self.ring.add(index as usize), length) })
    }
}

/// Turns a [copy](copy_state) of a lane into the file of a lane whose records are all in the log.
pub fn emptied(mut copy: Vec<u64>) -> Vec<u64> {
    copy[TAIL] = ring::unpack(copy[PUBLISHED]).0;
    copy[FIRST_RANGE_WORDS] = (copy.len() - LANE_HEADER_WORDS) as u64;
    copy[LATER_RANGES] = 0;
    copy
}

/// The records in words taken from a ring, up to the unused rest of the segment.
pub fn ring_records(words: &[u64]) -> impl Iterator<Item = Record<'_>> {
    RecordIter::new(words).take_while(|record| record.words()[0] != 0)
}
