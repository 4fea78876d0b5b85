//! What a queue's completion side shows on the board, so that `rocscope status` can tell after any death
//! what the queue was doing.
//!
//! It shows the oldest unfinished kernel, and the barrier before that if one is holding the queue up. Both
//! are as of the collector's last look. The [launching side](crate::kernel_cache) covers the time since
//! then, and the *finished mark* says which of the launches that it shows are over.

use rocscope_core::buffer::board::{Backlog, FinishedMark, InFlightSlot, Role};
use rocscope_core::{LaunchSite, Tracer};
use rocscope_plugin::{Barrier, Dispatch, Operation, QueueInfo};

use crate::COMPLETE;
use crate::in_flight::{InFlight, Task};
use crate::packet::MAX_DEPENDENCIES;

/// What a look at a queue has found of its unfinished packets as a whole.
#[derive(Clone, Copy)]
pub(crate) struct Look {
    pub(crate) time_ns: u64,
    pub(crate) kernels: u64,
    /// The GPU has fetched the packets below this index.
    pub(crate) fetched: u64,
}

impl Look {
    fn backlog(self, packet: &InFlight, behind: u64) -> Backlog {
        Backlog {
            checked_ns: self.time_ns,
            behind: behind as u32,
            ahead: packet.index.saturating_sub(self.fetched) as u32,
            ..Backlog::default()
        }
    }
}

/// The contents of one slot.
struct Shown {
    /// It differs from that of whatever else the slot may show.
    key: u64,
    site: LaunchSite,
    payload: ShownPayload,
    backlog: Backlog,
}

enum ShownPayload {
    /// That of a kernel, or the place of a barrier that gets no record.
    Dispatch(Dispatch),
    Barrier(Operation, Barrier),
}

pub(crate) struct PostMortem {
    tracer: &'static Tracer,
    queue: QueueInfo,
    finished: Option<FinishedMark>,
    kernel: Option<InFlightSlot>,
    barrier: Option<InFlightSlot>,
}

impl PostMortem {
    pub(crate) fn new(tracer: &'static Tracer, queue: QueueInfo) -> Self {
        let finished = tracer.in_flight_slot().map(|slot| FinishedMark::new(slot, queue.id));
        Self { tracer, queue, finished, kernel: None, barrier: None }
    }

    /// Without a mark, which a full board denies it, the queue must not show its latest launches.
    pub(crate) fn has_finished_mark(&self) -> bool {
        self.finished.is_some()
    }

    /// Says that the queue's kernels up to this dispatch id have finished.
    #[inline]
    pub(crate) fn mark_finished(&self, dispatch_id: u64) {
        if let Some(mark) = &self.finished {
            mark.set(dispatch_id);
        }
    }

    /// Shows the front of the queue. `packets` are the first that are unfinished.
    pub(crate) fn show<'a>(
        &mut self,
        packets: impl Iterator<Item = &'a InFlight> + Clone,
        look: Look,
    ) {
        let before_kernels = packets.clone().take_while(|packet| packet.kernel().is_none());
        let mut running = before_kernels.filter(|packet| packet.is_running);
        let barrier = running.find_map(|packet| self.describe_barrier(packet, look));
        let kernel = packets.into_iter().find_map(|packet| self.describe_kernel(packet, look));
        show(self.tracer, &mut self.barrier, barrier);
        show(self.tracer, &mut self.kernel, kernel);
    }

    /// Gives an idle queue's slots back to the board.
    pub(crate) fn release_slots(&mut self) {
        self.kernel = None;
        self.barrier = None;
    }

    /// The queue is gone, and its oldest kernel is to show as unfinished for ever.
    pub(crate) fn leave_on_show(&mut self) {
        std::mem::forget(self.kernel.take());
    }

    fn describe_barrier(&self, packet: &InFlight, look: Look) -> Option<Shown> {
        let (wait, site, payload) = match &packet.task {
            Task::Barrier(barrier) => {
                let (wait, site, operation, barrier) = barrier.describe(&self.queue)?;
                (wait, site, ShownPayload::Barrier(operation, barrier))
            }
            Task::Marker(site) => {
                let mut dispatch = Dispatch::default();
                dispatch.queue_id = self.queue.id;
                dispatch.agent_id = self.queue.agent_id;
                dispatch.stream_id = site.stream_id();
                (0, *site, ShownPayload::Dispatch(dispatch))
            }
            Task::Kernel(_) | Task::Untraced => return None,
        };
        let key = packet.index * MAX_DEPENDENCIES as u64 + wait as u64;
        let backlog = Backlog { role: Role::BARRIER, ..look.backlog(packet, look.kernels) };
        Some(Shown { key, site, payload, backlog })
    }

    fn describe_kernel(&self, packet: &InFlight, look: Look) -> Option<Shown> {
        let kernel = packet.kernel()?;
        Some(Shown {
            key: packet.index,
            site: kernel.origin.launch_site(),
            payload: ShownPayload::Dispatch(kernel.dispatch(&self.queue)),
            backlog: Backlog {
                launch_number: kernel.launch_number,
                ..look.backlog(packet, look.kernels - 1)
            },
        })
    }
}

fn show(tracer: &Tracer, slot: &mut Option<InFlightSlot>, shown: Option<Shown>) {
    if slot.is_none() && shown.is_some() {
        *slot = tracer.in_flight_slot();
    }
    let Some(slot) = slot else { return };
    let Some(Shown { key, site, payload, backlog }) = shown else { return slot.clear() };
    match payload {
        ShownPayload::Dispatch(dispatch) => site.show(slot, key, COMPLETE, &dispatch, backlog),
        ShownPayload::Barrier(operation, barrier) => {
            site.show(slot, key, operation, &barrier, backlog)
        }
    }
}
