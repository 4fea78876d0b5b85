//! The graph of what waited for what in one process.
//!
//! Each node has one *parent*: the last thing to end of those that it had to wait for. For GPU work
//! that is the work before it on its queue or stream, what its barrier names, or else its launch.
//!
//! A thread that launches has a *point* now and then. The parent of a point, and of work that waited only
//! for its launch, is the thread's point before it, until the [sweep](super::sweep) finds a wait in between.

use rocscope_plugin::{AwaitedKind, Barrier, DependencyOp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::NodeId;
use super::chain::{Part, Place};
use super::host::{Blocks, LongCall, ThreadLogs};
use crate::pass::names::Subject;

/// A thread gets a point at least this often while it launches, so that it is known when it stopped.
pub(super) const POINT_SPACING_NS: u64 = 200_000;
/// Clocks of different engines may let work seem to start this long before what it waited for ended.
const OVERLAP_NS: u64 = 5_000;
/// Two records may give one launch times that differ by this much. Two launches are further apart.
const SAME_LAUNCH_NS: u64 = 200;
/// How far back in a lane, or in all nodes, a search goes. What ended earlier held nothing up.
const LANE_DEPTH: usize = 32;
const WAKE_DEPTH: usize = 512;

/// A kernel or a copy.
#[derive(Clone, Copy)]
pub(in crate::pass) struct Work {
    pub(in crate::pass) part: Part,
    pub(in crate::pass) place: Place,
    pub(in crate::pass) stream_id: u64,
    pub(in crate::pass) thread: u32,
    pub(in crate::pass) launched: u64,
    pub(in crate::pass) start: u64,
    pub(in crate::pass) end: u64,
}

/// What one really waits for when one waits for a node. A barrier passes on that of its parent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::pass) enum Source {
    Launch,
    Kernel {
        agent_id: u32,
        stream_id: u64,
    },
    Copy {
        agent_id: u32,
        direction: Subject,
    },
    HostFunction,
    /// The runtime's own thread.
    Runtime,
    Signal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Point,
    Work,
    EventRecord,
    Barrier,
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub(super) parent: Option<NodeId>,
    /// For a point, and for work that waited only for its launch: when its thread came to it.
    pub(super) on_host: Option<u64>,
    pub(super) role: Role,
    /// A point takes no time, and its `part` means nothing.
    pub(super) work: Work,
    pub(super) source: Source,
    /// When its source ended. A barrier ends a little later.
    pub(super) released: u64,
    /// When the next work on its stream was launched, if any has been seen.
    pub(super) next_launch: u64,
}

/// Things that run one after another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    Place(Place),
    /// An id that stands for another stream on each GPU comes with an agent's id.
    Stream(u64, u32),
}

#[derive(Default)]
pub(super) struct Graph {
    /// GPU work is in the order of its ends.
    pub(super) nodes: Vec<Node>,
    pub(super) lanes: FxHashMap<Lane, Vec<NodeId>>,
    pub(super) threads: ThreadLogs,
    /// The ids of the threads' own streams. Each GPU has its own of those, as it has a default stream.
    pub(super) per_thread_streams: FxHashSet<u64>,
}

impl Graph {
    #[inline]
    fn stream_lane(&self, stream_id: u64, agent_id: u32) -> Lane {
        let is_of_each_gpu = stream_id == 0 || self.per_thread_streams.contains(&stream_id);
        Lane::Stream(stream_id, if is_of_each_gpu { agent_id } else { 0 })
    }

