//! Ranges that nest on one thread.
//!
//! A push lays the range's record out in the lane, where a post-mortem finds it. The pop copies it
//! into the ring with its end filled in. The caller numbers the levels; a range that was pushed
//! while no one listened has no entry here, and its pop leaves the ranges around it alone.

use std::sync::Arc;

use rocscope_plugin::abi::{
    FIELDS_SHIFT, HAS_TEXT, HEADER_WORDS, IN_TICKS, first_word, text_words, write_text,
};
use rocscope_plugin::{Reason, Record};

use crate::Frame;
use crate::board::NOTICE_WORDS;
use crate::clock::ticks;
use crate::context::Audience;
use crate::draft::Draft;
use crate::lane::{IN_FLIGHT, MAX_OPEN_RANGES, ONE_RANGE, SEEN};
use crate::thread::Thread;

/// The header and the parent.
const WORDS_BEFORE_TEXT: usize = HEADER_WORDS + 1;

pub(crate) struct OpenRange {
    level: i32,
    is_stored: bool,
    /// Where its record lies in the lane's area for open ranges.
    start: u32,
    end: u32,
    audience: Option<Box<Audience>>,
    /// A copy of its text, made when the first work that is named after it is launched.
    text: Option<Arc<[u8]>>,
}

impl Frame {
    /// Begins a range at this level, with the id and the audience of this brief call.
    #[inline]
    pub fn push_range(&mut self, level: i32, text: &[u8]) {
        let Some(thread) = self.thread.take() else { return };
        let Ok(mut ranges) = thread.ranges.try_borrow_mut() else { return };
        let start = ranges.last().map_or(0, |outer| outer.end as usize);
        let first =
            first_word(self.operation, thread.id.get()) | IN_TICKS | HAS_TEXT | 1 << FIELDS_SHIFT;
        let text = thread.tracer.fit(self.operation, text);
        let end = start + WORDS_BEFORE_TEXT + text_words(text.len());
        // SAFETY: this is the lane's thread, and the closures only write to the lane.
        let is_open = unsafe {
            thread.with_writer(|writer| {
                writer.lane().with_ranges(|area| {
                    let record =
                        area.get_mut(start..end).filter(|_| ranges.len() < MAX_OPEN_RANGES)?;
                    let (fixed, rest) = record.split_at_mut(WORDS_BEFORE_TEXT);
                    write_text(rest, text);
                    fixed.copy_from_slice(&[
                        first,
                        ticks(),
                        self.is_stored.into(),
                        self.correlation,
                        thread.range.get(),
                    ]);
                    Some(())
                })?;
                writer.producer.publish_tag(writer.producer.tag() + ONE_RANGE);
                writer.lane().count(SEEN, self.operation.domain_id(), self.is_stored.into());
                Some(())
            })
        };
        if is_open.flatten().is_some() {
            let audience = self.audience.take().filter(Audience::outlasts_callbacks).map(Box::new);
            ranges.push(OpenRange {
                level,
                is_stored: self.is_stored,
                start: start as u32,
                end: end as u32,
                audience,
                text: None,
            });
            thread.range.set(self.correlation);
        } else {
            // Plugins lose it too, so it is counted whether or not it was to be stored.
            thread.tracer.board.note(self.operation.domain_id(), Reason::TOO_DEEP, 1);
        }
    }
}

/// Ends the calling thread's range at this level, if it has an entry.
#[inline]
pub fn pop_range(level: i32) {
    let Some(thread) = Thread::existing().filter(|thread| thread.range.get() != 0) else { return };
    let end = ticks();
    let Ok(mut ranges) = thread.ranges.try_borrow_mut() else { return };
    let Some(range) = ranges.pop_if(|range| range.level == level) else { return };
    drop(ranges);
    let Some(lane) = thread.shared.lane.get() else { return };
    // SAFETY: this is the lane's thread. Delivery only copies the record: it runs no plugin code.
    unsafe {
        lane.with_ranges(|area| {
            let record = &area[range.start as usize..range.end as usize];
            thread.range.set(record[HEADER_WORDS]);
            let is_kept = thread.with_writer(|writer| {
                let tag = writer.producer.tag() - ONE_RANGE;
                if !range.is_stored {
                    writer.producer.publish_tag(tag);
                    return true;
                }
                writer.push(record.len(), tag, |words| {
                    words.copy_from_slice(record);
                    words[2] = end;
                })
            });
            if is_kept != Some(true) {
                thread.count_dropped((record[0] >> 16) as u8);
            }
            if let Some((audience, record)) = range.audience.as_ref().zip(Record::parse(record)) {
                let mut draft = Draft::of(record);
                draft.header[2] = end;
                audience.deliver(thread, &draft);
            }
        });
    }
}

/// The text of the thread's innermost range.
pub(crate) fn innermost_text(thread: &Thread) -> Option<Arc<[u8]>> {
    let mut ranges = thread.ranges.try_borrow_mut().ok()?;
    let (range, lane) = ranges.last_mut().zip(thread.shared.lane.get())?;
    if range.text.is_none() {
        let text = |area: &mut [u64]| {
            Record::parse(&area[range.start as usize..]).map(|record| record.text_bytes().into())
        };
        // SAFETY: this is the lane's thread, and the closure only reads.
        range.text = unsafe { lane.with_ranges(text) };
    }
    range.text.clone()
}

/// Moves the ranges that an ending thread leaves open to the board, where they stay unfinished.
pub(crate) fn abandon_all(thread: &Thread) {
    let ranges = std::mem::take(&mut *thread.ranges.borrow_mut());
    let Some(lane) = thread.shared.lane.get().filter(|_| !ranges.is_empty()) else { return };
    thread.range.set(0);
    // SAFETY: this is the lane's thread, and the closures only write to the lane and the board.
    unsafe {
        thread.with_writer(|writer| writer.producer.publish_tag(writer.producer.tag() % ONE_RANGE));
        lane.with_ranges(|area| {
            let stored = ranges.iter().filter(|range| range.is_stored);
            for record in stored.filter_map(|range| Record::parse(&area[range.start as usize..])) {
                lane.count(IN_FLIGHT, record.operation().domain_id(), 1);
                if let Some(mut notice) = thread.tracer.board.notice() {
                    notice.show(&Draft::of(record).cut_to(NOTICE_WORDS).to_words());
                    std::mem::forget(notice);
                }
            }
        });
    }
}
