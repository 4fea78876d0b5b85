//! The record of a graph's launch, which spans its kernels and copies on the GPU.
//!
//! Those may end on several queues, and are found by any thread, even before the launching call has
//! returned. So each launch has an entry that sums up the work that has finished. The call's return says
//! how much work there is in all, and whoever brings the two counts together writes the record.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use dashmap::mapref::entry::Entry as MapEntry;
use rocscope_plugin::{DependencyOp, GraphNode, GraphSpan, Operation, Timing};
use rustc_hash::FxBuildHasher;

use super::origin::Origin;
use crate::tracer::Tracer;
use crate::tracer::thread::Thread;

const GRAPH_LAUNCH: Operation = DependencyOp::GraphLaunch.operation();

/// How many launches have entries. It only spares a process with none the look-up.
static OPEN: AtomicUsize = AtomicUsize::new(0);

/// The entries, by the graph's id and the launch's number.
#[derive(Default)]
struct Entries(DashMap<(u32, u64), Entry, FxBuildHasher>);

struct Entry {
    origin: Origin,
    /// Its counts are those of all the work, once the call has returned.
    span: GraphSpan,
    has_call_returned: bool,
    finished: u32,
    times_ns: Option<[u64; 2]>,
}

/// Kernels or copies of one launch that have finished, and whose own records have been written.
#[derive(Clone, Copy)]
pub struct FinishedNodes {
    /// Any one of them.
    pub node: GraphNode,
    /// How many they are.
    pub count: u32,
    /// Their queue, or 0 for copies.
    pub queue_id: u32,
    /// Their GPU.
    pub agent_id: u32,
    /// The first start and the last end of those that have times.
    pub times_ns: Option<[u64; 2]>,
}

/// Whether any launch is waiting for its work to finish.
#[inline]
pub fn is_any_open() -> bool {
    OPEN.load(Relaxed) > 0
}

/// Begins the record of the launch that the calling thread's call is about to make, if anyone wants it.
/// This may run plugin code, so the caller holds no lock.
pub fn begin() -> Option<GraphNode> {
    let origin = Origin::capture(&[GRAPH_LAUNCH])?;
    let thread = Thread::existing()?;
    let launch = thread.graphs().with_current(|launch| launch.begin_span())?;
    let mut span = GraphSpan::default();
    span.graph = launch;
    span.stream_id = origin.stream_id();
    span.range_id = origin.range_id();
    let entry = Entry { origin, span, has_call_returned: false, finished: 0, times_ns: None };
    thread.tracer().local::<Entries>().0.insert(key_of(launch), entry);
    OPEN.fetch_add(1, Relaxed);
    Some(launch)
}

/// The call that [`begin`] was for has given the GPU all its work. The caller holds no lock.
pub fn end_call(launch: GraphNode, has_succeeded: bool) {
    let Some(thread) = Thread::existing() else { return };
    let kernels =
        thread.graphs().with_current(|launch| launch.numbering(thread.permit()).kernels());
    let done = update(launch, |entry| {
        entry.span.kernels = kernels.unwrap_or(0);
        entry.has_call_returned = true;
        if has_succeeded || entry.work() > 0 {
            entry.origin.begin(GRAPH_LAUNCH);
        }
    });
    if let Some(entry) = done.filter(|entry| has_succeeded || entry.work() > 0) {
        entry.write();
    }
}

/// The launching call has given a copy engine this many copies of a node.
pub fn expect_copies(node: GraphNode, count: u32) {
    if node.graph_id != 0 && is_any_open() {
        update(node, |entry| entry.span.copies += count);
    }
}

impl FinishedNodes {
    /// Adds them to their launch, and writes its record if they are its last. The caller holds no lock.
    pub fn report(self) {
        if self.node.graph_id == 0 || !is_any_open() {
            return;
        }
        if let Some(entry) = update(self.node, |entry| entry.add(self)) {
            entry.write();
        }
    }
}

fn key_of(node: GraphNode) -> (u32, u64) {
    (node.graph_id, node.launch)
}

/// Changes a launch's entry, and takes it out if that completes it.
fn update(node: GraphNode, change: impl FnOnce(&mut Entry)) -> Option<Entry> {
    let entries = &Tracer::started()?.local::<Entries>().0;
    let MapEntry::Occupied(mut place) = entries.entry(key_of(node)) else { return None };
    let entry = place.get_mut();
    change(entry);
    if !entry.has_call_returned || entry.finished < entry.work() {
        return None;
    }
    OPEN.fetch_sub(1, Relaxed);
    Some(place.remove())
}

impl Entry {
    fn work(&self) -> u32 {
        self.span.kernels + self.span.copies
    }

    fn add(&mut self, nodes: FinishedNodes) {
        self.finished += nodes.count;
        if self.span.queue_id == 0 {
            self.span.queue_id = nodes.queue_id;
            self.span.agent_id = nodes.agent_id;
        }
        if let Some([start, end]) = nodes.times_ns {
            let [first_start, last_end] = self.times_ns.unwrap_or([start, end]);
            self.times_ns = Some([first_start.min(start), last_end.max(end)]);
        }
    }

    fn write(mut self) {
        let enqueue_ns = self.origin.time_ns();
        self.span.enqueue_ns = enqueue_ns;
        self.span.timing.set(Timing::UNKNOWN, self.times_ns.is_none());
        self.origin.finish(GRAPH_LAUNCH, self.times_ns.unwrap_or([enqueue_ns; 2]), &self.span);
    }
}
