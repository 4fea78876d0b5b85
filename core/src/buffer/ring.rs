//! A ring of words with one producer and one consumer.
//!
//! Positions count words from the ring's creation and never wrap. The ring is cut into
//! [`SEGMENTS`]; a record never straddles two, and a zero word where one would begin says that the
//! rest of the segment is unused. The producer looks at the consumer only when it changes segment.
//!
//! The producer publishes with one store, of its position together with a 16-bit tag. The tag says
//! what the thread has open, so no observer ever sees an event as both open and finished, or as
//! neither.
//!
//! Between two segments the producer may leave its ring for a larger one. Positions go on counting,
//! and the consumer follows when it has emptied the old ring.

use std::ops::Range;

/// How many segments a ring has.
pub const SEGMENTS: u64 = 4;

const TAG_BITS: u32 = 16;

/// Splits a published word into the producer's position and its tag.
#[inline]
pub fn unpack(published: u64) -> (u64, u16) {
    (published >> TAG_BITS, published as u16)
}

#[inline(always)]
pub(crate) fn pack(position: u64, tag: u16) -> u64 {
    position << TAG_BITS | u64::from(tag)
}

/// One of the rings that a producer uses in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ring {
    /// The position at which the producer entered the ring. The first segment may be a short one.
    pub first_position: u64,
    /// The index of the ring's first word in the memory.
    pub start: u64,
    /// The ring's size in words, which is a power of two.
    pub capacity: u64,
}

/// The memory of a ring. It has two implementations: a lane, and the model that loom checks.
pub trait Memory {
    /// The selected ring's size in words, a power of two.
    fn capacity(&self) -> u64;
    /// The ring that holds a position which is no later than the published head.
    fn ring_at(&self, position: u64) -> Ring;
    /// Selects the ring for [`capacity`](Self::capacity) and [`with_words`](Self::with_words).
    ///
    /// # Safety
    /// [`ring_at`](Self::ring_at) gives that ring.
    unsafe fn select(&mut self, ring: Ring);
    /// Loads the published word, with acquire ordering.
    fn published(&self) -> u64;
    /// Stores the published word, with release ordering.
    fn set_published(&self, word: u64);
    /// Loads the consumer's position, with acquire ordering.
    fn tail(&self) -> u64;
    /// Stores the consumer's position, with release ordering.
    fn set_tail(&self, position: u64);

    /// Hints that the words some way after this index will be written soon.
    fn prefetch_ahead_of(&self, _index: u64) {}

    /// Lends out `length` words from `index` on.
    ///
    /// # Safety
    /// The words lie inside the ring, and nobody else is using them.
    unsafe fn with_words<R>(
        &self,
        index: u64,
        length: usize,
        body: impl FnOnce(&mut [u64]) -> R,
    ) -> R;
}

/// The writing end of a ring.
pub(crate) struct Producer<M> {
    memory: M,
    /// What was last published: the head and the tag.
    published: u64,
    /// The end of the segment that the producer owns, as the highest word that may be published.
    /// Its position is the head while the producer owns none.
    limit: u64,
    index_mask: u64,
    /// The position at which the producer entered its present ring.
    first_position: u64,
}

impl<M: Memory> Producer<M> {
    /// The writing end of an empty ring.
    ///
    /// # Safety
    /// The ring has no other producer.
    pub(crate) unsafe fn new(memory: M) -> Self {
        let index_mask = memory.capacity().saturating_sub(1);
        Self { memory, published: 0, limit: pack(0, u16::MAX), index_mask, first_position: 0 }
    }

    #[inline]
    pub(crate) fn memory(&self) -> &M {
        &self.memory
    }

    pub(crate) fn memory_mut(&mut self) -> &mut M {
        &mut self.memory
    }

    /// Moves the producer to another ring.
    ///
    /// # Safety
    /// The producer owns no segment. The ring is unused, begins at the head, and is what the memory
    /// now gives for that position.
    pub(crate) unsafe fn move_to(&mut self, ring: Ring) {
        // SAFETY: the memory gives this ring for the head.
        unsafe { self.memory.select(ring) };
        self.index_mask = ring.capacity - 1;
        self.first_position = ring.first_position;
    }

