//! A hardware queue's ring of packets, its real indices and its doorbell.

use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use rocscope_core::os::prefetch_for_write;
use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_sys::{
    CoreApiTable, amd_queue_s, hsa_kernel_dispatch_packet_t, hsa_queue_t, hsa_signal_t,
};

use crate::packet::Packet;

/// A queue that exists for as long as this value does.
pub(crate) struct ReadIndex {
    queue: *mut hsa_queue_t,
    functions: &'static CoreApiTable,
}

// SAFETY: an HSA queue may be used from any thread.
unsafe impl Send for ReadIndex {}

impl ReadIndex {
    /// # Safety
    /// The queue exists for as long as the result does.
    pub(crate) unsafe fn new(runtime: &'static Runtime, queue: *mut hsa_queue_t) -> Self {
        Self { queue, functions: &runtime.core }
    }

    /// The index of the next packet that the GPU will fetch. The GPU may be further than this says.
    pub(crate) fn load(&self) -> u64 {
        let load = self.functions.hsa_queue_load_read_index_scacquire_fn;
        // SAFETY: `new` requires the queue to exist.
        load.map_or(0, |load| unsafe { load(self.queue) })
    }
}

/// The ring of a queue whose write index we hold.
pub(crate) struct Ring {
    queue: *mut hsa_queue_t,
    functions: &'static CoreApiTable,
    packets: NonNull<hsa_kernel_dispatch_packet_t>,
    /// The number of slots, which is a power of two.
    length: u64,
    doorbell: hsa_signal_t,
    /// The word in which the hardware keeps the write index. Using it saves a launch three calls. It is
    /// `None` if another tool stands between us and ROCr, because that tool has to see each access.
    write_index: Option<&'static AtomicU64>,
    read_index: ReadIndex,
    /// From this index on, a slot may still hold the packet of the lap before, with a valid header.
    lap_end: u64,
}

// SAFETY: an HSA queue may be used from any thread.
unsafe impl Send for Ring {}

impl Ring {
    /// # Safety
    /// The queue is a GPU's, and exists for as long as the result does. No other `Ring` is made of it.
    pub(crate) unsafe fn new(runtime: &'static Runtime, queue: *mut hsa_queue_t) -> Option<Self> {
        let functions = &runtime.core;
        let accessors = [
            functions.hsa_queue_load_write_index_relaxed_fn? as usize,
            functions.hsa_queue_store_write_index_screlease_fn? as usize,
        ];
        let is_direct = accessors.into_iter().all(|function| runtime.is_in_library_of(function));
        // SAFETY: the queue exists. A GPU's queue begins with the structure that its firmware reads, in
        // which the write index is an aligned word that everyone accesses atomically.
        unsafe {
            let word = queue.byte_add(offset_of!(amd_queue_s, write_dispatch_id)).cast();
            Some(Self {
                queue,
                functions,
                packets: NonNull::new((*queue).base_address.cast())?,
                length: (*queue).size.into(),
                doorbell: (*queue).doorbell_signal,
                write_index: is_direct.then(|| AtomicU64::from_ptr(word)),
                read_index: ReadIndex::new(runtime, queue),
                lap_end: 0,
            })
        }
    }

    pub(crate) fn read_index(&self) -> u64 {
        self.read_index.load()
    }

    #[inline(always)]
    pub(crate) fn write_index(&self) -> u64 {
        if let Some(word) = self.write_index {
            return word.load(Relaxed);
        }
        std::hint::cold_path();
        let load = self.functions.hsa_queue_load_write_index_relaxed_fn;
        // SAFETY: `new` requires the queue to exist.
        load.map_or(0, |load| unsafe { load(self.queue) })
    }

    /// Lets the GPU fetch the packets below this index, and rings the doorbell.
    #[inline(always)]
    pub(crate) fn publish(&mut self, write_index: u64) {
        if let Some(word) = self.write_index {
            word.store(write_index, Release);
        } else if let Some(store) = self.functions.hsa_queue_store_write_index_screlease_fn {
            std::hint::cold_path();
            // SAFETY: `new` requires the queue to exist.
            unsafe { store(self.queue, write_index) };
        }
        if let Some(store) = self.functions.hsa_signal_store_screlease_fn {
            // SAFETY: a doorbell exists as long as its queue.
            unsafe { store(self.doorbell, write_index.cast_signed() - 1) };
        }
    }

    /// Starts to fetch a slot that the program is about to write, which the GPU has read last.
    #[inline(always)]
    pub(crate) fn prefetch(&self, index: u64) {
        prefetch_for_write(self.slot(index).as_ptr());
    }

    /// The packet with this index, unless its writer has not finished it.
    ///
    /// # Safety
    /// The index has been reserved, and has not been published.
    #[inline(always)]
    pub(crate) unsafe fn packet(&mut self, index: u64) -> Option<Packet<'_>> {
        if index >= self.lap_end && !self.is_in_lap(index) {
            return None;
        }
        // SAFETY: the GPU has read the slot's last packet, and cannot see this one before it is published.
        unsafe { Packet::if_finished(self.slot(index)) }
    }

    #[cold]
    fn is_in_lap(&mut self, index: u64) -> bool {
        self.lap_end = self.read_index() + self.length;
        index < self.lap_end
    }

    #[inline(always)]
    fn slot(&self, index: u64) -> NonNull<hsa_kernel_dispatch_packet_t> {
        // SAFETY: the mask keeps the offset inside the ring.
        unsafe { self.packets.add((index & (self.length - 1)) as usize) }
    }
}
