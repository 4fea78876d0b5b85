//! Retirement: knowing when the last record that bears a correlation id has been written.
//!
//! Each id has a reference count, but only while some context subscribes to retirements. A call holds
//! its own id. Each piece of work that the call launches holds the id too, until its record is written.

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::context::Context;
use crate::buffer::record::CorrelationId;
use crate::os::errno::Errno;
use crate::tracer::Tracer;

#[derive(Default)]
pub(crate) struct Retirements(DashMap<CorrelationId, Pending, FxBuildHasher>);

#[derive(Default)]
struct Pending {
    holds: u64,
    /// The contexts that have seen the id and subscribe to retirements. No other context is told.
    contexts: SmallVec<[&'static Context; 2]>,
}

/// Keeps an id from retiring. Dropping a hold never waits for a plugin, and runs no plugin code.
pub(super) struct Hold {
    tracer: &'static Tracer,
    id: CorrelationId,
}

impl Hold {
    pub(super) fn new(
        tracer: &'static Tracer,
        id: CorrelationId,
        seen_by: impl Iterator<Item = &'static Context>,
    ) -> Self {
        let mut pending = tracer.retirements().0.entry(id).or_default();
        pending.holds += 1;
        for context in seen_by {
            if !pending.contexts.iter().any(|known| known.id() == context.id()) {
                pending.contexts.push(context);
            }
        }
        Self { tracer, id }
    }
}

impl Clone for Hold {
    fn clone(&self) -> Self {
        Self::new(self.tracer, self.id, std::iter::empty())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // In a forked child the id is the parent's, and the map's locks may never be released.
        if !self.tracer.is_current() {
            return;
        }
        let _errno = Errno::of_this_thread().save();
        let removed = self.tracer.retirements().0.remove_if_mut(&self.id, |_, pending| {
            pending.holds -= 1;
            pending.holds == 0
        });
        if let Some((id, pending)) = removed {
            for context in pending.contexts {
                context.delivery().retire(id);
            }
        }
    }
}
