//! The writing end of a lane: opening and closing calls and ranges, and making room for records.
//!
//! A small ring does not wake its consumer, which visits it now and then anyway. A thread that fills
//! its ring between two visits is a busy one, and moves on to a larger ring. Only a ring that cannot
//! grow wakes the consumer for each segment, and makes its thread wait or drop records.

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use rocscope_plugin::abi::{FIELDS_SHIFT, HAS_TEXT, HEADER_WORDS, text_words};
use rocscope_plugin::{Operation, RecordIter};

use super::Lane;
use super::header::{Count, MAX_OPEN_CALLS, ONE_CALL, ONE_RANGE, OPEN_CALLS, calls_in, ranges_in};
use super::layout::Layout;
use super::open::OpenHeader;
use crate::buffer::record::{CorrelationId, Header, RecordBuilder};
use crate::buffer::ring::{Memory, Producer, Ring, SEGMENTS};
use crate::clock::Ticks;
use crate::guard::{guarded, guarded_cold};
use crate::os;

/// After a lane has been refused more room, it writes this many words before it asks again.
const WORDS_BETWEEN_REQUESTS: u64 = 128 * 1024;

/// An open range has a header and a parent, and then its text.
const WORDS_BEFORE_TEXT: usize = HEADER_WORDS + 1;
/// A range of up to this many words is copied as one block, with no call and no loop.
const SHORT_RANGE_WORDS: usize = 10;
pub(crate) const SHORT_RANGE_TEXT_BYTES: usize = 8 * (SHORT_RANGE_WORDS - WORDS_BEFORE_TEXT) - 4;

/// The consumer of a lane, as the producer sees it.
pub trait Drain {
    /// Tells the consumer that a segment is ready.
    fn wake(&self);

    /// Tells the consumer that a segment is ready, but can wait for its next visit. This must make no
    /// system call.
    fn remind(&self) {}

    /// Whether a producer whose ring is full should wait for the consumer.
    fn is_lossless(&self) -> bool;

    /// How long a producer waits for a consumer that takes nothing. Time for which the process is
    /// suspended does not count.
    fn timeout(&self) -> Duration {
        Duration::from_secs(10)
    }
}

/// Why a lane asks for more room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The thread would otherwise have to wait for the consumer.
    Speed,
    /// A record would otherwise not fit at all.
    Size,
}

/// The file behind a lane.
pub trait Backing: Send {
    /// Lengthens the file to this many bytes, all of which are then writable.
    fn extend(&mut self, bytes: usize, need: Need) -> io::Result<()>;
}

/// A call's place in its lane's stack of open calls.
#[derive(Clone, Copy)]
pub(crate) struct CallDepth(usize);

impl CallDepth {
    /// The place of a call that is inside no other. As a constant, it spares the fast path the
    /// computation of an address.
    pub(crate) const TOP: Self = Self(0);
}

/// The writing end of a lane.
pub(crate) struct LaneWriter {
    producer: Producer<Lane>,
    drain: &'static (dyn Drain + Sync),
    /// A lane in anonymous memory has no file. Its pages appear as they are touched.
    backing: Option<Box<dyn Backing>>,
    layout: Layout,
    /// The size of all parts so far, which is also the start of the next part.
    words: usize,
    /// The ring does not ask to grow for speed until its head has reached this position.
    next_request: u64,
    /// A wait for a segment has timed out, and no segment has come free since.
    has_given_up: bool,
}

impl LaneWriter {
    /// Creates a lane in anonymous memory.
    pub(crate) fn in_memory(
        layout: Layout,
        drain: &'static (dyn Drain + Sync),
    ) -> io::Result<Self> {
        // SAFETY: the lane is new, and all of its memory is writable.
        Ok(unsafe { Self::new(Lane::in_memory(layout)?, drain, None) })
    }

    /// # Safety
    /// The lane is new and has no other writer. If it is a file, `backing` is that file.
    pub(crate) unsafe fn new(
        lane: Lane,
        drain: &'static (dyn Drain + Sync),
        backing: Option<Box<dyn Backing>>,
    ) -> Self {
        Self {
            // SAFETY: the lane has no other writer, so its ring has no other producer.
            producer: unsafe { Producer::new(lane) },
            drain,
            backing,
            layout: lane.layout,
            words: lane.layout.first_bytes() / 8,
            next_request: 0,
            has_given_up: false,
        }
    }

    #[inline(always)]
    pub(crate) fn lane(&self) -> &Lane {
        self.producer.memory()
    }

