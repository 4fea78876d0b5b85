//! One thread's ranges, on their way into the tree.
//!
//! A range is told of when it ends: after its children, and before or after the kernels that were
//! launched inside it. So the latest ranges wait in a list, where their parents and kernels find
//! them, and are *retired* into the tree in bulk. What belongs to a range that has not ended by
//! then is kept under that range's id.
//!
//! The list needs no index, because a thread's ids grow: a range's descendants are exactly the
//! entries just before it that have higher ids.

use std::collections::VecDeque;

use rocscope_plugin::Record;
use rustc_hash::FxHashMap;

use super::Finger;
use super::names::Name;
use super::tree::{NodeId, Totals, Tree, Work};

/// How many ranges wait. The older half is then retired.
const WAITING: usize = 1 << 16;
/// How many retired ranges are remembered, the longest, to name the time in a long gap.
const REMEMBERED: usize = 1024;
/// Ids of ranges that are not recorded never turn up, so there has to be a limit.
const MAX_AWAITED: usize = 1 << 14;
const MAX_LAUNCHES: usize = 1 << 15;

#[derive(Clone, Copy)]
pub(super) struct Ended {
    id: u64,
    parent_id: u64,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) name: Name,
    /// It had not ended when the trace did.
    is_cut: bool,
}

impl Ended {
    pub(super) fn new(record: Record<'_>, name: Name, cut_at: Option<u64>) -> Self {
        let start = record.start_ns();
        Self {
            id: record.correlation_id(),
            parent_id: record.parent_id().unwrap_or(0),
            start,
            end: cut_at.unwrap_or(record.end_ns()).max(start),
            name,
            is_cut: cut_at.is_some(),
        }
    }

    fn totals(&self) -> Totals {
        let (open, host_ns) = (self.is_cut.into(), self.end - self.start);
        Totals { count: 1, open, host_ns, ..Totals::default() }
    }
}

struct Waiting {
    range: Ended,
    /// The highest id up to here, by which the list can be searched.
    highest_id: u64,
    work: Work,
    /// How far ahead its parent is, or 0 if that has not ended.
    up: u32,
    descendants: u32,
    /// How many levels there are below it.
    height: u8,
}

#[derive(Default)]
pub(super) struct Ranges {
    waiting: VecDeque<Waiting>,
    finger: Finger,
    remembered: Vec<Ended>,
    /// By the id of a range that has not ended, the work that was launched directly in it.
    early_work: FxHashMap<u64, Work>,
    /// By the id of a range that has not been retired, its children that have been.
    early_children: FxHashMap<u64, Tree>,
    /// Ranges that were started and stopped, which do not nest.
    started: Vec<Ended>,
    /// For those, when work was launched.
    launches: Vec<(u64, Work)>,
    launches_are_mixed: bool,
}

/// A node, after the id of the open range in whose tree it is, or 0.
type Placed = (u64, NodeId);

/// Whose a stretch of a thread's time is.
#[derive(Clone, Copy)]
pub(super) enum Owner {
    Nobody,
    Named(Name),
    /// A range that has not ended, by its id.
    Open(u64),
}

impl Ranges {
    /// Adds a pushed range, and returns how many levels there are below it.
    #[inline]
    pub(super) fn add_pushed(&mut self, range: Ended) -> u8 {
        let place = self.waiting.len();
        let (mut first, mut height) = (place, 0);
        while let Some(child) = self.waiting.get_mut(first.wrapping_sub(1))
            && child.range.id > range.id
            && child.up == 0
        {
            child.up = (place - first + 1) as u32;
            height = height.max(child.height.saturating_add(1));
            first = first.saturating_sub(child.descendants as usize + 1);
        }
        let highest_id = self.waiting.back().map_or(0, |last| last.highest_id).max(range.id);
        let work =
            if self.early_work.is_empty() { None } else { self.early_work.remove(&range.id) };
        let (work, descendants) = (work.unwrap_or_default(), (place - first) as u32);
        self.waiting.push_back(Waiting { range, highest_id, work, up: 0, descendants, height });
        height
    }

    pub(super) fn add_started(&mut self, range: Ended, tree: &mut Tree) {
        self.started.push(range);
        if self.started.len() >= WAITING {
            self.retire_started(WAITING / 2, tree);
        }
    }

    /// Adds work that this thread launched, inside the pushed range with this id or none.
    #[inline]
    pub(super) fn add_work(&mut self, range_id: u64, launched: u64, work: Work, tree: &mut Tree) {
        self.launches_are_mixed |= self.launches.last().is_some_and(|(last, _)| *last > launched);
        self.launches.push((launched, work));
        if self.launches.len() >= MAX_LAUNCHES {
            self.thin_launches(tree);
        }
        if range_id == 0 {
            return;
        }
        if let Some(place) = self.find(range_id) {
            return self.waiting[place].work.add(work);
        }
        self.early_work.entry(range_id).or_default().add(work);
        if self.early_work.len() > MAX_AWAITED {
            // The oldest may be ranges around everything, and the newest may be about to end.
            let mut ids = Vec::from_iter(self.early_work.keys().copied());
            ids.sort_unstable();
            let doubtful = &ids[MAX_AWAITED / 8..MAX_AWAITED * 5 / 8];
            doubtful.iter().for_each(|id| _ = self.early_work.remove(id));
        }
    }

