//! A queue's ring of AQL packets.

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Acquire;

use rocscope_hsa_sys::*;
use rocscope_plugin::{Dim3, Dispatch};

/// The format, in a vendor packet's third byte, of the one that runs PM4 commands.
const VENDOR_PM4: u32 = 1;

// Every packet has its completion signal where a dispatch has.
const _: () = assert!(size_of::<hsa_kernel_dispatch_packet_t>() == 64);
const _: () = assert!(std::mem::offset_of!(hsa_kernel_dispatch_packet_t, completion_signal) == 56);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Dispatch,
    /// A packet that launches nothing, and completes as a dispatch does.
    Other,
    /// It may launch work, and its layout is not known.
    Unknown,
}

/// The sizes that a dispatch packet gives, in its order, so that they are copied in a few moves.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Sizes {
    workgroup: [u16; 3],
    grid: [u32; 3],
    private_segment: u32,
    group_segment: u32,
}

impl Sizes {
    pub(crate) fn write_to(self, dispatch: &mut Dispatch) {
        let dim3 = |[x, y, z]: [u32; 3]| Dim3 { x, y, z };
        dispatch.grid_work_items = dim3(self.grid);
        dispatch.workgroup_work_items = dim3(self.workgroup.map(u32::from));
        dispatch.group_segment_bytes = self.group_segment;
        dispatch.private_segment_bytes = self.private_segment;
    }
}

/// A packet that its writer has finished and that the GPU has not been told of.
#[derive(Clone, Copy)]
pub(crate) struct Packet {
    memory: *mut hsa_kernel_dispatch_packet_t,
    header: u16,
}

/// Where the packet with this index lies.
///
/// # Safety
/// The queue exists.
#[inline]
pub(crate) unsafe fn slot(
    queue: *const hsa_queue_t,
    index: u64,
) -> *mut hsa_kernel_dispatch_packet_t {
    // SAFETY: the ring has `size` slots, a power of two.
    unsafe {
        let slot = index & u64::from((*queue).size - 1);
        (*queue).base_address.cast::<hsa_kernel_dispatch_packet_t>().add(slot as usize)
    }
}

impl Packet {
    /// The packet with this index, unless its writer is still at it.
    ///
    /// # Safety
    /// The queue exists, and the GPU has read the packet that had the slot a lap earlier.
    #[inline]
    pub(crate) unsafe fn at(queue: *const hsa_queue_t, index: u64) -> Option<Self> {
        // SAFETY: the caller vouches for the queue, and a header is only accessed whole.
        let (memory, header) = unsafe {
            let memory = slot(queue, index);
            (memory, AtomicU16::from_ptr(memory.cast()).load(Acquire))
        };
        (u32::from(header & 0xff) != HSA_PACKET_TYPE_INVALID).then_some(Self { memory, header })
    }

    /// A packet that has been copied out of its ring. The result must not outlive it.
    pub(crate) fn of_copy(packet: &mut hsa_kernel_dispatch_packet_t) -> Self {
        let memory = std::ptr::from_mut(packet);
        // SAFETY: a packet begins with its header.
        Self { memory, header: unsafe { memory.cast::<u16>().read() } }
    }

    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        // SAFETY: the byte is in the packet.
        let vendor_format = || u32::from(unsafe { self.memory.cast::<u8>().add(2).read() });
        match u32::from(self.header & 0xff) {
            HSA_PACKET_TYPE_KERNEL_DISPATCH => Kind::Dispatch,
            HSA_PACKET_TYPE_BARRIER_AND
            | HSA_PACKET_TYPE_BARRIER_OR
            | HSA_PACKET_TYPE_AGENT_DISPATCH => Kind::Other,
            HSA_PACKET_TYPE_VENDOR_SPECIFIC
                if matches!(vendor_format(), VENDOR_PM4 | HSA_AMD_PACKET_TYPE_BARRIER_VALUE) =>
            {
                Kind::Other
            }
            _ => Kind::Unknown,
        }
    }

    /// Whether it starts only when all packets before it have finished.
    #[inline]
    pub(crate) fn waits_for_earlier(&self) -> bool {
        self.header >> HSA_PACKET_HEADER_BARRIER & 1 != 0
    }

    #[inline]
    pub(crate) fn signal(&self) -> Option<hsa_signal_t> {
        Some(self.body().completion_signal).filter(|signal| signal.handle != 0)
    }

    #[inline]
    pub(crate) fn set_signal(&mut self, signal: hsa_signal_t) {
        // SAFETY: neither its writer nor the GPU is using the packet.
        unsafe { (*self.memory).completion_signal = signal };
    }

    #[inline]
    pub(crate) fn kernel_object(&self) -> u64 {
        self.body().kernel_object
    }

    pub(crate) fn arguments(&self) -> u64 {
        self.body().kernarg_address as u64
    }

    #[inline]
    pub(crate) fn sizes(&self) -> Sizes {
        let body = self.body();
        Sizes {
            workgroup: [body.workgroup_size_x, body.workgroup_size_y, body.workgroup_size_z],
            grid: [body.grid_size_x, body.grid_size_y, body.grid_size_z],
            private_segment: body.private_segment_size,
            group_segment: body.group_segment_size,
        }
    }

    #[inline]
    fn body(&self) -> &hsa_kernel_dispatch_packet_t {
        // SAFETY: neither its writer nor the GPU is using the packet.
        unsafe { &*self.memory }
    }
}