    /// The most words that one record may have in the present ring.
    pub(crate) fn segment_words(&self) -> usize {
        (self.memory.capacity() / SEGMENTS) as usize
    }

    /// Changes the tag, and publishes it.
    #[inline]
    pub(crate) fn publish_tag(&mut self, tag: u16) {
        self.publish(pack(self.head(), tag));
    }

    /// Adds to the tag, and publishes it. The caller has checked that the tag has room.
    #[inline]
    pub(crate) fn raise_tag(&mut self, by: u16) {
        self.publish(self.published + u64::from(by));
    }

    /// Subtracts from the tag, and publishes it.
    ///
    /// # Safety
    /// The tag is at least `by`.
    #[inline]
    pub(crate) unsafe fn lower_tag(&mut self, by: u16) {
        self.publish(self.published - u64::from(by));
    }

    /// The tag that was last published.
    #[inline]
    pub(crate) fn tag(&self) -> u16 {
        self.published as u16
    }

    /// Whether a record of this length fits into the segment that the producer owns.
    #[inline]
    pub(crate) fn has_room(&self, length: usize) -> bool {
        self.published + pack(length as u64, 0) <= self.limit
    }

    /// Writes a record of `length` words and takes `closed` off the tag, in one published step. It
    /// does nothing and returns false unless the segment has `room` words left. `write` may fill all
    /// of that room, because a copy of a fixed size is quicker than one of any length.
    ///
    /// # Safety
    /// `length` is at most `room`, and the tag is at least `closed`.
    #[inline(always)]
    pub(crate) unsafe fn try_push(
        &mut self,
        room: usize,
        length: usize,
        closed: u16,
        write: impl FnOnce(&mut [u64]),
    ) -> bool {
        let published = self.published + pack(length as u64, 0) - u64::from(closed);
        let is_written = self.try_write(room, write);
        if is_written {
            self.publish(published);
        }
        is_written
    }

    /// Gives up the rest of the present segment.
    pub(crate) fn close_segment(&mut self) {
        // The zero is published only with the segment's end. A consumer that stopped just behind it
        // would go on from there, and take the last lap's records for new ones.
        if self.try_write(1, |words| words.fill(0)) {
            let (segment_end, _) = unpack(self.limit);
            self.publish(pack(segment_end, self.tag()));
        }
    }

    /// After [`close_segment`](Self::close_segment), claims the next segment if the consumer has left it.
    pub(crate) fn take_segment(&mut self) -> bool {
        let capacity = self.memory.capacity();
        let end = segment_end(self.head(), capacity);
        let oldest = self.memory.tail().max(self.first_position);
        let is_free = !self.has_room(1) && end - oldest <= capacity;
        if is_free {
            self.limit = pack(end, u16::MAX);
        }
        is_free
    }

    /// The position up to which records are published.
    #[inline(always)]
    pub(crate) fn head(&self) -> u64 {
        unpack(self.published).0
    }

    #[inline(always)]
    fn try_write(&mut self, length: usize, write: impl FnOnce(&mut [u64])) -> bool {
        let has_room = self.has_room(length);
        if has_room {
            let index = self.head() & self.index_mask;
            // SAFETY: from the head to the limit is within one segment, which the consumer had left
            // when `take_segment` claimed it, and the consumer reads only below the published head.
            unsafe { self.memory.with_words(index, length, write) };
            self.memory.prefetch_ahead_of(index);
        }
        has_room
    }

    #[inline(always)]
    fn publish(&mut self, word: u64) {
        self.published = word;
        self.memory.set_published(word);
    }
}

/// The reading end of a ring.
pub struct Consumer<M> {
    memory: M,
    tail: u64,
}

impl<M: Memory> Consumer<M> {
    /// The reading end of a ring from which nothing has been taken.
    ///
    /// # Safety
    /// The ring has no other consumer.
    pub unsafe fn new(memory: M) -> Self {
        Self { memory, tail: 0 }
    }

    /// The ring's memory.
    pub fn memory(&self) -> &M {
        &self.memory
    }

    /// The position up to which there are records.
    pub fn head(&self) -> u64 {
        unpack(self.memory.published()).0
    }