    #[inline]
    fn find(&self, id: u64) -> Option<usize> {
        let first = self.finger.partition_point(&self.waiting, |each| each.highest_id < id);
        self.ancestry(first).find(|place| self.waiting[*place].range.id == id)
    }

    /// A place in the list, and those of the ranges around it.
    fn ancestry(&self, place: usize) -> impl Iterator<Item = usize> {
        std::iter::successors((place < self.waiting.len()).then_some(place), |&place| {
            Some(place + self.waiting[place].up as usize).filter(|parent| *parent > place)
        })
    }

    /// If it is time to [`retire_older`](Self::retire_older), the end of what will then be gone.
    #[inline]
    pub(super) fn due_to_retire(&self) -> Option<u64> {
        (self.waiting.len() >= WAITING).then(|| self.waiting[WAITING / 2 - 1].range.end)
    }

    pub(super) fn retire_older(&mut self, tree: &mut Tree) {
        self.retire_started(self.started.len(), tree);
        self.retire(WAITING / 2, tree);
    }

    /// Retires everything, and gives back its memory.
    pub(super) fn rest(&mut self, tree: &mut Tree) {
        self.retire_started(self.started.len(), tree);
        self.retire(self.waiting.len(), tree);
        (self.waiting, self.remembered, self.started) = Default::default();
        self.launches.shrink_to(0);
    }

    /// Puts at the top of the tree what is below ranges that were never recorded.
    pub(super) fn finish(&mut self, tree: &mut Tree) {
        self.rest(tree);
        for (_, children) in self.early_children.drain() {
            tree.graft(NodeId::ROOT, &children, |name| name);
        }
    }

    /// The work in ranges that were not recorded, or had been retired when it ended.
    pub(super) fn unplaced_launches(&self) -> u64 {
        self.early_work.values().map(|work| work.launches).sum()
    }

    fn retire(&mut self, count: usize, tree: &mut Tree) {
        let mut nodes = vec![None; self.waiting.len()];
        let mut grafted = Vec::new();
        // Parents first, so that a node is found in one step from its parent's.
        for place in (0..count).rev() {
            let (open_id, node) = self.node_of(place, &mut nodes, tree);
            let Waiting { range, work, .. } = self.waiting[place];
            let totals = Totals { own_work: work, ..range.totals() };
            self.tree_below(open_id, tree).totals(node).add(&totals);
            if !self.early_children.is_empty()
                && let Some(children) = self.early_children.get(&range.id).cloned()
            {
                self.tree_below(open_id, tree).graft(node, &children, |name| name);
                grafted.push(range.id);
            }
        }
        // Not before now, as `nodes` may point into them.
        grafted.iter().for_each(|id| _ = self.early_children.remove(id));
        self.remember_longest(count);
        self.waiting.drain(..count);
    }

    fn remember_longest(&mut self, count: usize) {
        let duration = |range: &Ended| range.end - range.start;
        let retired = self.waiting.range(..count).map(|waiting| &waiting.range);
        // Few can displace one of those that are there.
        let (known, least) = (self.remembered.len(), self.remembered.iter().map(duration).min());
        self.remembered.extend(retired.clone().filter(|range| Some(duration(range)) >= least));
        if self.remembered.len() <= REMEMBERED {
            self.remembered.truncate(known);
            self.remembered.extend(retired);
        }
        if self.remembered.len() > REMEMBERED {
            let mut durations = Vec::from_iter(self.remembered.iter().map(duration));
            let shorter = durations.len() - REMEMBERED - 1;
            let limit = *durations.select_nth_unstable(shorter).1;
            self.remembered.retain(|range| duration(range) > limit);
        }
    }

    /// A waiting range's node. `nodes` has those that are known, by place.
    #[inline(always)]
    fn node_of(&mut self, place: usize, nodes: &mut [Option<Placed>], tree: &mut Tree) -> Placed {
        if let Some(known) = nodes[place] {
            return known;
        }
        let Waiting { range: Ended { parent_id, name, .. }, up, .. } = self.waiting[place];
        let (open_id, above) = match nodes[place + up as usize] {
            Some(parent) => parent,
            None if up > 0 => self.node_of_parent(place, nodes, tree),
            None => {
                let has_room = self.early_children.len() < MAX_AWAITED;
                let is_awaited = has_room || self.early_children.contains_key(&parent_id);
                (if is_awaited { parent_id } else { 0 }, NodeId::ROOT)
            }
        };
        *nodes[place].insert((open_id, self.tree_below(open_id, tree).child(above, name)))
    }

