//! A lane's writing end: what a thread does when its ring or its area for ranges is full.
//!
//! A small ring does not wake its consumer, which comes by now and then of its own accord. A thread
//! that fills its ring between two visits is a busy one, and moves on to a larger ring. Only a ring
//! that cannot grow wakes the consumer for each segment, and makes its thread wait or drop.

use std::io;
use std::time::Duration;

use super::{Lane, Layout};
use crate::buffer::ring::{Memory, Producer, Ring, SEGMENTS};
use crate::{guarded, guarded_cold, os};

/// After a lane has been refused more room, it writes this many words before it asks again.
const WORDS_BETWEEN_REQUESTS: u64 = 128 * 1024;

/// Whoever empties a lane.
pub trait Drain {
    /// Tells it that a segment is ready.
    fn wake(&self);

    /// Tells it that a segment is ready and can wait for its next visit. It makes no system call.
    fn remind(&self) {}

    /// Whether a producer whose ring is full should wait for it.
    fn is_lossless(&self) -> bool;

    /// How long such a producer waits if it takes nothing. The time for which the process is
    /// suspended does not count.
    fn timeout(&self) -> Duration {
        Duration::from_secs(10)
    }
}

/// Why a lane asks for more room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Its thread would have to wait for the consumer.
    Speed,
    /// A record does not fit at all.
    Size,
}

/// The file behind a lane.
pub trait Backing: Send {
    /// Lengthens it to this many bytes, all of which can then be stored to.
    fn extend(&mut self, bytes: usize, need: Need) -> io::Result<()>;
}

/// A lane's writing end.
pub(crate) struct LaneWriter {
    pub(crate) producer: Producer<Lane>,
    drain: &'static (dyn Drain + Sync),
    /// A lane in anonymous memory has none: its pages come as they are touched.
    backing: Option<Box<dyn Backing>>,
    layout: Layout,
    /// The size of all its parts so far, and so the start of the next.
    words: usize,
    /// Until the head is here, the ring does not ask to grow for speed.
    next_request: u64,
    /// The wait for a segment has run out, and none has come free since.
    has_given_up: bool,
}

impl LaneWriter {
    /// # Safety
    /// The lane is new and in anonymous memory, and has no other writer.
    pub(crate) unsafe fn new(lane: Lane, drain: &'static (dyn Drain + Sync)) -> Self {
        Self {
            // SAFETY: the lane has no other writer, so its ring has no other producer.
            producer: unsafe { Producer::new(lane) },
            drain,
            backing: None,
            layout: lane.layout,
            words: lane.layout.first_bytes() / 8,
            next_request: 0,
            has_given_up: false,
        }
    }

    /// # Safety
    /// The lane is new and has no other writer, and `backing` is its file.
    pub(crate) unsafe fn of_file(
        lane: Lane,
        drain: &'static (dyn Drain + Sync),
        backing: Box<dyn Backing>,
    ) -> Self {
        // SAFETY: the lane has no other writer, and with a backing it touches only what the file has.
        Self { backing: Some(backing), ..unsafe { Self::new(lane, drain) } }
    }

    #[inline]
    pub(crate) fn lane(&self) -> &Lane {
        self.producer.memory()
    }

    /// The most words that one record may have.
    pub(crate) fn most_record_words(&self) -> usize {
        self.layout.ring_words / SEGMENTS as usize
    }

    /// Writes a record and publishes `tag`. If the record has to be dropped it still publishes the
    /// tag, and returns false.
    #[inline]
    pub(crate) fn push(&mut self, length: usize, tag: u16, write: impl FnOnce(&mut [u64])) -> bool {
        if !self.producer.has_room(length) {
            guarded(|| self.make_room(length));
        }
        let is_written = self.producer.try_push(length, tag, write);
        if !is_written {
            self.producer.publish_tag(tag);
        }
        is_written
    }

    /// Makes the area for open ranges at least this large, if it can be.
    #[inline]
    pub(crate) fn reserve_ranges(&mut self, words: usize) {
        if words > self.lane().ranges.len() {
            self.grow_ranges(words);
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
    fn make_room(&mut self, length: usize) {
        if length > self.most_record_words() {
            return;
        }
        // A new ring's first segment may be a short one, and too short for the record.
        while !self.producer.has_room(length) {
            self.producer.close_segment();
            if length > self.producer.segment_words() && !self.grow_ring(length, Need::Size) {
                return;
            }
            if !self.take_segment(length) {
                return;
            }
        }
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

    /// Moves on to the next larger ring whose segments hold a record of this length. The producer
    /// owns no segment.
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

    /// Returns where the new part starts.
    fn add_part(&mut self, words: usize, need: Need) -> Option<usize> {
        let start = self.words;
        if let Some(backing) = &mut self.backing {
            guarded_cold(|| backing.extend(8 * (start + words), need))?.ok()?;
        }
        self.words += words;
        Some(start)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::Relaxed;

    use rocscope_plugin::abi::{FIELDS_SHIFT, HAS_TEXT, text_words};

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
        let lane = Lane::in_memory(Layout::THREAD).unwrap();
        let drain: &Counting = Box::leak(Box::new(Counting { is_lossless, ..Counting::default() }));
        // SAFETY: these are the new lane's only ends.
        unsafe { (LaneWriter::new(lane, drain), Consumer::new(lane), drain) }
    }

    /// Pushes a record with this id, and a text of so many words.
    fn push(writer: &mut LaneWriter, id: u64, text: usize) -> bool {
        writer.push(4 + text, 0, |words| {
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
            let end = start + 5 + text_words(text.len());
            writer.reserve_ranges(end);
            let fixed = [1 | HAS_TEXT | 1 << FIELDS_SHIFT, 0, 1, id, 0];
            assert_eq!(writer.lane().set_open_range(start, text, || Some(fixed)), Some(end));
            writer.producer.raise_tag(super::super::ONE_RANGE);
            start = end;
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
