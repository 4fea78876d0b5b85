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
use super::late_work::LateWork;
use super::names::{Name, Names};
use super::tree::{NodeId, NodeSum, Tree, Work};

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

    #[inline]
    fn add_to(&self, sum: &mut NodeSum) {
        let ns = self.end - self.start;
        sum.durations.add(ns);
        if self.is_cut {
            sum.open += 1;
            sum.open_ns = sum.open_ns.saturating_add(ns);
        }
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
    /// The calls that queued work inside it, and those of them that are in none of its children.
    launch_calls: u16,
    own_launch_calls: u16,
}

#[derive(Default)]
pub(super) struct Ranges {
    waiting: VecDeque<Waiting>,
    finger: Finger,
    owner_finger: Finger,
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
    /// When the latest calls began that queued work.
    launch_calls: Vec<u64>,
    /// The latest launch of any work that has ended.
    last_launch: u64,
    late: LateWork,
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
    /// Tells of a call that queued work, from which its ranges learn how much to expect.
    #[inline]
    pub(super) fn add_launch_call(&mut self, start: u64) {
        if self.launch_calls.len() == MAX_LAUNCHES {
            self.launch_calls.drain(..MAX_LAUNCHES / 2);
        }
        self.launch_calls.push(start);
    }

    #[inline]
    fn launch_calls_since(&self, time: u64) -> usize {
        const MOSTLY: usize = 8;
        let recent = self.launch_calls.iter().rev().take(MOSTLY);
        match recent.take_while(|start| **start >= time).count() {
            MOSTLY => self.launch_calls.len() - self.launch_calls.partition_point(|at| *at < time),
            count => count,
        }
    }

    /// Adds a pushed range.
    #[inline]
    pub(super) fn add_pushed(&mut self, range: Ended) {
        let place = self.waiting.len();
        let mut first = place;
        let launch_calls = self.launch_calls_since(range.start) as u16;
        let mut own_launch_calls = launch_calls;
        while let Some(child) = self.waiting.get_mut(first.wrapping_sub(1))
            && child.range.id > range.id
            && child.up == 0
        {
            child.up = (place - first + 1) as u32;
            own_launch_calls = own_launch_calls.saturating_sub(child.launch_calls);
            first = first.saturating_sub(child.descendants as usize + 1);
        }
        let highest_id = self.waiting.back().map_or(0, |last| last.highest_id).max(range.id);
        let work =
            if self.early_work.is_empty() { None } else { self.early_work.remove(&range.id) };
        let (work, descendants) = (work.unwrap_or_default(), (place - first) as u32);
        self.waiting.push_back(Waiting {
            range,
            highest_id,
            work,
            up: 0,
            descendants,
            launch_calls,
            own_launch_calls,
        });
    }

    pub(super) fn add_started(&mut self, range: Ended, tree: &mut Tree) {
        self.started.push(range);
        if self.started.len() >= WAITING {
            self.retire_started(WAITING / 2, false, tree);
        }
    }

