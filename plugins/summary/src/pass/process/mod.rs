//! One process's records, each taken to where it counts.

mod finish;
mod gaps;
mod gpu_work;
mod markers;
mod shown;
mod waits;

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};

use rocscope_export_kit::{CopyBatch, Event};
use rocscope_plugin::RecordIter;
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;

use self::gpu_work::Untimed;
use super::calls::{Activity, Stretch};
use super::cover::Cover;
use super::idle::{Awaited, Charges, Ender, Piece};
use super::memory::Memory;
use super::names::Subject;
use super::steps::Steps;
use super::threads::{Load, Thread, Threads};
use super::time_of;
use super::timeline::Timeline;
use super::totals::Totals;
use super::waits::Waits;
use crate::report::RUNTIME_KERNELS;
use crate::window::Window;

/// How many pauses, or waits for scratch memory, are remembered.
const MAX_INTERVALS: usize = 4096;
/// A record that ends this long before an earlier one has come out of order.
const DISORDER_NS: u64 = 1_000_000;

#[derive(Default)]
struct Gpu {
    agent_id: u32,
    kernels: Cover,
    copies: Cover,
    all: Cover<Ender, Charges>,
    /// In a window, the gaps before its first work and after its last.
    edges: Charges,
    is_lead_charged: bool,
    /// The time that was given to work whose times are not known.
    untimed_ns: u64,
    /// The start of the first kernel that is the program's own.
    first_kernel: Option<u64>,
    /// The end of the last such kernel, and how long such kernels ran beside one on another GPU.
    last_kernel_end: u64,
    concurrent_ns: u64,
    scratch: VecDeque<Range<u64>>,
    /// The thread that launched the work that ended last.
    last_thread: u32,
    /// That work's stack.
    last_stack: Option<StackId>,
    /// That work's correlation id and name, and how many in a row were short.
    previous: (u64, Subject, u32),
}

pub(super) struct ProcessState {
    process: Process,
    window: Option<Window>,
    /// Whether the time before each GPU's first work is left out.
    skips_leads: bool,
    totals: Totals,
    /// All processes share one timeline, which each has on loan while its records are added.
    timeline: Option<Timeline>,
    first_start: Option<u64>,
    last_end: u64,
    is_out_of_order: bool,
    threads: Threads,
    gpus: Vec<Gpu>,
    /// The place of the GPU whose idle time stands for the process's start-up.
    first_gpu: Option<usize>,
    memory: Memory,
    steps: Steps,
    waits: Waits,
    /// By a kernel's id, the place of its sum.
    kernel_places: FxHashMap<u64, u32>,
    /// How many dispatches there were, and the lowest and highest of their ids.
    dispatches: (u64, u64, u64),
    /// Whether copies have records of their own, beside those of the kernels that make some of them.
    has_copy_records: bool,
    /// Whether HIP has started and its calls are recorded, though a window may show none.
    has_hip_calls: bool,
    /// The latest dispatches that copy, each of which may have two records.
    copy_kernels: [u64; 8],
    /// The latest copies that share their times. Their durations are not in the totals yet.
    batch: CopyBatch,
    /// Whether a copy of that batch has had its time counted.
    is_batch_counted: bool,
    /// Work with no times that is not known to have ended.
    untimed: Vec<Untimed>,
    pauses: VecDeque<Range<u64>>,
    awaited: Awaited,
    /// Room for dividing a gap.
    pieces: [Vec<Piece>; 2],
}

impl ProcessState {
    /// The times of the `wanted_steps` are noted.
    pub(super) fn new(
        process: Process,
        window: Option<Window>,
        wanted_steps: Option<RangeInclusive<u64>>,
    ) -> Self {
        Self {
            process,
            steps: Steps::new(window.as_ref(), wanted_steps),
            waits: Waits::new(window.as_ref().map(|window| window.times.clone())),
            window,
            skips_leads: false,
            totals: Totals::default(),
            timeline: None,
            first_start: None,
            last_end: 0,
            is_out_of_order: false,
            threads: Threads::default(),
            gpus: Vec::new(),
            first_gpu: None,
            memory: Memory::default(),
            kernel_places: FxHashMap::default(),
            dispatches: (0, u64::MAX, 0),
            has_copy_records: process.info().stores(Domain::Memory) != Some(false),
            has_hip_calls: false,
            copy_kernels: [0; 8],
            batch: CopyBatch::default(),
            is_batch_counted: false,
            untimed: Vec::new(),
            pauses: VecDeque::new(),
            awaited: Awaited::default(),
            pieces: Default::default(),
        }
    }

