//! A packet that has been published, and how its end will be noticed.

use rocscope_core::LaunchSite;
use rocscope_hsa_hooks::signals::{self, Progress, RawSignal, Ticket};
use rocscope_plugin::Reason;

use crate::barrier::Barrier;
use crate::kernel::Kernel;
use crate::packet::Packet;

/// What will show that a packet has finished.
pub(crate) enum CompletionSource {
    /// A signal of ours.
    Lent(RawSignal),
    /// A signal of the program's.
    Watched(Ticket),
    /// No signal could be lent. The packet is taken to have finished when the GPU has fetched it.
    ReadIndex,
    /// It has finished, with these ticks or for this reason with none.
    Finished(Result<[u64; 2], Reason>),
}

/// What a packet in flight is to us.
pub(crate) enum Task {
    Kernel(Kernel),
    Barrier(Barrier),
    /// A barrier that gets no record, and who launched it.
    Marker(LaunchSite),
    /// No one wants the packet, but its signal may tell of others.
    Untraced,
}

/// A published packet that is a traced kernel or barrier, or has a signal of the program's.
pub(crate) struct InFlight {
    pub(crate) index: u64,
    pub(crate) waits_for_earlier: bool,
    /// Its enqueue callbacks are still running, and its completion has to come after them.
    pub(crate) is_announcing: bool,
    /// At the last look it was sure not to have finished.
    pub(crate) is_running: bool,
    pub(crate) source: CompletionSource,
    pub(crate) task: Task,
}

impl InFlight {
    #[inline(always)]
    pub(crate) fn new(
        index: u64,
        packet: Packet<'_>,
        source: CompletionSource,
        task: Task,
    ) -> Self {
        let waits_for_earlier = packet.waits_for_earlier();
        Self { index, waits_for_earlier, is_announcing: false, is_running: false, source, task }
    }

    pub(crate) fn kernel(&self) -> Option<&Kernel> {
        if let Task::Kernel(kernel) = &self.task { Some(kernel) } else { None }
    }

    /// Looks at the packet's signal. This returns `Running` only if the packet is sure not to have
    /// finished. A signal that was lent to a finished packet goes to `used_signals`.
    #[inline]
    pub(crate) fn poll(
        &mut self,
        fetched: u64,
        is_known_done: bool,
        used_signals: &mut Vec<RawSignal>,
    ) -> Progress {
        let (progress, reason) = match self.source {
            CompletionSource::Finished(_) => return Progress::Untimed,
            CompletionSource::Lent(signal) if signal.value() > 0 => return Progress::Running,
            CompletionSource::Lent(signal) => {
                used_signals.push(signal);
                (Progress::Timed(signal.ticks()), Reason::NO_SIGNAL)
            }
            CompletionSource::Watched(ticket) => {
                (signals::poll(ticket, is_known_done), Reason::SHARED_SIGNAL)
            }
            CompletionSource::ReadIndex if is_known_done || fetched > self.index => {
                (Progress::Untimed, Reason::NO_SIGNAL)
            }
            CompletionSource::ReadIndex => return Progress::Unclear,
        };
        match progress {
            Progress::Timed(ticks) => self.source = CompletionSource::Finished(Ok(ticks)),
            Progress::Untimed => self.source = CompletionSource::Finished(Err(reason)),
            Progress::Running | Progress::Unclear => {}
        }
        progress
    }
}
