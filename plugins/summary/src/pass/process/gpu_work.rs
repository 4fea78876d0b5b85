//! A process's kernels, copies and memory.

use std::ops::Range;

use rocscope_export_kit::CopyBatch;
use rocscope_plugin::prelude::*;
use rocscope_plugin::{CopyPath, GraphNode, Scratch, Timing};

use super::{ProcessState, remember};
use crate::pass::amount::{Kind, Part};
use crate::pass::calls::Activity;
use crate::pass::idle::{Ender, SHORT_NS};
use crate::pass::kernels::KernelKind;
use crate::pass::memory::HostMemory;
use crate::pass::names::Subject;
use crate::pass::steps::{Launch, WorkKind};
use crate::pass::time_of;
use crate::pass::tree::Work;
use crate::pass::waits::{self, Place};
use crate::report::Cause;

/// The calls with which a program gets pinned host memory.
const PINNED_ALLOCATIONS: [HipOp; 5] = [
    HipOp::HostMalloc,
    HipOp::HostAlloc,
    HipOp::MallocHost,
    HipOp::MemAllocHost,
    HipOp::MallocManaged,
];

/// A kernel or a copy.
#[derive(Clone, Copy)]
struct GpuWork {
    agent_id: u32,
    launched: u64,
    range_id: u64,
    graph: GraphNode,
    subject: Subject,
    kind: KernelKind,
    is_timed: bool,
    /// What it adds to sums. That is nothing if it has the times of a batch that has been counted.
    ns: u64,
    place: Place,
    stream_id: u64,
    dispatch_id: u64,
}

/// Work with no times. It is taken to run until something shows that it has ended: a wait that
/// returns, or later work that starts.
pub(super) struct Untimed {
    gpu: usize,
    pub(super) launched: u64,
    ender: Ender,
}

impl ProcessState {
    /// Whether work that was launched then counts. Other work only keeps its GPU from being idle.
    #[inline]
    pub(super) fn counts(&self, launched: u64) -> bool {
        self.window.as_ref().is_none_or(|window| window.has_launch(launched))
    }

    /// Returns whether it counts.
    #[inline(never)]
    pub(super) fn add_kernel(&mut self, record: Record<'_>, dispatch: Dispatch) -> bool {
        let kernels = &mut self.totals.kernels;
        let original = *self
            .kernel_places
            .entry(dispatch.kernel_id)
            .or_insert_with(|| kernels.define(self.process, &dispatch));
        let kind = kernels.kind(original);
        let place = match record.text_bytes() {
            [] => original,
            range => kernels.rename(original, self.totals.names.name_for(range)),
        };
        let (count, lowest, highest) = self.dispatches;
        self.dispatches = (count + 1, lowest.min(dispatch.id), highest.max(dispatch.id));

        let Dispatch { agent_id, enqueue_ns: launched, range_id, graph, .. } = dispatch;
        let (start, ns) = (record.start_ns(), record.duration_ns());
        let is_timed = !dispatch.timing.contains(Timing::UNKNOWN);
        let subject = Subject::Kernel(place);
        let work = GpuWork {
            agent_id,
            launched,
            range_id,
            graph,
            subject,
            kind,
            is_timed,
            ns,
            place: Place::Queue { agent_id, queue_id: dispatch.queue_id },
            stream_id: dispatch.stream_id,
            dispatch_id: dispatch.id,
        };
        let counts = self.counts(launched);
        if counts {
            self.totals.stacks.add(subject, record);
            self.totals.kernels.sum(place).add(&dispatch, is_timed.then_some((start, ns)));
            if kind != KernelKind::Copy || !self.has_copy_records {
                let kind = if kind.is_of_program() { WorkKind::Kernel } else { WorkKind::Other };
                self.add_to_steps(record, &work, Kind::Kernel, kind, (0, false));
            }
        }
        if kind != KernelKind::Copy || self.is_new_copy_kernel(dispatch.id) {
            self.add_work(record, &work, counts);
        }
        counts
    }

