//! What a queue shows to a post-mortem: its oldest unfinished kernel, and the barrier before that if
//! one is holding the queue up.

use rocscope_core::LaunchSite;
use rocscope_core::buffer::board::{Backlog, InFlightSlot, Role};
use rocscope_hsa_hooks::Runtime;
use rocscope_plugin::{Dispatch, QueueInfo};

use crate::COMPLETE;
use crate::in_flight::{InFlight, Task};

#[derive(Default)]
pub(crate) struct Oldest {
    kernel: Option<InFlightSlot>,
    barrier: Option<InFlightSlot>,
}

impl Oldest {
    /// `packets` are the first that are unfinished, and `kernels` is how many those have in all.
    pub(crate) fn show<'a>(
        &mut self,
        runtime: &Runtime,
        queue: &QueueInfo,
        packets: impl Iterator<Item = &'a InFlight> + Clone,
        kernels: u64,
        fetched: u64,
        checked_ns: u64,
    ) {
        let backlog = |packet: &InFlight, behind: u64| Backlog {
            checked_ns,
            behind: behind as u32,
            ahead: packet.index.saturating_sub(fetched) as u32,
            ..Backlog::default()
        };
        let barrier = packets.clone().take_while(|packet| packet.kernel().is_none());
        let barrier = barrier.filter(|packet| packet.is_running).find_map(|packet| {
            let Task::Barrier(launcher) = packet.task else { return None };
            let mut place = Dispatch::default();
            (place.queue_id, place.agent_id) = (queue.id, queue.agent_id);
            place.stream_id = launcher.stream_id();
            Some((
                packet.index,
                launcher,
                place,
                Backlog { role: Role::BARRIER, ..backlog(packet, kernels) },
            ))
        });
        let kernel = packets.into_iter().find_map(|packet| {
            let kernel = packet.kernel()?;
            let backlog =
                Backlog { launch_number: kernel.launch_number, ..backlog(packet, kernels - 1) };
            Some((packet.index, kernel.origin.launch_site(), kernel.dispatch(queue), backlog))
        });
        show(runtime, &mut self.barrier, barrier);
        show(runtime, &mut self.kernel, kernel);
    }

    /// The queue is gone, and what never finished is to show for good.
    pub(crate) fn leave_on_show(self) {
        std::mem::forget(self.kernel);
    }
}

fn show(
    runtime: &Runtime,
    notice: &mut Option<InFlightSlot>,
    packet: Option<(u64, LaunchSite, Dispatch, Backlog)>,
) {
    if notice.is_none() && packet.is_some() {
        *notice = runtime.tracer.in_flight_slot();
    }
    match (notice, packet) {
        (Some(notice), Some((index, launcher, dispatch, backlog))) => {
            launcher.show(notice, index, COMPLETE, &dispatch, backlog)
        }
        (Some(notice), None) => notice.clear(),
        (None, _) => {}
    }
}