    /// The most words that one record may have.
    pub(crate) fn max_record_words(&self) -> usize {
        self.layout.ring_words / SEGMENTS as usize
    }

    /// Changes one of a domain's counts. Only this writer does so, so it needs no atomic add.
    #[inline(always)]
    pub(crate) fn add(&self, count: Count, domain: u8, change: i64) {
        let word = self.lane().count(count, domain);
        word.store(word.load(Relaxed).wrapping_add_signed(change), Relaxed);
    }

    /// Writes a record. Returns false if the record had to be dropped.
    #[inline]
    pub(crate) fn push(&mut self, record: &RecordBuilder<'_>) -> bool {
        self.push_closing(0, record.length(), |words| record.write(words))
    }

    /// Writes a record if the present segment has room for it, and otherwise returns false.
    #[inline(always)]
    pub(crate) fn push_if_it_fits(&mut self, record: &RecordBuilder<'_>) -> bool {
        let length = record.length();
        // SAFETY: nothing is taken off the tag.
        unsafe {
            self.producer.try_push(
                length,
                length,
                0,
                #[inline(always)]
                |words| record.write(words),
            )
        }
    }

    /// Like [`push`](Self::push), for a record that is laid out already.
    pub(crate) fn push_words(&mut self, record: &[u64]) -> bool {
        self.push_closing(0, record.len(), |words| words.copy_from_slice(record))
    }

    /// Whether a record of this length can be written without taking a new segment.
    #[inline(always)]
    pub(crate) fn has_room(&self, length: usize) -> bool {
        self.producer.has_room(length)
    }

    /// The place for one more call, unless the stack of open calls is full.
    #[inline(always)]
    pub(crate) fn next_call(&self) -> Option<CallDepth> {
        let open = calls_in(self.producer.tag());
        (open < MAX_OPEN_CALLS).then_some(CallDepth(open))
    }

    #[inline(always)]
    pub(crate) fn innermost_call(&self) -> Option<CallDepth> {
        calls_in(self.producer.tag()).checked_sub(1).map(CallDepth)
    }

    /// Shows a call as open, at the depth that [`next_call`](Self::next_call) gives. Every path opens
    /// its calls here.
    #[inline(always)]
    pub(crate) fn open_call(&mut self, depth: CallDepth, call: OpenHeader) {
        let lane = *self.lane();
        call.write(|index, value| call_words(&lane, depth)[index].store(value, Release));
        self.publish_open(&lane, ONE_CALL, call);
    }

    /// The header that the call at this depth was opened with.
    #[inline(always)]
    pub(crate) fn call_at(&self, depth: CallDepth) -> OpenHeader {
        OpenHeader::read(|index| call_words(self.lane(), depth)[index].load(Relaxed))
    }

    /// Removes the innermost open call and writes its record, if it has one, in a single published
    /// step. Returns false if the record had to be dropped. Every path closes its calls here.
    ///
    /// # Safety
    /// A call is open.
    #[inline(always)]
    pub(crate) unsafe fn close_call(&mut self, record: Option<&RecordBuilder<'_>>) -> bool {
        let Some(record) = record else {
            // SAFETY: the tag counts the open call.
            unsafe { self.producer.lower_tag(ONE_CALL) };
            return true;
        };
        self.push_closing(
            ONE_CALL,
            record.length(),
            #[inline(always)]
            |words| record.write(words),
        )
    }

    /// The operation of the open call that has this id.
    #[inline]
    pub(crate) fn operation_of_open_call(&self, id: CorrelationId) -> Option<Operation> {
        let mut calls = (0..calls_in(self.producer.tag())).map(|at| self.call_at(CallDepth(at)));
        calls.find(|call| call.id() == id).map(OpenHeader::operation)
    }

    #[inline(always)]
    pub(crate) fn open_range_count(&self) -> usize {
        ranges_in(self.producer.tag())
    }

    /// Tries to grow the area for open ranges, so that a range with this text fits at `start`.
    #[inline]
    pub(crate) fn reserve_range(&mut self, start: usize, text: &[u8]) {
        let end = start + WORDS_BEFORE_TEXT + text_words(text.len());
        if end > self.lane().ranges.len() {
            self.grow_ranges(end);
        }
    }

