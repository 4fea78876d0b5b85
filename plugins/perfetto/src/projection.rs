//! Ranges as the GPU saw them: on each stream, from the first work that was launched inside one to
//! the last.
//!
//! A range usually ends before its kernels do, and nothing says which of them is its last. So ended
//! ranges wait in a queue while their work's times are gathered. They leave it in the order in which
//! they ended, which lets each hand its times on to the range around it.

use std::collections::{BTreeMap, VecDeque};

use rocscope_plugin::Record;
use smallvec::SmallVec;

use crate::layout::{Lanes, Nest, Start};
use crate::packets::{Category, Key, Packets, Track};
use crate::span::Span;
use crate::wire::Wire;

const MAX_WAITING_RANGES: usize = 128 * 1024;
const MAX_WAITING_TEXT_BYTES: usize = 16 << 20;
const MAX_SHADOWS: usize = 256 * 1024;

struct EndedRange {
    id: u64,
    parent: Option<u64>,
    text_bytes: usize,
    is_unfinished: bool,
}

/// One range's work on one row, so far.
struct Shadow {
    row: usize,
    span: Span,
    /// The beginnings of its first inner range, of that one's first, and so on. They may share its
    /// start, and Perfetto nests by the file's order then, so they wait to be written after its own.
    first_inside: Vec<(u64, Wire)>,
}

/// The ranges of one thread on one stream or queue.
struct Row {
    track: Track,
    nest: Nest,
    overlapping: Lanes,
}

#[derive(Default)]
pub(crate) struct Projection {
    rows: Vec<Row>,
    waiting: VecDeque<EndedRange>,
    texts: VecDeque<u8>,
    /// By their range's id. Ids come and go almost in order, so a tree stays in the cache where a hash
    /// table of this size does not.
    shadows: BTreeMap<u64, SmallVec<[Shadow; 1]>>,
    shadow_count: usize,
    /// What the slice in hand says.
    says: Wire,
}

impl Projection {
    pub(crate) fn add_row(&mut self, packets: &mut Packets, parent: Track, name: String) -> usize {
        let track = packets.track(parent, &name);
        self.rows.push(Row { track, nest: Nest::default(), overlapping: Lanes::new(parent, name) });
        self.rows.len() - 1
    }

    #[inline]
    pub(crate) fn add_work(&mut self, packets: &mut Packets, range: u64, row: usize, span: Span) {
        self.widen(range, row, span);
        while self.shadow_count > MAX_SHADOWS {
            // With none waiting, these are of ranges that the trace does not hold.
            if !self.release_oldest(packets) {
                self.drain(packets);
            }
        }
    }

    #[inline]
    pub(crate) fn add_range(&mut self, packets: &mut Packets, range: Record<'_>) {
        self.texts.extend(range.text_bytes());
        self.waiting.push_back(EndedRange {
            id: range.correlation_id(),
            parent: range.parent_id(),
            text_bytes: range.text_bytes().len(),
            is_unfinished: range.end_ns() == 0,
        });
        while self.waiting.len() > MAX_WAITING_RANGES || self.texts.len() > MAX_WAITING_TEXT_BYTES {
            self.release_oldest(packets);
        }
    }

    /// Writes all that waits.
    pub(crate) fn drain(&mut self, packets: &mut Packets) {
        while self.release_oldest(packets) {}
        for shadow in std::mem::take(&mut self.shadows).into_values().flatten() {
            write_beginnings(packets, self.rows[shadow.row].track, shadow.first_inside);
        }
        self.shadow_count = 0;
    }

    #[inline]
    fn widen(&mut self, range: u64, row: usize, span: Span) -> &mut Shadow {
        let shadows = self.shadows.entry(range).or_default();
        let at = shadows.iter().rposition(|shadow| shadow.row == row).unwrap_or_else(|| {
            self.shadow_count += 1;
            shadows.push(Shadow { row, span, first_inside: Vec::new() });
            shadows.len() - 1
        });
        shadows[at].span.cover(span);
        &mut shadows[at]
    }

    fn release_oldest(&mut self, packets: &mut Packets) -> bool {
        let Some(range) = self.waiting.pop_front() else { return false };
        let shadows = self.shadows.remove(&range.id).unwrap_or_default();
        self.shadow_count -= shadows.len();
        if self.texts.as_slices().0.len() < range.text_bytes {
            self.texts.make_contiguous();
        }
        for shadow in shadows {
            let says = &mut self.says;
            says.0.clear();
            says.named(
                Category::PROJECTION,
                &String::from_utf8_lossy(&self.texts.as_slices().0[..range.text_bytes]),
            );
            says.note(Key::Range, range.id);
            says.note_id(Key::Unfinished, range.is_unfinished);
            self.write(packets, range.parent, shadow);
        }
        self.texts.drain(..range.text_bytes);
        true
    }

    fn write(&mut self, packets: &mut Packets, parent: Option<u64>, shadow: Shadow) {
        let Shadow { row: index, span, first_inside: mut beginnings } = shadow;
        let is_shared = beginnings.last().is_some_and(|(start, _)| *start == span.start);
        let (row, says) = (&mut self.rows[index], &mut self.says);
        let track = row.track;
        let fits = row.nest.admit(span, if is_shared { Start::Shared } else { Start::Unknown });
        if fits && parent.is_none() {
            packets.slice(track, span, |fields| fields.append(says));
        } else if fits {
            says.note_span(span, packets.sequence);
            beginnings.push((span.start, says.clone()));
            packets.end(track, span.end);
        } else {
            let lane = row.overlapping.place(packets, span);
            packets.slice(lane, span, |fields| fields.append(says));
        }
        match parent.map(|parent| self.widen(parent, index, span)) {
            Some(around) if fits && around.first_inside.is_empty() => {
                around.first_inside = beginnings;
            }
            _ => write_beginnings(packets, track, beginnings),
        }
    }
}

/// The outermost is last among them.
fn write_beginnings(packets: &mut Packets, track: Track, beginnings: Vec<(u64, Wire)>) {
    for (start, says) in beginnings.into_iter().rev() {
        packets.begin(track, start, |fields| fields.append(&says));
    }
}
