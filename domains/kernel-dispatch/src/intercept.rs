//! The second way to reach a queue's packets, for hardware on which holding the index back fails.
//!
//! The program fills a ring that the GPU never sees, and at each doorbell the runtime hands us the
//! packets to write on to the real one. Origins are still saved by index, when that is taken.

use std::ffi::c_void;

use rocscope_core::guarded;
use rocscope_core::os::{lock, print_line};
use rocscope_hsa_hooks::{Runtime, check};
use rocscope_hsa_sys::*;

use crate::packet::Packet;
use crate::queues::Queue;

/// The step version of AMD's extension table in ROCr 7.2.
const FIRST_FAULTY_STEP: u32 = 8;

/// Says so once if this runtime's intercept queue is known to be faulty.
pub(crate) fn warn_if_faulty(runtime: &Runtime) {
    if runtime.amd.version.step_id >= FIRST_FAULTY_STEP {
        print_line(
            "rocscope: this ROCr's intercept queue corrupts the heap when over 256 packets under one doorbell cross the \
             end of the ring; leave out --queue-method intercept unless the default fails",
        );
    }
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
    status.and_then(check).is_some()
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
    for offset in 0..count {
        // SAFETY: the runtime passes that many packets.
        let mut packet =
            unsafe { packets.cast::<hsa_kernel_dispatch_packet_t>().add(offset as usize).read() };
        guarded(|| {
            let mut guard = lock(&queue.submission);
            let submission = guard.as_mut()?;
            submission.intercept(first_index + offset, Packet::of_copy(&mut packet));
            queue.count_published(submission);
            Some(())
        });
        // SAFETY: the writer is the runtime's, for use during this call, and is given one packet.
        write.map(|write| unsafe { write(std::ptr::from_ref(&packet).cast(), 1) });
    }
}
