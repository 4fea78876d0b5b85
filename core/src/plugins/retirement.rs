//! Knowing when the last record that bears a correlation id has been written.
//!
//! This is counted only while some context subscribes to it. A call holds its own id, and each
//! piece of work that it launches holds the id too, until that work's record is out.

use dashmap::DashMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::Tracer;
use crate::plugins::context::Context;

#[derive(Default)]
pub(crate) struct Retirements(DashMap<u64, Pending, FxBuildHasher>);

#[derive(Default)]
struct Pending {
    holds: u64,
    /// Those that have seen the id and want to be told. The others stay blind to it.
    contexts: SmallVec<[&'static Context; 2]>,
}

/// Keeps an id from retiring. Dropping one never waits and runs no plugin code.
pub(crate) struct Hold {
    tracer: &'static Tracer,
    id: u64,
}

impl Hold {
    pub(crate) fn new(
        tracer: &'static Tracer,
        id: u64,
        seen_by: impl Iterator<Item = &'static Context>,
    ) -> Self {
        let mut pending = tracer.retirements.0.entry(id).or_default();
        pending.holds += 1;
        for context in seen_by {
            if !pending.contexts.iter().any(|known| std::ptr::eq(*known, context)) {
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
        // In a forked child the map's locks may be held for good, and the id is the parent's.
        if !self.tracer.is_current() {
            return;
        }
        let _errno = crate::os::SavedErrno::new();
        let last = self.tracer.retirements.0.remove_if_mut(&self.id, |_, pending| {
            pending.holds -= 1;
            pending.holds == 0
        });
        for context in last.iter().flat_map(|(_, pending)| &pending.contexts) {
            context.retire(self.id);
        }
    }
}