    pub(super) fn add(&mut self, mut rest: RecordIter<'_>, timeline: &mut Option<Timeline>) {
        self.timeline = timeline.take();
        let mut first_start = self.first_start.unwrap_or(u64::MAX);
        while let (mut from_here, Some(record)) = (rest.clone(), rest.next()) {
            let (mut count, mut last_end) = (1, record.end_ns());
            let Some(event) = Event::of(record) else {
                self.totals.unknown_records += 1;
                continue;
            };
            match event {
                Event::Call => {
                    let domain = record.domain();
                    match self.add_plain_calls(&mut from_here, record.thread(), domain) {
                        (0, _) => self.add_call(record, domain),
                        taken => ((count, last_end), rest) = (taken, from_here),
                    }
                }
                Event::Marker(_) | Event::Plugin(_) => self.add_marker(record, None),
                Event::Kernel(dispatch) => count = self.add_kernel(record, dispatch).into(),
                Event::Copy(copy) => count = self.add_copy(record, &copy).into(),
                Event::Allocation(allocation) => self.add_allocation(record, &allocation),
                Event::Scratch(scratch) => self.add_scratch(record, &scratch),
                Event::Barrier(barrier) => self.waits.add_barrier(record, &barrier),
                Event::Collective(collective) if self.counts(record.start_ns()) => {
                    self.waits.add_collective(record, &collective);
                }
                // A graph's launch is summed up from its nodes.
                Event::Collective(_) | Event::GraphLaunch(_) => {}
                // These take no time, and a fault is read from the process's definitions.
                Event::KernelArguments(_) => {}
                Event::Fault => continue,
                Event::Recording => {
                    self.add_pause(record);
                    continue;
                }
                // Definitions come apart from the events, and out of their order.
                Event::Definition => {
                    self.add_definition(record);
                    continue;
                }
            }
            self.totals.events += count;
            first_start = first_start.min(record.start_ns());
            self.is_out_of_order |= record.end_ns().saturating_add(DISORDER_NS) < self.last_end;
            self.last_end = self.last_end.max(last_end);
        }
        self.first_start = (first_start < u64::MAX).then_some(first_start);
        self.make_room();
        *timeline = self.timeline.take();
    }

    /// Bounds the memory of the journal and of the threads. One batch adds little to either.
    fn make_room(&mut self) {
        self.waits.make_room(self.start());
        if let Some(horizon) = self.steps.due_to_deal_out() {
            self.settle(horizon);
            self.totals.note_recurring_names();
            self.steps.deal_out(horizon, &self.totals.names);
        }
        if self.threads.is_due_for_count() {
            let known_until = self.gpus.iter().map(|gpu| gpu.all.extent().end).min();
            for place in self.threads.choose_for_rest(known_until.unwrap_or(0)) {
                self.settle_before_forgetting(place, self.threads[place].last_end);
                self.threads.rest(place, &self.totals.names, &mut self.totals.tree);
            }
        }
    }

    /// Does what [`add_call`](Self::add_call) would for as many records as are calls of this thread
    /// and domain, one after another, with nothing inside them, that wait for nothing and have no
    /// stack. Most of a trace is such. Returns how many there were, and the last one's end.
    #[inline(never)]
    fn add_plain_calls(
        &mut self,
        records: &mut RecordIter<'_>,
        id: u32,
        domain: Domain,
    ) -> (u64, u64) {
        let place = self.threads.place(id);
        let thread = &mut self.threads[place];
        let sums = &mut self.totals.calls(domain)[..];
        let (mut rest, mut count) = (records.clone(), 0);
        let next_load = thread.loads.front().map_or(u64::MAX, |load| load.time);
        let Thread { calls, ranges, allocating_call, .. } = thread;
        let allocating_call = *allocating_call;
        let last_end = calls.add_while(|last_end| {
            let mut after = rest.clone();
            let record = after.next()?;
            let (call, start, end) = (record.operation(), record.start_ns(), record.end_ns());
            if call != Operation::new(domain, call.id()) || record.thread() != id {
                return None;
            }
            let is_apart = last_end <= start && start <= end && end < next_load;
            if !is_apart || record.correlation_id() == allocating_call || record.stack().is_some() {
                return None;
            }
            let sum = sums.get_mut(usize::from(call.id()))?.as_mut()?;
            if sum.activity.waits() || Waits::wants_call(end - start, sum.activity) {
                return None;
            }
            sum.add(record);
            if sum.queues_work && (domain == Domain::Hip || record.parent_id().is_none()) {
                ranges.add_launch_call(start);
            }
            rest = after;
            count += 1;
            Some(Stretch::of_call(start..end, call, sum.activity))
        });
        if count > 0 {
            *records = rest;
            thread.has_calls = true;
            thread.last_end = last_end;
        }
        (count, last_end)
    }

    fn add_call(&mut self, record: Record<'_>, domain: Domain) {
        let (call, id) = (record.operation(), record.thread());
        let Range { start, end } = time_of(record);
        let is_outermost = record.parent_id().is_none();
        let sum = self.totals.call(call);
        sum.add(record);
        let (activity, queues_work) = (sum.activity, sum.queues_work);
        let place = self.threads.place(id);
        let thread = &mut self.threads[place];
        thread.has_calls = true;
        if let Some(stack) = record.stack() {
            self.totals.stacks.add(Subject::Call(call), record);
            thread.stacks.add(record, stack);
        }
        if queues_work && (domain == Domain::Hip || is_outermost) {
            thread.ranges.add_launch_call(start);
        }
        if thread.allocating_call == record.correlation_id() {
            self.memory.name_origin(record.correlation_id(), Subject::Call(call));
        }
        // The runtime's own threads wait for signals too.
        let is_of_program = domain != Domain::Hsa || is_outermost && thread.has_launched;
        if thread.loads.front().is_some_and(|load| load.time <= end) {
            self.note_loading_call(place, start..end, call, activity, is_outermost);
        } else {
            self.note_call(place, start..end, call, activity);
        }
        if Waits::wants_call(end - start, activity) {
            self.waits.add_call(record, activity);
        }
        if activity.waits() && is_of_program {
            self.end_untimed(end, |untimed| untimed.launched <= end);
            if activity == Activity::Synchronize {
                self.steps.add_wait(Subject::Call(call), end, end - start);
            }
        }
    }

