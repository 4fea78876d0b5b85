//! Ranges that nest on one thread.
//!
//! The caller numbers the levels. A range that is pushed while nobody wants it is not kept at all, and
//! its level tells its pop to leave the ranges around it alone.

use rocscope_plugin::{Operation, Reason};

use crate::buffer::lane::{LaneWriter, MAX_OPEN_RANGES, OpenHeader, SHORT_RANGE_TEXT_BYTES};
use crate::buffer::record::{Header, RecordBuilder};
use crate::clock::Ticks;
use crate::guard::{self, guarded_entry};
use crate::plugins::subscribers::Subscribers;
use crate::tracer::interest::CallPath;
use crate::tracer::open_ranges::Kind;
use crate::tracer::thread::Thread;

/// The fast path of a push, for a range that no plugin wants. Returns false if the push has to go
/// through an [`ActiveCall`](crate::ActiveCall).
#[inline(always)]
pub fn try_push_range(operation: Operation, level: i32, text: &[u8]) -> bool {
    let pushed = guard::fast_entry(
        #[inline(always)]
        || try_push_short(operation, level, text),
    );
    pushed.is_some() || try_push_out_of_line(operation, level, text)
}

/// Pushes a stored range with a short text, as nearly all are, without calling any function.
#[inline(always)]
fn try_push_short(operation: Operation, level: i32, text: &[u8]) -> Option<()> {
    if CallPath::of(operation) != CallPath::Stored || text.len() > SHORT_RANGE_TEXT_BYTES {
        return None;
    }
    let thread = Thread::existing().filter(|thread| !thread.is_hidden())?;
    // SAFETY: the caller is in `fast_entry`, and nothing below leaves this crate.
    let writer = unsafe { thread.writer_if_open() }?;
    thread.ranges().push(writer, Kind::Short, level, text, || {
        let header = thread.header(operation, thread.try_next_correlation_id()?);
        Some(OpenHeader::new(header, Ticks::from_tsc(), true))
    })
}

#[inline(never)]
fn try_push_out_of_line(operation: Operation, level: i32, text: &[u8]) -> bool {
    let push = || {
        let is_stored = match CallPath::of(operation) {
            CallPath::Stored => true,
            CallPath::Followed => false,
            _ => return None,
        };
        let thread = Thread::existing().filter(|thread| !thread.is_hidden())?;
        // SAFETY: this runs in `fast_entry`, and opening a range runs no plugin code.
        let writer = unsafe { thread.writer_if_open() }?;
        let header = thread.header(operation, thread.next_correlation_id());
        open(thread, writer, header, is_stored, level, text)
    };
    guard::fast_entry(|| guard::stop_panics(push).flatten()).is_some()
}

/// The general path of a push. The caller is in a guard.
pub(super) fn push(
    thread: &Thread,
    header: Header,
    is_stored: bool,
    level: i32,
    text: &[u8],
    subscribers: Option<Subscribers>,
) {
    let opened = thread.with_writer(|writer| {
        open(thread, writer, header, is_stored, level, text)?;
        if let Some(subscribers) = subscribers {
            thread.ranges().set_subscribers(writer, subscribers);
        }
        Some(())
    });
    if opened.flatten().is_none() {
        // Plugins lose the range too, so it is counted even if it was not to be stored.
        thread.tracer().board().note(header.operation().domain_id(), Reason::TOO_DEEP, 1);
    }
}

#[inline(always)]
fn open(
    thread: &Thread,
    writer: &mut LaneWriter,
    header: Header,
    is_stored: bool,
    level: i32,
    text: &[u8],
) -> Option<()> {
    let text = thread.tracer().truncate_text(header.operation(), text);
    thread.ranges().reserve(writer, text);
    let begin = || Some(OpenHeader::new(header, Ticks::now(), is_stored));
    thread.ranges().push(writer, Kind::General, level, text, begin)
}

/// Ends the calling thread's range at this level, if that range was kept.
#[inline(always)]
pub fn pop_range(level: i32) {
    let Some(thread) = Thread::existing().filter(|thread| thread.range().is_some()) else { return };
    let popped = guard::fast_entry(
        #[inline(always)]
        || {
            // SAFETY: `fast_entry` refuses re-entry, and nothing below leaves this crate.
            let writer = unsafe { thread.writer_if_open() }?;
            thread.ranges().try_pop_short(writer, level)
        },
    );
    if popped.is_none() {
        pop_down_to(thread, level);
    }
}

/// Also ends any deeper range, whose own pop was refused because it interrupted the tracer.
#[inline(never)]
fn pop_down_to(thread: &Thread, level: i32) {
    let pop_each = |writer: &mut LaneWriter| {
        for _ in 0..MAX_OPEN_RANGES {
            if thread.ranges().innermost_level(writer).is_none_or(|innermost| innermost < level) {
                break;
            }
            pop(thread, writer);
        }
    };
    guarded_entry(|| thread.with_writer(pop_each));
}

fn pop(thread: &Thread, writer: &mut LaneWriter) {
    let end = Ticks::now();
    let Some(popped) = thread.ranges().pop(writer, end) else { return };
    let Some(range) = writer.open_ranges(popped.span).next() else { return };
    if popped.is_dropped {
        thread.count_dropped(range.operation());
    }
    if let Some(subscribers) = popped.subscribers {
        subscribers.deliver(thread, &RecordBuilder::copy_of(range).ending_at(end));
    }
}