    fn is_new_copy_kernel(&mut self, dispatch_id: u64) -> bool {
        let is_new = !self.copy_kernels.contains(&dispatch_id);
        if is_new {
            self.copy_kernels.rotate_right(1);
            self.copy_kernels[0] = dispatch_id;
        }
        is_new
    }

    pub(super) fn add_allocation(&mut self, record: Record<'_>, allocation: &Allocation) {
        let process = self.process;
        let is_host = |id: u64| process.agent(id).is_some_and(|agent| !agent.is_gpu());
        self.memory.add(record, allocation, is_host);
        let place = self.threads.place(record.thread());
        self.threads[place].allocating_call = record.correlation_id();
        if let Some(stack) = record.stack() {
            self.threads[place].stacks.add(record, stack);
        }
        self.note_call(place, time_of(record), record.operation(), Activity::Allocation);
        self.totals.add_memory(record, allocation.bytes);
    }

    pub(super) fn add_scratch(&mut self, record: Record<'_>, scratch: &Scratch) {
        if record.operation() == MemoryOp::ScratchAllocate {
            let gpu = self.gpu_place(scratch.agent_id);
            remember(&mut self.gpus[gpu].scratch, time_of(record));
        }
        self.totals.add_memory(record, scratch.bytes);
    }

    /// Returns whether it counts.
    pub(super) fn add_copy(&mut self, record: Record<'_>, copy: &MemoryCopy) -> bool {
        let MemoryCopy { direction, enqueue_ns: launched, range_id, graph, .. } = *copy;
        let is_timed = !copy.timing.contains(Timing::UNKNOWN);
        let is_in_batch = CopyBatch::shares_times(copy);
        let known_pageable = self.is_pageable(copy);
        let is_pageable = known_pageable == Some(true);
        if is_in_batch && let Some(last) = self.batch.add(record, copy) {
            self.totals.add_batch(&last);
            self.is_batch_counted = false;
        }
        let counts = self.counts(launched) || is_in_batch;
        if counts {
            self.totals.stacks.add(Subject::Copy(direction), record);
            let sum = self.totals.copies.entry(direction).or_default();
            sum.bytes = sum.bytes.saturating_add(copy.bytes);
            if is_pageable {
                sum.pageable_bytes = sum.pageable_bytes.saturating_add(copy.bytes);
            } else if known_pageable.is_none() && self.has_hip_calls {
                sum.maybe_pageable_bytes = sum.maybe_pageable_bytes.saturating_add(copy.bytes);
            }
            if is_timed {
                sum.timed_bytes = sum.timed_bytes.saturating_add(copy.bytes);
            } else {
                sum.untimed += 1;
            }
            if is_timed && !is_in_batch {
                sum.durations.add(record.duration_ns());
            }
        }
        let source = copy.source_agent_id;
        let agent_id = match direction {
            Direction::HOST_TO_DEVICE => copy.destination_agent_id,
            Direction::DEVICE_TO_HOST | Direction::DEVICE_TO_DEVICE => source,
            _ if self.process.agent(source).is_some_and(|agent| agent.is_gpu()) => source,
            _ => return counts,
        };

        let subject = Subject::Copy(direction);
        // A batch's span counts once.
        let is_counted = is_in_batch && self.is_batch_counted;
        let ns = if is_counted { 0 } else { record.duration_ns() };
        self.is_batch_counted |= is_timed && is_in_batch;
        let kind = KernelKind::Copy;
        let work = GpuWork {
            agent_id,
            launched,
            range_id,
            graph,
            subject,
            kind,
            is_timed,
            ns,
            place: Place::CopyEngines { agent_id },
            stream_id: copy.stream_id,
            dispatch_id: copy.dispatch_id,
        };
        if counts {
            let is_download = direction == Direction::DEVICE_TO_HOST;
            let kind = if is_download { WorkKind::Download } else { WorkKind::Other };
            self.add_to_steps(record, &work, Kind::Copy, kind, (copy.bytes, is_pageable));
        }
        if copy.path != CopyPath::BLIT_KERNEL || self.is_new_copy_kernel(copy.dispatch_id) {
            self.add_work(record, &work, counts);
        }
        counts
    }

