//! What each thread did lately: its long calls, its long ranges, and its points in the graph.
//!
//! Short calls and ranges are left out. They count as the host code of the range around them.

use std::ops::Range;

use rocscope_plugin::{HipOp, Operation, Record};
use rustc_hash::FxHashMap;

use super::NodeId;
use crate::pass::calls::Activity;
use crate::pass::names::Subject;
use crate::pass::overlap;
use crate::report::sum;

/// Calls and ranges that are shorter than this are not noted.
pub(in crate::pass) const NOTABLE_NS: u64 = 10_000;
/// So many calls, and as many ranges, stay after a sweep, for work that was in flight during it.
const KEPT_ENTRIES: usize = 64;
/// Queries belong to one polling loop if their correlation ids are this close.
const POLLING_ID_STEP: u64 = 2;
/// The time that one sweep covers is cut into this many buckets.
pub(super) const BUCKETS_PER_SWEEP: u64 = 16;
/// A thread with this many nameless buckets has the older ones joined in pairs.
const MAX_OPEN_BUCKETS: usize = 128;

/// What a call may have waited for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Blocks {
    Never,
    /// It returns when an event has been recorded, while that stream may go on.
    UntilEvent,
    /// It returns when a stream has done all that it had.
    UntilDrained,
}

#[derive(Clone, Copy)]
pub(super) struct LongCall {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) operation: Operation,
    pub(super) blocks: Blocks,
}

#[derive(Clone, Copy)]
struct NamedTime {
    start: u64,
    end: u64,
    range: Subject,
}

/// Queries that have found work not ready, one right after another.
#[derive(Clone, Copy)]
struct Polling {
    start: u64,
    last_id: u64,
    queries: u32,
}

/// What a thread did during one piece of its time.
pub(super) enum Doing {
    Call(Operation),
    InRange(Subject),
    /// It was in no range that has ended.
    Unnamed,
    Forgotten,
}

#[derive(Default)]
pub(super) struct ThreadLog {
    /// Its points, with their times, in the order of those.
    pub(super) points: Vec<(u64, NodeId)>,
    /// In order, and apart from each other.
    calls: Vec<LongCall>,
    /// In the order of their ends.
    ranges: Vec<NamedTime>,
    /// For a sweep: the pieces of time in which each of those is the innermost, in order.
    innermost: Option<Vec<NamedTime>>,
    forgotten_until: u64,
    polling: Option<Polling>,
    /// The middle of each of its buckets that has no name yet, with the bucket's id, in order.
    open_buckets: Vec<(u64, u32)>,
}

impl ThreadLog {
    /// Notes a query or a long call, and returns it unless it is of no interest.
    pub(super) fn add_call(&mut self, record: Record<'_>, activity: Activity) -> Option<LongCall> {
        let operation = record.operation();
        let end = record.end_ns().max(record.start_ns());
        let start =
            if activity == Activity::Query { self.end_polling(record)? } else { record.start_ns() };
        let blocks = match activity {
            _ if operation == HipOp::EventSynchronize || operation == HipOp::EventQuery => {
                Blocks::UntilEvent
            }
            Activity::Synchronize
            | Activity::Query
            | Activity::BlockingCopy
            | Activity::AsynchronousCopy => Blocks::UntilDrained,
            Activity::Allocation if operation == HipOp::Free || operation == HipOp::HostFree => {
                Blocks::UntilDrained
            }
            _ => Blocks::Never,
        };
        // It takes the place of the calls that were made inside it.
        while self.calls.pop_if(|inner| inner.end > start).is_some() {}
        let call = LongCall { start, end, operation, blocks };
        self.calls.push(call);
        Some(call)
    }

    /// A loop of queries is one wait. Returns its start, if this is the query that ends it.
    fn end_polling(&mut self, query: Record<'_>) -> Option<u64> {
        let id = query.correlation_id();
        let polling =
            self.polling.take().filter(|it| id.wrapping_sub(it.last_id) <= POLLING_ID_STEP);
        if query.error().is_none() {
            return polling.filter(|it| it.queries > 1).map(|it| it.start.min(query.start_ns()));
        }
        let (start, queries) = polling.map_or((query.start_ns(), 0), |it| (it.start, it.queries));
        self.polling = Some(Polling { start, last_id: id, queries: queries.saturating_add(1) });
        None
    }

    pub(super) fn add_range(&mut self, time: Range<u64>, range: Subject, buckets: &mut Buckets) {
        while let Some((_, id)) = self.open_buckets.pop_if(|(middle, _)| *middle >= time.start) {
            buckets.0[id as usize] = Fate::Named(range);
        }
        self.ranges.push(NamedTime { start: time.start, end: time.end, range });
    }

    /// Its last point that is no later than a time.
    #[inline]
    pub(super) fn point_by(&self, time: u64) -> Option<NodeId> {
        let latest = self.points.last().filter(|(last, _)| *last <= time);
        let earlier = || self.points[..self.points.partition_point(|(at, _)| *at <= time)].last();
        latest.or_else(earlier).map(|(_, id)| *id)
    }

    /// The end of the last call or range that it has.
    pub(super) fn last_time(&self) -> u64 {
        let last_call = self.calls.last().map_or(0, |call| call.end);
        last_call.max(self.ranges.last().map_or(0, |range| range.end))
    }

