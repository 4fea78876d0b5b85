//! A GPU's fault: the last thing that many programs do.

use bytemuck::{Pod, Zeroable};

use crate::{Address, Definition, Process, StackId, SystemOp};

/// A record has room for this many.
const MAX_KERNELS: usize = 12;

/// A GPU has faulted. The record's text says how, in words.
///
/// Its callback and its record come on a thread of the runtime's, before the program's own handlers.
/// The runtime then usually aborts the process, so [`finish`](crate::Plugin::finish) does not run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct Fault {
    /// Counts the process's faults from 1.
    pub id: u64,
    /// What went wrong.
    pub kind: FaultKind,
    /// ROCr's number for the cause: a mask of `hsa_amd_memory_fault_reason_t`, a queue's
    /// `hsa_status_t`, or a mask of `hsa_amd_hw_exception_reset_cause_t`.
    pub reason: u32,
    /// For a memory fault, the start of the page that was touched. The driver tells no more.
    pub address: Address,
    /// The GPU.
    pub agent_id: u32,
    /// For a queue's error, that queue.
    pub queue_id: u32,
    /// How many kernels were found in flight. The first twelve are kept.
    pub kernel_count: u64,
    kernels: [KernelInFlight; MAX_KERNELS],
}

named_numbers! {
    /// What kind of fault a GPU had.
    FaultKind {
        /// It touched memory that it may not.
        1 MEMORY "memory fault";
        /// A kernel trapped, or a packet was not valid, and that queue has stopped.
        2 QUEUE "queue error";
        /// It hung or had an uncorrectable error, and was reset.
        3 HARDWARE "hardware exception";
    }
}

/// A launch that had not finished when its GPU faulted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct KernelInFlight {
    /// Its [`Dispatch::id`](crate::Dispatch::id).
    pub dispatch_id: u64,
    /// For [`Process::kernel`].
    pub kernel_id: u64,
    /// That of the call that launched it.
    pub correlation_id: u64,
    /// For [`Process::queue`].
    pub queue_id: u32,
    /// The number of its [stack](Self::stack), or 0.
    pub stack_id: u32,
}

impl KernelInFlight {
    /// Where it was launched, if that was kept.
    pub fn stack(&self) -> Option<StackId> {
        StackId::new(self.stack_id)
    }
}

impl Fault {
    /// The size of the page that [`address`](Self::address) begins.
    pub const PAGE_BYTES: u64 = 4096;

    /// The kernels in flight on the GPU, or on the queue that had the error. First comes each
    /// queue's oldest launch, which is usually the one that faulted. Then comes the latest launch of
    /// each kernel behind those.
    pub fn kernels(&self) -> &[KernelInFlight] {
        &self.kernels[..self.kernel_count.min(MAX_KERNELS as u64) as usize]
    }

    /// Counts a kernel as in flight, and keeps it if there is room.
    #[doc(hidden)]
    pub fn add_kernel(&mut self, kernel: KernelInFlight) {
        if let Some(place) = self.kernels.get_mut(self.kernel_count as usize) {
            *place = kernel;
        }
        self.kernel_count += 1;
    }
}

impl Process {
    /// Every fault that its GPUs have had.
    pub fn faults(&self) -> Vec<Definition<Fault>> {
        self.all(SystemOp::Fault)
    }
}
