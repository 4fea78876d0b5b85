//! A sweep turns the graph into chains, so that its nodes can be forgotten.
//!
//! It is not known yet which node the critical path will go through. But it can only be one that later
//! nodes may have for a parent: the last of each lane and thread. Those are *kept*, each with the whole
//! chain that leads to it. Chains are also needed where a rank arrives at a collective.
//!
//! A first loop goes backwards and counts the uses of each node. A second goes forwards over the nodes
//! that have any, and copies a chain only where it forks.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::NodeId;
use super::arrivals::Arrivals;
use super::chain::{Chain, Part, Place};
use super::graph::{Graph, Lane, Node, POINT_SPACING_NS, Role};
use super::host::{BUCKETS_PER_SWEEP, Buckets, Doing};
use crate::pass::names::Subject;

/// The most nodes that are kept, the latest, and how many of each queue.
const MAX_KEPT: usize = 256;
const KEPT_OF_QUEUE: usize = 2;
/// A thread keeps its latest points, and then one for each doubling of age.
const KEPT_RECENT_POINTS: usize = 3;
/// Threads that have launched nothing keep their logs up to this many.
const MAX_IDLE_THREADS: usize = 256;

/// Which of a process's time counts, and as what.
#[derive(Default)]
pub(super) struct Bounds {
    /// When its first event began.
    pub(super) origin: u64,
    /// The host's time before this is start-up.
    pub(super) start_up_until: u64,
    /// If only certain times count, those, in order.
    pub(super) window: Option<Vec<Range<u64>>>,
}

impl Bounds {
    /// Takes a chain on to `until`, and gives the pieces of that time that count.
    #[inline]
    fn advance(&self, chain: &mut Chain, until: u64, mut each: impl FnMut(&mut Chain, Range<u64>)) {
        let from = chain.end;
        if until <= from {
            return;
        }
        chain.end = until;
        let Some(window) = &self.window else { return each(chain, from..until) };
        let later = &window[window.partition_point(|span| span.end <= from)..];
        for span in later.iter().take_while(|span| span.start < until) {
            each(chain, span.start.max(from)..span.end.min(until).max(span.start));
        }
    }

    #[inline]
    fn extend(&self, chain: &mut Chain, part: Part, place: Place, until: u64) {
        self.advance(chain, until, |chain, time| chain.add(part, place, time));
    }
}

/// What stays from one sweep to the next.
#[derive(Default)]
pub(super) struct Swept {
    /// The chains of the graph's first nodes.
    chains: Vec<Chain>,
    pub(super) buckets: Buckets,
    /// The latest time that the last sweep reached.
    until: u64,
}

impl Swept {
    /// Sweeps while more records are to come.
    pub(super) fn sweep(&mut self, graph: &mut Graph, arrivals: &mut Arrivals, bounds: &Bounds) {
        mark_threads(graph);
        let kept = choose_kept(graph);
        self.chains = Sweep::new(graph, self, bounds, false).run(&kept, arrivals);
        for chain in &mut self.chains {
            chain.name_buckets(|id| self.buckets.fate(id));
        }
        keep_only(graph, &kept);
    }

    /// Sweeps for the last time, and returns the chain of whatever ended last.
    pub(super) fn finish(
        &mut self,
        graph: &mut Graph,
        arrivals: &mut Arrivals,
        bounds: &Bounds,
    ) -> Option<Chain> {
        let last = (0..graph.nodes.len() as NodeId).max_by_key(|id| graph.node(*id).work.end);
        Sweep::new(graph, self, bounds, true).run(last.as_slice(), arrivals).pop()
    }
}

/// Gives each launching thread a point behind its log, which is about to be forgotten.
fn mark_threads(graph: &mut Graph) {
    let behind = graph.threads.iter().filter_map(|(thread, log)| {
        let (last_point, _) = log.points.last()?;
        (log.last_time() > *last_point).then(|| (log.last_time(), *thread))
    });
    let mut behind = Vec::from_iter(behind);
    behind.sort_unstable();
    for (time, thread) in behind {
        graph.add_point(thread, time);
    }
}

/// The nodes to keep, in order.
fn choose_kept(graph: &Graph) -> Vec<NodeId> {
    let mut kept = Vec::new();
    for (lane, ids) in &graph.lanes {
        let count = if matches!(lane, Lane::Place(_)) { KEPT_OF_QUEUE } else { 1 };
        kept.extend(ids.iter().rev().take(count));
    }
    for log in graph.threads.values() {
        let Some(&(now, _)) = log.points.last() else { continue };
        // Of the points whose ages have one length in bits, the oldest stays, and so can grow older.
        let age_class =
            |(time, _): &(u64, NodeId)| ((now - time) / POINT_SPACING_NS).leading_zeros();
        let classes = log.points.chunk_by(|earlier, later| age_class(earlier) == age_class(later));
        let oldest = classes.map(|class| &class[0]);
        kept.extend(
            oldest.chain(log.points.iter().rev().take(KEPT_RECENT_POINTS)).map(|(_, id)| id),
        );
    }
    kept.sort_unstable_by_key(|id| Reverse((graph.node(*id).work.end, *id)));
    kept.dedup();
    kept.truncate(MAX_KEPT);
    kept.sort_unstable();
    kept
}

