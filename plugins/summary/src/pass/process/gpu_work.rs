//! A process's kernels, copies and memory.

use rocscope_export_kit::CopyBatch;
use rocscope_plugin::prelude::*;
use rocscope_plugin::{CopyPath, Scratch, Timing};

use super::{Gpu, ProcessState, remember};
use crate::pass::calls::Activity;
use crate::pass::idle::{Ender, SHORT_NS};
use crate::pass::names::{Subject, entry};
use crate::pass::timeline::Track;
use crate::pass::totals::{KernelKind, Totals};
use crate::pass::tree::Work;

/// A kernel or a copy.
struct Launch {
    agent_id: u32,
    launched: u64,
    range_id: u64,
    subject: Subject,
    kind: KernelKind,
    /// What it adds to its range's GPU time.
    range_ns: u64,
}

impl ProcessState {
    #[inline(never)]
    pub(super) fn add_kernel(
        &mut self,
        record: Record<'_>,
        dispatch: Dispatch,
        process: Process,
        totals: &mut Totals,
    ) {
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
                &Launch { agent_id, launched, range_id, subject, kind, range_ns: ns },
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

    pub(super) fn add_allocation(
        &mut self,
        record: Record<'_>,
        allocation: &Allocation,
        totals: &mut Totals,
    ) {
        let time = record.start_ns()..record.end_ns().max(record.start_ns());
        self.memory.add(record, allocation);
        let place = self.thread_place(record.thread(), totals);
        self.threads[place].allocating_call = record.correlation_id();
        self.note_call(place, time, record.operation(), Activity::Allocation, totals);
        totals.add_memory(record, allocation.bytes);
    }

    pub(super) fn add_scratch(
        &mut self,
        record: Record<'_>,
        scratch: &Scratch,
        totals: &mut Totals,
    ) {
        if record.operation() == MemoryOp::ScratchAllocate {
            let time = record.start_ns()..record.end_ns().max(record.start_ns());
            let gpu = self.gpu_place(scratch.agent_id);
            remember(&mut self.gpus[gpu].scratch, time);
        }
        totals.add_memory(record, scratch.bytes);
    }

    pub(super) fn add_copy(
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
        sum.timed_bytes = sum.timed_bytes.saturating_add(copy.bytes);
        let is_in_batch = CopyBatch::shares_times(copy);
        if !is_in_batch {
            sum.durations.add(record.duration_ns());
        } else if let Some(last) = self.batch.add(record, copy) {
            totals.add_batch(&last);
            self.batch_lanes.clear();
        }
        let (direction, source, destination) =
            (copy.direction, copy.source_agent_id, copy.destination_agent_id);
        let agent_id = match direction {
            Direction::HOST_TO_DEVICE => destination,
            Direction::DEVICE_TO_HOST | Direction::DEVICE_TO_DEVICE => source,
            _ if process.agent(source).is_some_and(|agent| agent.is_gpu()) => source,
            _ => return,
        };
        let (subject, start) = (Subject::Copy(direction), record.start_ns());
        // A batch's span counts once for its range, and is drawn once on each lane.
        let is_counted = is_in_batch && !self.batch_lanes.is_empty();
        let range_ns = if is_counted { 0 } else { record.duration_ns() };
        if !is_in_batch || self.is_new_batch_lane((agent_id, direction)) {
            let lane = (self.index, Track::Copies { agent: agent_id, direction });
            totals.show(lane, start, start + record.duration_ns(), subject);
        }
        if copy.path != CopyPath::BLIT_KERNEL || self.is_new_copy_kernel(copy.dispatch_id) {
            let (launched, range_id, kind) = (copy.enqueue_ns, copy.range_id, KernelKind::Copy);
            self.add_launch(
                record,
                &Launch { agent_id, launched, range_id, subject, kind, range_ns },
                totals,
            );
        }
    }

    fn is_new_batch_lane(&mut self, lane: (u32, Direction)) -> bool {
        let is_new = !self.batch_lanes.contains(&lane);
        if is_new {
            self.batch_lanes.push(lane);
        }
        is_new
    }

    fn gpu_place(&mut self, agent_id: u32) -> usize {
        self.gpus.iter().position(|gpu| gpu.agent_id == agent_id).unwrap_or_else(|| {
            self.gpus.push(Gpu { agent_id, ..Gpu::default() });
            self.gpus.len() - 1
        })
    }

    #[inline(always)]
    fn add_launch(&mut self, record: Record<'_>, launch: &Launch, totals: &mut Totals) {
        let Launch { agent_id, launched, range_id, subject, kind, range_ns } = *launch;
        let (start, ns) = (record.start_ns(), record.duration_ns());
        let place = self.thread_place(record.thread(), totals);
        let thread = &mut self.threads[place];
        (thread.has_launched, thread.last_end) = (true, thread.last_end.max(launched));
        let work = Work { ns: range_ns, launches: 1 };
        thread.ranges.add_work(range_id, launched, work, &mut totals.tree);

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
}
