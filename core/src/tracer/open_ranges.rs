//! The stack of ranges that one thread has open.
//!
//! A push lays the range's record out in the lane, where a post-mortem finds it. The pop copies that
//! record into the ring, with its end filled in. This module keeps what the lane does not: where each
//! record ends, the range's level, and the contexts that wait for its record.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use crate::buffer::lane::{LaneWriter, Layout, MAX_OPEN_RANGES, OpenHeader};
use crate::buffer::record::CorrelationId;
use crate::clock::Ticks;
use crate::plugins::subscribers::Subscribers;

/// The lane's tag says how many ranges are open.
pub(crate) struct OpenRanges {
    innermost_id: Cell<CorrelationId>,
    /// Entry 0 stands for no range, so that every range has an entry before it.
    entries: [Cell<Entry>; MAX_OPEN_RANGES + 1],
    /// One for each entry of the kind [`Kind::HasExtra`], with the innermost last.
    extras: RefCell<Vec<Extra>>,
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
struct Entry {
    /// Where the record ends in the lane's area for open ranges. The next record begins there.
    end: u16,
    kind: Kind,
    level: i32,
}

const _: () = assert!(Layout::THREAD.range_words <= u16::MAX as usize);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u16)]
pub(crate) enum Kind {
    #[default]
    General,
    /// The range is stored, has a short text and is timed by the TSC, as nearly all are.
    Short,
    HasExtra,
}

/// Optional data of a range.
#[derive(Default)]
struct Extra {
    subscribers: Option<Subscribers>,
    /// A copy of the text, which is made when the first kernel is named after the range.
    text: Option<Arc<[u8]>>,
}

/// A range that has just been closed.
pub(crate) struct Popped {
    /// Where its open record lies in the lane, until the next push.
    pub(crate) span: Range<usize>,
    /// It was to be stored, but its record had to be dropped.
    pub(crate) is_dropped: bool,
    pub(crate) subscribers: Option<Subscribers>,
}

impl Default for OpenRanges {
    fn default() -> Self {
        Self {
            innermost_id: Cell::default(),
            entries: std::array::from_fn(|_| Cell::default()),
            extras: RefCell::default(),
        }
    }
}

impl OpenRanges {
    #[inline(always)]
    pub(crate) fn innermost_id(&self) -> CorrelationId {
        self.innermost_id.get()
    }

    #[inline(always)]
    pub(crate) fn innermost_level(&self, writer: &LaneWriter) -> Option<i32> {
        self.innermost(writer).map(|(entry, _)| entry.get().level)
    }

    /// Tries to grow the lane, so that one more range with this text fits.
    #[inline]
    pub(crate) fn reserve(&self, writer: &mut LaneWriter, text: &[u8]) {
        writer.reserve_range(self.used_words(writer), text);
    }

    /// Opens a range, unless it does not fit. `begin` is called only if it does.
    #[inline(always)]
    pub(crate) fn push(
        &self,
        writer: &mut LaneWriter,
        kind: Kind,
        level: i32,
        text: &[u8],
        begin: impl FnOnce() -> Option<OpenHeader>,
    ) -> Option<()> {
        let entry = self.entries.get(writer.open_range_count() + 1)?;
        let end = writer.open_range(self.used_words(writer), text, || {
            let header = begin()?;
            Some((header, self.innermost_id.replace(header.id())))
        })?;
        entry.set(Entry { end: end as u16, kind, level });
        Some(())
    }

    /// Keeps the innermost range's subscribers until it is popped.
    pub(crate) fn set_subscribers(&self, writer: &LaneWriter, subscribers: Subscribers) {
        self.with_extra(writer, |extra| extra.subscribers = Some(subscribers));
    }

    /// The fast path of a pop at this level. Returns `None` if [`pop`](Self::pop) has to do the work.
    #[inline(always)]
    pub(crate) fn try_pop_short(&self, writer: &mut LaneWriter, level: i32) -> Option<()> {
        let (entry, span) = self.innermost(writer)?;
        let entry = entry.get();
        if entry.level != level || entry.kind != Kind::Short {
            // If the innermost range is an outer one, nobody wanted the range at this level.
            return (entry.level < level).then_some(());
        }
        // SAFETY: `innermost` has found an open range.
        let parent = unsafe { writer.try_close_short_range(span) }?;
        self.innermost_id.set(parent);
        Some(())
    }

    /// Closes the innermost range.
    pub(crate) fn pop(&self, writer: &mut LaneWriter, end: Ticks) -> Option<Popped> {
        let (entry, span) = self.innermost(writer)?;
        let parent = writer.open_ranges(span.clone()).next()?.parent_id();
        self.innermost_id.set(CorrelationId(parent.unwrap_or(0)));
        let is_dropped = !writer.close_range(span.clone(), end);
        let has_extra = entry.get().kind == Kind::HasExtra;
        let extra = if has_extra { self.extras.borrow_mut().pop() } else { None };
        Some(Popped { span, is_dropped, subscribers: extra.and_then(|extra| extra.subscribers) })
    }

    /// Removes all ranges without ending them. Returns where their open records lie.
    pub(super) fn discard(&self, writer: &mut LaneWriter) -> Range<usize> {
        let span = 0..self.used_words(writer);
        self.innermost_id.set(CorrelationId::NONE);
        self.extras.take();
        writer.discard_ranges();
        span
    }

    pub(super) fn innermost_text(&self, writer: &LaneWriter) -> Option<Arc<[u8]>> {
        let (_, span) = self.innermost(writer)?;
        let text = writer.open_ranges(span).next()?.text_bytes();
        self.with_extra(writer, |extra| extra.text.get_or_insert_with(|| text.into()).clone())
    }

    /// Lends out the innermost range's optional data, which this creates if need be.
    fn with_extra<R>(&self, writer: &LaneWriter, body: impl FnOnce(&mut Extra) -> R) -> Option<R> {
        let (entry, _) = self.innermost(writer)?;
        let mut extras = self.extras.borrow_mut();
        if entry.get().kind != Kind::HasExtra {
            entry.set(Entry { kind: Kind::HasExtra, ..entry.get() });
            extras.push(Extra::default());
        }
        extras.last_mut().map(body)
    }

    #[inline(always)]
    fn used_words(&self, writer: &LaneWriter) -> usize {
        self.entries[writer.open_range_count()].get().end.into()
    }

    /// The innermost range's entry, and where its record lies.
    #[inline(always)]
    fn innermost(&self, writer: &LaneWriter) -> Option<(&Cell<Entry>, Range<usize>)> {
        let count = writer.open_range_count();
        let start = self.entries[count.checked_sub(1)?].get().end.into();
        Some((&self.entries[count], start..self.used_words(writer)))
    }
}