fn keep_only(graph: &mut Graph, kept: &[NodeId]) {
    let nodes = Vec::from_iter(kept.iter().map(|id| Node { parent: None, ..*graph.node(*id) }));
    graph.nodes.clear();
    graph.nodes.extend(nodes);
    graph.lanes.retain(|_, ids| {
        ids.drain(..ids.len().saturating_sub(KEPT_OF_QUEUE));
        ids.retain_mut(|id| renumber(id, kept));
        !ids.is_empty()
    });
    let has_room = graph.threads.len() <= MAX_IDLE_THREADS;
    graph.threads.retain(|_, log| {
        log.points.retain_mut(|(_, id)| renumber(id, kept));
        log.forget() || has_room
    });
}

/// Gives a node its id among the kept ones, and returns whether it is one of those.
fn renumber(id: &mut NodeId, kept: &[NodeId]) -> bool {
    let Ok(index) = kept.binary_search(id) else { return false };
    *id = index as NodeId;
    true
}

struct Sweep<'a> {
    graph: &'a mut Graph,
    swept: &'a mut Swept,
    bounds: &'a Bounds,
    /// The GPU's nodes, and all threads' points, by their ends.
    work: Vec<(u64, NodeId)>,
    points: Vec<(u64, NodeId)>,
    /// The start and the length of this sweep's buckets. The last sweep needs none.
    bucket_grid: Option<(u64, u64)>,
    /// By a thread and a number in that grid, a bucket's id and the time that it spans.
    new_buckets: FxHashMap<(u32, u64), (u32, Range<u64>)>,
}

impl<'a> Sweep<'a> {
    fn new(graph: &'a mut Graph, swept: &'a mut Swept, bounds: &'a Bounds, is_last: bool) -> Self {
        let mut work = Vec::with_capacity(graph.nodes.len());
        let mut points = Vec::new();
        for (id, node) in (0..).zip(&graph.nodes) {
            let list = if node.role == Role::Point { &mut points } else { &mut work };
            list.push((node.work.end, id));
        }
        work.sort();
        points.sort();
        let from = swept.until.max(bounds.start_up_until).max(bounds.origin);
        swept.until = points.last().map_or(from, |(time, _)| from.max(*time));
        let bucket_grid = (!is_last).then(|| (from, (swept.until - from) / BUCKETS_PER_SWEEP + 1));
        Self { graph, swept, bounds, work, points, bucket_grid, new_buckets: FxHashMap::default() }
    }

    /// Returns the chains of the wanted nodes.
    fn run(mut self, wanted: &[NodeId], arrivals: &mut Arrivals) -> Vec<Chain> {
        let kernels = arrivals.tie();
        let mut uses = vec![0_u32; self.graph.nodes.len()];
        for id in wanted.iter().chain(kernels.iter().map(|kernel| &kernel.node)) {
            uses[*id as usize] += 1;
        }
        let earlier = std::mem::take(&mut self.swept.chains);
        let new_ids = earlier.len() as NodeId..uses.len() as NodeId;
        for id in new_ids.clone().rev() {
            if uses[id as usize] > 0
                && let Some(parent) = self.settle_parent(id)
            {
                uses[parent as usize] += 1;
            }
        }

        let mut chains = Vec::from_iter(earlier.into_iter().map(Box::new).map(Some));
        chains.resize_with(uses.len(), || None);
        let mut kernels = kernels.into_iter().peekable();
        for id in new_ids {
            if uses[id as usize] == 0 {
                continue;
            }
            let Node { parent, on_host, work, .. } = *self.graph.node(id);
            let inherited = parent.and_then(|parent| take_use(&mut chains, &mut uses, parent));
            let mut chain =
                inherited.unwrap_or_else(|| Box::new(Chain::starting(self.bounds.origin, None)));
            let start_up_until = self.bounds.start_up_until;
            if let Some(time) = on_host {
                let place = Place::Thread(work.thread);
                self.bounds.extend(&mut chain, Part::StartUp, place, start_up_until.min(time));
                self.add_host_time(&mut chain, work.thread, time.min(work.start));
            }
            self.bounds.extend(
                &mut chain,
                Part::StartUp,
                work.place,
                start_up_until.min(work.start),
            );
            self.bounds.extend(&mut chain, Part::Queued, work.place, work.start);
            if let Some(kernel) = kernels.next_if(|kernel| kernel.node == id) {
                uses[id as usize] -= 1;
                if let Some(arrival) = arrivals.arrive(kernel, &work, &mut chain) {
                    *chain = Chain::starting(work.end, Some(arrival));
                }
            }
            self.bounds.extend(&mut chain, work.part, work.place, work.end);
            chains[id as usize] = Some(chain).filter(|_| uses[id as usize] > 0);
        }
        self.hand_over_buckets();
        let chain_of = |id: &NodeId| {
            take_use(&mut chains, &mut uses, *id).map_or_else(Chain::default, |it| *it)
        };
        wanted.iter().map(chain_of).collect()
    }

