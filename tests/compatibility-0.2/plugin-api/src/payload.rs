//! What is particular to each kind of record.
//!
//! A payload is whole words of plain data. It may gain fields at its end and nowhere else, and
//! zero must mean "not known" for each that it gains. A definition's first word is its id.

use bytemuck::{Pod, Zeroable};

use crate::abi::{MAX_DOMAINS, MAX_FIELDS, PAYLOAD};
use crate::{
    Address, Barrier, CodeObjectOp, Collective, CollectiveOp, DependencyOp, Dim3, Domain, Fault,
    GraphSpan, Handle, KernelArgumentsOp, KernelDispatchOp, MemoryOp, Operation, PluginOp,
    SystemOp,
};

mod sealed {
    pub trait Sealed {}
}

/// A type that [`Record::payload`](crate::Record::payload) can give. Only this crate implements it.
///
/// Payloads gain fields in later releases, so to make one, start from its `default()`.
pub trait Payload: Pod + sealed::Sealed {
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
        const _: () = assert!(size_of::<$type>() <= 8 * (MAX_FIELDS - PAYLOAD), "a record has no room for it");

        impl sealed::Sealed for $type {}

        impl Payload for $type {
            #[inline]
            fn is_carried_by(operation: Operation) -> bool {
                $(operation == $operation)||+
            }
        }
    )*};
}

payloads! {
    ProcessInfo, 6 words, in SystemOp::Process;
    AgentInfo, 6 words, in SystemOp::Agent;
    QueueInfo, 3 words, in SystemOp::QueueCreate | SystemOp::QueueDestroy;
    CodeObjectInfo, 6 words, in CodeObjectOp::Load | CodeObjectOp::Unload;
    KernelInfo, 9 words, in CodeObjectOp::KernelRegister | CodeObjectOp::KernelUnregister;
    Dispatch, 15 words, in KernelDispatchOp::Enqueue | KernelDispatchOp::Complete;
    KernelMetadata, 5 words, in CodeObjectOp::KernelMetadata;
    KernelArguments, 6 words, in KernelArgumentsOp::Capture;
    Fault, 53 words, in SystemOp::Fault;
    Counter, 1 words, in PluginOp::Counter;
    StreamInfo, 2 words, in SystemOp::Stream | SystemOp::StreamDestroy;
    NameInfo, 3 words, in SystemOp::Name;
    MemoryCopy, 15 words, in MemoryOp::Copy;
    Allocation, 4 words, in MemoryOp::Allocate | MemoryOp::Free | MemoryOp::VirtualAllocate | MemoryOp::VirtualFree;
    Scratch, 3 words, in MemoryOp::ScratchAllocate | MemoryOp::ScratchFree | MemoryOp::ScratchReclaim;
    Barrier, 14 words, in DependencyOp::EventRecord | DependencyOp::StreamWait | DependencyOp::HostFunction
        | DependencyOp::Barrier;
    GraphSpan, 8 words, in DependencyOp::GraphLaunch;
    Collective, 14 words, in CollectiveOp::AllReduce | CollectiveOp::AllGather | CollectiveOp::ReduceScatter
        | CollectiveOp::Broadcast | CollectiveOp::Reduce | CollectiveOp::Gather | CollectiveOp::Scatter
        | CollectiveOp::AllToAll | CollectiveOp::AllToAllV | CollectiveOp::Send | CollectiveOp::Receive
        | CollectiveOp::Algorithm;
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
    /// How many ranks its job has, or 0 if that is not known.
    pub job_size: u64,
    /// A bit for each domain, by its id, of which some events were to be stored; 0 if not known.
    pub stored_domains: u64,
}

const _: () = assert!(MAX_DOMAINS <= 64, "`stored_domains` has a bit for each domain");

impl ProcessInfo {
    /// Whether the run's flags asked for any events of this domain, if the trace says.
    pub fn stores(&self, domain: Domain) -> Option<bool> {
        let bits = self.stored_domains.unbounded_shr(domain.id().into());
        (self.stored_domains != 0).then_some(bits & 1 == 1)
    }

    /// Its rank, if Slurm, MPI or torchrun started it.
    pub fn rank(&self) -> Option<u32> {
        self.rank_plus_one.checked_sub(1).map(|rank| rank as u32)
    }
}