    /// HIP copies pageable memory through a buffer of its own, or pins it for that one copy. Neither
    /// is memory that the program allocated from HIP. Returns `None` if the trace cannot tell.
    fn is_pageable(&mut self, copy: &MemoryCopy) -> Option<bool> {
        let address = match copy.direction {
            Direction::HOST_TO_DEVICE => copy.source,
            Direction::DEVICE_TO_HOST => copy.destination,
            _ => return Some(false),
        };
        match self.memory.host_memory_at(address.0) {
            Some(HostMemory::AllocatedIn(Subject::Call(call))) => Some(
                call.domain() == Domain::Hip && PINNED_ALLOCATIONS.iter().all(|it| call != *it),
            ),
            // The trace does not say which memory a program registers, nor what it did in a pause.
            Some(HostMemory::Foreign) => {
                let has_seen_all = self.window.is_none() && self.pauses.is_empty();
                let may_be_registered = self.totals.has_call(HipOp::HostRegister.into());
                (has_seen_all && self.has_hip_calls && !may_be_registered).then_some(true)
            }
            Some(HostMemory::AllocatedIn(_)) | None => None,
        }
    }

    #[inline(always)]
    fn add_to_steps(
        &mut self,
        record: Record<'_>,
        work: &GpuWork,
        part_kind: Kind,
        kind: WorkKind,
        (bytes, is_pageable): (u64, bool),
    ) {
        let GpuWork { agent_id, launched, graph, ns, .. } = *work;
        let start = record.start_ns();
        let launch = Launch {
            launched,
            end: start + record.duration_ns(),
            ns,
            bytes,
            part: self.steps.part_id(Part::new(part_kind, work.subject)),
            thread: record.thread(),
            graph: (graph.graph_id, graph.launch as u32),
            agent_id,
            kind,
            is_pageable,
        };
        self.steps.add_launch(launch, start);
    }

    #[inline(always)]
    fn add_work(&mut self, record: Record<'_>, work: &GpuWork, counts: bool) {
        let GpuWork { agent_id, launched, range_id, graph, subject, kind, is_timed, .. } = *work;
        let (start, ns) = (record.start_ns(), record.duration_ns());
        let is_copy = kind == KernelKind::Copy;
        let place = self.threads.place(record.thread());
        let thread = &mut self.threads[place];
        thread.has_launched = true;
        thread.last_end = thread.last_end.max(launched);
        if counts {
            let for_range = Work { ns: work.ns, launches: 1 };
            thread.ranges.add_work(range_id, launched, for_range, &mut self.totals.tree);
            if graph.graph_id != 0 {
                self.totals.graphs.add(graph, is_copy, start, work.ns);
            }
        }

        let holder = if is_timed { self.add_to_waits(record, work) } else { None };
        let place = self.gpu_place(agent_id);
        if kind.is_of_program() && self.gpus.len() > 1 {
            self.note_concurrency(place, start, ns);
        }
        let gpu = &mut self.gpus[place];
        if kind.is_of_program() {
            gpu.last_kernel_end = gpu.last_kernel_end.max(start + ns);
            gpu.first_kernel = Some(gpu.first_kernel.map_or(start, |first| first.min(start)));
        }
        let (call, thread) = (record.correlation_id(), record.thread());
        let (previous_call, previous, short_run) = gpu.previous;
        let is_short = is_timed && ns < SHORT_NS;
        gpu.previous = (call, subject, if is_short { short_run.saturating_add(1) } else { 0 });
        let stacks = [gpu.last_stack.filter(|_| gpu.last_thread == thread), record.stack()];
        gpu.last_stack = record.stack();
        gpu.last_thread = thread;
        let (range_id, is_same_call) = (Some(range_id), call == previous_call);
        let ender = Ender {
            thread,
            launched,
            range_id,
            is_copy,
            is_same_call,
            previous,
            short_run,
            holder,
            stacks,
        };
        if !is_timed {
            return self.begin_untimed(place, ender);
        }
        if !self.untimed.is_empty() {
            self.end_untimed(start, |untimed| untimed.gpu == place && untimed.launched <= launched);
        }
        self.cover(place, start..start + ns, ender);
    }

