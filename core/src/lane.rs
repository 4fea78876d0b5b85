//! A lane: one thread's ring of finished records, and what that thread has open.
//!
//! The sink's lanes are files, so this layout is part of the trace format. All is 64-bit words.
//!
//! ```text
//! 0         the sink's own: magic, version, stream
//! 4, 5      the size of the open ranges' area, and of the ring
//! 6         the id of the thread that has the lane, or 0 while it waits for another
//! 8         published: the ring's head << 16 | open ranges << 6 | open calls
//! 16        the ring's tail
//! 32..48    by domain, events seen
//! 48..64    by domain, events begun here less events ended here, of those that change threads
//! 64..316   open calls, a record of four words each
//! 512..     open ranges, as records end to end; then the ring
//! ```
//!
//! In place of its end, an open record has 1 if it is to be stored and 0 if only plugins want it.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use rocscope_plugin::abi::{HEADER_WORDS, MAX_DOMAINS};
use rocscope_plugin::{Record, RecordIter};

use crate::os;
use crate::ring::{self, Memory, Producer};

/// Index of the size of the open ranges' area.
pub const RANGE_AREA_WORDS: usize = 4;
/// Index of the size of the ring.
pub const RING_WORDS: usize = 5;
/// Index of the id of the thread that has the lane.
pub const OWNER: usize = 6;
/// Index of the published word.
pub const PUBLISHED: usize = 8;
/// Index of the ring's tail, on a cache line of its own.
pub const TAIL: usize = 16;
/// Index of the first domain's count of events seen.
pub const SEEN: usize = 32;
/// Index of the first domain's count of events in flight.
pub(crate) const IN_FLIGHT: usize = SEEN + MAX_DOMAINS;
/// Index of the first open call.
pub const OPEN_CALLS: usize = IN_FLIGHT + MAX_DOMAINS;
/// Words before the open ranges.
pub const LANE_HEADER_WORDS: usize = 512;

const CALL_BITS: u32 = 6;
pub(crate) const MAX_OPEN_CALLS: u16 = (1 << CALL_BITS) - 1;
pub(crate) const MAX_OPEN_RANGES: usize = (u16::MAX >> CALL_BITS) as usize;
/// What one more open range adds to the tag. One more open call adds 1.
pub(crate) const ONE_RANGE: u16 = 1 << CALL_BITS;

/// Far enough for a cache line to arrive from another core before the ring gets there.
const WORDS_AHEAD: usize = 64;

/// How long a lossless producer waits for a consumer that takes nothing. The program comes first.
const PATIENCE: Duration = Duration::from_secs(10);

/// The sizes of a lane's parts, in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Room for open ranges.
    pub range_words: usize,
    /// The ring: a power of two, or 0 for none.
    pub ring_words: usize,
}

impl Layout {
    /// A thread's lane to the sink. Smaller segments wake the writer often enough to be felt.
    pub const THREAD: Self = Self { range_words: 192 * 1024 / 8, ring_words: 1024 * 1024 / 8 };

    /// A lane with only a ring.
    pub const fn ring(bytes: usize) -> Self {
        Self { range_words: 0, ring_words: bytes / 8 }
    }

    /// The index of the ring's first word.
    pub const fn ring_start(self) -> usize {
        LANE_HEADER_WORDS + self.range_words
    }

    /// The whole lane's size.
    pub const fn bytes(self) -> usize {
        8 * (self.ring_start() + self.ring_words)
    }
}

/// A lane's memory.
#[derive(Clone, Copy)]
pub struct Lane {
    header: &'static [AtomicU64; LANE_HEADER_WORDS],
    ranges: *mut u64,
    ring: *mut u64,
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
    /// `memory` is `layout.bytes()` of zeroed, aligned memory that nothing else uses or ever unmaps.
    pub unsafe fn new(memory: *mut u64, layout: Layout) -> Self {
        // SAFETY: all three parts lie within the memory that the caller vouches for.
        let lane = unsafe {
            let (ranges, ring) = (memory.add(LANE_HEADER_WORDS), memory.add(layout.ring_start()));
            Self { header: &*memory.cast(), ranges, ring, layout }
        };
        lane.header[RANGE_AREA_WORDS].store(layout.range_words as u64, Relaxed);
        lane.header[RING_WORDS].store(layout.ring_words as u64, Relaxed);
        lane
    }

    pub(crate) fn in_memory(layout: Layout) -> io::Result<Self> {
        // SAFETY: the pages are new, zeroed and never freed.
        os::leak_pages(layout.bytes()).map(|memory| unsafe { Self::new(memory, layout) })
    }