/// A CPU or a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct AgentInfo {
    /// The driver's number for the node, by which other records refer to the agent.
    pub id: u32,
    /// Stays 0, as the whole first word is the id.
    id_padding: u32,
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
    /// The number that HIP knows a GPU by plus one, or 0 if HIP's variables hide it.
    pub hip_ordinal_plus_one: u64,
}

impl AgentInfo {
    /// Whether it is a GPU.
    pub fn is_gpu(&self) -> bool {
        self.device_type == 1
    }

    /// The number that `hipSetDevice` takes for it.
    pub fn hip_ordinal(&self) -> Option<u32> {
        self.hip_ordinal_plus_one.checked_sub(1).map(|ordinal| ordinal as u32)
    }

    /// Its PCI address as `lspci -D` and HIP write it, such as `0000:c1:00.0`.
    pub fn pci_address(&self) -> String {
        let location = self.pci_location;
        format!(
            "{:04x}:{:02x}:{:02x}.{}",
            self.pci_domain,
            location >> 8 & 0xff,
            location >> 3 & 0x1f,
            location & 7
        )
    }
}

/// An HSA queue. HIP's streams share a few of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct QueueInfo {
    /// Counts the process's queues from 1.
    pub id: u32,
    /// Stays 0, as the whole first word is the id.
    id_padding: u32,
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
    pub kernel_count: u32,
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
    /// The work-items in a wavefront, or 0 if that is not known.
    pub wavefront_size: u32,
    /// The compute units that a workgroup may spread over: 2 in RDNA's WGP mode, otherwise 1, or 0
    /// if that is not known.
    pub workgroup_compute_units: u32,
    /// How many bytes its first instruction lies beyond `kernel_object`, or 0 if that is not known.
    pub entry_offset: i64,
}

/// What the compiler says that a kernel uses. The hardware allots registers in granules, so
/// [`KernelInfo`] may have more. The record's text has its [parameters](crate::Kernel::parameters).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct KernelMetadata {
    /// The kernel's id.
    pub id: u64,
    /// Vector registers for each work-item.
    pub vgprs: u32,
    /// Accumulation registers for each work-item.
    pub accum_vgprs: u32,
    /// Scalar registers for each wavefront.
    pub sgprs: u32,
    /// Vector registers that did not fit, and are kept elsewhere.
    pub vgpr_spills: u32,
    /// Scalar registers that did not fit.
    pub sgpr_spills: u32,
    /// Static scratch memory for each work-item.
    pub private_segment_bytes: u32,
    /// Static LDS for each workgroup.
    pub group_segment_bytes: u32,
    unused: u32,
}

/// Whose arguments a record [has](crate::Record::argument_bytes). It is an instant at the launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct KernelArguments {
    /// The launch's [`Dispatch::id`].
    pub dispatch_id: u64,
    /// For [`Process::kernel`](crate::Process::kernel).
    pub kernel_id: u64,
    /// For [`Process::queue`](crate::Process::queue).
    pub queue_id: u32,
    /// For [`Process::agent`](crate::Process::agent).
    pub agent_id: u32,
    /// For [`Process::stream`](crate::Process::stream); 0 is HIP's default stream, or none.
    pub stream_id: u64,
    /// Its place in a HIP graph.
    pub graph: GraphNode,
}

/// One launch of a kernel. Under `--kernel-rename` the record's text is that of its range.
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
    /// For [`Process::stream`](crate::Process::stream); 0 is HIP's default stream, or none.
    pub stream_id: u64,
    /// Its place in a HIP graph.
    pub graph: GraphNode,
    /// What is amiss with the record's times. It is empty if they are the GPU's own.
    pub timing: Timing,
    /// The start that the GPU gave, if it was repaired or not believed.
    pub raw_start_ns: u64,
    /// The end that the GPU gave, if it was repaired or not believed.
    pub raw_end_ns: u64,
}

/// Where some GPU work stands in a HIP graph. All is 0 for work that no graph launched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct GraphNode {
    /// Counts the process's executable graphs from 1, in the order of their first launches.
    pub graph_id: u32,
    /// Counts the kernels and copies of one launch from 1. A node has the same in every launch.
    pub node: u32,
    /// Counts that graph's launches from 1.
    pub launch: u64,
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
        /// The times are those of a whole batch, and the batch's other copies have them too.
        const SHARED = 4;
    }
}

