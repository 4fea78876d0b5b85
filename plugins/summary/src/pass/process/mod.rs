//! One process's records, each taken to where it counts.

mod gpu_work;
mod markers;

use std::collections::VecDeque;
use std::ops::Range;

use rocscope_export_kit::{CopyBatch, Event};
use rocscope_plugin::RecordIter;
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;

use super::calls::{Activity, Calls, Stretch};
use super::cover::Cover;
use super::idle::{Awaited, Charges, Ender, Surroundings};
use super::memory::Memory;
use super::names::Subject;
use super::ranges::Ranges;
use super::timeline::Track;
use super::totals::Totals;

/// Whenever this many more threads have appeared, all but as many give their memory back.
const ACTIVE_THREADS: usize = 64;
/// How many pauses, or waits for scratch memory, are remembered.
const MAX_INTERVALS: usize = 4096;
/// A record that ends this long before an earlier one has come out of order.
const DISORDER_NS: u64 = 1_000_000;

#[derive(Default)]
pub(super) struct Thread {
    pub(super) calls: Calls,
    pub(super) ranges: Ranges,
    /// Whether any of its calls was traced.
    pub(super) has_calls: bool,
    has_launched: bool,
    last_end: u64,
    /// When it loaded code objects, of which those are left that no call has been found for.
    loads: VecDeque<u64>,
    /// The id of the call in which it last allocated.
    allocating_call: u64,
}

#[derive(Default)]
pub(super) struct Gpu {
    pub(super) agent_id: u32,
    pub(super) kernels: Cover,
    pub(super) copies: Cover,
    pub(super) all: Cover<Ender, Charges>,
    /// The start of the first kernel that is the program's own.
    first_kernel: Option<u64>,
    scratch: VecDeque<Range<u64>>,
    /// The work that ended last: its correlation id, its name, and how many in a row were short.
    previous: (u64, Subject, u32),
}

#[derive(Default)]
pub(super) struct ProcessState {
    index: usize,
    pub(super) first_start: Option<u64>,
    pub(super) last_end: u64,
    pub(super) is_out_of_order: bool,
    pub(super) threads: Vec<Thread>,
    thread_places: FxHashMap<u32, usize>,
    last_thread: Option<(u32, usize)>,
    pub(super) gpus: Vec<Gpu>,
    pub(super) memory: Memory,
    /// By a kernel's id, the place of its sum.
    kernel_places: FxHashMap<u64, u32>,
    /// By those places, this process's part.
    pub(super) kernel_ns: Vec<u64>,
    /// By name.
    pub(super) range_ns: Vec<u64>,
    pub(super) compute_ns: u64,
    pub(super) collective_ns: u64,
    /// How many dispatches there were, and the lowest and highest of their ids.
    pub(super) dispatches: (u64, u64, u64),
    /// The latest dispatches that copy, each of which may have two records.
    copy_kernels: [u64; 8],
    /// The latest copies that share their times. Their durations are not in the totals yet.
    batch: CopyBatch,
    /// The GPUs and directions for which the timeline has that batch.
    batch_lanes: Vec<(u32, Direction)>,
    pauses: VecDeque<Range<u64>>,
    awaited: Awaited,
}

impl ProcessState {
    pub(super) fn new(index: usize) -> Self {
        Self { index, dispatches: (0, u64::MAX, 0), ..Self::default() }
    }

