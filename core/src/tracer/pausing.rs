//! Pausing and resuming the stored trace: a change to the [state](super::pause) is recorded, and decides
//! anew which path each call takes.

use rocscope_plugin::SystemOp;

use super::pause::PauseState;
use super::{Tracer, interest, reentry};
use crate::buffer::board;
use crate::buffer::lane::Count;
use crate::buffer::record::{CorrelationId, RecordBuilder};
use crate::clock::Ticks;
use crate::os::lock;

impl Tracer {
    /// Pauses or resumes the stored trace on behalf of someone outside the process.
    pub fn set_paused_from_outside(&'static self, is_paused: bool) {
        self.change_pause(|pause| pause.set_paused_from_outside(is_paused));
    }

    /// Pauses or resumes the stored trace on the program's behalf, for one thread or for the process.
    pub(super) fn set_paused(&'static self, thread_id: Option<u32>, is_paused: bool) {
        self.change_pause(|pause| {
            pause.set_paused_by_program(thread_id, is_paused);
            self.threads.set_paused(|id| pause.is_thread_paused(id));
        });
    }

    /// Each change goes into the trace, so that a reader does not take a pause for idleness.
    pub(super) fn change_pause(&'static self, change: impl FnOnce(&mut PauseState)) {
        let mut pause = lock(&self.pause);
        change(&mut pause);
        let now = Ticks::now();
        let is_storing = pause.is_storing();
        let has_changed = pause.take_change();
        self.board.set(board::IS_PAUSED, !is_storing);
        drop(pause);
        self.refresh_interest();
        if has_changed && self.sink.is_some() {
            let operation = if is_storing { SystemOp::Resume } else { SystemOp::Pause };
            let thread = self.this_thread();
            let header = thread.header(operation.into(), CorrelationId::NONE).in_ticks(now, now);
            thread.store(&RecordBuilder::new(header), Count::Seen, 1);
        }
    }

    /// Rebuilds the interest table after a change to the pause state or to a context.
    pub(crate) fn refresh_interest(&self) {
        let pause = lock(&self.pause);
        if !pause.is_ready() {
            return;
        }
        self.contexts.refresh();
        let switches = self.settings.switches;
        self.operations.rebuild_table(&pause, &self.contexts, switches, self.stacks.policy());
        if reentry::has_deferred_requests() {
            interest::force_general_path();
        }
    }
}
