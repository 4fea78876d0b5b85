//! What is particular to each kind of record.
//!
//! A payload is whole words of plain data. It may gain fields at its end and nowhere else, and
//! zero must mean "not known" for each that it gains. Its first word is the id of what it describes.

use bytemuck::{Pod, Zeroable};

use crate::{Address, CodeObjectOp, Dim3, Handle, KernelDispatchOp, Operation, PluginOp, SystemOp};

/// A type that [`Record::payload`](crate::Record::payload) can give.
pub trait Payload: Pod {
    /// Whether records of this operation carry it.
    fn is_carried_by(operation: Operation) -> bool;

    #[doc(hidden)]
    #[inline]
    fn as_words(&self) -> &[u64] {
        bytemuck::cast_slice(std::slice::from_ref(self))
    }
}

macro_rules! payloads {
    ($( $type:ident, $words:literal words, in $($operation:path)|+; )*) => {$(
        const _: () = assert!(size_of::<$type>() == 8 * $words && align_of::<$type>() == 8);

        impl Payload for $type {
            #[inline]
            fn is_carried_by(operation: Operation) -> bool {
                $(operation == $operation)||+
            }
        }
    )*};
}

payloads! {
    ProcessInfo, 4 words, in SystemOp::Process;
    AgentInfo, 5 words, in SystemOp::Agent;
    QueueInfo, 3 words, in SystemOp::QueueCreate | SystemOp::QueueDestroy;
    CodeObjectInfo, 6 words, in CodeObjectOp::Load | CodeObjectOp::Unload;
    KernelInfo, 7 words, in CodeObjectOp::KernelRegister | CodeObjectOp::KernelUnregister;
    Dispatch, 13 words, in KernelDispatchOp::Enqueue | KernelDispatchOp::Complete;
    Counter, 1 words, in PluginOp::Counter;
}

/// A traced process. [`Process`](crate::Process) is the easier way to these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct ProcessInfo {
    /// Its process id.
    pub pid: u64,
    /// Its parent's.
    pub parent_pid: u32,
    /// How many GPUs the simulated driver gave it, or 0 if it ran without that driver.
    pub simulated_gpus: u32,
    /// Its rank in a parallel job plus one, or 0 outside one.
    pub rank_plus_one: u64,
    /// The wall-clock time at the record's start, in nanoseconds since 1970.
    pub unix_time_ns: u64,
}

/// A CPU or a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct AgentInfo {
    /// The driver's number for the node, by which other records refer to the agent.
    pub id: u64,
    /// The agent's `hsa_agent_t`.
    pub handle: Handle,
    /// HSA's device type: 0 for a CPU, 1 for a GPU.
    pub device_type: u32,
    /// Compute units, or a CPU's cores.
    pub compute_units: u32,
    /// Work-items in a wavefront.
    pub wavefront_size: u32,
    /// The highest clock rate.
    pub max_clock_mhz: u32,
    /// The PCI domain.
    pub pci_domain: u32,
    /// The PCI bus, device and function, in 8, 5 and 3 bits.
    pub pci_location: u32,
}

impl AgentInfo {
    /// Whether it is a GPU.
    pub fn is_gpu(&self) -> bool {
        self.device_type == 1
    }
}

/// An HSA queue. HIP's streams share a few of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct QueueInfo {
    /// Counts the process's queues from 1.
    pub id: u64,
    /// The program's `hsa_queue_t*`.
    pub address: Address,
    /// The agent that serves it.
    pub agent_id: u32,
    /// How many packets it holds.
    pub packets: u32,
}

/// GPU code that was loaded for one agent. The record's text is its URI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct CodeObjectInfo {
    /// Counts the process's code objects from 1.
    pub id: u64,
    /// The `hsa_executable_t` that holds it.
    pub executable: Handle,
    /// Where it was loaded.
    pub load_address: Address,
    /// How much memory it takes there.
    pub load_bytes: u64,
    /// The agent that it was loaded for.
    pub agent_id: u32,
    /// How many kernels it has.
    pub kernels: u32,
    /// A checksum of the ELF file, by which the host knows whether it is still there.
    pub checksum: u64,
}

/// A kernel of a code object. The record's text is its symbol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct KernelInfo {
    /// Counts the process's kernels from 1. Unlike an address, it is never used again.
    pub id: u64,
    /// The code object that holds it.
    pub code_object_id: u64,
    /// The address that dispatch packets know it by.
    pub kernel_object: Address,
    /// The agent that it was loaded for.
    pub agent_id: u32,
    /// The size of its arguments.
    pub kernarg_bytes: u32,
    /// Their alignment.
    pub kernarg_alignment: u32,
    /// Static LDS for each workgroup.
    pub group_segment_bytes: u32,
    /// Static scratch memory for each work-item.
    pub private_segment_bytes: u32,
    /// Scalar registers for each wavefront, as the hardware allots them.
    pub sgprs: u32,
    /// Vector registers for each work-item, as the hardware allots them.
    pub vgprs: u32,
    /// Accumulation registers for each work-item, on GPUs that have them.
    pub accum_vgprs: u32,
}

/// One launch of a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct Dispatch {
    /// Counts the process's dispatches from 1.
    pub id: u64,
    /// For [`Process::kernel`](crate::Process::kernel); 0 if no loaded code object has the kernel.
    pub kernel_id: u64,
    /// When the launching thread took its place in the queue.
    pub enqueue_ns: u64,
    /// For [`Process::queue`](crate::Process::queue).
    pub queue_id: u32,
    /// For [`Process::agent`](crate::Process::agent).
    pub agent_id: u32,
    /// The grid in work-items, not in HIP's blocks.
    pub grid_work_items: Dim3,
    /// The workgroup, which HIP calls a block.
    pub workgroup_work_items: Dim3,
    /// LDS for each workgroup, static and dynamic.
    pub group_segment_bytes: u32,
    /// Scratch memory for each work-item.
    pub private_segment_bytes: u32,
    /// The correlation id of the innermost ROCTx range around the launch, or 0.
    pub range_id: u64,
    /// The HIP stream, counted from 1 in the order of first use; 0 is the default stream, or none.
    pub stream_id: u64,
    /// What is amiss with the record's times. It is empty if they are the GPU's own.
    pub timing: Timing,
    /// The start that the GPU gave, if it was repaired.
    pub raw_start_ns: u64,
    /// The end that the GPU gave, if it was repaired.
    pub raw_end_ns: u64,
}

/// What is amiss with the times of GPU work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Timing(u64);

bitflags::bitflags! {
    impl Timing: u64 {
        /// The times could not be known. The record starts and ends at the enqueue.
        const UNKNOWN = 1;
        /// The GPU's times were impossible, and were moved between the enqueue and the moment
        /// when the work was seen to be done.
        const REPAIRED = 2;
    }
}

/// A value that a plugin sampled. The record's text is the counter's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct Counter {
    /// The value.
    pub value: f64,
}
