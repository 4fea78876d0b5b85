//! Why a GPU was idle: each gap is charged to what the thread that ended it was doing.
//!
//! Time in a call that blocks goes to that call, and time between calls to the innermost range.
//! What is left is the cost of getting the GPU going again: the launch, the wait for the work to
//! start, and stretches too short to matter. That goes to a part that is nearly the whole gap, or
//! else to the blocking call that drained the GPU, or else to the largest part. A gap with no part at all follows work that was too short.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::calls::Activity;
use super::cover::{Account, Gap};
use super::names::Subject;
use super::process::Thread;
use super::ranges::Owner;
use super::{overlap, part_of, scale};
use crate::report::Cause;

/// Work that is shorter than this can end before the next launch has reached the GPU, and host
/// code that is shorter is part of launching.
pub(super) const SHORT_NS: u64 = 50_000;
/// A wait that is not short itself is only put down to short work after this much of it in a row.
const SHORT_RUN: u32 = 16;
/// Work that waits longer than this after its launch is waiting for something, such as an event.
/// With one GPU there is little to wait for, and a loaded host can delay a start as much.
const LONG_WAIT_NS: u64 = 10_000_000;
const LONG_WAIT_AMONG_GPUS_NS: u64 = 200_000;
/// Ids of ranges that are not recorded never turn up, so there has to be a limit.
const MAX_AWAITED: usize = 4096;

/// The work that ended a gap, and the work before that.
#[derive(Clone, Copy, Default)]
pub(super) struct Ender {
    pub(super) thread: u32,
    pub(super) launched: u64,
    pub(super) range_id: u64,
    pub(super) is_copy: bool,
    /// One call made both, and may not have returned yet.
    pub(super) is_same_call: bool,
    pub(super) previous: Subject,
    /// How many before it in a row were short.
    pub(super) short_run: u32,
}

/// What is charged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) cause: Cause,
    pub(super) subject: Subject,
    /// Stands in for the subject while that is a range that has not ended.
    open_range: u64,
}

impl Key {
    fn new(cause: Cause, subject: Subject) -> Self {
        Self { cause, subject, open_range: 0 }
    }
}

#[derive(Clone, Default)]
pub(super) struct Charge {
    pub(super) ns: u64,
    pub(super) gaps: u64,
    /// The gap that has the largest part of it, that part, and the thread that ended the gap.
    pub(super) largest: Range<u64>,
    largest_ns: u64,
    pub(super) thread: u32,
}

impl Charge {
    pub(super) fn merge(&mut self, other: &Self) -> bool {
        self.ns = self.ns.saturating_add(other.ns);
        self.gaps += other.gaps;
        let is_larger = other.largest_ns > self.largest_ns;
        if is_larger {
            (self.largest, self.largest_ns) = (other.largest.clone(), other.largest_ns);
            self.thread = other.thread;
        }
        is_larger
    }
}

#[derive(Default)]
pub(super) struct Charges(pub(super) FxHashMap<Key, Charge>);

impl Account for Charges {
    fn merge(&mut self, later: Self) {
        for (key, charge) in later.0 {
            self.0.entry(key).or_default().merge(&charge);
        }
    }

    fn shrink(&mut self, from_ns: u64, to_ns: u64, covered: Range<u64>) {
        self.0.retain(|_, charge| {
            charge.ns = scale(charge.ns, to_ns, from_ns);
            charge.gaps = scale(charge.gaps, to_ns, from_ns).max(1);
            if overlap(&charge.largest, &covered) > 0 {
                charge.largest = charge.largest.start..covered.start.max(charge.largest.start);
                charge.largest_ns =
                    charge.largest_ns.min(charge.largest.end - charge.largest.start);
            }
            charge.ns > 0
        });
    }
}

/// The first time that was charged to a range that has not ended. Some of it may prove to lie
/// before that range's start.
pub(super) struct FirstCharge {
    stretch: Range<u64>,
    ns: u64,
}

/// By the id of a range that has not ended, and the GPU's place in its process.
pub(super) type Awaited = FxHashMap<u64, Vec<(usize, FirstCharge)>>;

