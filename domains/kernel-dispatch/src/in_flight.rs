//! A packet that has been published, and how its end will be noticed.

use rocscope_core::LaunchSite;
use rocscope_hsa_hooks::signals::{self, Progress, RawSignal, Ticket};
use rocscope_plugin::Reason;

use crate::kernel::Kernel;

/// A queue's lists begin with room for this many packets, and grow with its longest backlog.
pub(crate) const FIRST_ROOM: usize = 64;

/// How a packet's end will show.
pub(crate) enum Evidence {
    Lent(RawSignal),
    Watched(Ticket),
    /// No signal could be lent. The packet is taken for done when the GPU has fetched it.
    None,
    /// It has finished, with these ticks or for this reason with none.
    Done(Result<[u64; 2], Reason>),
}

/// What a packet in flight is to us.
pub(crate) enum Task {
    Kernel(Kernel),
    /// A barrier, and who launched it.
    Barrier(LaunchSite),
    /// No one wants it, but its signal may tell of others.
    Untraced,
}

/// A published packet that is a traced kernel, or has a signal of the program's.
pub(crate) struct InFlight {
    pub(crate) index: u64,
    pub(crate) waits_for_earlier: bool,
    /// Its enqueue callbacks are still running, and its completion has to come after them.
    pub(crate) is_announcing: bool,
    pub(crate) evidence: Evidence,
    pub(crate) task: Task,
    /// At the last look it was sure not to have finished.
    pub(crate) is_running: bool,
}

impl InFlight {
    pub(crate) fn kernel(&self) -> Option<&Kernel> {
        if let Task::Kernel(kernel) = &self.task { Some(kernel) } else { None }
    }

    /// Looks at the packet's signal. It returns `Running` only if the packet is sure not to have
    /// finished. A signal that was lent to a finished packet goes to `free_signals`.
    #[inline]
    pub(crate) fn poll(
        &mut self,
        fetched: u64,
        is_known_done: bool,
        free_signals: &mut Vec<RawSignal>,
    ) -> Progress {
        let (progress, reason) = match self.evidence {
            Evidence::Done(_) => return Progress::Untimed,
            Evidence::Lent(signal) if signal.value() > 0 => return Progress::Running,
            Evidence::Lent(signal) => {
                free_signals.push(signal);
                (Progress::Timed(signal.ticks()), Reason::NO_SIGNAL)
            }
            Evidence::Watched(ticket) => {
                (signals::poll(ticket, is_known_done), Reason::SHARED_SIGNAL)
            }
            Evidence::None if is_known_done || fetched > self.index => {
                (Progress::Untimed, Reason::NO_SIGNAL)
            }
            Evidence::None => return Progress::Unclear,
        };
        match progress {
            Progress::Timed(ticks) => self.evidence = Evidence::Done(Ok(ticks)),
            Progress::Untimed => self.evidence = Evidence::Done(Err(reason)),
            Progress::Running | Progress::Unclear => {}
        }
        progress
    }
}
