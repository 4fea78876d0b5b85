//! The identity of communicators, and the numbers of their collectives.
//!
//! An `ncclComm_t` is an address, which differs from rank to rank. To match collectives across
//! processes, each rank derives an identity from what all ranks passed when they made the
//! communicator: the unique id, or the parent and the colour of a split. No message is exchanged.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, Mutex, OnceLock};

use rocscope_core::os::{self, lock};
use rocscope_plugin::{Collective, CollectiveOp};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The address that a program knows a communicator by.
pub(crate) type Handle = usize;

/// What all ranks of a communicator call it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity(u64);

impl Identity {
    /// That of a communicator whose making was not seen.
    pub(crate) const UNKNOWN: Self = Self(0);

    /// `DefaultHasher::new` has fixed keys, so every process gets the same result.
    fn of(parts: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        parts.hash(&mut hasher);
        Self(hasher.finish().max(1))
    }

    /// One that no other process has, for a communicator whose ranks are all in this one.
    pub(crate) fn random() -> Self {
        // A forked child has its parent's random keys.
        Self::of(RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now())))
    }
}

/// What RCCL says of one rank of a communicator.
#[derive(Clone, Copy, Default)]
pub(crate) struct Membership {
    pub(crate) rank: u32,
    pub(crate) ranks: u32,
    pub(crate) hip_device: u32,
}

/// A series of operations that two or more ranks count alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Series {
    Collectives,
    SendsTo(u32),
    ReceivesFrom(u32),
}

/// One rank of a communicator.
pub(crate) struct Communicator {
    identity: Identity,
    membership: Membership,
    last_numbers: Mutex<FxHashMap<Series, u64>>,
    /// The address by which its kernels know it, once a launch has shown that.
    device_address: OnceLock<u64>,
}

impl Communicator {
    fn new(identity: Identity, membership: Membership) -> Self {
        Self {
            identity,
            membership,
            last_numbers: Mutex::default(),
            device_address: OnceLock::new(),
        }
    }

    /// A payload that has only what the communicator knows.
    pub(crate) fn payload(&self) -> Collective {
        let mut payload = Collective::default();
        payload.communicator = self.identity.0;
        payload.rank = self.membership.rank;
        payload.ranks = self.membership.ranks;
        payload.hip_device = self.membership.hip_device;
        payload
    }

    /// Gives a collective the next number of its series.
    pub(crate) fn take_number(&self, operation: CollectiveOp, payload: &mut Collective) {
        let mut numbers = lock(&self.last_numbers);
        let last = numbers.entry(series_of(operation, payload)).or_default();
        *last += 1;
        payload.sequence = *last;
    }

    /// Takes back the number of a collective that did not run. RCCL lets only one thread use a
    /// communicator at a time, so no collective that will run has a later one.
    pub(crate) fn return_number(&self, operation: CollectiveOp, payload: &Collective) {
        if let Some(last) = lock(&self.last_numbers).get_mut(&series_of(operation, payload)) {
            *last = last.saturating_sub(1);
        }
    }
}

fn series_of(operation: CollectiveOp, payload: &Collective) -> Series {
    match operation {
        CollectiveOp::Send => Series::SendsTo(payload.peer_plus_one),
        CollectiveOp::Receive => Series::ReceivesFrom(payload.peer_plus_one),
        _ => Series::Collectives,
    }
}

/// The communicators that a launch may be for.
#[derive(Default)]
pub(crate) struct Candidates(SmallVec<[Arc<Communicator>; 2]>);

impl Candidates {
    pub(crate) fn add(&mut self, communicator: &Arc<Communicator>) {
        if !self.contains(communicator) {
            self.0.push(communicator.clone());
        }
    }

    pub(crate) fn contains(&self, communicator: &Arc<Communicator>) -> bool {
        self.0.iter().any(|candidate| Arc::ptr_eq(candidate, communicator))
    }

    /// Tells communicators that share a stream apart, by the address that the kernel was given. No
    /// function returns that address, so we learn it from a launch that only one of them can have made.
    /// Several stay only if none of those has had such a launch.
    pub(crate) fn narrow(&mut self, read_address: impl FnOnce() -> Option<u64>) {
        let known = |candidate: &Communicator| candidate.device_address.get().copied();
        if self.0.len() == 1 && known(&self.0[0]).is_some() {
            return;
        }
        let Some(address) = read_address() else { return };
        let is_there = |wanted: &Option<u64>| self.0.iter().any(|it| known(it) == *wanted);
        if let Some(wanted) = [Some(address), None].into_iter().find(is_there) {
            self.0.retain(|candidate| known(candidate) == wanted);
        }
        if let [only] = &self.0[..] {
            only.device_address.get_or_init(|| address);
        }
    }
}

struct Entry {
    identity: Identity,
    /// How many children it has had of each kind.
    children: FxHashMap<Identity, u64>,
    /// This is filled in at the first collective. Before then RCCL may still be making it.
    communicator: Option<Arc<Communicator>>,
}

impl Entry {
    fn new(identity: Identity) -> Self {
        Self { identity, children: FxHashMap::default(), communicator: None }
    }
}