impl Charges {
    /// Puts the name of a range that has ended in place of its id. Returns the part that lay before
    /// it and now stands under its parent's id.
    pub(super) fn name_range(
        &mut self,
        span: Range<u64>,
        (id, parent_id, start): (u64, u64, u64),
        name: Subject,
        first: &FirstCharge,
    ) -> Option<FirstCharge> {
        let mut before = None;
        for cause in [Cause::OwnCode, Cause::Untraced] {
            let key = Key { cause, subject: Subject::Nothing, open_range: id };
            let Some(mut charge) = self.0.remove(&key) else { continue };
            let ns = part_of(first.ns, first.stretch.clone(), 0..start).min(charge.ns);
            if ns > 0 && span.contains(&first.stretch.start) {
                let stretch = first.stretch.start..first.stretch.end.min(start);
                let largest = stretch.clone();
                let moved = Charge { ns, gaps: 1, largest, largest_ns: ns, ..charge };
                self.0.entry(Key { open_range: parent_id, ..key }).or_default().merge(&moved);
                charge.ns -= ns;
                before = Some(FirstCharge { stretch, ns });
            }
            if charge.ns > 0 {
                self.0.entry(Key::new(cause, name)).or_default().merge(&charge);
            }
        }
        before
    }
}

/// What is known around one GPU's gaps.
pub(super) struct Surroundings<'a> {
    pub(super) gpu: usize,
    pub(super) has_other_gpus: bool,
    pub(super) first_kernel: Option<u64>,
    pub(super) scratch: &'a VecDeque<Range<u64>>,
    pub(super) pauses: &'a VecDeque<Range<u64>>,
    pub(super) awaited: &'a mut Awaited,
    /// The parts of the gap at hand.
    pub(super) parts: Vec<(Key, u64)>,
}

