//! Ranges that nest on one thread.
//!
//! A push lays the range's record out in the lane, where a post-mortem finds it. The pop copies it
//! into the ring with its end filled in. The caller numbers the levels; a range that was pushed
//! while no one listened has no entry here, and its pop leaves the ranges around it alone.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use rocscope_plugin::abi::{
    FIELDS_SHIFT, HAS_TEXT, HEADER_WORDS, IN_TICKS, first_word, text_words,
};
use rocscope_plugin::{Operation, Reason, Record};

use crate::buffer::board::SLOT_RECORD_WORDS;
use crate::buffer::lane::{IN_FLIGHT, LaneWriter, MAX_OPEN_RANGES, ONE_RANGE, SEEN};
use crate::buffer::record::RecordBuilder;
use crate::clock::{counter, ticks};
use crate::plugins::context::Subscribers;
use crate::tracer::interest::Interest;
use crate::tracer::thread::Thread;
use crate::{ActiveCall, guard, guarded, guarded_entry};

/// The header and the parent.
const WORDS_BEFORE_TEXT: usize = HEADER_WORDS + 1;
/// A record of up to this many words is copied as a whole, with no call and no loop.
const SHORT_WORDS: usize = 10;
const SHORT_TEXT_WORDS: usize = SHORT_WORDS - WORDS_BEFORE_TEXT;
const SHORT_TEXT_BYTES: usize = 8 * SHORT_TEXT_WORDS - 4;

/// What a thread keeps of its open ranges beside their records. The lane's tag says how many there are.
pub(crate) struct OpenRanges {
    /// Entry 0 stands for none, so that each range has one before it.
    entries: [Cell<Entry>; MAX_OPEN_RANGES + 1],
    /// For the entries that say so, innermost last.
    extras: RefCell<Vec<Extra>>,
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
struct Entry {
    /// Where its record ends in the lane's area for open ranges, and the next begins.
    end: u16,
    kind: Kind,
    level: i32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u16)]
enum Kind {
    #[default]
    Ordinary,
    /// It is stored, has a short text and is timed by the counter, as nearly all are.
    Plain,
    HasExtra,
}

/// What few ranges have.
#[derive(Default)]
struct Extra {
    audience: Option<Subscribers>,
    /// A copy of its text, made when the first work that is named after it is launched.
    text: Option<Arc<[u8]>>,
}

const _: () = assert!(crate::buffer::lane::Layout::THREAD.range_words <= u16::MAX as usize);

impl Default for OpenRanges {
    fn default() -> Self {
        Self { entries: std::array::from_fn(|_| Cell::default()), extras: RefCell::default() }
    }
}

impl OpenRanges {
    /// The entry for one more range, and where its record is to start.
    #[inline(always)]
    fn next(&self, writer: &LaneWriter) -> Option<(&Cell<Entry>, usize)> {
        let depth = usize::from(writer.producer.tag() / ONE_RANGE);
        Some((self.entries.get(depth + 1)?, self.entries[depth].get().end.into()))
    }

    /// The innermost range's entry, and where its record starts.
    #[inline]
    fn innermost(&self, writer: &LaneWriter) -> Option<(&Cell<Entry>, usize)> {
        let depth = usize::from(writer.producer.tag() / ONE_RANGE);
        Some((&self.entries[depth], self.entries[depth.checked_sub(1)?].get().end.into()))
    }
}

/// Begins a range at this level, if only the sink wants it or it only says where the thread is.
/// Returns false if it has to go by an [`ActiveCall`].
#[inline(always)]
pub fn try_push_range(operation: Operation, level: i32, text: &[u8]) -> bool {
    #[inline(never)]
    fn push_any(operation: Operation, level: i32, text: &[u8]) -> bool {
        let push = || push_for_the_sink(operation, level, text);
        guard::quickly(|| guard::stop_panics(push)) == Some(true)
    }

    let pushed = guard::quickly(
        #[inline(always)]
        || push_plain(operation, level, text),
    );
    pushed.is_some() || push_any(operation, level, text)
}

#[inline(always)]
fn push_plain(operation: Operation, level: i32, text: &[u8]) -> Option<()> {
    if Interest::of(operation).difference(Interest::SCOPE) != Interest::STORE
        || text.len() > SHORT_TEXT_BYTES
    {
        return None;
    }
    let thread = Thread::existing().filter(|thread| !thread.is_hidden())?;
    // SAFETY: nothing below runs plugin code or makes a traced call.
    let writer = unsafe { thread.writer_if_open() }?;
    let (entry, start) = thread.ranges.next(writer)?;
    let lane = *writer.lane();
    let end = lane.set_open_range(start, text, || {
        let id = thread.ready_correlation_id()?;
        Some([first_word_of(operation, thread), counter(), 1, id, thread.range.replace(id)])
    })?;
    entry.set(Entry { level, end: end as u16, kind: Kind::Plain });
    writer.producer.raise_tag(ONE_RANGE);
    lane.count(SEEN, operation.domain_id(), 1);
    Some(())
}

