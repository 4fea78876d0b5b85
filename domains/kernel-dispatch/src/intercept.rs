//! The second way to reach a queue's packets, for hardware on which holding the index back fails.
//!
//! The program fills a ring that the GPU never sees, and at each doorbell the runtime hands us the
//! packets to write on to the real one. Origins are still saved by index, when that is taken.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Once;

use rocscope_core::os::dl::LoadedLibrary;
use rocscope_core::os::print_line;
use rocscope_core::{LaunchThread, guarded};
use rocscope_hsa_hooks::{Runtime, check};
use rocscope_hsa_sys::*;

use crate::packet::Packet;
use crate::queue::Queue;

/// The steps of AMD's table whose intercept queue is faulty: from ROCm 7.2 to just before 10.0.
const FAULTY_STEPS: Range<u32> = 8..18;

thread_local! {
    /// The thread is inside [`ring`].
    static IS_RINGING: Cell<bool> = const { Cell::new(false) };
}

/// Says so once if this runtime's intercept queue is known to be faulty.
pub(crate) fn warn_if_faulty(runtime: &Runtime) {
    static WARNED: Once = Once::new();
    if FAULTY_STEPS.contains(&runtime.amd.version.step_id) {
        WARNED.call_once(|| {
            print_line(
                "rocscope: this ROCr's intercept queue corrupts the heap when over 256 packets under one doorbell \
                 cross the end of the ring; leave out --queue-method intercept unless the default fails",
            );
        });
    }
}

/// Whether a function from HSA's table is the runtime's, and not another tool's.
pub(crate) fn is_runtimes_own(function: usize) -> bool {
    LoadedLibrary::find("libhsa-runtime64.so").is_none_or(|rocr| rocr.has_code_at(function))
}

/// Has the runtime hand us the queue's packets. Returns whether it will.
///
/// # Safety
/// The queue exists.
pub(crate) unsafe fn register(
    runtime: &Runtime,
    hsa: *mut hsa_queue_t,
    queue: &'static Queue,
) -> bool {
    let data = std::ptr::from_ref(queue).cast_mut().cast();
    // SAFETY: the caller vouches for the queue, and the handler takes `data` for what it is.
    let status = runtime
        .amd
        .hsa_amd_queue_intercept_register_fn
        .map(|register| unsafe { register(hsa, Some(on_packets), data) });
    let is_registered = status.and_then(check).is_some();
    if !is_registered {
        static WARNED: Once = Once::new();
        WARNED.call_once(|| {
            print_line(
                "rocscope: another tool makes plain queues for this program, so they are traced in place; unload \
                 it to use --queue-method intercept",
            );
        });
    }
    is_registered
}

unsafe extern "C-unwind" fn on_packets(
    packets: *const c_void,
    count: u64,
    first_index: u64,
    queue: *mut c_void,
    write: hsa_amd_queue_intercept_packet_writer,
) {
    // SAFETY: it is the pointer that was registered, and places are never freed.
    let queue = unsafe { &*queue.cast::<Queue>() };
    // SAFETY: the runtime passes that many packets.
    let originals = unsafe {
        std::slice::from_raw_parts(packets.cast::<hsa_kernel_dispatch_packet_t>(), count as usize)
    };
    let edited = guarded(|| {
        let thread = LaunchThread::current()?;
        let mut copies = originals.to_vec();
        let mut launching = queue.lock(thread);
        queue.activate(&mut launching);
        let packets = (first_index..).zip(copies.iter_mut().map(Packet::of_copy));
        launching.submission.as_mut()?.intercept(thread, packets);
        Some(copies)
    });
    let edited = edited.flatten();
    // In one call: the runtime sets aside what does not fit, and a second could overtake that.
    if let Some(write) = write {
        // SAFETY: the writer is the runtime's, for use during this call, and is given that many packets.
        unsafe { write(edited.as_deref().unwrap_or(originals).as_ptr().cast(), count) };
    }
    guarded(|| drop(edited));
    // Packets that had to wait for room come on the runtime's own thread, with no ring to follow up.
    if !IS_RINGING.get() {
        follow_up(queue);
    }
}

/// Rings a doorbell, at which the runtime may hand us packets. Plugins hear of those afterwards,
/// when it has released the queue's lock.
#[inline(never)]
pub(crate) fn ring(queue: &Queue, real: &dyn Fn()) {
    let was_ringing = IS_RINGING.replace(true);
    real();
    IS_RINGING.set(was_ringing);
    follow_up(queue);
}

fn follow_up(queue: &Queue) {
    guarded(|| {
        if let Some(thread) = LaunchThread::current() {
            queue.unlock_and_announce(queue.lock(thread));
        }
    });
}
