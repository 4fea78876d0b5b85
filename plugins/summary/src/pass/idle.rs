//! Why a GPU was idle: each gap is charged to what the thread that ended it was doing.
//!
//! Time in a call that blocks goes to that call, and time between calls to the innermost range.
//! What is left is the cost of getting the GPU going again: the launch, the wait for the work to
//! start, and stretches too short to matter. That goes to a part that is nearly the whole gap, or
//! else to the blocking call that drained the GPU, or else to the largest part. A gap with no part at all
//! follows work that was too short.

use std::collections::VecDeque;
use std::ops::Range;

use rocscope_plugin::Process;
use rustc_hash::FxHashMap;

use super::amount::{Amount, GapShare, Kind, Part};
use super::calls::Activity;
use super::cover::{Account, Gap};
use super::names::Subject;
use super::ranges::Owner;
use super::sites::{GapStacks, Sides};
use super::threads::Thread;
use super::waits::Waits;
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
/// Only in a gap this long is it worth finding out where the calls lie.
const LOCATED_NS: u64 = 200_000;
/// Only a gap with very many ranges in it has more parts. They then have several entries each.
const SEARCHED_PARTS: usize = 64;
/// The sites of a part of such a gap are looked for among only this many pieces.
const SEARCHED_PIECES: usize = 4096;

/// What is known of the work that ended a gap, and of the work before that gap.
#[derive(Clone, Copy, Default)]
pub(super) struct Ender {
    pub(super) thread: u32,
    pub(super) launched: u64,
    /// The range that it was launched in, or 0. A gap that a window ends has none.
    pub(super) range_id: Option<u64>,
    pub(super) is_copy: bool,
    /// Whether one call launched both this work and the work before. That call may not have returned yet.
    pub(super) is_same_call: bool,
    pub(super) previous: Subject,
    /// How many kernels and copies in a row were short, up to the gap.
    pub(super) short_run: u32,
    /// What held it back after its launch, if that is known.
    pub(super) holder: Option<(Cause, Subject)>,
    /// The stack of the work before, if this thread launched it, and the stack of this work.
    pub(super) stacks: Sides,
}

#[derive(Default)]
pub(super) struct Charges {
    pub(super) amounts: FxHashMap<Part, Amount>,
    pub(super) stacks: FxHashMap<Part, GapStacks>,
}

impl Account for Charges {
    fn merge(&mut self, later: Self) {
        for (part, amount) in later.amounts {
            self.amounts.entry(part).or_default().add(&amount);
        }
        for (part, stacks) in later.stacks {
            self.stacks.entry(part).or_default().merge(&stacks);
        }
    }

    fn shrink(&mut self, from_ns: u64, to_ns: u64, covered: Range<u64>) {
        self.amounts.retain(|_, amount| {
            amount.shrink(to_ns, from_ns);
            amount.count = scale(amount.count, to_ns, from_ns).max(1);
            amount.cause_gaps = scale(amount.cause_gaps, to_ns, from_ns);
            let largest = &mut amount.largest;
            if overlap(&(largest.start..largest.start.saturating_add(largest.ns)), &covered) > 0 {
                largest.ns = covered.start.saturating_sub(largest.start);
            }
            amount.ns > 0
        });
        for stacks in self.stacks.values_mut() {
            stacks.shrink(from_ns, to_ns);
        }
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
            let part = Part { open_range: id, ..Part::nameless(cause) };
            let Some(mut amount) = self.amounts.remove(&part) else { continue };
            let stacks = self.stacks.remove(&part);
            let ns = part_of(first.ns, first.stretch.clone(), 0..start).min(amount.ns);
            if ns > 0 && span.contains(&first.stretch.start) {
                let stretch = first.stretch.start..first.stretch.end.min(start);
                let largest = GapShare { start: stretch.start, ns, ..amount.largest };
                let moved = Amount { count: 1, ns, largest, ..Amount::default() };
                self.amounts.entry(Part { open_range: parent_id, ..part }).or_default().add(&moved);
                amount.ns -= ns;
                amount.restart_ns = amount.restart_ns.min(amount.ns);
                if amount.largest.start < start {
                    amount.largest.start = start;
                    amount.largest.ns = amount.largest.ns.saturating_sub(ns);
                }
                amount.largest.ns = amount.largest.ns.min(amount.ns);
                before = Some(FirstCharge { stretch, ns });
            }
            if amount.ns > 0 {
                self.amounts.entry(Part::idle(cause, name)).or_default().add(&amount);
            }
            // The stacks go with the larger share.
            let heir = if ns > amount.ns {
                Part { open_range: parent_id, ..part }
            } else {
                Part::idle(cause, name)
            };
            if let Some(stacks) = stacks {
                self.stacks.entry(heir).or_default().merge(&stacks);
            }
        }
        before
    }
}

