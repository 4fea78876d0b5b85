//! Sums over the collectives whose ranks have all been read: by row, and by the rank that came last.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::arrivals::{RowKey, Slot};
use super::chain::{Part, Place};
use super::instance::{History, Instance};
use crate::pass::scale;
use crate::report::sum;

/// The collectives of one operation, size and communicator.
#[derive(Default)]
pub(super) struct Row {
    pub(super) key: RowKey,
    pub(super) ranks: u32,
    /// The most calls that one rank made, and the calls, receives and bytes of all ranks.
    pub(super) most_calls: u64,
    pub(super) calls: u64,
    pub(super) receives: u64,
    pub(super) bytes: u64,
    /// Of the collectives whose ranks were all seen: their time from the last arrival on.
    pub(super) transfer_ns: f64,
    pub(super) bus_bytes: f64,
    pub(super) wait_ns: u64,
    pub(super) wait_error_ns: u64,
    /// That wait, by the rank that came last.
    pub(super) wait_by_rank: BTreeMap<u32, u64>,
}

/// One collective to which a rank came last.
#[derive(Clone)]
pub(super) struct LateArrival {
    pub(super) row: u32,
    pub(super) sequence: u64,
    /// How long after the first rank it came, and the sum of what the others waited.
    pub(super) late_ns: u64,
    pub(super) wait_ns: u64,
    /// When it came, on its own clock.
    pub(super) time: u64,
    pub(super) place: Place,
    pub(super) thread: u32,
    /// The others' wait, by what it was doing instead.
    pub(super) doing: Vec<(Part, u64)>,
}

/// The waiting that one rank caused by its own doing, in its steady state.
pub(super) struct Culprit {
    pub(super) count: u64,
    pub(super) wait_ns: u64,
    pub(super) wait_by_doing: BTreeMap<Part, u64>,
    pub(super) worst: LateArrival,
}

#[derive(Default)]
pub(super) struct Lateness {
    pub(super) rows: Vec<Row>,
    /// By process and rank.
    pub(super) culprits: BTreeMap<(u32, u32), Culprit>,
}

impl Lateness {
    pub(super) fn add(&mut self, slot: Slot, instance: &Instance) {
        let (row, last) = (&mut self.rows[instance.row as usize], &instance.last);
        let expected = if slot.pair.is_some() { 2 } else { row.ranks };
        if instance.members >= expected && last.share > 0.0 {
            row.transfer_ns += last.ns() as f64 * f64::from(last.share);
            row.bus_bytes += last.bus_bytes;
        }
        let (wait_ns, error_ns) = instance.wait();
        row.wait_error_ns = row.wait_error_ns.saturating_add(error_ns);
        let Some(first) = instance.first.as_ref().filter(|_| wait_ns > 0) else { return };
        row.wait_ns = row.wait_ns.saturating_add(wait_ns);

        // Ranks come to their first collective whenever they happen to be up. A wait within the
        // clocks' error may be no wait, and a rank that another held up is not the one to blame.
        let late_ns = last.time.start - first.time.start;
        let (own, others) = (last.history.as_deref(), first.history.as_deref());
        let was_held_up =
            own.is_some_and(|it| it.follows_other_communicator && it.recent_ns < late_ns / 2);
        let excess = own.map(|own| excess(own, others)).unwrap_or_default();
        let was_starting_up = matches!(excess.first(), Some((Part::StartUp, _)));
        let is_paid_once = slot.sequence <= 1 || was_starting_up || !last.is_steady;
        if is_paid_once || wait_ns <= error_ns || was_held_up {
            return;
        }
        let (place, thread, time) = (last.place, last.thread, last.own_start);
        let arrival = LateArrival {
            row: instance.row,
            sequence: slot.sequence,
            late_ns,
            wait_ns,
            time,
            place,
            thread,
            doing: share_out(wait_ns, late_ns, excess),
        };
        let new = || Culprit {
            count: 0,
            wait_ns: 0,
            wait_by_doing: BTreeMap::new(),
            worst: arrival.clone(),
        };
        let culprit = self.culprits.entry((last.process, last.rank)).or_insert_with(new);
        culprit.count += 1;
        let in_row = row.wait_by_rank.entry(last.rank).or_default();
        for sum in [&mut culprit.wait_ns, in_row] {
            *sum = sum.saturating_add(wait_ns);
        }
        for &(part, ns) in &arrival.doing {
            let sum = culprit.wait_by_doing.entry(part).or_default();
            *sum = sum.saturating_add(ns);
        }
        if (wait_ns, culprit.worst.time) > (culprit.worst.wait_ns, time) {
            culprit.worst = arrival;
        }
    }
}

/// What the last rank was doing instead: each part on which it spent more than the first rank
/// did, with that excess. The largest comes first.
fn excess(last: &History, first: Option<&History>) -> Vec<(Part, u64)> {
    let usual =
        |part: Part| first?.recent.iter().find(|(other, _)| *other == part).map(|(_, ns)| *ns);
    let beyond =
        last.recent.iter().map(|&(part, ns)| (part, ns.saturating_sub(usual(part).unwrap_or(0))));
    let mut parts = Vec::from_iter(beyond.filter(|(_, ns)| *ns > 0));
    parts.sort_by_key(|&(part, ns)| Reverse((ns, part)));
    parts
}

/// Divides the other ranks' wait among the parts of an excess. A part that explains half of the
/// lateness gets at most half of the wait, so some of the wait may go to no part.
fn share_out(wait_ns: u64, late_ns: u64, excess: Vec<(Part, u64)>) -> Vec<(Part, u64)> {
    let whole_ns = sum(excess.iter().map(|(_, ns)| *ns)).max(late_ns);
    excess.into_iter().map(|(part, ns)| (part, scale(wait_ns, ns, whole_ns))).collect()
}