    pub(super) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    /// Returns what held it back after its launch, unless that was only the kernel before it.
    #[inline]
    pub(super) fn add_work(&mut self, work: Work) -> (NodeId, Option<Source>) {
        self.space_point(work.thread, work.launched);
        let before = self.enter_lanes(&work).filter(|id| self.node(*id).released > work.launched);
        let agent_id = work.place.agent_id().unwrap_or(0);
        let own_kernels = Source::Kernel { agent_id, stream_id: work.stream_id };
        let holder = before.map(|id| self.node(id)).and_then(|before| {
            let is_next_in_place = before.role == Role::Work && before.work.place == work.place;
            let is_in_line = is_next_in_place || before.source == own_kernels;
            Some(before.source).filter(|source| !is_in_line && *source != Source::Launch)
        });
        let source = match work.part {
            Part::Copy(direction) => Source::Copy { agent_id, direction },
            _ => own_kernels,
        };
        (self.push(before, Role::Work, work, source, work.end), holder)
    }

    pub(super) fn add_barrier(
        &mut self,
        operation: DependencyOp,
        barrier: &Barrier,
        thread: u32,
        end: u64,
    ) {
        let Barrier { agent_id, queue_id, stream_id, enqueue_ns: launched, .. } = *barrier;
        let place = Place::Queue { agent_id, queue_id };
        // Hardware need not say when a barrier began to wait, so only its end is used.
        let mut work =
            Work { part: Part::Queued, place, stream_id, thread, launched, start: end, end };
        self.space_point(thread, launched);
        let producer = self.find_producer(barrier, end);
        let in_line = self.enter_lanes(&work);
        let free_at = in_line.map_or(0, |id| self.node(id).released).max(launched);
        let before = self.later(in_line, producer).filter(|id| self.node(*id).released > launched);

        let outside = match barrier.awaited.kind {
            AwaitedKind::HOST if operation == DependencyOp::HostFunction => {
                Some((Part::HostFunction, Source::HostFunction))
            }
            AwaitedKind::HOST => Some((Part::Queued, Source::Runtime)),
            AwaitedKind::SIGNAL => Some((Part::Signal, Source::Signal)),
            _ => None,
        };
        let (source, released) = match (outside, before.map(|id| self.node(id))) {
            (Some((part, source)), _) => {
                work.part = part;
                work.start = free_at.min(end);
                (source, end)
            }
            (None, Some(before)) => (before.source, before.released),
            (None, None) => (Source::Launch, launched),
        };
        let role =
            if operation == DependencyOp::EventRecord { Role::EventRecord } else { Role::Barrier };
        self.push(before, role, work, source, released);
    }

    /// The node on another queue, or the copy, whose signal a barrier names.
    fn find_producer(&self, barrier: &Barrier, end: u64) -> Option<NodeId> {
        let awaited = barrier.awaited;
        let lane = match awaited.kind {
            AwaitedKind::KERNEL | AwaitedKind::BARRIER => {
                Lane::Place(Place::Queue { agent_id: awaited.agent_id, queue_id: awaited.queue_id })
            }
            AwaitedKind::COPY => self.stream_lane(awaited.stream_id, awaited.agent_id),
            _ => return None,
        };
        let mut latest = self.lanes.get(&lane)?.iter().rev().take(LANE_DEPTH).copied();
        latest.find(|id| {
            let work = &self.node(*id).work;
            work.launched <= awaited.enqueue_ns.saturating_add(SAME_LAUNCH_NS) && work.end <= end
        })
    }

    /// The kernel or copy that a node is, or that released it.
    pub(super) fn work_behind(&self, id: NodeId) -> Option<Work> {
        let line = std::iter::successors(Some(self.node(id)), |node| Some(self.node(node.parent?)));
        let mut passing_on =
            line.take(LANE_DEPTH).take_while(|node| node.source == self.node(id).source);
        passing_on.find(|node| node.role == Role::Work).map(|node| node.work)
    }