/// A HIP stream other than the default one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct StreamInfo {
    /// Counts the process's streams from 1. Unlike an address, it is never used again.
    pub id: u64,
    /// The program's `hipStream_t`, which for a thread's own stream is `hipStreamPerThread`.
    pub address: Address,
}

/// A name that the program gave through ROCTx. It is the record's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct NameInfo {
    /// Counts the process's names from 1.
    pub id: u64,
    /// The id of the [`MarkerNameOp`](crate::MarkerNameOp) that gave it.
    pub function: u64,
    /// The thread's id, the agent's handle, the device's ordinal or the stream's address.
    pub target: u64,
}

/// A value that a plugin sampled. The record's text is the counter's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct Counter {
    /// The value.
    pub value: f64,
}

/// One asynchronous copy. The record's times are those of whatever did the copying.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct MemoryCopy {
    /// How much was copied.
    pub bytes: u64,
    /// When it was asked for.
    pub enqueue_ns: u64,
    /// Where from.
    pub source: Address,
    /// Where to.
    pub destination: Address,
    /// The agent whose memory the source is.
    pub source_agent_id: u32,
    /// The agent whose memory the destination is.
    pub destination_agent_id: u32,
    /// Whether those two are CPUs or GPUs.
    pub direction: Direction,
    /// How it was asked for.
    pub path: CopyPath,
    /// For a copy by one of HIP's kernels, that kernel's [`Dispatch::id`]; else 0.
    pub dispatch_id: u64,
    /// The correlation id of the innermost ROCTx range around it, or 0.
    pub range_id: u64,
    /// For [`Process::stream`](crate::Process::stream); 0 is HIP's default stream, or none.
    pub stream_id: u64,
    /// Its place in a HIP graph.
    pub graph: GraphNode,
    /// What is amiss with the record's times.
    pub timing: Timing,
    /// The start that the GPU gave, if it was repaired or not believed.
    pub raw_start_ns: u64,
    /// The end that the GPU gave, if it was repaired or not believed.
    pub raw_end_ns: u64,
    /// For a rectangular copy, how many rows it has in all; else 0.
    pub rows: u64,
}

named_numbers! {
    /// Between what kinds of memory a copy went.
    Direction {
        /// From a CPU's to a CPU's.
        1 HOST_TO_HOST "host to host";
        /// From a CPU's to a GPU's.
        2 HOST_TO_DEVICE "host to device";
        /// From a GPU's to a CPU's.
        3 DEVICE_TO_HOST "device to host";
        /// Within one GPU's, or between two.
        4 DEVICE_TO_DEVICE "device to device";
    }
}

named_numbers! {
    /// How a copy was asked for.
    CopyPath {
        /// By `hsa_amd_memory_async_copy`, which leaves the engine to the runtime.
        1 ASYNC "async";
        /// By `hsa_amd_memory_async_copy_on_engine`.
        2 ON_ENGINE "on an engine";
        /// By `hsa_amd_memory_async_copy_rect`.
        3 RECTANGLE "rectangle";
        /// By launching one of HIP's own kernels, which also has a record as a kernel.
        4 BLIT_KERNEL "blit kernel";
        /// By `hsa_amd_memory_async_batch_copy`, which makes many copies in one call.
        5 BATCH "batch";
    }
}

/// Memory being allocated or freed. The record's times are those of the runtime's call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct Allocation {
    /// Where it is; for virtual memory, its handle.
    pub address: Address,
    /// How large it is. A free has the size of its allocation, or 0 if that was not seen.
    pub bytes: u64,
    /// The agent whose memory it is.
    pub agent_id: u32,
    unused: u32,
    /// The correlation id of the innermost ROCTx range around the call, or 0.
    pub range_id: u64,
}

/// The runtime changing a queue's scratch memory, on a thread of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct Scratch {
    /// How much it allocated; 0 when it frees.
    pub bytes: u64,
    /// For [`Process::queue`](crate::Process::queue); 0 for a queue of the runtime's own.
    pub queue_id: u32,
    /// That queue's agent.
    pub agent_id: u32,
    /// ROCr's `hsa_amd_event_scratch_alloc_flag_t`: 1 if the memory is for one dispatch only, plus 2
    /// if it is the queue's alternate scratch.
    pub flags: u64,
}
