//! One collective, as the ranks that have been read so far took part in it.
//!
//! Only the first and the last to arrive are kept, so a thousand ranks take the room of two.

use std::ops::Range;

use rocscope_plugin::{CollectiveOp, Domain, Operation};
use rustc_hash::FxHashMap;

use super::arrivals::Slot;
use super::chain::{Part, Place, Route};
use crate::pass::names::Subject;

/// What an instance and a member cost beside the entries of their lists, in entries of about 32 bytes.
const INSTANCE_ENTRIES: usize = 12;

/// Whether no rank can finish this operation, given by its id, before all have started it.
pub(super) fn needs_all_ranks(operation: u16) -> bool {
    use CollectiveOp::{AllGather, AllReduce, AllToAll, ReduceScatter};
    let operation = Operation::new(Domain::Collective, operation).try_into();
    matches!(operation, Ok(AllReduce | AllGather | ReduceScatter | AllToAll))
}

pub(super) struct Communicator {
    /// Its instances' times are on this machine's clock.
    pub(super) machine: usize,
    pub(super) ranks: u32,
    pub(super) ranks_seen: u32,
    pub(super) instances: FxHashMap<Slot, Instance>,
}

/// The collective with whose end a trail begins.
#[derive(Clone, Copy)]
pub(super) struct Anchor {
    pub(super) communicator: u64,
    pub(super) slot: Slot,
    /// When it ended for the trail's rank, on its communicator's clock.
    pub(super) end: u64,
}

/// A piece of a critical path.
#[derive(Clone, Default)]
pub(super) struct Trail {
    pub(super) anchor: Option<Anchor>,
    pub(super) parts: Vec<(Part, u64)>,
    pub(super) route: Route,
}

/// One rank's kernel.
#[derive(Clone)]
pub(super) struct Member {
    pub(super) process: u32,
    /// As the report names it.
    pub(super) rank: u32,
    /// On the communicator's clock, with the most by which that can be wrong.
    pub(super) time: Range<u64>,
    pub(super) error_ns: u64,
    /// On its own clock.
    pub(super) own_start: u64,
    /// Whether it began in its process's steady state.
    pub(super) is_steady: bool,
    pub(super) place: Place,
    pub(super) thread: u32,
    pub(super) kernel: Subject,
    /// The part of the kernel's time that was for this collective, and the bytes that crossed the bus.
    pub(super) share: f32,
    pub(super) bus_bytes: f64,
    /// Whether the kernel's waiting is charged to this collective, and not to another that it ran.
    pub(super) is_lead: bool,
    pub(super) history: Option<Box<History>>,
}

/// How a rank came to a collective.
#[derive(Clone)]
pub(super) struct History {
    pub(super) trail: Option<Trail>,
    /// The largest parts of its time since the collective before, and the sum of all of them.
    pub(super) recent: Vec<(Part, u64)>,
    pub(super) recent_ns: u64,
    /// Whether that time began with a collective of another communicator.
    pub(super) follows_other_communicator: bool,
}

impl Member {
    pub(super) fn ns(&self) -> u64 {
        self.time.end.saturating_sub(self.time.start)
    }

    pub(super) fn trail(&mut self) -> Option<&mut Option<Trail>> {
        self.history.as_mut().map(|history| &mut history.trail)
    }

    fn entries(&self) -> usize {
        let Some(history) = &self.history else { return 0 };
        let trail = history.trail.as_ref();
        history.recent.len() + trail.map_or(0, |trail| trail.parts.len() + trail.route.legs.len())
    }
}

pub(super) struct Instance {
    /// The index of its row.
    pub(super) row: u32,
    pub(super) members: u32,
    pub(super) last: Member,
    /// There is none while it has one member.
    pub(super) first: Option<Member>,
    /// Its kernels on the communicator's own machine: from the last start to the first end.
    pub(super) reference: Option<Range<u64>>,
    needs_all_ranks: bool,
    first_has_trail: bool,
    earliest_end: u64,
    /// The members that are charged their waiting here, and sums over those.
    leads: u64,
    wait_ns: u64,
    kernel_ns: u64,
    error_ns: u64,
}

impl Instance {
    pub(super) fn new(row: u32, needs_all_ranks: bool, member: Member) -> Self {
        let leads = u64::from(member.is_lead);
        Self {
            row,
            members: 1,
            first: None,
            reference: None,
            needs_all_ranks,
            first_has_trail: false,
            earliest_end: member.time.end,
            leads,
            wait_ns: 0,
            kernel_ns: leads * member.ns(),
            error_ns: leads * member.error_ns,
            last: member,
        }
    }

    /// Whether a member that starts then would be kept.
    pub(super) fn would_keep(&self, start: u64) -> bool {
        start > self.last.time.start
            || self.first.as_ref().is_none_or(|first| start < first.time.start)
    }

    pub(super) fn add(&mut self, mut member: Member) {
        let later_by = member.time.start.saturating_sub(self.last.time.start);
        self.wait_ns = self.wait_ns.saturating_add(later_by.saturating_mul(self.leads));
        if member.is_lead {
            self.leads += 1;
            self.wait_ns =
                self.wait_ns.saturating_add(self.last.time.start.saturating_sub(member.time.start));
            self.kernel_ns = self.kernel_ns.saturating_add(member.ns());
            self.error_ns = self.error_ns.saturating_add(member.error_ns);
        }
        self.members += 1;
        self.earliest_end = self.earliest_end.min(member.time.end);
        if later_by > 0 {
            std::mem::swap(&mut self.last, &mut member);
        }
        if self.first.as_ref().is_none_or(|first| member.time.start < first.time.start) {
            // The path goes through the first only if that may have ended before the last came.
            let is_released_by_last =
                self.needs_all_ranks && member.time.end >= self.last.time.start;
            if let Some(trail) = member.trail().filter(|_| is_released_by_last) {
                *trail = None;
            }
            self.first_has_trail = !is_released_by_last;
            self.first = Some(member);
        }
    }

    pub(super) fn narrow_reference(&mut self, time: Range<u64>) {
        let known = self.reference.take().unwrap_or(0..u64::MAX);
        self.reference = Some(known.start.max(time.start)..known.end.min(time.end));
    }

    /// What the other ranks spent waiting for the last, and the most by which the clocks can change that.
    pub(super) fn wait(&self) -> (u64, u64) {
        let own = u64::from(self.last.is_lead);
        let others_error_ns = self.error_ns.saturating_sub(own * self.last.error_ns);
        let error_ns =
            others_error_ns.saturating_add(self.last.error_ns.saturating_mul(self.leads - own));
        if self.earliest_end.saturating_add(error_ns) >= self.last.time.start {
            return (self.wait_ns, error_ns);
        }
        // Some were done before the last came, as a sender may be. Only longer kernels have waited.
        let longer_ns = self.kernel_ns.saturating_sub(self.last.ns().saturating_mul(self.leads));
        (self.wait_ns.min(longer_ns), error_ns)
    }

    /// The member that a rank waited for, if its own kernel ended then.
    pub(super) fn awaited_by(&mut self, end: u64) -> &mut Member {
        match &mut self.first {
            Some(first) if end < self.last.time.start && self.first_has_trail => first,
            _ => &mut self.last,
        }
    }

    pub(super) fn entries(&self) -> usize {
        INSTANCE_ENTRIES + self.last.entries() + self.first.as_ref().map_or(0, Member::entries)
    }
}