    /// The position up to which there are whole segments.
    pub fn closed_head(&self) -> u64 {
        let head = self.head();
        let ring = self.memory.ring_at(head);
        (head - head % (ring.capacity / SEGMENTS)).max(ring.first_position)
    }

    /// The position up to which the consumer has freed the records.
    pub fn tail(&self) -> u64 {
        self.tail
    }

    /// Hands over the records below `end`, at most a segment at a time, with their positions. Each
    /// batch is freed only after `take` has returned. After a crash it is therefore either still in the
    /// ring, or wherever `take` has put it.
    pub fn consume(&mut self, end: u64, mut take: impl FnMut(Range<u64>, &mut [u64])) {
        let end = end.min(self.head());
        while self.tail < end {
            let ring = self.memory.ring_at(self.tail);
            // SAFETY: the memory has just given this ring.
            unsafe { self.memory.select(ring) };
            let capacity = ring.capacity;
            let positions = self.tail..end.min(segment_end(self.tail, capacity));
            let length = (positions.end - positions.start) as usize;
            let body = |words: &mut [u64]| take(positions.clone(), words);
            // SAFETY: the words are in one segment and below the published head, so the producer is
            // done with them until the tail passes them.
            unsafe { self.memory.with_words(self.tail % capacity, length, body) };
            self.tail = positions.end;
            self.memory.set_tail(self.tail);
        }
    }
}

/// The end of the segment that holds `position`.
pub fn segment_end(position: u64, capacity: u64) -> u64 {
    (position | (capacity / SEGMENTS - 1)) + 1
}

#[cfg(test)]
mod loom_tests {
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicU64;
    use loom::sync::atomic::Ordering::{Acquire, Release};

    use super::*;

    struct Shared {
        published: AtomicU64,
        tail: AtomicU64,
        /// The position from which the second ring is in use. That has twice the first one's size.
        second_from: AtomicU64,
        first_capacity: u64,
        words: Vec<UnsafeCell<u64>>,
    }

    #[derive(Clone)]
    struct Model {
        shared: Arc<Shared>,
        selected: Ring,
    }

    impl std::ops::Deref for Model {
        type Target = Shared;

        fn deref(&self) -> &Shared {
            &self.shared
        }
    }

    impl Memory for Model {
        fn capacity(&self) -> u64 {
            self.selected.capacity
        }

        fn ring_at(&self, position: u64) -> Ring {
            let first = self.first_capacity;
            match self.second_from.load(Acquire) {
                from if from <= position => {
                    Ring { first_position: from, start: first, capacity: 2 * first }
                }
                _ => Ring { first_position: 0, start: 0, capacity: first },
            }
        }

        unsafe fn select(&mut self, ring: Ring) {
            self.selected = ring;
        }

        fn published(&self) -> u64 {
            self.published.load(Acquire)
        }

        fn set_published(&self, word: u64) {
            self.published.store(word, Release);
        }

        fn tail(&self) -> u64 {
            self.tail.load(Acquire)
        }

        fn set_tail(&self, position: u64) {
            self.tail.store(position, Release);
        }

        unsafe fn with_words<R>(
            &self,
            index: u64,
            length: usize,
            body: impl FnOnce(&mut [u64]) -> R,
        ) -> R {
            let cells = &self.words[(self.selected.start + index) as usize..][..length];
            // SAFETY: loom fails the test if two threads can be at one cell at once.
            let mut words: Vec<u64> =
                cells.iter().map(|cell| cell.with(|word| unsafe { *word })).collect();
            let result = body(&mut words);
            for (cell, value) in cells.iter().zip(words) {
                // SAFETY: as above.
                cell.with_mut(|word| unsafe { *word = value });
            }
            result
        }
    }

    fn ends(capacity: u64) -> (Producer<Model>, Consumer<Model>) {
        let shared = Arc::new(Shared {
            published: AtomicU64::new(0),
            tail: AtomicU64::new(0),
            second_from: AtomicU64::new(u64::MAX),
            first_capacity: capacity,
            words: (0..3 * capacity).map(|_| UnsafeCell::new(0)).collect(),
        });
        let model = Model { shared, selected: Ring { first_position: 0, start: 0, capacity } };
        // SAFETY: these are the new ring's only ends.
        unsafe { (Producer::new(model.clone()), Consumer::new(model)) }
    }