impl Surroundings<'_> {
    /// Charges a gap, and returns the cause that has most of it.
    pub(super) fn charge(&mut self, gap: &Gap<Ender>, thread: &Thread, to: &mut Charges) -> Cause {
        self.parts.clear();
        self.divide(gap, thread);
        for &(key, ns) in &self.parts {
            let (largest, thread) = (gap.start..gap.end, gap.ender.thread);
            let charge = Charge { ns, gaps: 1, largest, largest_ns: ns, thread };
            to.0.entry(key).or_default().merge(&charge);
        }
        let largest = self.parts.iter().max_by_key(|(_, ns)| *ns);
        largest.map_or(Cause::Queued, |(key, _)| key.cause)
    }

    fn divide(&mut self, gap: &Gap<Ender>, thread: &Thread) {
        let (whole_ns, ender) = (gap.end - gap.start, gap.ender);
        let plain = |cause| Key::new(cause, Subject::Nothing);
        // What ran around the edges of a pause is not known either.
        if time_in(self.pauses, gap.start..gap.end) > 0 {
            return self.add(plain(Cause::Paused), whole_ns);
        }
        if self.first_kernel.is_some_and(|first| gap.end <= first) {
            return self.add(plain(Cause::StartUp), whole_ns);
        }
        let launched = ender.launched.clamp(gap.start, gap.end);
        let is_untraced = launched > gap.start && !thread.has_calls;
        if launched > gap.start {
            self.divide_host_time(gap.start..launched, &ender, thread);
        }
        // A blocking copy waits for the work before it, and then for its own start.
        let blocked_in = || {
            let usage = ender.is_copy.then(|| thread.calls.between(gap.start, gap.end))?;
            usage.of(Activity::BlockingCopy).call
        };
        // The GPU would have run dry during a part that long even if nothing had drained it.
        let is_dominant = |ns: u64| ns >= SHORT_NS && ns > whole_ns / 4 * 3;
        let claim =
            |(key, ns): &&(Key, u64)| (is_dominant(*ns), key.cause <= Cause::CodeLoading, *ns);
        let heir = self.parts.iter().max_by_key(claim);
        let heir = match (heir, ender.previous) {
            (Some((key, _)), _) => *key,
            _ if is_untraced => plain(Cause::Untraced),
            (_, Subject::Copy(_)) if ender.is_same_call && launched > gap.start => {
                plain(Cause::BlockingCopy)
            }
            _ if let Some(call) = blocked_in() => {
                Key::new(Cause::BlockingCopy, Subject::Call(call))
            }
            _ if ender.short_run >= if gap.end - launched < SHORT_NS { 1 } else { SHORT_RUN } => {
                Key::new(Cause::ShortKernels, ender.previous)
            }
            _ => plain(Cause::Queued),
        };

        let scratch_ns = time_in(self.scratch, launched..gap.end);
        self.add(plain(Cause::Scratch), scratch_ns);
        let wait_ns = gap.end - launched - scratch_ns;
        if wait_ns > if self.has_other_gpus { LONG_WAIT_AMONG_GPUS_NS } else { LONG_WAIT_NS } {
            self.add(plain(Cause::Queued), wait_ns);
        }
        let charged_ns: u64 = self.parts.iter().map(|(_, ns)| ns).sum();
        self.add(heir, whole_ns.saturating_sub(charged_ns));
    }

    fn divide_host_time(&mut self, time: Range<u64>, ender: &Ender, thread: &Thread) {
        let usage = thread.calls.between(time.start, time.end);
        let causes = [
            (Activity::Synchronize, Cause::Synchronize, 1),
            (Activity::BlockingCopy, Cause::BlockingCopy, 1),
            (Activity::Allocation, Cause::Allocation, 1),
            (Activity::CodeLoading, Cause::CodeLoading, 1),
            (Activity::Other, Cause::OtherCalls, SHORT_NS),
        ];
        for (activity, cause, least_ns) in causes {
            let spent = usage.of(activity);
            if spent.ns >= least_ns {
                let call = spent.call.map_or(Subject::Nothing, Subject::Call);
                self.add(Key::new(cause, call), spent.ns);
            }
        }
        let mut own_ns = (time.end - time.start).saturating_sub(usage.total_ns());
        if own_ns < SHORT_NS || ender.is_same_call {
            return;
        }
        let cause = if thread.has_calls { Cause::OwnCode } else { Cause::Untraced };
        thread.ranges.owners(time.start, time.end, ender.range_id, |start, end, owner| {
            let in_calls_ns = thread.calls.between(start, end).total_ns();
            let ns = (end - start).saturating_sub(in_calls_ns).min(own_ns);
            own_ns -= ns;
            let key = match owner {
                Owner::Named(name) => Key::new(cause, Subject::Text(name)),
                Owner::Open(id) if ns > 0 && self.await_range(id, start..end, ns, &time) => {
                    Key { cause, subject: Subject::Nothing, open_range: id }
                }
                _ => Key::new(cause, Subject::Nothing),
            };
            self.add(key, ns);
        });
    }

    /// Returns whether there was room.
    fn await_range(&mut self, id: u64, stretch: Range<u64>, ns: u64, gap: &Range<u64>) -> bool {
        if self.awaited.len() >= MAX_AWAITED && !self.awaited.contains_key(&id) {
            return false;
        }
        let by_gpu = self.awaited.entry(id).or_default();
        match by_gpu.iter_mut().find(|(gpu, _)| *gpu == self.gpu) {
            Some((_, first)) if gap.contains(&first.stretch.start) => {
                (first.stretch.start, first.ns) = (stretch.start, first.ns + ns);
            }
            Some(_) => {}
            None => by_gpu.push((self.gpu, FirstCharge { stretch, ns })),
        }
        true
    }

    fn add(&mut self, key: Key, ns: u64) {
        // Only a gap with very many ranges in it makes this long. They then have several parts each.
        match self.parts.iter_mut().rev().take(64).find(|(known, _)| *known == key) {
            Some((_, known_ns)) => *known_ns += ns,
            None if ns > 0 => self.parts.push((key, ns)),
            None => {}
        }
    }
}

/// How much of a time lies in some intervals that are in order.
fn time_in(intervals: &VecDeque<Range<u64>>, time: Range<u64>) -> u64 {
    let later = intervals.range(intervals.partition_point(|each| each.end <= time.start)..);
    let inside = later.take_while(|each| each.start < time.end).map(|each| overlap(each, &time));
    crate::report::sum(inside).min(time.end - time.start)
}
