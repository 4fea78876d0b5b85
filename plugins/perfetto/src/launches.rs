//! Which GPU work has its launching call in the trace, for an arrow to come from.
//!
//! Perfetto counts an arrow with no start as a fault. A call that waits for its own work, as
//! `hipMemcpy` does, ends and so comes after that work, which therefore waits a while for it here.

use std::collections::VecDeque;

use rocscope_plugin::{Domain, Operation};
use rustc_hash::FxHashMap;

use crate::packets::{Flow, Packets, Track};
use crate::span::Span;
use crate::wire::Wire;

const MAX_WAITING: usize = 16 * 1024;
const MAX_WAITING_BYTES: usize = 8 << 20;
/// Correlation ids are given out in runs, so a bit for each takes little room.
const BLOCK_IDS: u64 = 1024;
/// An arrow's id is its correlation id, with its sequence above this many bits. 56 are kept in all.
const SEQUENCE_SHIFT: u32 = 36;

/// Whether GPU work can bear the id of a call to this function. It errs towards yes.
pub(crate) fn may_launch(function: Operation) -> bool {
    let never: &[&str] = match function.domain() {
        Domain::Hip => &["__hip", "Get", "Query", "SetDevice"],
        Domain::Hsa => &["_get_", "_load_", "_wait_"],
        _ => return false,
    };
    !never.iter().any(|part| function.name().contains(part))
}

struct Work {
    correlation: u64,
    track: Track,
    span: Span,
    says: Wire,
}

#[derive(Default)]
pub(crate) struct Launches {
    calls: FxHashMap<u64, [u64; BLOCK_IDS as usize / 64]>,
    waiting: VecDeque<Work>,
    waiting_bytes: usize,
}

impl Launches {
    /// Notes a call, and gives the id of its arrows.
    #[inline]
    pub(crate) fn add_call(&mut self, packets: &Packets, correlation: u64) -> u64 {
        let (block, word, bit) = locate(correlation);
        self.calls.entry(block).or_default()[word] |= bit;
        arrow_id(packets, correlation)
    }

    /// Writes a slice of GPU work. Its end is never put off: that must come before a beginning at
    /// the same time.
    #[inline]
    pub(crate) fn add_work(
        &mut self,
        packets: &mut Packets,
        correlation: u64,
        (track, span): (Track, Span),
        says: &Wire,
    ) {
        self.begin_work(packets, correlation, (track, span), says);
        packets.end_slice(track, span);
    }

    /// Writes the beginning of such a slice. Beginnings that bear one id stay in their order.
    #[inline]
    pub(crate) fn begin_work(
        &mut self,
        packets: &mut Packets,
        correlation: u64,
        (track, span): (Track, Span),
        says: &Wire,
    ) {
        if self.has_call(correlation) {
            begin(packets, Some(correlation), (track, span), says);
        } else {
            self.waiting_bytes += says.0.len();
            self.waiting.push_back(Work { correlation, track, span, says: says.clone() });
            while self.waiting.len() > MAX_WAITING || self.waiting_bytes > MAX_WAITING_BYTES {
                self.release_oldest(packets);
            }
        }
    }

    /// Writes all that waits.
    pub(crate) fn drain(&mut self, packets: &mut Packets) {
        while self.release_oldest(packets) {}
    }

    fn release_oldest(&mut self, packets: &mut Packets) -> bool {
        let Some(work) = self.waiting.pop_front() else { return false };
        self.waiting_bytes -= work.says.0.len();
        let call = Some(work.correlation).filter(|call| self.has_call(*call));
        begin(packets, call, (work.track, work.span), &work.says);
        true
    }

    #[inline]
    fn has_call(&self, correlation: u64) -> bool {
        let (block, word, bit) = locate(correlation);
        self.calls.get(&block).is_some_and(|block| block[word] & bit != 0)
    }
}

#[inline]
fn begin(packets: &mut Packets, call: Option<u64>, (track, span): (Track, Span), says: &Wire) {
    let arrow = call.map(|call| arrow_id(packets, call));
    packets.begin_slice(track, span, |fields| {
        fields.append(says);
        arrow.into_iter().for_each(|id| fields.flow(Flow::In, id));
    });
}

fn locate(correlation: u64) -> (u64, usize, u64) {
    (correlation / BLOCK_IDS, (correlation % BLOCK_IDS / 64) as usize, 1 << (correlation % 64))
}

fn arrow_id(packets: &Packets, correlation: u64) -> u64 {
    packets.sequence.id << SEQUENCE_SHIFT ^ correlation
}
