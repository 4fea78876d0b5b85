//! The latest launch of each kernel that is in flight on a queue.
//!
//! A launch is on the board before the GPU can see its packet. So a kernel that faults at once, and has
//! the runtime abort the process, is named although no harvest has come in between.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::buffer::board::{Backlog, InFlightSlot, Role};
use rocscope_hsa_hooks::{ProcessLocal, Runtime};
use rocscope_plugin::QueueInfo;
use rustc_hash::FxHashMap;

use crate::COMPLETE;
use crate::kernel::Kernel;

/// The queues of a process share this many notices besides the first of each, which leaves half of the
/// board to other uses. A queue that gets no more shows its newest kernels in place of older ones.
const SHARED_NOTICES: usize = 1024;
/// An idle queue keeps this many notices, which spares most launches the board's lock.
const KEPT_NOTICES: usize = 4;

/// How many of the shared notices are in use.
static IN_USE: ProcessLocal<AtomicUsize> = ProcessLocal::new();

struct Shown {
    kernel_id: u64,
    /// The index of the launch's packet.
    index: u64,
    notice: InFlightSlot,
}

pub(crate) struct LatestLaunches {
    runtime: &'static Runtime,
    shown: Vec<Shown>,
    /// Where each kernel is in `shown`, by its id.
    places: FxHashMap<u64, usize>,
    spare: Vec<InFlightSlot>,
    /// Counts the launches that have had to take another kernel's notice.
    evictions: usize,
}

impl LatestLaunches {
    pub(crate) fn new(runtime: &'static Runtime) -> Self {
        Self {
            runtime,
            shown: Vec::with_capacity(KEPT_NOTICES),
            places: FxHashMap::with_capacity_and_hasher(KEPT_NOTICES, rustc_hash::FxBuildHasher),
            spare: Vec::with_capacity(KEPT_NOTICES),
            evictions: 0,
        }
    }

    #[inline]
    pub(crate) fn show(&mut self, index: u64, kernel: &Kernel, queue: &QueueInfo) {
        let known = self.places.get(&kernel.kernel_id).copied();
        let Some(place) = known.or_else(|| self.make_place(kernel.kernel_id)) else { return };
        let shown = &mut self.shown[place];
        shown.index = index;
        let backlog = Backlog {
            launch_number: kernel.launch_number,
            role: Role::LATEST,
            ..Backlog::default()
        };
        kernel.origin.launch_site().show_again(
            &mut shown.notice,
            COMPLETE,
            &kernel.dispatch(queue),
            backlog,
        );
    }

    /// Takes down the launches whose packets lie below this index.
    #[inline]
    pub(crate) fn forget_below(&mut self, index: u64) {
        let mut place = 0;
        while let Some(shown) = self.shown.get(place) {
            if shown.index < index {
                self.take_down(place);
            } else {
                place += 1;
            }
        }
    }

    fn make_place(&mut self, kernel_id: u64) -> Option<usize> {
        let place = match self.spare.pop().or_else(|| self.new_notice()) {
            Some(notice) => {
                self.shown.push(Shown { kernel_id, index: 0, notice });
                self.shown.len() - 1
            }
            None => {
                let place = self.evictions.checked_rem(self.shown.len())?;
                self.evictions += 1;
                let evicted = &mut self.shown[place];
                evicted.notice.clear();
                self.places.remove(&std::mem::replace(&mut evicted.kernel_id, kernel_id));
                place
            }
        };
        self.places.insert(kernel_id, place);
        Some(place)
    }

    fn new_notice(&self) -> Option<InFlightSlot> {
        let in_use = IN_USE.of(self.runtime);
        let is_shared = self.notices() > 0;
        if is_shared && in_use.load(Relaxed) >= SHARED_NOTICES {
            return None;
        }
        let notice = self.runtime.tracer.in_flight_slot()?;
        in_use.fetch_add(is_shared.into(), Relaxed);
        Some(notice)
    }

    fn take_down(&mut self, place: usize) {
        let Shown { kernel_id, mut notice, .. } = self.shown.swap_remove(place);
        self.places.remove(&kernel_id);
        if let Some(moved) = self.shown.get(place) {
            self.places.insert(moved.kernel_id, place);
        }
        if self.spare.len() < KEPT_NOTICES {
            notice.clear();
            self.spare.push(notice);
        } else {
            IN_USE.of(self.runtime).fetch_sub(1, Relaxed);
        }
    }

    fn notices(&self) -> usize {
        self.shown.len() + self.spare.len()
    }
}

impl Drop for LatestLaunches {
    fn drop(&mut self) {
        IN_USE.of(self.runtime).fetch_sub(self.notices().saturating_sub(1), Relaxed);
    }
}
