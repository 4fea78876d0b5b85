//! Reading and editing an AQL packet.

use std::marker::PhantomData;
use std::ptr::NonNull;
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
    /// A packet whose layout is not known. It may launch work.
    Unknown,
}

/// The first half of a dispatch packet, which has its header and all its sizes. A launch copies it whole,
/// and the sizes are decoded only for a record.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Geometry {
    header: u16,
    _setup: u16,
    workgroup: [u16; 3],
    _reserved: u16,
    grid: [u32; 3],
    private_segment: u32,
    group_segment: u32,
}

const _: () = assert!(
    size_of::<Geometry>() == std::mem::offset_of!(hsa_kernel_dispatch_packet_t, kernel_object)
);

impl Geometry {
    #[inline(always)]
    pub(crate) fn write_to(&self, dispatch: &mut Dispatch) {
        let dim3 = |[x, y, z]: [u32; 3]| Dim3 { x, y, z };
        let is_extended = packet_type(self.header) == HSA_PACKET_TYPE_VENDOR_SPECIFIC;
        dispatch.grid_work_items = dim3(if is_extended { self.extended_grid() } else { self.grid });
        dispatch.workgroup_work_items = dim3(self.workgroup.map(u32::from));
        dispatch.group_segment_bytes = self.group_segment;
        dispatch.private_segment_bytes = self.private_segment;
    }

    /// In place of the grid, an extended dispatch has the counts of its clusters in 32, 16 and 16 bits,
    /// and then a cluster's size in workgroups in a byte each.
    #[inline(always)]
    fn extended_grid(&self) -> [u32; 3] {
        let [clusters_x, clusters_y_and_z, cluster_size] = self.grid;
        let clusters = [clusters_x, clusters_y_and_z & 0xffff, clusters_y_and_z >> 16];
        let cluster_size = cluster_size.to_le_bytes();
        let work_items = |axis: usize| {
            let in_a_cluster = u32::from(cluster_size[axis]) * u32::from(self.workgroup[axis]);
            clusters[axis].saturating_mul(in_a_cluster)
        };
        [work_items(0), work_items(1), work_items(2)]
    }
}

/// The most signals that a barrier can name.
pub(crate) const MAX_DEPENDENCIES: usize = 5;

/// What a barrier packet waits for.
#[derive(Clone, Copy)]
pub(crate) enum Condition {
    /// All of these signals are 0. A handle of 0 is no signal.
    AllZero([u64; MAX_DEPENDENCIES]),
    AnyZero([u64; MAX_DEPENDENCIES]),
    /// Some bits of one signal stand in a relation to a value.
    Value {
        signal: u64,
        value: i64,
        mask: i64,
        relation: hsa_signal_condition_t,
    },
}

impl Condition {
    pub(crate) fn signals(&self) -> impl Iterator<Item = hsa_signal_t> {
        let handles = match self {
            Self::AllZero(handles) | Self::AnyZero(handles) => handles.as_slice(),
            Self::Value { signal, .. } => std::slice::from_ref(signal),
        };
        handles.iter().filter_map(|handle| without_hints(*handle))
    }

    pub(crate) fn needs_only_one(&self) -> bool {
        matches!(self, Self::AnyZero(_))
    }

    /// Whether a signal with this value is ready.
    pub(crate) fn is_met_by(&self, present: i64) -> bool {
        let Self::Value { value, mask, relation, .. } = *self else { return present == 0 };
        match relation {
            HSA_SIGNAL_CONDITION_EQ => present & mask == value,
            HSA_SIGNAL_CONDITION_NE => present & mask != value,
            HSA_SIGNAL_CONDITION_LT => present & mask < value,
            _ => present & mask >= value,
        }
    }
}

#[inline]
fn without_hints(hinted: u64) -> Option<hsa_signal_t> {
    let hints = if hinted & HAS_WIDE_HINTS == 0 { HINTS } else { WIDE_HINTS };
    Some(hsa_signal_t { handle: hinted & !hints }).filter(|signal| signal.handle != 0)
}

#[inline(always)]
fn packet_type(header: u16) -> hsa_packet_type_t {
    u32::from(header & 0xff)
}

/// A packet that its writer has finished and that the GPU cannot see yet. It stays so for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Packet<'a> {
    memory: NonNull<hsa_kernel_dispatch_packet_t>,
    header: u16,
    _borrow: PhantomData<&'a mut hsa_kernel_dispatch_packet_t>,
}

impl<'a> Packet<'a> {
    /// The packet in a slot of a ring, unless its header is still invalid.
    ///
    /// # Safety
    /// For `'a` the slot exists, the GPU does not use it, and no thread writes it once its header is valid.
    #[inline(always)]
    pub(crate) unsafe fn if_finished(
        memory: NonNull<hsa_kernel_dispatch_packet_t>,
    ) -> Option<Self> {
        // SAFETY: a packet begins with its header, which its writer stores atomically and last.
        let header = unsafe { AtomicU16::from_ptr(memory.as_ptr().cast()) }.load(Acquire);
        let packet = Self { memory, header, _borrow: PhantomData };
        (packet_type(header) != HSA_PACKET_TYPE_INVALID).then_some(packet)
    }

    /// A packet that has been copied out of its ring.
    pub(crate) fn of_copy(packet: &'a mut hsa_kernel_dispatch_packet_t) -> Self {
        let memory = NonNull::from(packet);
        // SAFETY: a packet begins with its header.
        let header = unsafe { memory.cast::<u16>().read() };
        Self { memory, header, _borrow: PhantomData }
    }