#[inline(always)]
fn push_for_the_sink(operation: Operation, level: i32, text: &[u8]) -> bool {
    let interest = Interest::of(operation).difference(Interest::SCOPE);
    let Some(thread) = Thread::existing()
        .filter(|thread| Interest::STORE.contains(interest) && !thread.is_hidden())
    else {
        return false;
    };
    // SAFETY: nothing below runs plugin code or makes a traced call.
    let Some(writer) = (unsafe { thread.writer_if_open() }) else { return false };
    let (id, is_stored) = (thread.next_correlation_id(), !interest.is_empty());
    push(thread, writer, operation, id, is_stored, level, text).is_some()
}

#[inline(always)]
fn first_word_of(operation: Operation, thread: &Thread) -> u64 {
    first_word(operation, thread.id.get()) | IN_TICKS | HAS_TEXT | 1 << FIELDS_SHIFT
}

#[inline(always)]
fn push<'a>(
    thread: &'a Thread,
    writer: &mut LaneWriter,
    operation: Operation,
    id: u64,
    is_stored: bool,
    level: i32,
    text: &[u8],
) -> Option<&'a Cell<Entry>> {
    let ((entry, start), text) =
        (thread.ranges.next(writer)?, thread.tracer.truncate_text(operation, text));
    writer.reserve_ranges(start + WORDS_BEFORE_TEXT + text_words(text.len()));
    let end = writer.lane().set_open_range(start, text, || {
        let first = first_word_of(operation, thread);
        Some([first, ticks(), is_stored.into(), id, thread.range.replace(id)])
    })?;
    entry.set(Entry { level, end: end as u16, kind: Kind::Ordinary });
    writer.producer.raise_tag(ONE_RANGE);
    writer.lane().count(SEEN, operation.domain_id(), is_stored.into());
    Some(entry)
}

impl ActiveCall {
    /// Begins a range at this level, with the id and the audience of this brief call.
    pub fn push_range(&mut self, level: i32, text: &[u8]) {
        if let Some(thread) = self.take_thread() {
            guarded(|| self.push_range_on(thread, level, text));
        }
    }

    fn push_range_on(&mut self, thread: &Thread, level: i32, text: &[u8]) {
        // SAFETY: the closure only writes to the lane.
        let entry = unsafe {
            thread.with_writer(|writer| {
                push(thread, writer, self.operation, self.correlation, self.is_stored, level, text)
            })
        };
        match (entry.flatten(), self.audience.take().filter(Subscribers::outlasts_callbacks)) {
            (Some(entry), audience @ Some(_)) => {
                add_extra(thread, entry, Extra { audience, text: None })
            }
            (Some(_), None) => {}
            // Plugins lose it too, so it is counted whether or not it was to be stored.
            (None, _) => thread.tracer.board.note(self.operation.domain_id(), Reason::TOO_DEEP, 1),
        }
    }
}

fn add_extra(thread: &Thread, entry: &Cell<Entry>, extra: Extra) {
    entry.set(Entry { kind: Kind::HasExtra, ..entry.get() });
    thread.ranges.extras.borrow_mut().push(extra);
}

/// Ends the calling thread's range at this level, if it has an entry.
#[inline(always)]
pub fn pop_range(level: i32) {
    let Some(thread) = Thread::existing().filter(|thread| thread.range.get() != 0) else { return };
    let popped = guard::quickly(
        #[inline(always)]
        || pop_plain(thread, level),
    );
    if popped.is_none() {
        pop_down_to(thread, level);
    }
}

#[inline(always)]
fn pop_plain(thread: &Thread, level: i32) -> Option<()> {
    // SAFETY: nothing below runs plugin code or makes a traced call.
    let writer = unsafe { thread.writer_if_open() }?;
    let (entry, start) = thread.ranges.innermost(writer)?;
    let Entry { end, kind, level: its_level } = entry.get();
    if its_level != level || kind != Kind::Plain {
        // The range at this level was pushed while no one listened, and has nothing to end.
        return (its_level < level).then_some(());
    }
    let lane = *writer.lane();
    // SAFETY: this is the lane's thread, and its tag has this range.
    unsafe {
        lane.with_ranges(|area| {
            let record = area.get(start..start + SHORT_WORDS)?;
            let write = |words: &mut [u64]| {
                words.copy_from_slice(record);
                words[2] = counter();
            };
            let is_closed = writer.producer.try_close::<SHORT_WORDS>(
                usize::from(end) - start,
                ONE_RANGE,
                write,
            );
            is_closed.then(|| thread.range.set(record[HEADER_WORDS]))
        })
    }
}

