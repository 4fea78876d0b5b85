//! What waited for what: the critical path, who was late for collectives, and what held work back.
//!
//! Within a process, each piece of GPU work and each launch is linked to the last thing that it had to
//! wait for (`graph`). Every few thousand events those links are summed up into chains (`sweep`), so
//! memory does not grow with the events. A chain is cut at each collective's kernel (`arrivals`),
//! since only the other ranks know when that could end.
//!
//! The `job` then matches the ranks' collectives, on clocks that those align (`clocks`). It keeps only
//! the chain of the rank that arrived last. The critical path is the chain of whatever ended last,
//! continued back through those (`path`).

mod arrivals;
mod chain;
mod clocks;
mod graph;
mod host;
mod instance;
mod job;
mod lateness;
mod path;
mod results;
mod sweep;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;

use rocscope_plugin::{
    Barrier, Collective, CollectiveOp, DependencyOp, Record, StreamInfo, Timing,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::arrivals::{Arrivals, Collectives};
use self::chain::{MAX_LEGS, Segment};
pub(super) use self::chain::{Part, Place};
use self::graph::Graph;
pub(super) use self::graph::{Source, Work};
use self::host::{Blocks, LongCall, NOTABLE_NS};
pub(super) use self::job::{Identity, Job};
pub(super) use self::results::Wording;
use self::sweep::{Bounds, Swept};
use super::calls::Activity;
use super::names::Subject;
use super::overlap;

/// A sweep is due after this many nodes, calls and ranges.
const SWEEP_ENTRIES: usize = 1 << 13;
/// How many waits for a GPU are remembered, in a process with several.
const MAX_GPU_WAITS: usize = 1 << 15;

/// An index into the graph's nodes. A node's parent has a lower one.
type NodeId = u32;

/// All that is kept of one process.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct WaitsDigest {
    collectives: Collectives,
    /// The chain of what ended last, with that end. A process with no GPU work has none.
    ending: Option<(Segment, u64)>,
    /// Whether its trace lacks the calls or the barriers that would show some of its waits.
    has_unseen_waits: bool,
    /// The time of its steady steps. With none, all of its time is steady.
    pub(super) steady: Option<Range<u64>>,
}

/// What is known of a process at its end.
pub(super) struct Closing {
    pub(super) start: Start,
    /// The thread and the end of the last call or range.
    pub(super) last_on_host: Option<(u32, u64)>,
    pub(super) has_calls: bool,
    pub(super) stores_barriers: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Start {
    /// When the first event began.
    pub(super) origin: u64,
    /// When the first kernel began that is the program's own.
    pub(super) first_kernel: Option<u64>,
}

/// One process's analysis, while its records come in the order of their ends.
#[derive(Default)]
pub(super) struct Waits {
    graph: Graph,
    swept: Swept,
    arrivals: Arrivals,
    bounds: Bounds,
    /// The calls and ranges that have been noted since the last sweep.
    logged: usize,
    first_agent: Option<u32>,
    has_several_gpus: bool,
    first_stream: Option<u64>,
    has_several_streams: bool,
    has_barriers: bool,
    /// By thread, when it was blocked until a GPU's work ended, with that GPU's agent id.
    gpu_waits: FxHashMap<u32, VecDeque<(Range<u64>, u32)>>,
}

impl Waits {
    /// With a window, only those times count.
    pub(super) fn new(window: Option<Vec<Range<u64>>>) -> Self {
        Self { bounds: Bounds { window, ..Bounds::default() }, ..Self::default() }
    }

    /// Whether [`add_call`](Self::add_call) has any use for a call.
    #[inline(always)]
    pub(super) fn wants_call(ns: u64, activity: Activity) -> bool {
        ns >= NOTABLE_NS || activity == Activity::Query
    }

    pub(super) fn add_call(&mut self, record: Record<'_>, activity: Activity) {
        let thread = record.thread();
        let log = self.graph.threads.entry(thread).or_default();
        let has_launched = !log.points.is_empty();
        let Some(call) = log.add_call(record, activity) else { return };
        self.logged += 1;
        if call.blocks == Blocks::Never {
            return;
        }
        // The runtime's own threads wait too, and are not to pass for the program's.
        if has_launched {
            self.graph.space_point(thread, call.end);
        }
        if self.has_several_gpus {
            self.note_gpu_wait(&call, thread);
        }
    }

    fn note_gpu_wait(&mut self, call: &LongCall, thread: u32) {
        let Some(waker) = self.graph.waker(call, thread, self.graph.latest_work()) else { return };
        let Some(work) = self.graph.work_behind(waker) else { return };
        let waits = self.gpu_waits.entry(thread).or_default();
        while waits.pop_back_if(|(inner, _)| inner.end > call.start).is_some() {}
        if waits.len() == MAX_GPU_WAITS {
            waits.pop_front();
        }
        waits.extend(
            work.place.agent_id().map(|agent_id| (call.start..work.end.max(call.start), agent_id)),
        );
    }