    /// Kernels come in the order of their ends. So one that began before another GPU's last one ended
    /// ran beside that.
    fn note_concurrency(&mut self, place: usize, start: u64, ns: u64) {
        let others = self.gpus.iter().enumerate().filter(|(other, _)| *other != place);
        let others_end = others.map(|(_, other)| other.last_kernel_end).max().unwrap_or(0);
        let gpu = &mut self.gpus[place];
        gpu.concurrent_ns =
            gpu.concurrent_ns.saturating_add(others_end.saturating_sub(start).min(ns));
    }

    /// Returns what held the work back after its launch, if that is known.
    #[inline(always)]
    fn add_to_waits(&mut self, record: Record<'_>, work: &GpuWork) -> Option<(Cause, Subject)> {
        let GpuWork { agent_id, launched, subject, kind, place, stream_id, .. } = *work;
        let part = match subject {
            Subject::Copy(_) => waits::Part::Copy(subject),
            _ => waits::Part::Kernel(subject),
        };
        let (thread, start) = (record.thread(), record.start_ns());
        let end = start + record.duration_ns();
        let is_rccl = kind == KernelKind::Collective;
        let rccl_ids = is_rccl.then_some((record.correlation_id(), work.dispatch_id));
        let work = waits::Work { part, place, stream_id, thread, launched, start, end };
        let holder = self.waits.add_work(work, rccl_ids)?;
        self.cause_of(holder, agent_id)
    }

    #[cold]
    fn begin_untimed(&mut self, gpu: usize, ender: Ender) {
        if self.untimed.iter().all(|earlier| earlier.gpu != gpu) {
            self.untimed.push(Untimed { gpu, launched: ender.launched, ender });
        }
    }

    /// Ends the chosen work with no times.
    #[cold]
    pub(super) fn end_untimed(&mut self, end: u64, is_chosen: impl Fn(&Untimed) -> bool) {
        for untimed in Vec::from_iter(self.untimed.extract_if(.., |untimed| is_chosen(untimed))) {
            let gpu = &mut self.gpus[untimed.gpu];
            let start = untimed.launched.max(gpu.all.extent().end);
            if start < end {
                gpu.untimed_ns = gpu.untimed_ns.saturating_add(end - start);
                self.cover(untimed.gpu, start..end, untimed.ender);
            }
        }
    }

    /// Notes that a GPU was at work during a time.
    #[inline(always)]
    fn cover(&mut self, place: usize, time: Range<u64>, ender: Ender) {
        let gpu = &mut self.gpus[place];
        let of_kind = if ender.is_copy { &mut gpu.copies } else { &mut gpu.kernels };
        match &self.window {
            None => of_kind.add_plain(time.start, time.end),
            Some(window) => {
                for piece in window.clip(time.clone()) {
                    of_kind.add_plain(piece.start, piece.end);
                }
            }
        }
        if let Some(timeline) = &mut self.timeline
            && gpu.all.settled.last().is_some_and(|span| span.end > time.start)
        {
            timeline.erase_gaps(self.process, gpu.agent_id, time.clone());
        }
        gpu.all.add(time.start, time.end, ender);
        if let Some(before) = gpu.all.due_to_settle() {
            self.settle_gpu(place, before);
        }
    }
}
