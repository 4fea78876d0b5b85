//! The kernels that one queue has launched, each with a slot on the board that shows its latest launch.
//!
//! A launch is on the board before the GPU can see its packet. So `rocscope status` names a kernel that
//! faults at once, although the collector has never seen it. A slot keeps showing a launch after that has
//! finished, because the collector does not take the launching side's lock. It moves the queue's
//! [finished mark](crate::post_mortem) instead, and a reader leaves out the launches below the mark.

use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::buffer::board::{Backlog, InFlightSlot, Role};
use rocscope_core::{NodeKind, Tracer};
use rocscope_plugin::QueueInfo;
use rustc_hash::FxHashMap;

use crate::COMPLETE;
use crate::kernel::Kernel;
use crate::known_kernel::KnownKernel;

/// The queues of a process share this many slots besides the first of each, which leaves half of the
/// board to other uses. A queue that gets no more shows its newest kernels in place of older ones.
const SHARED_SLOTS: usize = 1024;
/// Once this many are in use, a queue gives up the slots of finished launches before it takes new ones.
const SCARCE_SLOTS: usize = SHARED_SLOTS / 2;
/// How many slots a queue looks at when it searches for finished launches.
const PROBES: usize = 4;
/// A cache with fewer entries than this keeps those of unloaded kernels.
const FIRST_PRUNING: usize = 256;
/// The key of the one entry for all the kernels that no loaded code object has.
const UNKNOWN: u64 = 0;

#[derive(Default)]
struct SharedSlotsInUse(AtomicUsize);

#[derive(Default)]
struct Entry {
    known: Option<KnownKernel>,
    latest: Option<LatestLaunch>,
}

/// The slot that shows a kernel's latest launch on this queue.
pub(crate) struct LatestLaunch {
    slot: InFlightSlot,
    dispatch_id: u64,
}

impl LatestLaunch {
    #[inline(always)]
    pub(crate) fn show(&mut self, kernel: &Kernel, queue: &QueueInfo) {
        self.dispatch_id = kernel.dispatch_id;
        let backlog = Backlog {
            launch_number: kernel.launch_number,
            role: Role::LATEST,
            ..Backlog::default()
        };
        let site = kernel.origin.launch_site();
        site.show_again(&mut self.slot, COMPLETE, &kernel.dispatch(queue), backlog);
    }
}

pub(crate) struct KernelCache {
    tracer: &'static Tracer,
    /// By the address of the kernel's descriptor.
    entries: FxHashMap<u64, Entry>,
    /// The keys of the entries that have a slot.
    shown: VecDeque<u64>,
    /// With this many entries, those of unloaded kernels are removed.
    next_pruning: usize,
}

impl KernelCache {
    pub(crate) fn new(tracer: &'static Tracer) -> Self {
        Self {
            tracer,
            entries: FxHashMap::default(),
            shown: VecDeque::new(),
            next_pruning: FIRST_PRUNING,
        }
    }

    /// A cached kernel that is the program's own and passes the user's filter, and its slot if it has one.
    #[inline(always)]
    pub(crate) fn find_plain(
        &mut self,
        kernel_object: u64,
    ) -> Option<(KnownKernel, Option<&mut LatestLaunch>)> {
        let entry = self.entries.get_mut(&kernel_object)?;
        let known = entry.known?;
        let is_plain = known.kind == NodeKind::Kernel && !known.is_left_out;
        (is_plain && known.loaded.holds(kernel_object, known.id))
            .then_some((known, entry.latest.as_mut()))
    }

    /// The loaded kernel with this descriptor.
    pub(crate) fn find(&mut self, kernel_object: u64) -> Option<KnownKernel> {
        let cached = self.entries.get(&kernel_object).and_then(|entry| entry.known);
        if cached.is_some_and(|known| known.loaded.holds(kernel_object, known.id)) {
            return cached;
        }
        let known = KnownKernel::look_up(self.tracer, kernel_object)?;
        if self.entries.len() >= self.next_pruning {
            self.prune();
        }
        self.entries.entry(kernel_object).or_default().known = Some(known);
        Some(known)
    }

    /// Shows a launch on the board. The queue's launches up to `finished_id` have finished.
    pub(crate) fn show(
        &mut self,
        kernel_object: u64,
        kernel: &Kernel,
        queue: &QueueInfo,
        finished_id: u64,
    ) {
        let key = if kernel.kernel_id == 0 { UNKNOWN } else { kernel_object };
        if let Some(latest) = self.entries.get_mut(&key).and_then(|entry| entry.latest.as_mut()) {
            return latest.show(kernel, queue);
        }
        let Some(slot) = self.find_slot(finished_id) else { return };
        self.shown.push_back(key);
        let entry = self.entries.entry(key).or_default();
        entry.latest.insert(LatestLaunch { slot, dispatch_id: 0 }).show(kernel, queue);
    }

    /// Gives all the slots back to the board.
    pub(crate) fn release_slots(&mut self) {
        self.shared_slots_in_use().fetch_sub(self.shown.len().saturating_sub(1), Relaxed);
        while self.take_front_slot().is_some() {}
    }

    fn prune(&mut self) {
        self.entries.retain(|kernel_object, entry| {
            let is_loaded = |known: KnownKernel| known.loaded.holds(*kernel_object, known.id);
            entry.latest.is_some() || entry.known.is_some_and(is_loaded)
        });
        self.next_pruning = FIRST_PRUNING.max(2 * self.entries.len());
    }

    fn find_slot(&mut self, finished_id: u64) -> Option<InFlightSlot> {
        let in_use = self.shared_slots_in_use();
        if self.shown.is_empty() {
            return self.tracer.in_flight_slot();
        }
        if in_use.load(Relaxed) >= SCARCE_SLOTS
            && let Some(slot) = self.take_finished_slot(finished_id)
        {
            // A second one goes back to the board, so that no queue keeps what it needed only once.
            if self.take_finished_slot(finished_id).is_some() {
                in_use.fetch_sub(1, Relaxed);
            }
            return Some(slot);
        }
        if in_use.load(Relaxed) < SHARED_SLOTS
            && let Some(slot) = self.tracer.in_flight_slot()
        {
            in_use.fetch_add(1, Relaxed);
            return Some(slot);
        }
        self.take_front_slot()
    }

    fn take_finished_slot(&mut self, finished_id: u64) -> Option<InFlightSlot> {
        for _ in 0..PROBES {
            let latest = self.entries.get(self.shown.front()?)?.latest.as_ref()?;
            if latest.dispatch_id <= finished_id {
                return self.take_front_slot();
            }
            self.shown.rotate_left(1);
        }
        None
    }

    fn take_front_slot(&mut self) -> Option<InFlightSlot> {
        let key = self.shown.pop_front()?;
        let mut slot = self.entries.get_mut(&key)?.latest.take()?.slot;
        slot.clear();
        Some(slot)
    }

    fn shared_slots_in_use(&self) -> &'static AtomicUsize {
        &self.tracer.local::<SharedSlotsInUse>().0
    }
}

impl Drop for KernelCache {
    fn drop(&mut self) {
        self.release_slots();
    }
}