    /// For how much of a time a thread was blocked by the work of other GPUs than this one, and the
    /// agent id of the GPU for which it waited longest at once.
    pub(super) fn waited_for_other_gpu(
        &self,
        thread: u32,
        time: Range<u64>,
        agent_id: u32,
    ) -> Option<(u32, u64)> {
        let waits = self.gpu_waits.get(&thread)?;
        let later = waits.range(waits.partition_point(|(wait, _)| wait.end <= time.start)..);
        let inside = later.take_while(|(wait, _)| wait.start < time.end);
        let elsewhere = inside
            .filter(|(_, other)| *other != agent_id)
            .map(|(wait, other)| (overlap(wait, &time), *other));
        let (_, other) = elsewhere.clone().max()?;
        Some((other, elsewhere.map(|(ns, _)| ns).sum()))
    }

    /// Adds a pushed range.
    #[inline]
    pub(super) fn add_range(&mut self, thread: u32, time: Range<u64>, range: Subject) {
        if time.end - time.start >= NOTABLE_NS {
            let log = self.graph.threads.entry(thread).or_default();
            log.add_range(time, range, &mut self.swept.buckets);
            self.logged += 1;
        }
    }

    /// Returns what held the work back after its launch, unless that was only the kernel before it.
    /// A kernel of RCCL's comes with its correlation id and its dispatch's id.
    #[inline]
    pub(super) fn add_work(&mut self, work: Work, rccl_ids: Option<(u64, u64)>) -> Option<Source> {
        let agent_id = work.place.agent_id();
        if self.first_agent != agent_id {
            self.has_several_gpus = self.first_agent.is_some();
            self.first_agent = self.first_agent.or(agent_id);
        }
        self.has_several_streams |=
            *self.first_stream.get_or_insert(work.stream_id) != work.stream_id;
        let (node, holder) = self.graph.add_work(work);
        if let Some((correlation_id, dispatch_id)) = rccl_ids {
            self.arrivals.add_kernel(correlation_id, dispatch_id, node);
        }
        holder
    }

    pub(super) fn add_stream(&mut self, stream: &StreamInfo) {
        /// The address of `hipStreamPerThread`.
        const PER_THREAD: u64 = 2;
        if stream.address.0 == PER_THREAD {
            self.graph.per_thread_streams.insert(stream.id);
        }
    }

    pub(super) fn add_barrier(&mut self, record: Record<'_>, barrier: &Barrier) {
        self.has_barriers = true;
        if let Ok(operation) = DependencyOp::try_from(record.operation())
            && !barrier.timing.contains(Timing::UNKNOWN)
        {
            self.graph.add_barrier(operation, barrier, record.thread(), record.end_ns());
        }
    }

    pub(super) fn add_collective(&mut self, record: Record<'_>, collective: &Collective) {
        if let Ok(operation) = CollectiveOp::try_from(record.operation()) {
            self.arrivals.add_call(operation, collective);
        }
    }

    /// Bounds the memory.
    pub(super) fn make_room(&mut self, start: Start) {
        let entries = self.graph.nodes.len() + self.logged;
        if entries < SWEEP_ENTRIES || entries < 4 * SWEEP_ENTRIES && self.arrivals.awaits_record() {
            return;
        }
        self.set_bounds(start);
        self.swept.sweep(&mut self.graph, &mut self.arrivals, &self.bounds);
        self.logged = 0;
        self.gpu_waits.retain(|thread, _| self.graph.threads.contains_key(thread));
    }

    fn set_bounds(&mut self, Start { origin, first_kernel }: Start) {
        let window_start =
            self.bounds.window.as_ref().and_then(|window| Some(window.first()?.start));
        self.bounds.origin = window_start.unwrap_or(origin);
        self.bounds.start_up_until = first_kernel.filter(|_| window_start.is_none()).unwrap_or(0);
    }

    pub(super) fn finish(mut self, closing: Closing) -> WaitsDigest {
        if self.first_agent.is_none() {
            return WaitsDigest { collectives: self.arrivals.found, ..WaitsDigest::default() };
        }
        self.set_bounds(closing.start);
        if let Some((thread, time)) = closing.last_on_host {
            self.graph.add_point(thread, time);
        }
        let chain = self.swept.finish(&mut self.graph, &mut self.arrivals, &self.bounds);
        let mut ending =
            chain.map(|chain| (chain.end, chain)).map(|(end, chain)| (chain.close(MAX_LEGS), end));
        let mut collectives = self.arrivals.found;
        let arriving = collectives.arrivals.iter_mut().map(|arrival| &mut arrival.segment);
        for segment in arriving.chain(ending.as_mut().map(|(segment, _)| segment)) {
            segment.name_buckets(|id| self.swept.buckets.fate(id).unwrap_or_default());
        }
        let needs_barriers = self.has_several_streams || self.has_several_gpus;
        let lacks_barriers = needs_barriers && !closing.stores_barriers && !self.has_barriers;
        let has_unseen_waits = lacks_barriers || !closing.has_calls;
        WaitsDigest { collectives, ending, has_unseen_waits, steady: None }
    }
}