    /// Lets `edit` work on a copy, and writes that back if it has changed. For a ring in device memory,
    /// this makes one trip over the bus each way.
    pub(crate) fn edit_as_a_whole(self, edit: impl FnOnce(Packet<'_>)) {
        let mut copy = *self.body();
        let signal_before = copy.completion_signal.handle;
        edit(Packet::of_copy(&mut copy));
        if copy.completion_signal.handle != signal_before {
            // SAFETY: neither its writer nor the GPU is using the packet. Every x86-64 processor has the
            // fence, which drains the write-combining buffers.
            unsafe {
                self.memory.write(copy);
                std::arch::x86_64::_mm_sfence();
            }
        }
    }

    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        match packet_type(self.header) {
            HSA_PACKET_TYPE_KERNEL_DISPATCH => Kind::Dispatch,
            HSA_PACKET_TYPE_BARRIER_AND
            | HSA_PACKET_TYPE_BARRIER_OR
            | HSA_PACKET_TYPE_AGENT_DISPATCH => Kind::Other,
            HSA_PACKET_TYPE_VENDOR_SPECIFIC => match self.vendor_format() {
                VENDOR_EXTENDED_DISPATCH => Kind::Dispatch,
                VENDOR_PM4 | HSA_AMD_PACKET_TYPE_BARRIER_VALUE => Kind::Other,
                _ => Kind::Unknown,
            },
            _ => Kind::Unknown,
        }
    }

    /// Whether it is HSA's standard dispatch and has no completion signal, as nearly all of HIP's are.
    #[inline(always)]
    pub(crate) fn is_plain_dispatch(&self) -> bool {
        packet_type(self.header) == HSA_PACKET_TYPE_KERNEL_DISPATCH
            && self.body().completion_signal.handle == 0
    }

    /// Whether it starts only when all packets before it have finished.
    #[inline(always)]
    pub(crate) fn waits_for_earlier(&self) -> bool {
        self.header >> HSA_PACKET_HEADER_BARRIER & 1 != 0
    }

    /// Its completion signal, without any hints.
    #[inline]
    pub(crate) fn signal(&self) -> Option<hsa_signal_t> {
        without_hints(self.body().completion_signal.handle)
    }

    /// It is false for a barrier that waits for nothing but the packets before it.
    #[inline]
    pub(crate) fn may_name_signals(&self) -> bool {
        self.barrier_words().iter().any(|word| *word != 0)
    }

    /// What it waits for, if it is a barrier.
    pub(crate) fn condition(&self) -> Option<Condition> {
        let words = self.barrier_words();
        let [signal, value, mask, relation, _] = words;
        match packet_type(self.header) {
            HSA_PACKET_TYPE_BARRIER_AND => Some(Condition::AllZero(words)),
            HSA_PACKET_TYPE_BARRIER_OR => Some(Condition::AnyZero(words)),
            HSA_PACKET_TYPE_VENDOR_SPECIFIC
                if self.vendor_format() == HSA_AMD_PACKET_TYPE_BARRIER_VALUE =>
            {
                let (value, mask) = (value.cast_signed(), mask.cast_signed());
                Some(Condition::Value { signal, value, mask, relation: relation as u32 })
            }
            _ => None,
        }
    }

    /// The words after the header, in which every kind of barrier has its condition.
    #[inline]
    fn barrier_words(&self) -> [u64; MAX_DEPENDENCIES] {
        // SAFETY: a packet is eight aligned words, and neither its writer nor the GPU is using this one.
        unsafe { self.memory.cast::<u64>().add(1).cast().read() }
    }

    #[inline]
    fn vendor_format(&self) -> u32 {
        // SAFETY: the byte is in the packet.
        u32::from(unsafe { self.memory.cast::<u8>().add(2).read() })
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

    #[inline(always)]
    pub(crate) fn set_signal(&mut self, signal: hsa_signal_t) {
        // SAFETY: neither its writer nor the GPU is using the packet, and no reference to it outlives a
        // method of this type.
        unsafe { (*self.memory.as_ptr()).completion_signal = signal };
    }

    #[inline(always)]
    pub(crate) fn kernel_object(&self) -> u64 {
        self.body().kernel_object
    }

    pub(crate) fn arguments(&self) -> u64 {
        self.body().kernarg_address as u64
    }

    #[inline(always)]
    pub(crate) fn geometry(&self) -> Geometry {
        // SAFETY: `Geometry` has the layout of the packet's first half, and every bit pattern is valid.
        let geometry = unsafe { self.memory.cast::<Geometry>().read() };
        // With the header that was tested, the compiler drops the code for the other kind of dispatch.
        Geometry { header: self.header, ..geometry }
    }

    /// A hash of its kernel and its grid, by which a graph's node is recognized.
    #[inline(always)]
    pub(crate) fn signature(&self) -> u64 {
        let body = self.body();
        let grid = u64::from(body.grid_size_x)
            ^ u64::from(body.grid_size_y) << 24
            ^ u64::from(body.grid_size_z) << 48;
        body.kernel_object.rotate_left(32) ^ grid
    }

    #[inline(always)]
    fn body(&self) -> &hsa_kernel_dispatch_packet_t {
        // SAFETY: neither its writer nor the GPU is using the packet.
        unsafe { self.memory.as_ref() }
    }
}