    /// Notes a call in which code may have been loaded, as it is in a kernel's first launch. What the
    /// runtime loads for itself, when it first uses a GPU, is told apart.
    #[cold]
    fn note_loading_call(
        &mut self,
        place: usize,
        time: Range<u64>,
        call: Operation,
        activity: Activity,
        is_outermost: bool,
    ) {
        let loads = &mut self.threads[place].loads;
        let first = loads.partition_point(|load| load.time < time.start);
        let until = loads.partition_point(|load| load.time <= time.end).max(first);
        // Each run of loads of one kind has the time since the run before it.
        let inside = &loads.make_contiguous()[first..until];
        let runs = inside.chunk_by(|one, next| one.is_by_runtime == next.is_by_runtime);
        let mut ends = Vec::from_iter(runs.filter_map(<[Load]>::last).map(|load| {
            let activity =
                if load.is_by_runtime { Activity::RuntimeStart } else { Activity::CodeLoading };
            (load.time.clamp(time.start, time.end), activity)
        }));
        // The loads stay for as long as a call around this one may still end.
        if is_outermost {
            loads.drain(..until);
        }
        let last_load = ends.pop_if(|(_, activity)| *activity == Activity::CodeLoading);
        let mut start = time.start;
        for (end, activity) in ends {
            if end > start {
                self.note_call(place, start..end, call, activity);
                start = end;
            }
        }
        let activity = last_load.map_or(activity, |(_, loading)| loading);
        self.note_call(place, start..time.end, call, activity);
    }

    #[inline(always)]
    fn note_call(&mut self, place: usize, time: Range<u64>, call: Operation, activity: Activity) {
        let thread = &mut self.threads[place];
        thread.last_end = time.end;
        thread.calls.add(Stretch::of_call(time, call, activity));
        if let Some(horizon) = thread.calls.due_to_age() {
            self.settle_before_forgetting(place, horizon);
            self.threads[place].calls.age();
        }
    }

    /// Notes the loading of code, and the signs of the runtime's own start: its agents and its kernels.
    fn add_definition(&mut self, record: Record<'_>) {
        if let Some(stream) = record.payload() {
            self.waits.add_stream(&stream);
        }
        let (operation, time) = (record.operation(), record.start_ns());
        let is_kernel = operation == CodeObjectOp::KernelRegister
            && record.text_bytes().starts_with(RUNTIME_KERNELS.as_bytes());
        if !is_kernel && operation != CodeObjectOp::Load && operation != SystemOp::Agent {
            return;
        }
        let place = self.threads.place(record.thread());
        let loads = &mut self.threads[place].loads;
        if !is_kernel {
            loads.push_back(Load { time, is_by_runtime: operation == SystemOp::Agent });
        } else if let Some(load) = loads.back_mut() {
            // A code object's kernels are defined right after it.
            load.is_by_runtime = true;
            self.has_hip_calls = self.process.info().stores(Domain::Hip) == Some(true);
        }
    }

    fn add_pause(&mut self, record: Record<'_>) {
        let time = record.start_ns();
        let open = self.pauses.back_mut().filter(|last| last.end == u64::MAX);
        match (record.operation() == SystemOp::Pause, open) {
            (true, None) => remember(&mut self.pauses, time..u64::MAX),
            (false, Some(open)) => open.end = time.max(open.start),
            _ => {}
        }
    }

    /// When tracing began, or else the first event if that is earlier.
    fn began(&self) -> u64 {
        self.process.start_ns().min(self.first_start.unwrap_or(u64::MAX))
    }

    fn window_end(&self) -> Option<u64> {
        Some(self.window.as_ref()?.times.last()?.end)
    }

    /// The start of the first kernel that is the program's own, on any GPU.
    fn first_kernel(&self) -> Option<u64> {
        self.gpus.iter().filter_map(|gpu| gpu.first_kernel).min()
    }

    fn gpu_place(&mut self, agent_id: u32) -> usize {
        self.gpus.iter().position(|gpu| gpu.agent_id == agent_id).unwrap_or_else(|| {
            self.gpus.push(Gpu { agent_id, is_lead_charged: self.skips_leads, ..Gpu::default() });
            self.gpus.len() - 1
        })
    }
}

fn remember(intervals: &mut VecDeque<Range<u64>>, interval: Range<u64>) {
    if intervals.len() == MAX_INTERVALS {
        intervals.pop_front();
    }
    intervals.push_back(interval);
}
