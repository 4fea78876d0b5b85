//! Learning that the runtime shuts down.
//!
//! Counting calls gives only a lower bound of its references: a thread can enter `hsa_init` before the
//! table is wrapped, and is then never seen. So the count says which `hsa_shut_down` may be the last.
//! Work is collected before each of those, and ROCr tells us in one of two ways whether it was.
//!
//! If ROCr has loaded us as a tool, it calls `OnUnload` before it frees anything. If another tool has
//! taken the table from rocprofiler-register, ROCr loads no tools. Our threads are then kept away from
//! it during the call, and the table shows afterwards whether it has ended.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use rocscope_core::guarded;
use rocscope_core::os::lock;
use rocscope_hsa_sys::hsa_status_t;

use crate::poller;
use crate::runtime::{Runtime, check, runtime};

/// A ROCr has called `OnLoad` with this table, and will call `OnUnload`.
pub fn expect_on_unload(table: NonNull<c_void>) {
    if let Some(runtime) = runtime().filter(|runtime| runtime.is_in_library_of(table.addr().get()))
    {
        runtime.will_call_on_unload.store(true, Relaxed);
    }
}

/// A ROCr has called `OnUnload` from this address. It may be a second copy, which is not traced.
pub fn on_unload(caller: usize) {
    if let Some(runtime) = runtime().filter(|runtime| runtime.is_in_library_of(caller)) {
        detach(runtime);
    }
}

/// Whether a table that ROCr hands over now begins a new life. It can do so as soon as the last life's
/// `hsa_shut_down` has released ROCr's lock, before that call has come back to us.
pub fn is_new_life() -> bool {
    let is_shutting_down = |runtime: &&Runtime| {
        runtime.change_availability(|availability| availability.shut_downs > 0)
    };
    if let Some(last) = runtime().filter(is_shutting_down) {
        detach_after_the_end(last);
    }
    runtime().is_none()
}

fn detach(ending: &Runtime) {
    let _detaching = lock(&ending.detaching);
    if runtime().is_some_and(|current| std::ptr::eq(current, ending)) {
        ending.tracer.detach(crate::TABLE);
    }
}

fn detach_after_the_end(ended: &Runtime) {
    ended.change_availability(|availability| availability.is_gone = true);
    detach(ended);
}

/// Drops a reference from the count. Returns whether that may be the last.
fn release(runtime: &Runtime) -> bool {
    let drop_one = |count: u32| count.checked_sub(1);
    runtime.further_references.fetch_update(Relaxed, Relaxed, drop_one).is_err()
}

/// Collects and cleans up now, since ROCr 7.2 and later refuse calls once they call `OnUnload`. If ROCr
/// will not call that, this returns what the table has in the slot of `hsa_shut_down`.
fn prepare_for_the_end(runtime: &Runtime) -> Option<*mut ()> {
    runtime.tracer.drain();
    poller::release_spares(runtime);
    if runtime.will_call_on_unload.load(Relaxed) {
        return None;
    }
    runtime.change_availability(|availability| availability.shut_downs += 1);
    Some(runtime.shut_down_slot.load(Acquire))
}

fn see_whether_it_ended(runtime: &Runtime, slot_before: *mut ()) {
    if runtime.shut_down_slot.load(Acquire) != slot_before {
        detach_after_the_end(runtime);
    }
    runtime.change_availability(|availability| availability.shut_downs -= 1);
}

crate::hooks! { fn install;
    core[hsa_init_fn] (next;) -> hsa_status_t {
        // It is taken first: if this call begins another life, its reference is that life's first.
        let running = runtime();
        // SAFETY: the function has no preconditions.
        let status = unsafe { next() };
        if let Some(runtime) = check(status).and(running) {
            runtime.further_references.fetch_add(1, Relaxed);
        }
        status
    }

    core[hsa_shut_down_fn] (next;) -> hsa_status_t {
        let ending = runtime().filter(|runtime| release(runtime));
        let slot_before = ending.and_then(|runtime| guarded(|| prepare_for_the_end(runtime))?);
        // SAFETY: the function has no preconditions.
        let status = unsafe { next() };
        if let Some((runtime, slot_before)) = ending.zip(slot_before) {
            guarded(|| see_whether_it_ended(runtime, slot_before));
        }
        status
    }
}