/// A stretch of a gap that goes to one part. It has `ns` of that time.
#[derive(Clone)]
pub(super) struct Piece {
    pub(super) part: Part,
    pub(super) time: Range<u64>,
    pub(super) ns: u64,
    pub(super) restart_ns: u64,
    /// Whether it is the first of its part in this gap, and the first of its cause.
    pub(super) opens_part: bool,
    pub(super) opens_cause: bool,
}

/// What is known around one GPU's gaps.
pub(super) struct Surroundings<'a> {
    pub(super) gpu: usize,
    pub(super) agent_id: u32,
    pub(super) has_other_gpus: bool,
    /// Whether the threads' calls are in the trace, even those of a thread that shows none.
    pub(super) has_all_calls: bool,
    pub(super) scratch: &'a VecDeque<Range<u64>>,
    pub(super) pauses: &'a VecDeque<Range<u64>>,
    pub(super) process: Process,
    pub(super) waits: &'a Waits,
    pub(super) awaited: &'a mut Awaited,
    /// The gap at hand, in pieces and summed by part.
    pub(super) pieces: &'a mut Vec<Piece>,
    pub(super) parts: &'a mut Vec<Piece>,
}

impl Surroundings<'_> {
    /// Charges the gap at hand, and returns the cause that has most of it.
    pub(super) fn charge(&self, gap: &Gap<Ender>, to: &mut Charges) -> Cause {
        for piece in self.parts.iter() {
            let start = piece.time.start.min(gap.end.saturating_sub(piece.ns));
            let (ns, thread) = (piece.ns, gap.ender.thread);
            to.amounts.entry(piece.part).or_default().add(&Amount {
                count: 1,
                ns,
                restart_ns: piece.restart_ns,
                cause_gaps: piece.opens_cause.into(),
                largest: GapShare { start, ns, thread, agent_id: self.agent_id, process: 0 },
                ..Amount::default()
            });
        }
        let largest = self.parts.iter().max_by_key(|piece| piece.ns);
        largest.and_then(|piece| piece.part.cause()).unwrap_or(Cause::Queued)
    }

    /// Notes where in the program each part of the gap at hand was.
    pub(super) fn locate(&self, gap: &Gap<Ender>, thread: &Thread, to: &mut Charges) {
        if gap.ender.stacks == [None, None] && !thread.stacks.has_any_in(gap.start..gap.end) {
            return;
        }
        let [earlier_work, later_work] = gap.ender.stacks;
        let on_host = gap.start..gap.ender.launched.clamp(gap.start, gap.end);
        for piece in self.parts.iter().take(SEARCHED_PARTS) {
            let sides = match (piece.part.cause(), piece.part.subject) {
                (Some(Cause::OwnCode | Cause::Untraced), _) => {
                    let pieces =
                        self.pieces.iter().take(SEARCHED_PIECES).filter(|it| it.part == piece.part);
                    let longest = pieces.max_by_key(|it| it.ns).unwrap_or(piece);
                    thread.stacks.around(longest.time.clone(), on_host.clone(), gap.ender.stacks)
                }
                (_, Subject::Call(call)) => [thread.stacks.of_call(call, gap.start..gap.end), None],
                (Some(Cause::ShortKernels), _) => [earlier_work, None],
                (Some(Cause::BlockingCopy | Cause::Queued | Cause::Scratch), _) => {
                    [later_work, None]
                }
                _ => [None, None],
            };
            if sides != [None, None] {
                to.stacks.entry(piece.part).or_default().add(sides, 1, piece.ns);
            }
        }
    }

    /// Makes this the gap at hand, with one cause for all of it.
    pub(super) fn give_whole(&mut self, gap: &Gap<Ender>, cause: Cause) {
        self.pieces.clear();
        self.parts.clear();
        self.add(Part::nameless(cause), gap.start..gap.end, gap.end - gap.start);
    }

    /// Makes this the gap at hand, and divides it among its causes.
    pub(super) fn divide(&mut self, gap: &Gap<Ender>, thread: &Thread) {
        // What ran around the edges of a pause is not known either.
        if time_in(self.pauses, gap.start..gap.end) > 0 {
            return self.give_whole(gap, Cause::Paused);
        }
        self.pieces.clear();
        self.parts.clear();
        let launched = gap.ender.launched.clamp(gap.start, gap.end);
        if launched > gap.start {
            self.divide_host_time(gap.start..launched, &gap.ender, thread);
        }
        let heir = self.heir(gap, launched, thread);

        let scratch_ns = time_in(self.scratch, launched..gap.end);
        self.add(Part::nameless(Cause::Scratch), launched..gap.end, scratch_ns);
        let wait_ns = gap.end - launched - scratch_ns;
        if let Some((cause, subject)) = gap.ender.holder {
            self.add(Part::idle(cause, subject), launched..gap.end, wait_ns);
        } else if wait_ns > if self.has_other_gpus { LONG_WAIT_AMONG_GPUS_NS } else { LONG_WAIT_NS }
        {
            self.add(Part::nameless(Cause::Queued), launched..gap.end, wait_ns);
        }
        let charged_ns: u64 = self.parts.iter().map(|piece| piece.ns).sum();
        let left_ns = (gap.end - gap.start).saturating_sub(charged_ns);
        // These causes are the wait itself. All others get it on top of the time that they took.
        let is_wait = matches!(heir.cause(), Some(Cause::Queued | Cause::ShortKernels));
        let restart_ns = if is_wait { 0 } else { left_ns };
        self.add_with_restart(heir, gap.end - left_ns..gap.end, left_ns, restart_ns);
    }

    /// The part that gets the cost of starting the GPU again.
    fn heir(&self, gap: &Gap<Ender>, launched: u64, thread: &Thread) -> Part {
        let (whole_ns, ender) = (gap.end - gap.start, gap.ender);
        // A blocking copy waits for the work before it, and then for its own start.
        let blocked_in = || {
            let usage = ender.is_copy.then(|| thread.calls.between(gap.start, gap.end))?;
            usage.of(Activity::BlockingCopy).call
        };
        // The GPU would have run dry during a part that long even if nothing had drained it.
        let is_dominant = |ns: u64| ns >= SHORT_NS && ns > whole_ns / 4 * 3;
        let claim = |piece: &&Piece| {
            let is_blocking = piece.part.kind <= Kind::Idle(Cause::CodeLoading);
            (is_dominant(piece.ns), is_blocking, piece.ns)
        };
        match (self.parts.iter().max_by_key(claim), ender.previous) {
            (Some(piece), _) => piece.part,
            _ if launched > gap.start && !self.knows_calls(thread) => {
                Part::nameless(Cause::Untraced)
            }
            (_, Subject::Copy(_)) if ender.is_same_call && launched > gap.start => {
                Part::nameless(Cause::BlockingCopy)
            }
            _ if let Some(call) = blocked_in() => {
                Part::idle(Cause::BlockingCopy, Subject::Call(call))
            }
            _ if ender.short_run >= if gap.end - launched < SHORT_NS { 1 } else { SHORT_RUN } => {
                Part::idle(Cause::ShortKernels, ender.previous)
            }
            _ => Part::nameless(Cause::Queued),
        }
    }

    /// The GPU for which a thread was blocked longest during a time, and for how long others blocked it in all.
    #[inline]
    fn waited_for_other_gpu(&self, time: Range<u64>, thread: u32) -> Option<(Subject, u64)> {
        if !self.has_other_gpus {
            return None;
        }
        let (agent_id, ns) = self.waits.waited_for_other_gpu(thread, time, self.agent_id)?;
        Some((Subject::gpu(self.process, agent_id), ns))
    }

    fn knows_calls(&self, thread: &Thread) -> bool {
        thread.has_calls || self.has_all_calls
    }

    fn divide_host_time(&mut self, time: Range<u64>, ender: &Ender, thread: &Thread) {
        let usage = thread.calls.between(time.start, time.end);
        let causes = [
            (Activity::Synchronize, Cause::Synchronize, 1),
            (Activity::BlockingCopy, Cause::BlockingCopy, 1),
            (Activity::Allocation, Cause::Allocation, 1),
            (Activity::CodeLoading, Cause::CodeLoading, 1),
            (Activity::RuntimeStart, Cause::StartUp, 1),
            (Activity::Other, Cause::OtherCalls, SHORT_NS),
        ];
        let mut elsewhere = self.waited_for_other_gpu(time.clone(), ender.thread);
        for (activity, cause, least_ns) in causes {
            let mut spent = usage.of(activity);
            // A thread that waits for another GPU's work is not the cause, but that work is.
            if let Some((gpu, left_ns)) = elsewhere.as_mut().filter(|_| activity.waits()) {
                let ns = spent.ns.min(*left_ns);
                spent.ns -= ns;
                *left_ns -= ns;
                self.add(Part::idle(Cause::OtherGpu, *gpu), time.clone(), ns);
            }
            if spent.ns >= least_ns {
                let call = spent.call.map_or(Subject::Nothing, Subject::Call);
                let extent = if time.end - time.start < LOCATED_NS {
                    time.clone()
                } else {
                    thread.calls.extent_of(activity, time.clone())
                };
                self.add(Part::idle(cause, call), extent, spent.ns);
            }
        }
        let mut own_ns = (time.end - time.start).saturating_sub(usage.total_ns());
        if own_ns < SHORT_NS || ender.is_same_call {
            return;
        }
        let cause = if self.knows_calls(thread) { Cause::OwnCode } else { Cause::Untraced };
        let range_id = ender.range_id.filter(|_| ender.launched <= time.end);
        thread.ranges.owners(time.start, time.end, range_id, |start, end, owner| {
            let in_calls_ns = thread.calls.between(start, end).total_ns();
            let ns = (end - start).saturating_sub(in_calls_ns).min(own_ns);
            own_ns -= ns;
            let nameless = Part::nameless(cause);
            let part = match owner {
                Owner::Named(name) => Part::idle(cause, Subject::Text(name)),
                Owner::Open(id) if ns > 0 && self.await_range(id, start..end, ns, &time) => {
                    Part { open_range: id, ..nameless }
                }
                _ => nameless,
            };
            self.add(part, start..end, ns);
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
                first.stretch.start = stretch.start;
                first.ns += ns;
            }
            Some(_) => {}
            None => by_gpu.push((self.gpu, FirstCharge { stretch, ns })),
        }
        true
    }

    #[inline]
    fn add(&mut self, part: Part, time: Range<u64>, ns: u64) {
        self.add_with_restart(part, time, ns, 0);
    }

    #[inline]
    fn add_with_restart(&mut self, part: Part, time: Range<u64>, ns: u64, restart_ns: u64) {
        if ns == 0 {
            return;
        }
        let mut piece = Piece { part, time, ns, restart_ns, opens_part: false, opens_cause: false };
        match self.parts.iter_mut().rev().take(SEARCHED_PARTS).find(|known| known.part == part) {
            Some(known) => {
                known.ns += ns;
                known.restart_ns += restart_ns;
                known.time.start = known.time.start.min(piece.time.start);
            }
            None => {
                piece.opens_part = true;
                piece.opens_cause = self.parts.iter().all(|known| known.part.kind != part.kind);
                self.parts.push(piece.clone());
            }
        }
        self.pieces.push(piece);
    }
}

/// How much of a time lies in some intervals that are in order.
fn time_in(intervals: &VecDeque<Range<u64>>, time: Range<u64>) -> u64 {
    let later = intervals.range(intervals.partition_point(|each| each.end <= time.start)..);
    let inside = later.take_while(|each| each.start < time.end).map(|each| overlap(each, &time));
    crate::report::sum(inside).min(time.end - time.start)
}