    pub(super) fn add(&mut self, records: &Records, totals: &mut Totals) {
        let mut first_start = self.first_start.unwrap_or(u64::MAX);
        let (process, mut rest) = (records.process(), records.iter());
        while let (mut from_here, Some(record)) = (rest.clone(), rest.next()) {
            let (mut count, mut last_end) = (1, record.end_ns());
            let Some(event) = Event::of(record) else {
                totals.unknown_records += 1;
                continue;
            };
            match event {
                Event::Call => {
                    let domain = record.domain();
                    match self.add_plain_calls(&mut from_here, record.thread(), domain, totals) {
                        (0, _) => self.add_call(record, domain, totals),
                        taken => ((count, last_end), rest) = (taken, from_here),
                    }
                }
                Event::Marker(_) | Event::Plugin(_) => self.add_marker(record, None, totals),
                Event::Kernel(dispatch) => self.add_kernel(record, dispatch, process, totals),
                Event::Copy(copy) => self.add_copy(record, &copy, process, totals),
                Event::Allocation(allocation) => self.add_allocation(record, &allocation, totals),
                Event::Scratch(scratch) => self.add_scratch(record, &scratch, totals),
                // Its time is already counted, in RCCL's call and in its kernel.
                Event::Collective(_) | Event::Barrier(_) | Event::GraphLaunch(_) => {}
                // These take no time, and a fault is read from the process's definitions.
                Event::KernelArguments(_) => {}
                Event::Fault => continue,
                Event::Recording => {
                    self.add_pause(record);
                    continue;
                }
                // Definitions come apart from the events, and out of their order.
                Event::Definition => {
                    if record.operation() == CodeObjectOp::Load {
                        let thread = self.thread_place(record.thread(), totals);
                        self.threads[thread].loads.push_back(record.start_ns());
                    }
                    continue;
                }
            }
            totals.events += count;
            first_start = first_start.min(record.start_ns());
            self.is_out_of_order |= record.end_ns().saturating_add(DISORDER_NS) < self.last_end;
            self.last_end = self.last_end.max(last_end);
        }
        self.first_start = (first_start < u64::MAX).then_some(first_start);
    }

    /// Does what [`add_call`](Self::add_call) would for as many records as are calls of this thread
    /// and domain, one after another, with nothing inside them. Most of a trace is such. Returns
    /// how many there were, and the last one's end.
    #[inline(never)]
    fn add_plain_calls(
        &mut self,
        records: &mut RecordIter<'_>,
        id: u32,
        domain: Domain,
        totals: &mut Totals,
    ) -> (u64, u64) {
        let place = self.thread_place(id, totals);
        let thread = &mut self.threads[place];
        if totals.timeline.is_some() {
            return (0, 0);
        }
        let (sums, mut rest, mut count) = (&mut totals.calls(domain)[..], records.clone(), 0);
        let next_load = thread.loads.front().copied().unwrap_or(u64::MAX);
        let allocating_call = thread.allocating_call;
        let last_end = thread.calls.add_while(|last_end| {
            let mut after = rest.clone();
            let record = after.next()?;
            let (call, start, end) = (record.operation(), record.start_ns(), record.end_ns());
            if call != Operation::new(domain, call.id()) || record.thread() != id {
                return None;
            }
            let is_apart = last_end <= start && start <= end && end < next_load;
            if !is_apart || record.correlation_id() == allocating_call {
                return None;
            }
            let activity = sums.get_mut(usize::from(call.id()))?.as_mut()?.add(record);
            (rest, count) = (after, count + 1);
            Some(Stretch::of_call(start..end, call, activity))
        });
        if count > 0 {
            (*records, thread.has_calls, thread.last_end) = (rest, true, last_end);
        }
        (count, last_end)
    }

    #[inline]
    fn thread_place(&mut self, id: u32, totals: &mut Totals) -> usize {
        let place = match self.last_thread {
            Some((last, place)) if last == id => return place,
            _ => self.thread_places.get(&id).copied(),
        };
        let place = place.unwrap_or_else(|| self.add_thread(id, totals));
        self.last_thread = Some((id, place));
        place
    }

    #[cold]
    fn add_thread(&mut self, id: u32, totals: &mut Totals) -> usize {
        let place = self.threads.len();
        if place > ACTIVE_THREADS && place.is_multiple_of(ACTIVE_THREADS) {
            let mut active = Vec::from_iter(
                (0..place)
                    .map(|each| (self.threads[each].last_end, each))
                    .filter(|(end, _)| *end > 0),
            );
            active.sort_unstable();
            active.truncate(active.len().saturating_sub(ACTIVE_THREADS));
            self.settle(active.last().map_or(0, |(end, _)| *end), totals);
            active.into_iter().for_each(|(_, each)| self.threads[each].rest(totals));
        }
        self.threads.push(Thread::default());
        self.thread_places.insert(id, place);
        place
    }

