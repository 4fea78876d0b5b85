//! One process's collectives, each tied to the kernel that ran it.
//!
//! A rank *arrives* at a collective when that kernel starts. A collective's record and its kernel's
//! come in either order, so both wait here for the next sweep.

use rocscope_plugin::{Collective, CollectiveOp};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::NodeId;
use super::chain::{Chain, Part, Place, Segment};
use super::graph::Work;
use crate::pass::names::Subject;

/// The most that a process's arrivals may hold, in entries of about 32 bytes.
const MAX_ENTRIES: usize = 2 << 20;
/// What an arrival and a membership cost beside the segment's own entries.
const ARRIVAL_ENTRIES: usize = 4;
const MEMBERSHIP_ENTRIES: usize = 1;
const MAX_ARRIVAL_LEGS: usize = 32;
pub(super) const MAX_ROWS: usize = 1 << 16;
/// Beyond this many collectives whose kernels have not ended, those kernels are taken not to be traced.
const MAX_AWAITED: usize = 1 << 16;

/// Collectives of one operation, size and communicator.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct RowKey {
    pub(super) communicator: u64,
    /// The id of a [`CollectiveOp`]. A receive has that of its send.
    pub(super) operation: u16,
    /// It is 0 for an operation whose size differs among the ranks.
    pub(super) bytes: u64,
}

/// What one rank has of a row.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Tally {
    pub(super) key: RowKey,
    /// Its rank in the communicator, and the communicator's size.
    pub(super) rank: u32,
    pub(super) ranks: u32,
    /// Its receives are counted apart from its other calls.
    pub(super) calls: u64,
    pub(super) receives: u64,
    /// Summed over the `calls`.
    pub(super) bytes: u64,
}

/// Tells a collective from its communicator's others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Slot {
    /// The sender and the receiver, if only those take part.
    pub(super) pair: Option<(u32, u32)>,
    pub(super) sequence: u64,
}

/// One rank's part in one collective.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Membership {
    /// Indices into the process's tallies and arrivals.
    pub(super) tally: u32,
    pub(super) arrival: u32,
    pub(super) slot: Slot,
    pub(super) bus_bytes: f64,
    /// Its share of the kernel's time, by its size. It is 0 if it has several kernels.
    pub(super) share: f32,
}

/// A kernel that runs one collective or several.
#[derive(Serialize, Deserialize)]
pub(super) struct Arrival {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) place: Place,
    pub(super) thread: u32,
    pub(super) kernel: Subject,
    /// The index of the membership that stands for the kernel, and is charged its waiting.
    pub(super) lead: u32,
    /// The chain up to its start.
    pub(super) segment: Segment,
}

#[derive(Clone, Copy)]
struct Call {
    launch_id: u64,
    /// Which of that launch's RCCL kernels is its own, not counting those of earlier sweeps.
    kernel_index: u32,
    has_one_kernel: bool,
    tally: u32,
    slot: Slot,
    bus_bytes: f64,
    /// Of a kernel's calls, the one with the most of this leads.
    weight: (u8, u64),
}

/// A node with the calls that it runs.
pub(super) struct TiedKernel {
    pub(super) node: NodeId,
    calls: Vec<Call>,
}

/// What is kept of a process's collectives.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Collectives {
    pub(super) tallies: Vec<Tally>,
    pub(super) arrivals: Vec<Arrival>,
    pub(super) memberships: Vec<Membership>,
    /// The calls that there was no room for, and those of communicators whose making was not seen.
    pub(super) beyond_limits: u64,
    pub(super) unidentified: u64,
}

#[derive(Default)]
pub(super) struct Arrivals {
    pub(super) found: Collectives,
    tally_indices: FxHashMap<(RowKey, u32), u32>,
    calls: Vec<Call>,
    /// RCCL's kernels since the last sweep: the correlation id, the dispatch's id, and the node.
    kernels: Vec<(u64, u64, NodeId)>,
    entries: usize,
}

impl Arrivals {
    pub(super) fn add_call(&mut self, operation: CollectiveOp, collective: &Collective) {
        let Collective { communicator, rank, ranks, bytes, sequence, .. } = *collective;
        if communicator == 0 {
            self.found.unidentified += 1;
            return;
        }
        let peer = collective.peer().unwrap_or(0);
        let (row_operation, pair, class) = match operation {
            CollectiveOp::Send => (CollectiveOp::Send, Some((rank, peer)), 0),
            CollectiveOp::Receive => (CollectiveOp::Send, Some((peer, rank)), 1),
            _ => (operation, None, 2),
        };
        let row_bytes = if operation == CollectiveOp::AllToAllV { 0 } else { bytes };
        let key =
            RowKey { communicator, operation: row_operation.operation().id(), bytes: row_bytes };
        let Some(index) = self.tally_index(key, rank, ranks) else {
            self.found.beyond_limits += 1;
            return;
        };
        let tally = &mut self.found.tallies[index as usize];
        if operation == CollectiveOp::Receive {
            tally.receives += 1;
        } else {
            tally.calls += 1;
            tally.bytes = tally.bytes.saturating_add(bytes);
        }
        if collective.launch_id == 0 || collective.kernels == 0 {
            return;
        }
        if self.calls.len() == 2 * MAX_AWAITED {
            self.calls.drain(..MAX_AWAITED);
        }
        self.calls.push(Call {
            launch_id: collective.launch_id,
            kernel_index: collective.first_kernel,
            has_one_kernel: collective.kernels == 1,
            tally: index,
            slot: Slot { pair, sequence },
            bus_bytes: collective.bus_bytes(operation),
            weight: (class, row_bytes),
        });
    }