    /// Shows a range as open at this index of the ranges' area, and returns the index of its end. The
    /// caller has checked that the tag has room for one more range.
    ///
    /// `begin` is called only if the range fits. It returns the range's header and its parent.
    #[inline(always)]
    pub(crate) fn open_range(
        &mut self,
        start: usize,
        text: &[u8],
        begin: impl FnOnce() -> Option<(OpenHeader, CorrelationId)>,
    ) -> Option<usize> {
        let lane = *self.lane();
        let end = start + WORDS_BEFORE_TEXT + text_words(text.len());
        let (fixed, rest) =
            lane.ranges.get(start..end)?.split_first_chunk::<WORDS_BEFORE_TEXT>()?;
        let (header, parent) = begin()?;
        let header = header.with_layout(HAS_TEXT | 1 << FIELDS_SHIFT);
        header.write(|index, value| fixed[index].store(value, Release));
        fixed[HEADER_WORDS].store(parent.0, Release);
        store_text(rest, text);
        self.publish_open(&lane, ONE_RANGE, header);
        Some(end)
    }

    /// The records of the open ranges that lie in this part of their area.
    #[inline]
    pub(crate) fn open_ranges(&self, span: Range<usize>) -> RecordIter<'_> {
        // SAFETY: opening a range takes `&mut self`, so none is opened while the result lives.
        RecordIter::new(unsafe { range_area(self.lane()) }.get(span).unwrap_or_default())
    }

    /// Removes the innermost open range, which lies in `span`, and writes its record if it is to be
    /// stored. Returns false if the record had to be dropped.
    pub(crate) fn close_range(&mut self, span: Range<usize>, end: Ticks) -> bool {
        let lane = *self.lane();
        // SAFETY: no range is opened before this function returns.
        let record = &unsafe { range_area(&lane) }[span];
        if !OpenHeader::read(|index| record[index]).is_stored() {
            self.producer.publish_tag(self.producer.tag() - ONE_RANGE);
            return true;
        }
        self.push_closing(ONE_RANGE, record.len(), |words| copy_ended(record, end, words))
    }

    /// Like [`close_range`](Self::close_range), for a stored range whose text is short, and which ends
    /// now by the TSC. Returns the range's parent. It does nothing if the segment has no room.
    ///
    /// # Safety
    /// A range is open.
    #[inline(always)]
    pub(crate) unsafe fn try_close_short_range(
        &mut self,
        span: Range<usize>,
    ) -> Option<CorrelationId> {
        let lane = *self.lane();
        // SAFETY: no range is opened before this function returns.
        let block = unsafe { range_area(&lane) }.get(span.start..span.start + SHORT_RANGE_WORDS)?;
        let write = |words: &mut [u64]| copy_ended(block, Ticks::from_tsc(), words);
        let length = (span.end - span.start).min(SHORT_RANGE_WORDS);
        // SAFETY: the tag counts the open range.
        let is_closed =
            unsafe { self.producer.try_push(SHORT_RANGE_WORDS, length, ONE_RANGE, write) };
        is_closed.then(|| CorrelationId(block[HEADER_WORDS]))
    }

    /// Removes all open ranges without writing their records.
    pub(crate) fn discard_ranges(&mut self) {
        self.producer.publish_tag(self.producer.tag() % ONE_RANGE);
    }

    /// Publishes a call or range whose words have been written. It is counted only afterwards, which
    /// is the order that [`copy_state`](super::copy_state) relies on.
    #[inline(always)]
    fn publish_open(&mut self, lane: &Lane, tag_step: u16, header: OpenHeader) {
        self.producer.raise_tag(tag_step);
        if header.is_stored() {
            let seen = lane.count(Count::Seen, header.operation().domain_id());
            seen.store(seen.load(Relaxed).wrapping_add(1), Relaxed);
        }
    }

    /// Writes a record and takes `closed` off the tag, which has at least that much. If the record has
    /// to be dropped, it still lowers the tag, and returns false.
    #[inline(always)]
    fn push_closing(&mut self, closed: u16, length: usize, write: impl FnOnce(&mut [u64])) -> bool {
        if !self.producer.has_room(length) {
            self.make_room(length);
        }
        // SAFETY: each caller closes nothing, or an entry that the tag counts.
        unsafe {
            let is_written = self.producer.try_push(length, length, closed, write);
            if !is_written {
                self.producer.lower_tag(closed);
            }
            is_written
        }
    }

    #[cold]
    fn grow_ranges(&mut self, wanted: usize) {
        let words = self.layout.range_words;
        if wanted <= words
            && let Some(start) = self.add_part(words, Need::Size)
        {
            // SAFETY: the part is new, and this is the lane's one writer.
            unsafe { self.producer.memory_mut().move_ranges(start, words) };
        }
    }

    #[cold]
    #[inline(never)]
    fn make_room(&mut self, length: usize) {
        if length > self.max_record_words() {
            return;
        }
        guarded(|| {
            // A new ring's first segment may be too short for the record, so this can take two rounds.
            while !self.producer.has_room(length) {
                self.producer.close_segment();
                let fits =
                    length <= self.producer.segment_words() || self.grow_ring(length, Need::Size);
                if !fits || !self.take_segment(length) {
                    return;
                }
            }
        });
    }

    /// Returns false if the record has to be dropped.
    fn take_segment(&mut self, length: usize) -> bool {
        let head = self.producer.head();
        let is_small = self.lane().capacity() < self.layout.ring_words as u64;
        if is_small && head >= self.next_request {
            if head > 0 {
                self.drain.remind();
            }
            if self.producer.take_segment()
                || self.grow_ring(length, Need::Speed) && self.producer.take_segment()
            {
                self.has_given_up = false;
                return true;
            }
        }
        self.drain.wake();
        let may_wait = !self.has_given_up && self.drain.is_lossless();
        let is_taken = self.producer.take_segment()
            || may_wait && os::wait_until(self.drain.timeout(), || self.producer.take_segment());
        self.has_given_up = !is_taken;
        is_taken
    }

    /// Moves on to the next larger ring whose segments hold a record of this length. The caller has
    /// closed the segment.
    fn grow_ring(&mut self, length: usize, need: Need) -> bool {
        let present = self.lane().capacity() as usize;
        let least = (present + 1).max(length * SEGMENTS as usize);
        let Some(words) = self.layout.ring_sizes().find(|words| *words >= least) else {
            return false;
        };
        let head = self.producer.head();
        let Some(start) = self.add_part(words, need) else {
            self.next_request = head + WORDS_BETWEEN_REQUESTS;
            return false;
        };
        let ring = Ring { first_position: head, start: start as u64, capacity: words as u64 };
        self.lane().add_ring(ring);
        // SAFETY: the part is new, the header now names it, and the producer owns no segment.
        unsafe { self.producer.move_to(ring) };
        true
    }

    /// Adds a part at the end of the lane, and returns where it starts.
    fn add_part(&mut self, words: usize, need: Need) -> Option<usize> {
        let start = self.words;
        if let Some(backing) = &mut self.backing {
            guarded_cold(|| backing.extend(8 * (start + words), need))?.ok()?;
        }
        self.words += words;
        Some(start)
    }
}