    /// Finds out whether the thread that came to a node waited since its point before.
    fn settle_parent(&mut self, id: NodeId) -> Option<NodeId> {
        let Node { parent, on_host, work, .. } = *self.graph.node(id);
        let Some(time) = on_host else { return parent };
        let end_of = |node: Option<NodeId>| node.map_or(0, |node| self.graph.node(node).work.end);
        let parent = self.waker(id, work.thread, end_of(parent)..time).or(parent);
        let parent = self.handing_over(id, work.thread, end_of(parent)..time).or(parent);
        self.graph.nodes[id as usize].parent = parent;
        parent
    }

    /// The GPU work that ended the thread's last wait within a time.
    fn waker(&self, point: NodeId, thread: u32, time: Range<u64>) -> Option<NodeId> {
        self.graph.threads.get(&thread)?.calls_in(time.clone()).iter().rev().find_map(|call| {
            let until = call.end.min(time.end);
            let ended =
                self.work[..self.work.partition_point(|(end, _)| *end <= until)].iter().rev();
            let ended = ended.take_while(|(end, _)| *end > time.start).map(|(_, id)| *id);
            self.graph.waker(call, thread, ended.filter(|id| *id < point))
        })
    }

    /// The point at which another thread stopped launching, while this one was silent.
    ///
    /// Joins, locks and queues between threads are not in the trace. A thread that takes up work after
    /// another has put it down is taken to have waited for that one. A new thread follows whichever
    /// launched last.
    fn handing_over(&self, point: NodeId, thread: u32, silence: Range<u64>) -> Option<NodeId> {
        if self.graph.threads.len() == 1
            || silence.end.saturating_sub(silence.start) < POINT_SPACING_NS
        {
            return None;
        }
        let earlier = self.points[..self.points.partition_point(|(time, _)| *time <= silence.end)]
            .iter()
            .rev();
        let mut during = earlier.take_while(|(time, _)| *time > silence.start);
        let &(time, id) =
            during.find(|(_, id)| *id < point && self.graph.node(*id).work.thread != thread)?;
        if !self.graph.threads.get(&thread)?.calls_in(time..time.saturating_add(1)).is_empty() {
            return None;
        }
        let other = self.graph.threads.get(&self.graph.node(id).work.thread)?;
        let points = &other.points;
        let index = points.partition_point(|(at, _)| *at < time);
        let before = index.checked_sub(1).map_or(time, |before| points[before].0);
        let next = points[index..].iter().find(|(next, _)| *next > time);
        // A thread that is in a call has not put its work down.
        let has_stopped = next.is_none_or(|&(next, _)| {
            next > silence.end && other.own_ns(time..next) / 2 > other.own_ns(before..time)
        });
        (has_stopped || silence.start == 0).then_some(id)
    }

    fn add_host_time(&mut self, chain: &mut Chain, thread: u32, until: u64) {
        let Some(log) = self.graph.threads.get_mut(&thread).filter(|_| chain.end < until) else {
            return;
        };
        log.prepare_to_divide();
        let (bounds, place) = (self.bounds, Place::Thread(thread));
        log.divide(chain.end..until, |end, doing| {
            let part = match (doing, self.bucket_grid) {
                (Doing::Call(call), _) => Part::Call(Subject::Call(call)),
                (Doing::InRange(range), _) => Part::Host(range),
                (Doing::Forgotten, _) => Part::Forgotten,
                (Doing::Unnamed, None) => Part::Host(Subject::Nothing),
                (Doing::Unnamed, Some((grid_start, bucket_ns))) => {
                    while chain.end < end {
                        let number = chain.end.saturating_sub(grid_start) / bucket_ns;
                        let bucket_end =
                            grid_start.saturating_add(bucket_ns.saturating_mul(number + 1));
                        let piece = chain.end..end.min(bucket_end);
                        let new = || (self.swept.buckets.add(), piece.clone());
                        let (id, span) =
                            self.new_buckets.entry((thread, number)).or_insert_with(new);
                        *span = span.start.min(piece.start)..span.end.max(piece.end);
                        bounds.advance(chain, piece.end, |chain, time| {
                            chain.add_unnamed(*id, place, time)
                        });
                    }
                    return;
                }
            };
            bounds.extend(chain, part, place, end);
        });
    }

    fn hand_over_buckets(&mut self) {
        for ((thread, _), (id, span)) in self.new_buckets.drain() {
            let log = self.graph.threads.entry(thread).or_default();
            log.await_name(span.start.midpoint(span.end), id, &mut self.swept.buckets);
        }
    }
}

/// A node's chain for one of its uses. The last use takes it, and the others copy it.
fn take_use(chains: &mut [Option<Box<Chain>>], uses: &mut [u32], id: NodeId) -> Option<Box<Chain>> {
    let index = id as usize;
    uses[index] -= 1;
    if uses[index] == 0 { chains[index].take() } else { chains[index].clone() }
}