    fn tally_index(&mut self, key: RowKey, rank: u32, ranks: u32) -> Option<u32> {
        let tallies = &mut self.found.tallies;
        if tallies.len() == MAX_ROWS {
            return self.tally_indices.get(&(key, rank)).copied();
        }
        let index = self.tally_indices.entry((key, rank)).or_insert_with(|| {
            tallies.push(Tally { key, rank, ranks, calls: 0, receives: 0, bytes: 0 });
            tallies.len() as u32 - 1
        });
        Some(*index)
    }

    pub(super) fn add_kernel(&mut self, correlation_id: u64, dispatch_id: u64, node: NodeId) {
        self.kernels.push((correlation_id, dispatch_id, node));
    }

    /// Whether the latest kernel has ended before the call that launched it.
    pub(super) fn awaits_record(&self) -> bool {
        let Some((launch_id, ..)) = self.kernels.last() else { return false };
        !self.found.tallies.is_empty() && self.calls.iter().all(|call| call.launch_id != *launch_id)
    }

    /// Takes out the kernels that run known collectives, in the order of their nodes.
    pub(super) fn tie(&mut self) -> Vec<TiedKernel> {
        let mut tied = Vec::new();
        if self.kernels.is_empty() {
            return tied;
        }
        self.kernels.sort_unstable();
        self.calls.sort_by_key(|call| (call.launch_id, call.kernel_index));
        let mut waiting = Vec::new();
        for calls in self.calls.chunk_by(|one, next| {
            (one.launch_id, one.kernel_index) == (next.launch_id, next.kernel_index)
        }) {
            let Call { launch_id, kernel_index, .. } = calls[0];
            let first = self.kernels.partition_point(|(id, ..)| *id < launch_id);
            let count = self.kernels[first..].partition_point(|(id, ..)| *id == launch_id) as u32;
            if kernel_index < count {
                let (.., node) = self.kernels[first + kernel_index as usize];
                tied.push(TiedKernel { node, calls: calls.to_vec() });
            } else {
                waiting.extend(
                    calls.iter().map(|call| Call { kernel_index: kernel_index - count, ..*call }),
                );
            }
        }
        self.calls = waiting;
        self.kernels.clear();
        tied.sort_unstable_by_key(|kernel| kernel.node);
        tied
    }

    /// Takes the chain that has led to a kernel, and returns the arrival's index. With no room for it,
    /// it leaves the chain, and the kernel is like any other.
    pub(super) fn arrive(
        &mut self,
        kernel: TiedKernel,
        work: &Work,
        chain: &mut Chain,
    ) -> Option<u32> {
        let Collectives { arrivals, memberships, beyond_limits, .. } = &mut self.found;
        let TiedKernel { calls, .. } = kernel;
        let (Part::Kernel(subject), true) = (work.part, self.entries < MAX_ENTRIES) else {
            *beyond_limits += calls.len() as u64;
            return None;
        };
        let segment = std::mem::take(chain).close(MAX_ARRIVAL_LEGS);
        self.entries += segment.entries() + ARRIVAL_ENTRIES + MEMBERSHIP_ENTRIES * calls.len();

        let arrival = arrivals.len() as u32;
        let heaviest = (0..calls.len()).rev().max_by_key(|index| calls[*index].weight)?;
        let lead = (memberships.len() + heaviest) as u32;
        // Sends and receives run beside each other, and collectives one after another.
        let all_bytes: f64 =
            calls.iter().filter(|call| call.slot.pair.is_none()).map(|call| call.bus_bytes).sum();
        for Call { tally, slot, bus_bytes, has_one_kernel, .. } in calls {
            let share = match slot.pair {
                _ if !has_one_kernel => 0.0,
                None if all_bytes > 0.0 => (bus_bytes / all_bytes) as f32,
                _ => 1.0,
            };
            memberships.push(Membership { tally, arrival, slot, bus_bytes, share });
        }
        let Work { start, end, place, thread, .. } = *work;
        arrivals.push(Arrival { start, end, place, thread, kernel: subject, lead, segment });
        Some(arrival)
    }
}
