//! Work that ends after the range that launched it has been retired into the tree.
//!
//! A kernel can wait or run for any time, while its thread ends any number of ranges. So a range that
//! is still *owed* work when it is retired stays here by its id, with the ranges around it. In the end
//! their names give the path to its node.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::names::Name;
use super::tree::{NodeId, Tree, Work};

/// A call that seems to queue work may not, as when the CPU makes a copy, so there has to be a limit.
const MAX_OWED: usize = 1 << 17;
const MAX_OWED_STARTED: usize = 1024;

struct Owed {
    parent_id: u64,
    name: Name,
    work: Work,
}

#[derive(Default)]
pub(super) struct LateWork {
    pushed: FxHashMap<u64, Owed>,
    started: Vec<(Range<u64>, Owed)>,
    /// No range of `started` ends later.
    started_until: u64,
    /// The ranges around owed ones that have not been retired themselves.
    parents: FxHashSet<u64>,
}

impl LateWork {
    /// Tells of a pushed range that is being retired. Its descendants have been told of.
    #[inline]
    pub(super) fn retire(&mut self, id: u64, parent_id: u64, name: Name, is_owed: bool) {
        let is_parent = !self.parents.is_empty() && self.parents.remove(&id);
        if is_owed || is_parent {
            self.keep(id, Owed { parent_id, name, work: Work::default() });
        }
    }

    fn keep(&mut self, id: u64, owed: Owed) {
        self.await_parent(owed.parent_id);
        self.pushed.insert(id, owed);
        if self.pushed.len() > MAX_OWED {
            // The oldest may wait for work that is very late, and the newest for work that is due.
            let mut ids = Vec::from_iter(self.pushed.keys().copied());
            ids.sort_unstable();
            let doubtful = ids[MAX_OWED / 4]..ids[MAX_OWED / 4 * 3];
            self.pushed.retain(|id, _| !doubtful.contains(id));
        }
    }

    fn await_parent(&mut self, id: u64) {
        if id != 0 && self.parents.len() < MAX_OWED {
            self.parents.insert(id);
        }
    }

    /// Tells of a started range that is retired while it is owed work.
    pub(super) fn retire_started(&mut self, time: Range<u64>, parent_id: u64, name: Name) {
        if self.started.len() < MAX_OWED_STARTED {
            self.await_parent(parent_id);
            self.started_until = self.started_until.max(time.end);
            self.started.push((time, Owed { parent_id, name, work: Work::default() }));
        }
    }

    /// Gives work to the retired started ranges during which it was launched.
    #[inline]
    pub(super) fn add_to_started(&mut self, launched: u64, work: Work) {
        if launched < self.started_until {
            for (_, owed) in self.started.iter_mut().filter(|(time, _)| time.contains(&launched)) {
                owed.work.add(work);
            }
        }
    }

    /// Gives work to the retired range with this id, and returns whether that is here.
    #[inline]
    pub(super) fn add(&mut self, range_id: u64, work: Work) -> bool {
        let Some(owed) = self.pushed.get_mut(&range_id) else { return false };
        owed.work.add(work);
        true
    }

    /// Adds the work to the tree, which now has every range. Returns the launches that have no place.
    pub(super) fn finish(self, tree: &mut Tree) -> u64 {
        let pushed = self.pushed.values().map(|owed| (owed, false));
        let started = self.started.iter().map(|(_, owed)| (owed, true));
        let mut unplaced = 0;
        for (owed, is_started) in pushed.chain(started).filter(|(owed, _)| owed.work.launches > 0) {
            // Only a damaged trace has a cycle of parents, which the limit cuts.
            let path = std::iter::successors(Some(owed), |inner| self.pushed.get(&inner.parent_id));
            let path = Vec::from_iter(path.take(self.pushed.len() + 1));
            if path
                .last()
                .is_some_and(|top| top.parent_id != 0 && !self.parents.contains(&top.parent_id))
            {
                unplaced += owed.work.launches;
                continue;
            }
            let node =
                path.iter().rfold(NodeId::ROOT, |above, range| tree.child(above, range.name));
            let sum = tree.sum(node);
            let work = if is_started { &mut sum.concurrent_work } else { &mut sum.own_work };
            work.add(owed.work);
        }
        unplaced
    }
}