    /// Puts the next node at the end of its lanes. Returns the one that it followed there.
    #[inline]
    fn enter_lanes(&mut self, work: &Work) -> Option<NodeId> {
        let id = self.nodes.len() as NodeId;
        let latest_end = work.start.saturating_add(OVERLAP_NS).min(work.end);
        let stream = self.stream_lane(work.stream_id, work.place.agent_id().unwrap_or(0));
        let [in_place, in_stream] = [Lane::Place(work.place), stream].map(|lane| {
            let ids = self.lanes.entry(lane).or_default();
            if let Some(last) = ids.last().filter(|_| matches!(lane, Lane::Stream(..))) {
                self.nodes[*last as usize].next_launch = work.launched;
            }
            let mut latest = ids.iter().rev().take(LANE_DEPTH).copied();
            let followed = latest.find(|id| self.nodes[*id as usize].work.end <= latest_end);
            ids.push(id);
            followed
        });
        self.later(in_place, in_stream)
    }

    /// Of two nodes, the one whose source ended later.
    #[inline]
    fn later(&self, one: Option<NodeId>, other: Option<NodeId>) -> Option<NodeId> {
        match (one, other) {
            (Some(one), Some(other)) if self.node(other).released > self.node(one).released => {
                Some(other)
            }
            _ => one.or(other),
        }
    }

    /// `before` is the node that it waited for, if it waited for more than its thread.
    #[inline]
    fn push(
        &mut self,
        before: Option<NodeId>,
        role: Role,
        work: Work,
        source: Source,
        released: u64,
    ) -> NodeId {
        let id = self.nodes.len() as NodeId;
        let on_host = before.is_none().then_some(work.launched);
        let parent = before.or_else(|| self.threads.get(&work.thread)?.point_by(work.launched));
        self.nodes.push(Node {
            parent,
            on_host,
            role,
            work,
            source,
            released,
            next_launch: u64::MAX,
        });
        id
    }

    /// Adds a point, unless the thread has a recent one.
    #[inline]
    pub(super) fn space_point(&mut self, thread: u32, time: u64) {
        let last = self.threads.get(&thread).and_then(|log| log.points.last());
        if last.is_none_or(|(last, _)| time >= last.saturating_add(POINT_SPACING_NS)) {
            self.add_point(thread, time);
        }
    }

    pub(super) fn add_point(&mut self, thread: u32, time: u64) {
        let place = Place::Thread(thread);
        let work = Work {
            part: Part::Queued,
            place,
            stream_id: 0,
            thread,
            launched: time,
            start: time,
            end: time,
        };
        let id = self.push(None, Role::Point, work, Source::Launch, time);
        let points = &mut self.threads.entry(thread).or_default().points;
        points.insert(points.partition_point(|(other, _)| *other <= time), (time, id));
    }

    /// What a call had waited for by the time `until`, among `ended`: nodes that had ended by then, the
    /// last first.
    ///
    /// A call's record does not name its stream. But the call cannot return before that stream has done
    /// all that it had, so other streams that are still busy are ruled out.
    pub(super) fn waker(
        &self,
        call: &LongCall,
        thread: u32,
        ended: impl Iterator<Item = NodeId> + Clone,
    ) -> Option<NodeId> {
        let during = ended.take(WAKE_DEPTH).take_while(|id| self.node(*id).work.end > call.start);
        let first_that =
            |is_it: &dyn Fn(&Node) -> bool| during.clone().find(|id| is_it(self.node(*id)));
        let is_earlier = |node: &Node| node.work.launched <= call.start;
        let is_drained = |node: &Node| is_earlier(node) && node.next_launch > call.start;
        match call.blocks {
            Blocks::Never => None,
            // A kernel may complete an event itself, and old traces have no records of events.
            Blocks::UntilEvent => {
                first_that(&|node| is_earlier(node) && node.role == Role::EventRecord)
                    .or_else(|| first_that(&is_earlier))
            }
            Blocks::UntilDrained => first_that(&|node| {
                is_drained(node) || !is_earlier(node) && node.work.thread == thread
            }),
        }
    }

    /// The GPU work that has ended so far, the last first.
    pub(super) fn latest_work(&self) -> impl Iterator<Item = NodeId> + Clone {
        (0..self.nodes.len() as NodeId).rev().filter(|id| self.node(*id).role != Role::Point)
    }
}