    /// From the outermost range inwards, since ranges may nest deeper than a stack can.
    #[cold]
    fn node_of_parent(
        &mut self,
        place: usize,
        nodes: &mut [Option<Placed>],
        tree: &mut Tree,
    ) -> Placed {
        let unknown = self.ancestry(place).skip(1).take_while(|above| nodes[*above].is_none());
        let from_top = Vec::from_iter(unknown).into_iter().rev();
        from_top.fold((0, NodeId::ROOT), |_, above| self.node_of(above, nodes, tree))
    }

    #[inline]
    fn tree_below<'a>(&'a mut self, open_id: u64, whole: &'a mut Tree) -> &'a mut Tree {
        if open_id == 0 { whole } else { self.early_children.entry(open_id).or_default() }
    }

    fn retire_started(&mut self, count: usize, tree: &mut Tree) {
        if count == 0 {
            return;
        }
        self.sort_launches();
        let mut sums = vec![Work::default()];
        sums.extend(self.launches.iter().scan(Work::default(), |sum, (_, work)| {
            sum.add(*work);
            Some(*sum)
        }));
        let mut nodes = vec![None; self.waiting.len()];
        for range in Vec::from_iter(self.started.drain(..count)) {
            let [before, after] = [range.start, range.end]
                .map(|limit| sums[self.launches.partition_point(|(time, _)| *time < limit)]);
            let concurrent_work =
                Work { ns: after.ns - before.ns, launches: after.launches - before.launches };
            let has_room = self.early_children.len() < MAX_AWAITED;
            let (open_id, parent) = match self.find(range.parent_id) {
                Some(place) => self.node_of(place, &mut nodes, tree),
                None => (if has_room { range.parent_id } else { 0 }, NodeId::ROOT),
            };
            let tree = self.tree_below(open_id, tree);
            let node = tree.child(parent, range.name);
            tree.totals(node).add(&Totals { concurrent_work, ..range.totals() });
        }
    }

    fn sort_launches(&mut self) {
        if std::mem::take(&mut self.launches_are_mixed) {
            self.launches.sort_by_key(|(time, _)| *time);
        }
    }

    #[cold]
    fn thin_launches(&mut self, tree: &mut Tree) {
        self.sort_launches();
        let thinned_until = self.launches[MAX_LAUNCHES / 2].0;
        let affected = self.started.iter().rposition(|range| range.start < thinned_until);
        self.retire_started(affected.map_or(0, |last| last + 1), tree);
        super::halve_older(&mut self.launches, MAX_LAUNCHES, |first, second| first.1.add(second.1));
    }

    /// Cuts the time before a launch in the range with this id into stretches, from last to first,
    /// each with the innermost range around it.
    pub(super) fn owners(
        &self,
        from: u64,
        launched: u64,
        range_id: u64,
        mut each: impl FnMut(u64, u64, Owner),
    ) {
        let around = self.find(range_id).into_iter().flat_map(|place| self.ancestry(place));
        let mut stack = Vec::from_iter(around.map(|place| self.waiting[place].range));
        stack.reverse();
        let outermost = match stack.first().map_or(range_id, |top| top.parent_id) {
            0 => Owner::Nobody,
            id => Owner::Open(id),
        };
        let mut now = launched;
        let mut go_back = |stack: &mut Vec<Ended>, until: u64| {
            while now > until {
                let top = stack.last().copied();
                let start = top.map_or(until, |top| top.start.clamp(until, now));
                let owner = top.map_or(outermost, |top| Owner::Named(top.name));
                if start < now {
                    each(start, now, self.or_started(owner, start.midpoint(now)));
                }
                now = start;
                stack.pop_if(|top| top.start >= until);
            }
        };
        let waiting = self.waiting.partition_point(|each| each.range.end <= launched);
        let remembered = self.remembered.partition_point(|range| range.end <= launched);
        let earlier = self.waiting.range(..waiting).rev().map(|each| &each.range);
        let earlier = earlier.chain(self.remembered[..remembered].iter().rev());
        for range in earlier.take_while(|range| range.end > from) {
            go_back(&mut stack, range.end);
            stack.push(*range);
        }
        go_back(&mut stack, from);
    }

    /// Outside every pushed range, a started one may give the name.
    fn or_started(&self, owner: Owner, time: u64) -> Owner {
        let Owner::Nobody = owner else { return owner };
        let later = &self.started[self.started.partition_point(|range| range.end < time)..];
        let around = later.iter().take(16).find(|range| range.start <= time);
        around.map_or(owner, |range| Owner::Named(range.name))
    }
}
