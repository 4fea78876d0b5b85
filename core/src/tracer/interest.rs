//! Who wants each operation, boiled down to one byte so that "nobody" is one relaxed load.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::Operation;
use rocscope_plugin::abi::{MAX_DOMAINS, MAX_OPERATIONS};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Interest: u8 {
        /// The sink wants its records.
        const STORE = 1;
        /// Some context wants its callbacks or records, or wants to know when its id retires.
        const CONTEXTS = 2;
        /// Other events need to know when a thread is inside it.
        const SCOPE = 4;
        /// The process has no tracer yet, and this event is to make one.
        const UNINITIALIZED = 8;
        /// The sink wants its arguments too.
        const ARGUMENTS = 16;
        /// The quick paths will not do: some thread is paused, the clock is not the counter, or a
        /// pause or resume has been put off.
        const SLOW_PATH = 32;
        /// All that is wanted is the plain callbacks of the tracer's only running context.
        const ONE_CALLBACK = 64;
    }
}

const SIZE: usize = MAX_DOMAINS * MAX_OPERATIONS;

static TABLE: [AtomicU8; SIZE] = [const { AtomicU8::new(0) }; SIZE];

#[inline]
fn entry(operation: Operation) -> &'static AtomicU8 {
    &TABLE
        [(usize::from(operation.domain_id()) * MAX_OPERATIONS + usize::from(operation.id())) % SIZE]
}

/// Whether an event of this operation has to be told to core at all.
#[inline]
pub fn is_wanted(operation: Operation) -> bool {
    entry(operation).load(Relaxed) != 0
}

/// Whether a context may want it. That is all that matters of an operation which has no record.
#[inline]
pub fn has_subscribers(operation: Operation) -> bool {
    Interest::of(operation).intersects(Interest::CONTEXTS | Interest::UNINITIALIZED)
}

impl Interest {
    #[inline]
    pub(crate) fn of(operation: Operation) -> Self {
        Self::from_bits_retain(entry(operation).load(Relaxed))
    }

    pub(crate) fn assign_to(self, operation: Operation) {
        entry(operation).store(self.bits(), Relaxed);
    }
}

/// Makes the next event of any kind start a tracer. It is safe in a forked child's handler.
pub(crate) fn fall_asleep() {
    let known = rocscope_plugin::Domain::ALL.iter().flat_map(|domain| domain.operations());
    known.for_each(|operation| Interest::UNINITIALIZED.assign_to(operation));
}

/// Sends the next event of any kind down the general path. It is safe in a signal handler.
pub(crate) fn close_quick_paths() {
    for operation in rocscope_plugin::Domain::ALL.iter().flat_map(|domain| domain.operations()) {
        entry(operation).fetch_or(Interest::SLOW_PATH.bits(), Relaxed);
        entry(operation).fetch_and(!Interest::ONE_CALLBACK.bits(), Relaxed);
    }
}