/// A process's communicators.
#[derive(Default)]
pub(crate) struct Communicators {
    entries: FxHashMap<Handle, Entry>,
    /// How often each rank has used each unique id. With `NCCL_COMM_ID`, every id is the same.
    uses_of_ids: FxHashMap<(Identity, i32), u64>,
    /// The variables into which RCCL has yet to write a handle, as after a split inside a group.
    awaited: Vec<(usize, Identity)>,
}

impl Communicators {
    /// The identity of the communicator that this rank is joining by a unique id.
    pub(crate) fn identify_by_id(&mut self, unique_id: &[i8], ranks: i32, rank: i32) -> Identity {
        let id = Identity::of((unique_id, ranks));
        let uses = self.uses_of_ids.entry((id, rank)).or_default();
        *uses += 1;
        Identity::of((id, *uses))
    }

    /// The identity of a child of `parent`. Every rank that takes part passes the same `kind`, and
    /// the ranks that end up together pass the same `color`.
    pub(crate) fn identify_child(
        &mut self,
        parent: Handle,
        kind: impl Hash,
        color: i32,
    ) -> Identity {
        self.read_awaited_handles();
        let known = self.entries.get_mut(&parent).filter(|it| it.identity != Identity::UNKNOWN);
        let Some(parent) = known else { return Identity::UNKNOWN };
        let kind = Identity::of(kind);
        let count = parent.children.entry(kind).or_default();
        *count += 1;
        Identity::of((parent.identity, kind, *count, color))
    }

    /// Says that RCCL has written a new handle to the variable at this address, or will.
    pub(crate) fn expect(&mut self, variable: usize, identity: Identity) {
        self.awaited.retain(|(other, _)| *other != variable);
        self.awaited.push((variable, identity));
        self.read_awaited_handles();
    }

    /// Takes in the handles that RCCL has written by now. Until it does, a variable holds null.
    pub(crate) fn read_awaited_handles(&mut self) {
        self.awaited.retain(|&(variable, identity)| {
            let mut bytes = [0; size_of::<Handle>()];
            // If the making failed, the variable may be gone.
            let is_mapped = os::read_memory(variable as u64, &mut bytes);
            let handle = Handle::from_ne_bytes(bytes);
            if handle != 0 {
                self.entries.entry(handle).or_insert_with(|| Entry::new(identity));
            }
            is_mapped && handle == 0
        });
    }

    /// The communicator with this handle, if it has had a collective.
    pub(crate) fn find(&self, handle: Handle) -> Option<Arc<Communicator>> {
        self.entries.get(&handle)?.communicator.clone()
    }

    /// Completes a communicator at its first collective.
    pub(crate) fn complete(&mut self, handle: Handle, membership: Membership) -> Arc<Communicator> {
        self.read_awaited_handles();
        let entry = self.entries.entry(handle).or_insert_with(|| Entry::new(Identity::UNKNOWN));
        let identity = entry.identity;
        let new = || Arc::new(Communicator::new(identity, membership));
        entry.communicator.get_or_insert_with(new).clone()
    }

    /// Forgets a handle, which RCCL may give out again.
    pub(crate) fn forget(&mut self, handle: Handle) {
        self.read_awaited_handles();
        self.entries.remove(&handle);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARENT: Handle = 0x1000;

    /// A process whose rank has joined the parent.
    fn process(rank: i32) -> Communicators {
        let mut process = Communicators::default();
        let identity = process.identify_by_id(&[7; 128], 4, rank);
        let variable = PARENT;
        process.expect((&raw const variable).expose_provenance(), identity);
        process
    }

    #[test]
    fn a_split_gives_each_colour_an_identity_that_its_ranks_share() {
        let mut processes = [0, 1, 2].map(process);
        let mut split = |colors: [i32; 3]| {
            [0, 1, 2].map(|rank| processes[rank].identify_child(PARENT, "split", colors[rank]))
        };
        let first = split([5, 5, 6]);
        let second = split([5, 5, 5]);
        assert!(first[0] == first[1] && first[0] != first[2] && first[0] != Identity::UNKNOWN);
        assert!(second[0] == second[2] && second[0] != first[0]);
    }

    #[test]
    fn communicators_on_one_stream_are_told_apart_once_one_has_launched_alone() {
        let all =
            [(); 2].map(|()| Arc::new(Communicator::new(Identity::UNKNOWN, Membership::default())));
        let launch = |open: &[Arc<Communicator>], address: u64| {
            let mut candidates = Candidates::default();
            open.iter().for_each(|communicator| candidates.add(communicator));
            candidates.narrow(|| Some(address));
            all.each_ref().map(|communicator| candidates.contains(communicator))
        };
        assert_eq!(launch(&all, 0xa0), [true, true]);
        assert_eq!(launch(&all[..1], 0xa0), [true, false]);
        assert_eq!(launch(&all, 0xb0), [false, true]);
        assert_eq!(launch(&all, 0xa0), [true, false]);
        assert_eq!(launch(&all, 0xb0), [false, true]);
    }

    #[test]
    fn an_id_that_is_used_again_names_another_communicator() {
        let [mut zero, mut one] = [Communicators::default(), Communicators::default()];
        let mut join =
            || [zero.identify_by_id(&[7; 128], 2, 0), one.identify_by_id(&[7; 128], 2, 1)];
        let first = join();
        let second = join();
        assert!(first[0] == first[1] && second[0] == second[1] && first[0] != second[0]);
    }
}
