//! Calls that a plugin makes fail on purpose.
//!
//! An enter callback leaves a status with its thread. The call takes that status once its callbacks
//! have run, and the wrapper returns it without calling the runtime.

use std::num::NonZeroU32;

use rocscope_plugin::{Operation, Reason};

use crate::guard::guarded;
use crate::tracer::thread::Thread;

/// Takes the status that the enter callbacks have asked this call to fail with.
#[inline(always)]
pub(super) fn take(thread: &Thread, operation: Operation) -> Option<NonZeroU32> {
    let status = thread.injected_status().get()?;
    begin_failure(thread, operation, status);
    Some(status)
}

#[cold]
#[inline(never)]
fn begin_failure(thread: &Thread, operation: Operation, status: NonZeroU32) {
    thread.injected_status().set(None);
    let tracer = thread.tracer();
    tracer.note(operation.domain(), Reason::INJECTED_FAILURE, 1);
    if let Some(domain) = tracer.domain_of(operation) {
        guarded(|| domain.note_injected_failure(status.get()));
    }
}