    /// Adds work that this thread launched, inside the pushed range with this id or none.
    #[inline]
    pub(super) fn add_work(&mut self, range_id: u64, launched: u64, work: Work, tree: &mut Tree) {
        self.launches_are_mixed |= self.launches.last().is_some_and(|(last, _)| *last > launched);
        self.launches.push((launched, work));
        self.last_launch = self.last_launch.max(launched);
        self.late.add_to_started(launched, work);
        if self.launches.len() >= MAX_LAUNCHES {
            self.thin_launches(tree);
        }
        if range_id == 0 {
            return;
        }
        if let Some(place) = self.find(range_id) {
            return self.waiting[place].work.add(work);
        }
        if self.late.add(range_id, work) {
            return;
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

    /// `unseen_launches` says that the thread may have launched work by calls that are not traced.
    pub(super) fn retire_older(&mut self, unseen_launches: bool, names: &Names, tree: &mut Tree) {
        self.retire_started(self.started.len(), unseen_launches, tree);
        self.retire(WAITING / 2, unseen_launches, names, tree);
    }

    /// Retires everything, and gives back its memory.
    pub(super) fn rest(&mut self, unseen_launches: bool, names: &Names, tree: &mut Tree) {
        self.retire_started(self.started.len(), unseen_launches, tree);
        self.retire(self.waiting.len(), unseen_launches, names, tree);
        self.waiting = VecDeque::new();
        self.remembered = Vec::new();
        self.started = Vec::new();
        self.launch_calls = Vec::new();
        self.launches.shrink_to_fit();
    }

    /// About how much memory [`rest`](Self::rest) would give back.
    pub(super) fn held_bytes(&self) -> usize {
        self.waiting.capacity() * size_of::<Waiting>()
            + (self.remembered.capacity() + self.started.capacity()) * size_of::<Ended>()
            + self.launch_calls.capacity() * size_of::<u64>()
    }

    /// Puts all into the tree, and at its top what is below ranges that were never recorded. Returns
    /// how many launches were in such ranges.
    pub(super) fn finish(mut self, names: &Names, tree: &mut Tree) -> u64 {
        self.rest(false, names, tree);
        for children in self.early_children.values() {
            tree.graft(NodeId::ROOT, children, |name| name);
        }
        let unplaced: u64 = self.early_work.values().map(|work| work.launches).sum();
        unplaced + self.late.finish(tree)
    }

    fn retire(&mut self, count: usize, unseen_launches: bool, names: &Names, tree: &mut Tree) {
        for waiting in &mut self.waiting {
            waiting.range.name = names.current(waiting.range.name);
        }
        let mut nodes = vec![None; self.waiting.len()];
        let mut grafted = Vec::new();
        // Parents first, so that a node is found in one step from its parent's.
        for place in (0..count).rev() {
            let (open_id, node) = self.node_of(place, &mut nodes, tree);
            let Waiting { range, work, .. } = self.waiting[place];
            let sum = self.tree_below(open_id, tree).sum(node);
            range.add_to(sum);
            sum.own_work.add(work);
            if !self.early_children.is_empty()
                && let Some(children) = self.early_children.get(&range.id).cloned()
            {
                self.tree_below(open_id, tree).graft(node, &children, |name| name);
                grafted.push(range.id);
            }
        }
        // Not before now, as `nodes` may point into them.
        grafted.iter().for_each(|id| _ = self.early_children.remove(id));
        for waiting in self.waiting.range(..count) {
            let Ended { id, parent_id, name, end, .. } = waiting.range;
            // A graph's launch makes any amount of work, and an untraced call may have made some.
            let may_have_launched = waiting.own_launch_calls > 0 || unseen_launches;
            let is_owed = u64::from(waiting.own_launch_calls) > waiting.work.launches
                || may_have_launched && (end >= self.last_launch || waiting.work.launches == 0);
            self.late.retire(id, parent_id, name, is_owed);
        }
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

    fn retire_started(&mut self, count: usize, unseen_launches: bool, tree: &mut Tree) {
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
            range.add_to(tree.sum(node));
            tree.sum(node).concurrent_work.add(concurrent_work);
            let calls = self.launch_calls_since(range.start) - self.launch_calls_since(range.end);
            let may_be_owed = unseen_launches && range.end >= self.last_launch;
            if may_be_owed || calls as u64 > concurrent_work.launches {
                self.late.retire_started(range.start..range.end, range.parent_id, range.name);
            }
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
        self.retire_started(affected.map_or(0, |last| last + 1), false, tree);
        super::halve_older(&mut self.launches, MAX_LAUNCHES, |first, second| first.1.add(second.1));
    }

    /// Cuts a time into stretches, from last to first, each with the innermost range around it. At
    /// its end the thread was in the range with this id, or with `None` in whichever has that time.
    pub(super) fn owners(
        &self,
        from: u64,
        launched: u64,
        range_id: Option<u64>,
        mut each: impl FnMut(u64, u64, Owner),
    ) {
        let waiting =
            self.owner_finger.partition_point(&self.waiting, |each| each.range.end <= launched);
        // Every range that has that time is the next one to end, or lies around it.
        let innermost = range_id.map_or(Some(waiting), |id| self.find(id));
        let around = innermost.into_iter().flat_map(|place| self.ancestry(place));
        let mut stack = Vec::from_iter(around.map(|place| self.waiting[place].range));
        stack.reverse();
        let outermost = match stack.first().map_or(range_id.unwrap_or(0), |top| top.parent_id) {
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
