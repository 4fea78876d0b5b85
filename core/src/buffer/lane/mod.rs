//! A lane: one thread's ring of finished records, and the calls and ranges that the thread has open.
//!
//! The sink's lanes are files, so this layout is part of the trace format. The unit is a 64-bit word.
//!
//! ```text
//! 0..4      the sink's own: magic, version, kind of log
//! 4, 5      the size of the first area for open ranges, and of the first ring
//! 6         the id of the thread that has the lane, or 0 while the lane waits for a new thread
//! 7         0, or a later area for open ranges: its start << 32 | its size
//! 8         published: the head << 16 | open ranges << 6 | open calls
//! 9, 10     0, or a later ring: its first position << 16 | its start / 512 << 5 | log2 of its size
//! 11        0, or the stack of a call that is inside no other << 32 | the lower half of that call's id
//! 16        the tail
//! 32..48    for domains 0 to 15, the events seen
//! 48..64    for those, the asynchronous work begun on this thread less that ended on it
//! 64..316   open calls, as records of four words
//! 320..352  the same two lists of counts for domains 16 to 31
//! 512..     open ranges, as records end to end; then the first ring; then the later parts
//! ```
//!
//! In place of its end, an open record has 1 if it is to be stored, and 0 otherwise.

mod header;
mod layout;
mod open;
mod top_call;
mod writer;

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocscope_plugin::{Record, RecordIter};

pub(crate) use self::header::{Count, MAX_OPEN_CALLS, MAX_OPEN_RANGES};
use self::header::{FIRST_RANGE_WORDS, FIRST_RING_WORDS, LATER_RANGES, LATER_RINGS};
pub use self::header::{LANE_HEADER_WORDS, OWNER, PUBLISHED, TAIL};
pub use self::layout::{Layout, ring_at};
pub(crate) use self::open::{OpenHeader, is_stored};
pub use self::open::{View, copy_state, open_records};
pub use self::top_call::with_shown_stack;
pub use self::writer::{Backing, Drain, Need};
pub(crate) use self::writer::{CallDepth, LaneWriter, SHORT_RANGE_TEXT_BYTES};
use super::ring::{self, Memory, Ring};
use crate::os;

/// This is far enough ahead for a cache line to arrive from another core before it is written.
const PREFETCH_WORDS: usize = 64;

/// A handle to a lane's memory. The producer and the consumer have one each, because they may be in
/// different rings.
#[derive(Clone, Copy)]
pub struct Lane {
    header: &'static [AtomicU64; LANE_HEADER_WORDS],
    /// Only the producer's handle follows the open ranges when they move.
    ranges: &'static [AtomicU64],
    ring: *mut u64,
    capacity: u64,
    memory: *mut u64,
    layout: Layout,
}

// SAFETY: the memory is never unmapped, and the ring's protocol says who may touch which part.
unsafe impl Send for Lane {}
// SAFETY: a shared handle reaches only atomics, except through `with_words`, which is unsafe.
unsafe impl Sync for Lane {}

impl Lane {
    /// Creates a lane in the given memory.
    ///
    /// # Safety
    /// `memory` is `layout.most_bytes()` of zeroed, aligned addresses that nothing else uses or ever
    /// unmaps. The first `layout.first_bytes()` are writable. So is the rest, unless the lane's writer
    /// is given a [`Backing`] to extend.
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

    fn in_memory(layout: Layout) -> io::Result<Self> {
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

    /// [Copies](copy_state) the header and the open ranges. Any thread may call this.
    pub fn snapshot(&self) -> Vec<u64> {
        // Reading memory cannot fail.
        copy_state(self).unwrap_or_default()
    }

    #[inline(always)]
    pub(crate) fn count(&self, count: Count, domain: u8) -> &AtomicU64 {
        &self.header[count.index(domain)]
    }

    /// # Safety
    /// These words are a new, writable part of the lane, and this is the producer's handle.
    unsafe fn move_ranges(&mut self, start: usize, words: usize) {
        // SAFETY: the words lie in the lane, and nothing else uses them.
        let area = unsafe { atomic_words(self.memory, start, words) };
        for (new, old) in area.iter().zip(self.ranges) {
            new.store(old.load(Relaxed), Relaxed);
        }
        self.ranges = area;
        self.header[LATER_RANGES].store(layout::pack_range_area(start, words), Release);
    }

    /// Enters the next ring in the header, which has a word for each size after the first.
    fn add_ring(&self, ring: Ring) {
        let mut words = LATER_RINGS.into_iter().map(|index| &self.header[index]);
        if let Some(word) = words.find(|word| word.load(Relaxed) == 0) {
            word.store(layout::pack_ring(ring), Release);
        }
    }
}

/// # Safety
/// These words of `memory` are never unmapped, and are only ever written atomically.
unsafe fn atomic_words(memory: *mut u64, start: usize, count: usize) -> &'static [AtomicU64] {
    // SAFETY: `AtomicU64` has the layout of `u64`, and the words outlive every user.
    unsafe { std::slice::from_raw_parts(memory.add(start).cast(), count) }
}

impl View for Lane {
    /// Reads only from the header and the areas for ranges, because a ring's words are not atomic.
    fn read(&self, start: usize, count: usize) -> io::Result<Vec<u64>> {
        let first_area = 0..LANE_HEADER_WORDS + self.layout.first_range_words();
        let last_area = layout::range_area(|index| self.header[index].load(Acquire));
        let areas = [first_area, last_area];
        if !areas.iter().any(|area| area.start <= start && start + count <= area.end) {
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

    /// The consumer's core has read these cache lines, so a store would stall to get them back.
    #[inline(always)]
    fn prefetch_ahead_of(&self, index: u64) {
        os::prefetch_for_write(self.ring.wrapping_add(index as usize + PREFETCH_WORDS));
    }

    #[inline(always)]
    unsafe fn with_words<R>(
        &self,
        index: u64,
        length: usize,
        body: impl FnOnce(&mut [u64]) -> R,
    ) -> R {
        // SAFETY: the caller guarantees that the words are in the ring, and that nobody else uses them.
        body(unsafe { std::slice::from_raw_parts_mut(self.ring.add(index as usize), length) })
    }
}

/// Turns a [copy](copy_state) of a lane into the file of a lane whose records are all in the log.
pub fn emptied(mut copy: Vec<u64>) -> Vec<u64> {
    let (head, _) = ring::unpack(copy[PUBLISHED]);
    copy[TAIL] = head;
    copy[FIRST_RANGE_WORDS] = (copy.len() - LANE_HEADER_WORDS) as u64;
    copy[LATER_RANGES] = 0;
    copy
}

/// The records in some words of a ring. They end at a zero word, which marks a segment's unused rest.
pub fn ring_records(words: &[u64]) -> impl Iterator<Item = Record<'_>> {
    RecordIter::new(words).take_while(|record| record.words().first() != Some(&0))
}