/// A range above this level is one whose own pop was refused because it interrupted the tracer.
#[inline(never)]
fn pop_down_to(thread: &Thread, level: i32) {
    let pop_one = || {
        // SAFETY: nothing below runs plugin code or makes a traced call. Delivery only copies the record.
        let writer = unsafe { thread.writer_if_open() }?;
        let (entry, start) = thread.ranges.innermost(writer)?;
        let its_level = entry.get().level;
        if its_level >= level {
            pop_in_general(thread, writer, entry, start);
        }
        Some(its_level > level)
    };
    guarded_entry(|| {
        for _ in 0..MAX_OPEN_RANGES {
            if guard::writing(pop_one).flatten() != Some(true) {
                break;
            }
        }
    });
}

fn pop_in_general(thread: &Thread, writer: &mut LaneWriter, entry: &Cell<Entry>, start: usize) {
    let (end, entry) = (ticks(), entry.get());
    let (tag, lane) = (writer.producer.tag() - ONE_RANGE, *writer.lane());
    // SAFETY: this is the lane's thread.
    unsafe {
        lane.with_ranges(|area| {
            let record = area.get(start..entry.end.into())?;
            let &[first, _, is_stored, _, parent] = record.first_chunk()?;
            thread.range.set(parent);
            let write = |words: &mut [u64]| {
                words.copy_from_slice(record);
                words[2] = end;
            };
            if is_stored == 0 {
                writer.producer.publish_tag(tag);
            } else if !writer.push(record.len(), tag, write) {
                thread.count_dropped(Operation::from_code(first as u32).domain_id());
            }
            (entry.kind == Kind::HasExtra).then(|| deliver(thread, record, end))
        });
    }
}

#[inline(never)]
fn deliver(thread: &Thread, record: &[u64], end: u64) {
    let audience = thread.ranges.extras.borrow_mut().pop().and_then(|extra| extra.audience);
    if let Some((audience, record)) = audience.zip(Record::parse(record)) {
        let mut draft = RecordBuilder::of(record);
        draft.header[2] = end;
        audience.deliver(thread, &draft);
    }
}

/// The text of the thread's innermost range.
pub(crate) fn innermost_text(thread: &Thread) -> Option<Arc<[u8]>> {
    // SAFETY: nothing below runs plugin code or makes a traced call.
    let writer = unsafe { thread.writer_if_open() }?;
    let (entry, start) = thread.ranges.innermost(writer)?;
    if entry.get().kind != Kind::HasExtra {
        add_extra(thread, entry, Extra::default());
    }
    let mut extras = thread.ranges.extras.borrow_mut();
    let extra = extras.last_mut()?;
    if extra.text.is_none() {
        // SAFETY: this is the lane's thread, and the closure only reads.
        extra.text = unsafe {
            writer.lane().with_ranges(|area| {
                Record::parse(&area[start..]).map(|record| record.text_bytes().into())
            })
        };
    }
    extra.text.clone()
}

/// Moves the ranges that an ending thread leaves open to the board, where they stay unfinished.
pub(crate) fn abandon_all(thread: &Thread) {
    thread.range.set(0);
    thread.ranges.extras.take();
    // SAFETY: nothing below runs plugin code or makes a traced call.
    let Some(writer) = (unsafe { thread.writer_if_open() }) else { return };
    let end = thread.ranges.innermost(writer).map_or(0, |(entry, _)| entry.get().end.into());
    writer.producer.publish_tag(writer.producer.tag() % ONE_RANGE);
    let lane = writer.lane();
    // SAFETY: this is the lane's thread, and the closure only writes to the lane and the board.
    unsafe {
        lane.with_ranges(|area| {
            for record in
                rocscope_plugin::RecordIter::new(&area[..end]).filter(|open| open.end_ns() == 1)
            {
                lane.count(IN_FLIGHT, record.operation().domain_id(), 1);
                if let Some(mut slot) = thread.tracer.board.in_flight_slot() {
                    slot.show(&RecordBuilder::of(record).cut_to(SLOT_RECORD_WORDS).to_words());
                    std::mem::forget(slot);
                }
            }
        });
    }
}