    /// The words before the open ranges.
    pub fn header(&self) -> &'static [AtomicU64; LANE_HEADER_WORDS] {
        self.header
    }

    /// Adds to one of a domain's counts. Only the lane's thread does, so it needs no atomic add.
    #[inline]
    pub(crate) fn count(&self, counts: usize, domain: u8, change: i64) {
        let count = &self.header[counts + usize::from(domain) % MAX_DOMAINS];
        count.store(count.load(Relaxed).wrapping_add_signed(change), Relaxed);
    }

    #[inline(always)]
    fn open_call_words(&self, depth: u16) -> &[AtomicU64] {
        let slot = OPEN_CALLS + usize::from(depth & MAX_OPEN_CALLS) * HEADER_WORDS;
        &self.header[slot..][..HEADER_WORDS]
    }

    #[inline]
    pub(crate) fn set_open_call(&self, depth: u16, record: [u64; HEADER_WORDS]) {
        for (word, value) in self.open_call_words(depth).iter().zip(record) {
            word.store(value, Relaxed);
        }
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

    /// Lends out the open ranges' area.
    ///
    /// # Safety
    /// The caller is the lane's thread, and `body` does not come back here.
    #[inline]
    pub(crate) unsafe fn with_ranges<R>(&self, body: impl FnOnce(&mut [u64]) -> R) -> R {
        // SAFETY: the area is the lane's, and the caller vouches that no one else writes to it.
        body(unsafe { std::slice::from_raw_parts_mut(self.ranges, self.layout.range_words) })
    }

    /// A copy of the header and the open ranges. Taken from another thread, it may catch an entry
    /// as it changes, so it is to be read as warily as a file.
    pub fn snapshot(&self) -> Vec<u64> {
        // From the back, so that the counts are no newer than the published word.
        let mut words: Vec<u64> = self.header.iter().rev().map(|word| word.load(Acquire)).collect();
        words.reverse();
        // SAFETY: the index is within the area. A volatile read of a word gives some value of it.
        let mut area =
            (0..self.layout.range_words).map(|at| unsafe { self.ranges.add(at).read_volatile() });
        while open_records(&words).count() < open_count(words[PUBLISHED]) && area.len() > 0 {
            let more = words.len();
            words.extend(area.by_ref().take(more));
        }
        words
    }
}

impl Memory for Lane {
    #[inline]
    fn capacity(&self) -> u64 {
        self.layout.ring_words as u64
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
        os::prepare_to_write(self.ring.wrapping_add(index as usize + WORDS_AHEAD));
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

fn open_count(published: u64) -> usize {
    let tag = ring::unpack(published).1;
    usize::from(tag % ONE_RANGE + tag / ONE_RANGE)
}

/// The open ranges and then the open calls in a copy of a lane's first words, outermost first.
pub fn open_records(lane: &[u64]) -> impl Iterator<Item = Record<'_>> {
    let tag = ring::unpack(lane.get(PUBLISHED).copied().unwrap_or(0)).1;
    let part = |start: usize| RecordIter::new(lane.get(start..).unwrap_or_default());
    let ranges = part(LANE_HEADER_WORDS).take(usize::from(tag / ONE_RANGE));
    ranges.chain(part(OPEN_CALLS).take(usize::from(tag % ONE_RANGE)))
}

/// How many of the words in a copy of a lane's header and open ranges are in use.
pub fn used_words(lane: &[u64]) -> usize {
    let ranges = lane.get(PUBLISHED).map_or(0, |published| ring::unpack(*published).1 / ONE_RANGE);
    let area = RecordIter::new(lane.get(LANE_HEADER_WORDS..).unwrap_or_default());
    LANE_HEADER_WORDS + area.take(ranges.into()).map(|range| range.words().len()).sum::<usize>()
}

/// The records in words taken from a ring, up to the unused rest of the segment.
pub fn ring_records(words: &[u64]) -> impl Iterator<Item = Record<'_>> {
    RecordIter::new(words).take_while(|record| record.words()[0] != 0)
}

/// Whoever empties a lane.
pub trait Drain {
    /// Tells it that a segment is ready.
    fn wake(&self);
    /// Whether a producer whose ring is full should wait for it.
    fn is_lossless(&self) -> bool;
}

/// A lane's writing end, with the policy for a full ring.
pub(crate) struct LaneWriter {
    pub(crate) producer: Producer<Lane>,
    drain: &'static (dyn Drain + Sync),
    /// The wait for a segment has run out, and none has come free since.
    has_given_up: bool,
}

impl LaneWriter {
    /// # Safety
    /// The lane is new, and has no other writer.
    pub(crate) unsafe fn new(lane: Lane, drain: &'static (dyn Drain + Sync)) -> Self {
        // SAFETY: the caller's promise is the producer's.
        Self { producer: unsafe { Producer::new(lane) }, drain, has_given_up: false }
    }

    #[inline]
    pub(crate) fn lane(&self) -> &Lane {
        self.producer.memory()
    }

    /// Writes a record and publishes `tag`. If the record has to be dropped it still publishes the
    /// tag, and returns false.
    #[inline]
    pub(crate) fn push(&mut self, length: usize, tag: u16, write: impl FnOnce(&mut [u64])) -> bool {
        if !self.producer.has_room(length) {
            crate::guarded(|| self.make_room(length));
        }
        let is_written = self.producer.try_push(length, tag, write);
        if !is_written {
            self.producer.publish_tag(tag);
        }
        is_written
    }

    #[cold]
    fn make_room(&mut self, length: usize) {
        if length > self.producer.segment_words() {
            return;
        }
        let _errno = os::SavedErrno::new();
        self.producer.close_segment();
        self.drain.wake();
        let began = Instant::now();
        let mut nap = Duration::from_micros(20);
        while !self.producer.take_segment() {
            if self.has_given_up || !self.drain.is_lossless() || began.elapsed() > PATIENCE {
                self.has_given_up = true;
                return;
            }
            std::thread::sleep(nap);
            nap = (nap * 2).min(Duration::from_millis(2));
        }
        self.has_given_up = false;
    }
}
