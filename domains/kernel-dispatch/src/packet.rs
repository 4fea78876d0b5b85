//! A queue's ring of AQL packets.

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Acquire;

use rocscope_hsa_sys::*;
use rocscope_plugin::{Dim3, Dispatch};

/// The format, in a vendor packet's third byte, of the one that runs PM4 commands.
const VENDOR_PM4: u32 = 1;
/// The format of the extended dispatch, by which HIP launches every kernel on gfx1250. It has the
/// fields of a dispatch in their places, except for the grid.
const VENDOR_EXTENDED_DISPATCH: u32 = 3;

/// A signal is aligned to 64 bytes, and a packet may carry hints in the low bits of its handle.
const HINTS: u64 = 0x3f;
/// With this hint the signal is aligned to 1,024 bytes, and there are [`WIDE_HINTS`].
const HAS_WIDE_HINTS: u64 = 1;
const WIDE_HINTS: u64 = 0x3ff;
/// Two of the hints say whether to take timestamps. With neither, the queue's setting decides.
const TIMESTAMP_HINTS: u64 = 0x30;
const NO_TIMESTAMPS: u64 = 0x20;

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
    /// In place of the grid, an extended dispatch has the counts of its clusters in 32, 16 and 16 bits,
    /// and then a cluster's size in workgroups in a byte each.
    fn of_extended_dispatch(self) -> Self {
        let [clusters_x, clusters_y_and_z, cluster_size] = self.grid;
        let clusters = [clusters_x, clusters_y_and_z & 0xffff, clusters_y_and_z >> 16];
        let cluster_size = cluster_size.to_le_bytes();
        let work_items = |axis: usize| {
            let in_a_cluster = u32::from(cluster_size[axis]) * u32::from(self.workgroup[axis]);
            clusters[axis].saturating_mul(in_a_cluster)
        };
        Self { grid: std::array::from_fn(work_items), ..self }
    }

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

    /// Lets `edit` work on a copy, and writes that back if it has changed. This is for a ring in device
    /// memory, where it makes one trip over the bus each way.
    pub(crate) fn edit_as_a_whole(self, edit: impl FnOnce(Self)) {
        // SAFETY: neither its writer nor the GPU is using the packet.
        let mut copy = unsafe { self.memory.read() };
        let signal_before = copy.completion_signal.handle;
        edit(Self::of_copy(&mut copy));
        if copy.completion_signal.handle != signal_before {
            // SAFETY: as above. The fence is part of every x86-64, and drains the write-combining buffers.
            unsafe {
                self.memory.write(copy);
                std::arch::x86_64::_mm_sfence();
            }
        }
    }

    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        // SAFETY: the byte is in the packet.
        let vendor_format = || u32::from(unsafe { self.memory.cast::<u8>().add(2).read() });
        match self.packet_type() {
            HSA_PACKET_TYPE_KERNEL_DISPATCH => Kind::Dispatch,
            HSA_PACKET_TYPE_VENDOR_SPECIFIC if vendor_format() == VENDOR_EXTENDED_DISPATCH => {
                Kind::Dispatch
            }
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

    /// Its completion signal, without any hints.
    #[inline]
    pub(crate) fn signal(&self) -> Option<hsa_signal_t> {
        let hinted = self.body().completion_signal.handle;
        let hints = if hinted & HAS_WIDE_HINTS == 0 { HINTS } else { WIDE_HINTS };
        Some(hsa_signal_t { handle: hinted & !hints }).filter(|signal| signal.handle != 0)
    }

    /// Takes away a hint that would keep the GPU from timing the packet. The GPU is free to ignore any
    /// hint, so no program can depend on that one.
    #[inline]
    pub(crate) fn allow_timestamps(&mut self) {
        let hinted = self.body().completion_signal.handle;
        if hinted & TIMESTAMP_HINTS == NO_TIMESTAMPS {
            self.set_signal(hsa_signal_t { handle: hinted & !TIMESTAMP_HINTS });
        }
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
        let sizes = Sizes {
            workgroup: [body.workgroup_size_x, body.workgroup_size_y, body.workgroup_size_z],
            grid: [body.grid_size_x, body.grid_size_y, body.grid_size_z],
            private_segment: body.private_segment_size,
            group_segment: body.group_segment_size,
        };
        let is_extended = self.packet_type() == HSA_PACKET_TYPE_VENDOR_SPECIFIC;
        if is_extended { sizes.of_extended_dispatch() } else { sizes }
    }

    #[inline]
    fn packet_type(&self) -> hsa_packet_type_t {
        u32::from(self.header & 0xff)
    }

    #[inline]
    fn body(&self) -> &hsa_kernel_dispatch_packet_t {
        // SAFETY: neither its writer nor the GPU is using the packet.
        unsafe { &*self.memory }
    }
}
