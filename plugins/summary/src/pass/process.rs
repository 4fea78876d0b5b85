//! One process's records, each taken to where it counts.

use std::collections::VecDeque;
use std::ops::Range;

use rocscope_plugin::prelude::*;
use rocscope_plugin::{CopyPath, Counter, Scratch, Timing};
use rustc_hash::FxHashMap;

use super::calls::{Activity, Calls};
use super::cover::Cover;
use super::idle::{Awaited, Charges, Ender, SHORT_NS, Surroundings};
use super::memory::Memory;
use super::names::{Subject, entry};
use super::ranges::{Ended, Ranges};
use super::timeline::Track;
use super::totals::{KernelKind, Samples, Totals};
use super::tree::Work;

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

/// A kernel or a copy.
struct Launch {
    agent_id: u32,
    launched: u64,
    range_id: u64,
    subject: Subject,
    kind: KernelKind,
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
    pauses: VecDeque<Range<u64>>,
    awaited: Awaited,
}

impl ProcessState {
    pub(super) fn new(index: usize) -> Self {
        Self { index, dispatches: (0, u64::MAX, 0), ..Self::default() }
    }

    pub(super) fn add(&mut self, records: &Records, totals: &mut Totals) {
        let mut first_start = self.first_start.unwrap_or(u64::MAX);
        for record in records {
            match record.domain() {
                // Definitions come apart from the events, and out of their order.
                Domain::CodeObject => {
                    let thread = self.thread_place(record.thread(), totals);
                    self.threads[thread].loads.push_back(record.start_ns());
                    continue;
                }
                Domain::System => {
                    self.add_pause(record);
                    continue;
                }
                domain @ (Domain::Hip | Domain::Hsa) => self.add_call(record, domain, totals),
                Domain::KernelDispatch => self.add_kernel(record, records.process(), totals),
                Domain::Memory => self.add_memory(record, records.process(), totals),
                _ => self.add_marker(record, None, totals),
            }
            totals.events += 1;
            first_start = first_start.min(record.start_ns());
            self.is_out_of_order |= record.end_ns().saturating_add(DISORDER_NS) < self.last_end;
            self.last_end = self.last_end.max(record.end_ns());
        }
        self.first_start = (first_start < u64::MAX).then_some(first_start);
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

    #[inline]
    fn add_call(&mut self, record: Record<'_>, domain: Domain, totals: &mut Totals) {
        let mut activity = totals.add_call(record, domain);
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
        thread.calls.add(time.start, time.end, call, activity);
        if let Some(horizon) = thread.calls.due_to_age() {
            self.settle_before_forgetting(place, horizon, totals);
            self.threads[place].calls.age();
        }
    }

    fn add_kernel(&mut self, record: Record<'_>, process: Process, totals: &mut Totals) {
        let Some(dispatch) = record.payload::<Dispatch>() else { return };
        let original = *self
            .kernel_places
            .entry(dispatch.kernel_id)
            .or_insert_with(|| totals.kernel_place(process.kernel(dispatch.kernel_id)));
        let kind = totals.kernels[original as usize].kind;
        let place = match record.text_bytes() {
            [] => original,
            range => totals.renamed_place(range, original),
        };
        let (count, lowest, highest) = self.dispatches;
        self.dispatches = (count + 1, lowest.min(dispatch.id), highest.max(dispatch.id));

        let kernel = &mut totals.kernels[place as usize];
        kernel.widen_segments(dispatch.group_segment_bytes, dispatch.private_segment_bytes);
        if dispatch.timing.contains(Timing::UNKNOWN) {
            kernel.sum.untimed += 1;
            return;
        }
        let ns = record.duration_ns();
        kernel.sum.durations.add(ns);
        kernel.delays.add(record.start_ns().saturating_sub(dispatch.enqueue_ns));
        let is_collective = kind == KernelKind::Collective;
        let of_kind = if is_collective { &mut self.collective_ns } else { &mut self.compute_ns };
        for sum in [entry(&mut self.kernel_ns, place as usize), of_kind] {
            *sum = sum.saturating_add(ns);
        }
        let Dispatch { agent_id, enqueue_ns: launched, range_id, queue_id: queue, .. } = dispatch;
        let (subject, start) = (Subject::Kernel(place), record.start_ns());
        let lane = (self.index, Track::Kernels { agent: agent_id, queue });
        totals.show(lane, start, start + ns, subject);
        if kind != KernelKind::Copy || self.is_new_copy_kernel(dispatch.id) {
            self.add_launch(
                record,
                &Launch { agent_id, launched, range_id, subject, kind },
                totals,
            );
        }
    }

    fn is_new_copy_kernel(&mut self, dispatch_id: u64) -> bool {
        let is_new = !self.copy_kernels.contains(&dispatch_id);
        if is_new {
            self.copy_kernels.rotate_right(1);
            self.copy_kernels[0] = dispatch_id;
        }
        is_new
    }

    fn add_memory(&mut self, record: Record<'_>, process: Process, totals: &mut Totals) {
        if let Some(copy) = record.payload::<MemoryCopy>() {
            return self.add_copy(record, &copy, process, totals);
        }
        let time = record.start_ns()..record.end_ns().max(record.start_ns());
        let mut bytes = 0;
        if let Some(allocation) = record.payload::<Allocation>() {
            bytes = allocation.bytes;
            self.memory.add(record, &allocation);
            let place = self.thread_place(record.thread(), totals);
            self.threads[place].allocating_call = record.correlation_id();
            self.note_call(place, time, record.operation(), Activity::Allocation, totals);
        } else if let Some(scratch) = record.payload::<Scratch>() {
            bytes = scratch.bytes;
            if record.operation() == MemoryOp::ScratchAllocate {
                let gpu = self.gpu_place(scratch.agent_id);
                remember(&mut self.gpus[gpu].scratch, time);
            }
        }
        let sum = totals.memory.entry(record.operation()).or_default();
        sum.durations.add(record.duration_ns());
        sum.bytes = sum.bytes.saturating_add(bytes);
    }

    fn add_copy(
        &mut self,
        record: Record<'_>,
        copy: &MemoryCopy,
        process: Process,
        totals: &mut Totals,
    ) {
        let sum = totals.copies.entry(copy.direction).or_default();
        sum.bytes = sum.bytes.saturating_add(copy.bytes);
        if copy.timing.contains(Timing::UNKNOWN) {
            sum.untimed += 1;
            return;
        }
        sum.durations.add(record.duration_ns());
        sum.timed_bytes = sum.timed_bytes.saturating_add(copy.bytes);
        let (direction, source, destination) =
            (copy.direction, copy.source_agent_id, copy.destination_agent_id);
        let agent_id = match direction {
            Direction::HOST_TO_DEVICE => destination,
            Direction::DEVICE_TO_HOST | Direction::DEVICE_TO_DEVICE => source,
            _ if process.agent(source).is_some_and(|agent| agent.is_gpu()) => source,
            _ => return,
        };
        let (subject, start) = (Subject::Copy(direction), record.start_ns());
        let lane = (self.index, Track::Copies { agent: agent_id, direction });
        totals.show(lane, start, start + record.duration_ns(), subject);
        if copy.path != CopyPath::BLIT_KERNEL || self.is_new_copy_kernel(copy.dispatch_id) {
            let (launched, range_id, kind) = (copy.enqueue_ns, copy.range_id, KernelKind::Copy);
            self.add_launch(
                record,
                &Launch { agent_id, launched, range_id, subject, kind },
                totals,
            );
        }
    }

    fn gpu_place(&mut self, agent_id: u32) -> usize {
        self.gpus.iter().position(|gpu| gpu.agent_id == agent_id).unwrap_or_else(|| {
            self.gpus.push(Gpu { agent_id, ..Gpu::default() });
            self.gpus.len() - 1
        })
    }

    #[inline]
    fn add_launch(&mut self, record: Record<'_>, launch: &Launch, totals: &mut Totals) {
        let Launch { agent_id, launched, range_id, subject, kind } = *launch;
        let (start, ns) = (record.start_ns(), record.duration_ns());
        let place = self.thread_place(record.thread(), totals);
        let thread = &mut self.threads[place];
        (thread.has_launched, thread.last_end) = (true, thread.last_end.max(launched));
        thread.ranges.add_work(range_id, launched, Work { ns, launches: 1 }, &mut totals.tree);

        let place = self.gpu_place(agent_id);
        let gpu = &mut self.gpus[place];
        let of_kind = if kind == KernelKind::Copy { &mut gpu.copies } else { &mut gpu.kernels };
        of_kind.add_plain(start, start + ns);
        if matches!(kind, KernelKind::Program | KernelKind::Collective) {
            gpu.first_kernel = Some(gpu.first_kernel.map_or(start, |first| first.min(start)));
        }
        let call = record.correlation_id();
        let (previous_call, previous, short_run) = gpu.previous;
        gpu.previous = (call, subject, if ns < SHORT_NS { short_run.saturating_add(1) } else { 0 });
        if let Some(timeline) = &mut totals.timeline
            && gpu.all.settled.last().is_some_and(|span| span.end > start)
        {
            timeline.erase((self.index, Track::Idle { agent: agent_id }), start, start + ns);
        }
        let (thread, is_same_call) = (record.thread(), call == previous_call);
        let is_copy = kind == KernelKind::Copy;
        let ender =
            Ender { thread, launched, range_id, is_copy, is_same_call, previous, short_run };
        gpu.all.add(start, start + ns, ender);
        if let Some(before) = gpu.all.due_to_settle() {
            self.settle_gpu(place, before, totals);
        }
    }

    /// Adds a range, mark or counter. A range that had not ended is taken to end at `cut_at`.
    pub(super) fn add_marker(
        &mut self,
        record: Record<'_>,
        cut_at: Option<u64>,
        totals: &mut Totals,
    ) {
        let (operation, id, start) = (record.operation(), record.thread(), record.start_ns());
        let is_pushed = operation == MarkerCoreOp::RangePushA;
        let is_range =
            is_pushed || operation == MarkerCoreOp::RangeStartA || operation == PluginOp::Range;
        let has_text =
            is_range || operation == MarkerCoreOp::MarkA || record.domain() == Domain::Plugin;
        let text = if has_text { record.text_bytes() } else { operation.name().as_bytes() };
        let name = totals.names.name_for(text);
        let subject = Subject::Text(name);
        if let Some(Counter { value, .. }) = record.payload() {
            let sample = Samples { count: 1, max: Some(value), last: (start, value) };
            return entry(&mut totals.counters, name.index()).merge(&sample);
        }
        if !is_range {
            *entry(&mut totals.marks, name.index()) += 1;
            return totals.show((self.index, Track::Marks { thread: id }), start, start, subject);
        }

        let range = Ended::new(record, name, cut_at);
        if cut_at.is_none() {
            entry(&mut totals.ranges, name.index()).durations.add(range.end - start);
            let sum = entry(&mut self.range_ns, name.index());
            *sum = sum.saturating_add(range.end - start);
        }
        let place = self.thread_place(id, totals);
        let thread = &mut self.threads[place];
        thread.last_end = thread.last_end.max(range.end);
        if !is_pushed {
            thread.ranges.add_started(range, &mut totals.tree);
            let lane = (self.index, Track::StartedRanges { thread: id });
            return totals.show(lane, start, range.end, subject);
        }
        let height = thread.ranges.add_pushed(range);
        let due = thread.ranges.due_to_retire();
        totals.show((self.index, Track::Ranges { thread: id, height }), start, range.end, subject);
        self.memory.name_origin(record.correlation_id(), subject);
        if !self.awaited.is_empty() {
            self.name_charges(record, subject);
        }
        if let Some(horizon) = due {
            self.settle_before_forgetting(place, horizon, totals);
            self.threads[place].ranges.retire_older(&mut totals.tree);
        }
    }

    /// Names the idle time that was charged to a range before it ended.
    fn name_charges(&mut self, range: Record<'_>, name: Subject) {
        let (id, parent_id) = (range.correlation_id(), range.parent_id().unwrap_or(0));
        for (gpu, first) in self.awaited.remove(&id).unwrap_or_default() {
            for span in &mut self.gpus[gpu].all.settled {
                let range = (id, parent_id, range.start_ns());
                let before = span.account.name_range(span.start..span.end, range, name, &first);
                if let Some(before) = before.filter(|_| parent_id != 0) {
                    let of_parent = self.awaited.entry(parent_id).or_default();
                    if of_parent.iter().all(|(other, _)| *other != gpu) {
                        of_parent.push((gpu, before));
                    }
                }
            }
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