    /// A record is its number, three times over; with four words to a segment, each leaves a gap.
    fn push(producer: &mut Producer<Model>, number: u64, closed: u16) -> bool {
        if !producer.has_room(3) {
            producer.close_segment();
            producer.take_segment();
        }
        // SAFETY: each test closes only what it has opened.
        unsafe { producer.try_push(3, 3, closed, |words| words.fill(number)) }
    }

    fn drain(consumer: &mut Consumer<Model>, numbers: &mut Vec<u64>) {
        consumer.consume(u64::MAX, |_, words| {
            if words[0] != 0 {
                assert_eq!(words[..3], [words[0]; 3], "a torn record");
                numbers.push(words[0]);
            }
        });
    }

    #[test]
    fn loom_each_accepted_record_arrives_once_across_a_wrap() {
        loom::model(|| {
            let (mut producer, mut consumer) = ends(16);
            let mut accepted: Vec<u64> = (1..=3).filter(|&n| push(&mut producer, n, 0)).collect();
            let writer = loom::thread::spawn(move || {
                accepted.extend((4..=6).filter(|&number| push(&mut producer, number, 0)));
                accepted
            });
            let mut arrived = Vec::new();
            drain(&mut consumer, &mut arrived);
            let accepted = writer.join().unwrap();
            drain(&mut consumer, &mut arrived);
            assert!(accepted.len() >= 4);
            assert_eq!(arrived, accepted);
        });
    }

    #[test]
    fn loom_the_consumer_follows_the_producer_into_a_larger_ring() {
        loom::model(|| {
            let (mut producer, mut consumer) = ends(16);
            assert!(push(&mut producer, 1, 0));
            let writer = loom::thread::spawn(move || {
                producer.close_segment();
                let head = producer.head();
                producer.memory().second_from.store(head, Release);
                let ring = producer.memory().ring_at(head);
                // SAFETY: the segment is closed, and the model gives this ring from the head on.
                unsafe { producer.move_to(ring) };
                assert!(push(&mut producer, 2, 0) && push(&mut producer, 3, 0));
            });
            let mut arrived = Vec::new();
            drain(&mut consumer, &mut arrived);
            writer.join().unwrap();
            drain(&mut consumer, &mut arrived);
            assert_eq!(arrived, [1, 2, 3]);
        });
    }

    #[test]
    fn loom_no_one_is_told_of_a_position_inside_a_segments_unused_rest() {
        loom::model(|| {
            let (mut producer, consumer) = ends(32);
            assert!(push(&mut producer, 1, 0));
            let writer = loom::thread::spawn(move || producer.close_segment());
            let head = consumer.head();
            assert!(head == 3 || head == 8, "{head}");
            writer.join().unwrap();
        });
    }

    #[test]
    fn loom_what_a_short_record_leaves_in_its_room_is_never_read() {
        loom::model(|| {
            let (mut producer, mut consumer) = ends(32);
            assert!(producer.take_segment());
            let writer = loom::thread::spawn(move || {
                for number in 1..=2 {
                    producer.raise_tag(1);
                    let write = |words: &mut [u64]| words.copy_from_slice(&[number, number, 9, 9]);
                    // SAFETY: the tag has just been raised.
                    assert!(unsafe { producer.try_push(4, 2, 1, write) });
                }
            });
            let mut arrived = Vec::new();
            consumer.consume(u64::MAX, |_, words| arrived.extend_from_slice(words));
            writer.join().unwrap();
            consumer.consume(u64::MAX, |_, words| arrived.extend_from_slice(words));
            assert_eq!(
                (arrived, unpack(consumer.memory().published())),
                (vec![1, 1, 2, 2], (4, 0))
            );
        });
    }

    #[test]
    fn loom_an_event_is_open_or_finished_and_never_both() {
        loom::model(|| {
            let (mut producer, consumer) = ends(16);
            producer.publish_tag(1);
            let writer = loom::thread::spawn(move || assert!(push(&mut producer, 1, 1)));
            let (head, open) = unpack(consumer.memory().published());
            assert_eq!(head / 3 + u64::from(open), 1);
            writer.join().unwrap();
        });
    }
}