    fn add_call(&mut self, record: Record<'_>, domain: Domain, totals: &mut Totals) {
        let mut activity = totals.call(record.operation()).add(record);
        let (call, id) = (record.operation(), record.thread());
        let (start, end) = (record.start_ns(), record.end_ns().max(record.start_ns()));
        let place = self.thread_place(id, totals);
        let thread = &mut self.threads[place];
        if thread.loads.front().is_some_and(|load| *load <= end) {
            // HIP loads a kernel's code inside its first launch. The load stays in the list for as
            // long as a HIP call around this one may still end.
            let until = thread.loads.partition_point(|load| *load <= end);
            if until > 0 && thread.loads[until - 1] >= start {
                activity = Activity::CodeLoading;
            }
            thread.loads.drain(..until.saturating_sub(usize::from(domain != Domain::Hip)));
        }
        if thread.allocating_call == record.correlation_id() {
            self.memory.name_origin(record.correlation_id(), Subject::Call(call));
        }
        thread.has_calls = true;
        self.note_call(place, start..end, call, activity, totals);
        totals.show(
            (self.index, Track::Calls { thread: id, domain }),
            start,
            end,
            Subject::Call(call),
        );
    }

    #[inline(always)]
    fn note_call(
        &mut self,
        place: usize,
        time: Range<u64>,
        call: Operation,
        activity: Activity,
        totals: &mut Totals,
    ) {
        let thread = &mut self.threads[place];
        thread.last_end = time.end;
        thread.calls.add(Stretch::of_call(time, call, activity));
        if let Some(horizon) = thread.calls.due_to_age() {
            self.settle_before_forgetting(place, horizon, totals);
            self.threads[place].calls.age();
        }
    }

    fn add_pause(&mut self, record: Record<'_>) {
        let (time, open) =
            (record.start_ns(), self.pauses.back_mut().filter(|last| last.end == u64::MAX));
        match (record.operation() == SystemOp::Pause, open) {
            (true, None) => remember(&mut self.pauses, time..u64::MAX),
            (false, Some(open)) => open.end = time.max(open.start),
            _ => {}
        }
    }

    /// Charges the gaps that a thread may have ended, before it forgets what it did up to a time.
    #[cold]
    fn settle_before_forgetting(&mut self, thread: usize, horizon: u64, totals: &mut Totals) {
        if self.threads[thread].has_launched {
            self.settle(horizon, totals);
        }
    }

    fn settle(&mut self, before: u64, totals: &mut Totals) {
        (0..self.gpus.len()).for_each(|gpu| self.settle_gpu(gpu, before, totals));
    }

    fn settle_gpu(&mut self, place: usize, before: u64, totals: &mut Totals) {
        let has_other_gpus = self.gpus.len() > 1;
        let Gpu { agent_id, all, first_kernel, scratch, .. } = &mut self.gpus[place];
        let mut surroundings = Surroundings {
            gpu: place,
            has_other_gpus,
            first_kernel: *first_kernel,
            scratch,
            pauses: &self.pauses,
            awaited: &mut self.awaited,
            parts: Vec::new(),
        };
        let lane = (self.index, Track::Idle { agent: *agent_id });
        all.settle(before, |gap, charges| {
            let thread = &self.threads[self.thread_places[&gap.ender.thread]];
            let cause = surroundings.charge(gap, thread, charges);
            totals.show(lane, gap.start, gap.end, Subject::Cause(cause));
        });
    }

    /// Settles and retires all there is, and gives back the memory that was for later records.
    pub(super) fn rest(&mut self, totals: &mut Totals) {
        totals.add_batch(&std::mem::take(&mut self.batch));
        self.settle(u64::MAX, totals);
        self.threads.iter_mut().for_each(|thread| thread.rest(totals));
        for gpu in &mut self.gpus {
            gpu.all.compact();
            for cover in [&mut gpu.kernels, &mut gpu.copies] {
                cover.settle(u64::MAX, |_, _| ());
                cover.compact();
            }
        }
    }
}

impl Thread {
    fn rest(&mut self, totals: &mut Totals) {
        (self.calls, self.last_end) = Default::default();
        self.ranges.rest(&mut totals.tree);
    }
}

fn remember(intervals: &mut VecDeque<Range<u64>>, interval: Range<u64>) {
    if intervals.len() == MAX_INTERVALS {
        intervals.pop_front();
    }
    intervals.push_back(interval);
}