#[inline(always)]
fn call_words(lane: &Lane, depth: CallDepth) -> &[AtomicU64] {
    // The mask changes nothing, but lets the compiler drop the bounds check.
    &lane.header[OPEN_CALLS + (depth.0 & MAX_OPEN_CALLS) * HEADER_WORDS..][..HEADER_WORDS]
}

/// The area for open ranges, as plain words.
///
/// # Safety
/// This is the producer's handle, and no range is opened while the result lives.
#[inline(always)]
unsafe fn range_area(lane: &Lane) -> &[u64] {
    // SAFETY: only the producer stores to the area, and other threads only load from it.
    unsafe { std::slice::from_raw_parts(lane.ranges.as_ptr().cast(), lane.ranges.len()) }
}

#[inline(always)]
fn copy_ended(open: &[u64], end: Ticks, into: &mut [u64]) {
    into.copy_from_slice(open);
    Header::of_words(into).end = end.0;
}

/// Lays a text out as [`write_text`](rocscope_plugin::abi::write_text) does, but with atomic stores.
/// Each word is assembled in a register. Loading it from a buffer would stall on the buffer's stores.
#[inline(always)]
fn store_text(words: &[AtomicU64], text: &[u8]) {
    let length = text.len() as u64;
    let Some((first_word, words)) = words.split_first() else { return };
    if let (Some((first, rest)), Some(last)) = (text.split_first_chunk(), text.last_chunk()) {
        // The text has at least eight bytes, so one load can take its last few along with others.
        first_word.store(length | u64::from(u32::from_le_bytes(*first)) << 32, Release);
        let (whole, left_over) = rest.as_chunks();
        for (word, bytes) in words.iter().zip(whole) {
            word.store(u64::from_le_bytes(*bytes), Release);
        }
        if let Some(word) = words.get(whole.len()) {
            word.store(u64::from_le_bytes(*last) >> (64 - 8 * left_over.len()), Release);
        }
    } else {
        // A text of four to seven bytes is read by two loads that overlap.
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;

    use rocscope_plugin::MarkerCoreOp;

    use super::super::{open_records, ring_records};
    use super::*;
    use crate::buffer::ring::Consumer;

    #[derive(Default)]
    struct Counting {
        wakes: AtomicU32,
        is_lossless: bool,
    }

    impl Drain for Counting {
        fn wake(&self) {
            self.wakes.fetch_add(1, Relaxed);
        }

        fn is_lossless(&self) -> bool {
            self.is_lossless
        }

        fn timeout(&self) -> Duration {
            Duration::from_millis(20)
        }
    }

    fn ends(is_lossless: bool) -> (LaneWriter, Consumer<Lane>, &'static Counting) {
        let drain: &Counting = Box::leak(Box::new(Counting { is_lossless, ..Counting::default() }));
        let writer = LaneWriter::in_memory(Layout::THREAD, drain).unwrap();
        // SAFETY: the new lane has no other consumer.
        let consumer = unsafe { Consumer::new(*writer.lane()) };
        (writer, consumer, drain)
    }

    /// Pushes a record with this id, and a text of so many words.
    fn push(writer: &mut LaneWriter, id: u64, text: usize) -> bool {
        writer.push_closing(0, 4 + text, |words| {
            words.fill(id);
            words[0] = 1 | HAS_TEXT;
            words[4] = 8 * text as u64 - 4;
        })
    }

    fn drain(consumer: &mut Consumer<Lane>, ids: &mut Vec<u64>) {
        consumer.consume(consumer.closed_head(), |_, words| {
            ids.extend(ring_records(words).map(|record| record.correlation_id()));
        });
    }

    #[test]
    fn a_thread_that_its_consumer_keeps_up_with_stays_small_and_wakes_no_one() {
        let (mut writer, mut consumer, counts) = ends(true);
        for id in 1..100_000 {
            assert!(push(&mut writer, id, 1));
            if id % 500 == 0 {
                drain(&mut consumer, &mut Vec::new());
            }
        }
        assert_eq!((8 * writer.words, counts.wakes.load(Relaxed)), (40 * 1024, 0));
    }

    #[test]
    fn records_of_any_size_arrive_once_and_in_order_as_the_ring_grows() {
        for seed in 1..200_u64 {
            let (mut writer, mut consumer, _) = ends(false);
            let (mut random, mut accepted, mut arrived) = (seed, Vec::new(), Vec::new());
            for id in 1..400 {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                let most = if random >> 58 == 0 { 20_000 } else { 300 };
                if push(&mut writer, id, 1 + (random >> 32) as usize % most) {
                    accepted.push(id);
                }
                if (random >> 20) % seed == 0 {
                    drain(&mut consumer, &mut arrived);
                }
            }
            writer.producer.close_segment();
            drain(&mut consumer, &mut arrived);
            assert_eq!(arrived, accepted, "seed {seed}");
            // With the later seeds the consumer comes so seldom that the full ring overflows.
            assert!(accepted.len() > 100, "seed {seed}");
            assert!(8 * writer.words <= Layout::THREAD.most_bytes());
        }
    }

    #[test]
    fn a_consumer_that_takes_nothing_is_given_up_on_until_it_takes_some() {
        let (mut writer, mut consumer, counts) = ends(true);
        let kept = (1..).take_while(|id| push(&mut writer, *id, 4)).count();
        assert!(kept >= Layout::THREAD.ring_words / 8 * 3 / 4, "{kept}");
        assert!(counts.wakes.load(Relaxed) <= 6 && writer.has_given_up);
        drain(&mut consumer, &mut Vec::new());
        assert!(push(&mut writer, 1, 4) && !writer.has_given_up);
    }

    #[test]
    fn open_ranges_with_texts_of_any_length_survive_the_growth_of_their_area() {
        let (mut writer, _, _) = ends(true);
        let texts = Vec::from_iter((0..200).map(|length| Vec::from_iter(1..=length as u8)));
        let mut start = 0;
        for (id, text) in (1..).zip(&texts) {
            let header = Header::new(MarkerCoreOp::RangePushA.into(), 1, CorrelationId(id));
            let begin = || Some((OpenHeader::new(header, Ticks(1), true), CorrelationId::NONE));
            writer.reserve_range(start, text);
            start = writer.open_range(start, text, begin).unwrap();
        }
        let copy = writer.lane().snapshot();
        assert!(
            open_records(&copy).map(|range| range.text_bytes()).eq(texts.iter().map(|it| &it[..]))
        );
        for range in open_records(&copy) {
            let mut usual = vec![u64::MAX; text_words(range.text_bytes().len())];
            rocscope_plugin::abi::write_text(&mut usual, range.text_bytes());
            assert_eq!(range.words()[5..], usual);
        }
    }
}