    /// The calls that overlap a time.
    pub(super) fn calls_in(&self, time: Range<u64>) -> &[LongCall] {
        let later = &self.calls[self.calls.partition_point(|call| call.end <= time.start)..];
        &later[..later.iter().take_while(|call| call.start < time.end).count()]
    }

    /// How much of a time it was in no long call.
    pub(super) fn own_ns(&self, time: Range<u64>) -> u64 {
        let calls = self.calls_in(time.clone()).iter();
        let in_calls_ns = sum(calls.map(|call| overlap(&(call.start..call.end), &time)));
        (time.end - time.start).saturating_sub(in_calls_ns)
    }

    /// Finds the innermost ranges, which [`divide`](Self::divide) needs.
    pub(super) fn prepare_to_divide(&mut self) {
        if self.innermost.is_some() {
            return;
        }
        let mut pieces = Vec::new();
        let mut around = Vec::<NamedTime>::new();
        let mut now = u64::MAX;
        let mut go_back = |around: &mut Vec<NamedTime>, until: u64| {
            while let Some(&top) = around.last() {
                let start = top.start.max(until);
                if start < now {
                    pieces.push(NamedTime { start, end: now, range: top.range });
                    now = start;
                }
                if top.start < until {
                    break;
                }
                around.pop();
            }
            now = now.min(until);
        };
        for range in self.ranges.iter().rev() {
            go_back(&mut around, range.end);
            around.push(*range);
        }
        go_back(&mut around, 0);
        pieces.reverse();
        self.innermost = Some(pieces);
    }

    /// Cuts a time into pieces, and gives each one's end, from the first to the last.
    pub(super) fn divide(&self, time: Range<u64>, mut each: impl FnMut(u64, Doing)) {
        let mut now = self.forgotten_until.clamp(time.start, time.end);
        if now > time.start {
            each(now, Doing::Forgotten);
        }
        for call in self.calls_in(now..time.end) {
            self.divide_by_range(now..call.start, &mut each);
            now = call.end.min(time.end);
            each(now, Doing::Call(call.operation));
        }
        self.divide_by_range(now..time.end, &mut each);
    }

    fn divide_by_range(&self, time: Range<u64>, each: &mut impl FnMut(u64, Doing)) {
        if time.is_empty() {
            return;
        }
        let pieces = self.innermost.as_deref().unwrap_or_default();
        let later = &pieces[pieces.partition_point(|piece| piece.end <= time.start)..];
        for piece in later.iter().take_while(|piece| piece.start < time.end) {
            each(piece.start, Doing::Unnamed);
            each(piece.end.min(time.end), Doing::InRange(piece.range));
        }
        each(time.end, Doing::Unnamed);
    }

    /// Takes over a bucket that a sweep has made for it.
    pub(super) fn await_name(&mut self, middle: u64, id: u32, buckets: &mut Buckets) {
        let index = self.open_buckets.partition_point(|(other, _)| *other <= middle);
        self.open_buckets.insert(index, (middle, id));
        crate::pass::halve_older(&mut self.open_buckets, MAX_OPEN_BUCKETS, |earlier, later| {
            buckets.0[later.1 as usize] = Fate::Joined(earlier.1);
        });
    }

    /// Forgets all but its latest calls and ranges, after a sweep. Returns whether it is still needed.
    pub(super) fn forget(&mut self) -> bool {
        let old_calls = ..self.calls.len().saturating_sub(KEPT_ENTRIES);
        let last_call = self.calls.drain(old_calls).next_back().map_or(0, |call| call.end);
        let old_ranges = ..self.ranges.len().saturating_sub(KEPT_ENTRIES);
        let last_range = self.ranges.drain(old_ranges).next_back().map_or(0, |range| range.end);
        self.forgotten_until = self.forgotten_until.max(last_call).max(last_range);
        self.calls.shrink_to(4 * KEPT_ENTRIES);
        self.ranges.shrink_to(4 * KEPT_ENTRIES);
        self.innermost = None;
        !self.points.is_empty() || !self.open_buckets.is_empty()
    }
}

/// The logs, by the threads' ids.
pub(super) type ThreadLogs = FxHashMap<u32, ThreadLog>;

#[derive(Clone, Copy)]
enum Fate {
    Open,
    Named(Subject),
    Joined(u32),
}

/// A range is told of only when it ends, which may be long after a sweep has passed its start. So host
/// time outside the known ranges goes into *buckets* by when it was. The first range to end that began
/// before a bucket's middle gives it its name.
#[derive(Default)]
pub(super) struct Buckets(Vec<Fate>);

impl Buckets {
    pub(super) fn add(&mut self) -> u32 {
        self.0.push(Fate::Open);
        self.0.len() as u32 - 1
    }

    /// A bucket's range, or else the bucket that stands for it now.
    pub(super) fn fate(&self, mut id: u32) -> Result<Subject, u32> {
        loop {
            match self.0[id as usize] {
                Fate::Open => return Err(id),
                Fate::Named(range) => return Ok(range),
                Fate::Joined(other) => id = other,
            }
        }
    }
}
