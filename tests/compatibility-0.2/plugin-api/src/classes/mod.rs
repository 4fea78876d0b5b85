//! Classes of calls: what a function does, whichever of its many spellings a program uses.
//!
//! HIP has some 60 functions that copy. A plugin subscribes to [`CallClass::Copy`], and reads the
//! same fields from each, as an [`Action`]. The generator gives every function its class, and each
//! of its parameters a role. `decode` then reads the arguments by their roles.

mod decode;
pub(crate) mod facts;
mod structs;
#[cfg(test)]
mod tests;

pub(crate) use decode::decode;

use crate::{Address, Dim3, Direction, Domain, Operation, OperationSet};

/// What a function does. It converts to an [`OperationSet`], so a context can subscribe to it.
///
/// ```
/// use rocscope_plugin::{CallClass, HipOp, OperationSet};
///
/// assert_eq!(HipOp::MemcpyDtoHAsync.operation().class(), Some(CallClass::Copy));
/// assert!(OperationSet::from(CallClass::Allocate).contains(HipOp::MallocPitch));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CallClass {
    /// It makes, maps, registers or imports memory.
    Allocate,
    /// It undoes one of those.
    Free,
    /// It copies memory.
    Copy,
    /// It sets memory to a value.
    Fill,
    /// It launches a kernel or a graph.
    Launch,
    /// It waits for the GPU.
    Synchronize,
}

impl CallClass {
    /// Every class.
    pub const ALL: &[Self] =
        &[Self::Allocate, Self::Free, Self::Copy, Self::Fill, Self::Launch, Self::Synchronize];

    /// The class's functions in one domain. The class itself stands for HIP's and HSA's together.
    pub fn in_domain(self, domain: Domain) -> OperationSet {
        domain.operations().filter(|function| function.class() == Some(self)).collect()
    }
}

impl From<CallClass> for OperationSet {
    fn from(class: CallClass) -> Self {
        class.in_domain(Domain::Hip).with(class.in_domain(Domain::Hsa))
    }
}

impl Operation {
    /// What the function does, if it is in a class.
    pub fn class(self) -> Option<CallClass> {
        facts::of(self)?.class
    }

    /// Whether the function is in a class, and only queues its work.
    pub fn is_asynchronous(self) -> bool {
        facts::of(self).is_some_and(|facts| facts.traits.contains(facts::Traits::ASYNCHRONOUS))
    }
}

/// What one call does, in the fields that all functions of its class share. A field is `None`
/// where the function does not say. A `stream` is the program's `hipStream_t`.
///
/// Where a function takes its sizes in a struct, as `hipMemcpy3D` does, only a callback has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// [`CallClass::Allocate`].
    #[non_exhaustive]
    Allocate {
        /// Where the memory is, or its handle. A new address is known once the call has succeeded.
        address: Option<Address>,
        /// Its size, with the padding of pitched rows.
        bytes: Option<u64>,
        /// What kind of memory it is.
        memory: MemoryKind,
        /// The stream in whose order it happens.
        stream: Option<Address>,
    },
    /// [`CallClass::Free`].
    #[non_exhaustive]
    Free {
        /// Where the memory is, or its handle.
        address: Address,
        /// Its size, which only the functions for virtual memory take.
        bytes: Option<u64>,
        /// The kind of memory that the function is meant for.
        memory: MemoryKind,
        /// The stream in whose order it happens.
        stream: Option<Address>,
    },
    /// [`CallClass::Copy`].
    #[non_exhaustive]
    Copy {
        /// The memory that it writes, unless that is an array or a symbol.
        destination: Option<Region>,
        /// The memory that it reads, unless that is an array or a symbol.
        source: Option<Region>,
        /// How much it copies.
        bytes: Option<u64>,
        /// The direction that the program states.
        direction: Option<Direction>,
        /// The stream.
        stream: Option<Address>,
    },
    /// [`CallClass::Fill`].
    #[non_exhaustive]
    Fill {
        /// The memory that it writes.
        destination: Region,
        /// How much it writes.
        bytes: u64,
        /// The stream.
        stream: Option<Address>,
    },
    /// [`CallClass::Launch`].
    #[non_exhaustive]
    Launch {
        /// The kernel's stub on the host, or its `hipFunction_t`.
        function: Option<Address>,
        /// The `hipGraphExec_t`, if it launches a graph.
        graph: Option<Address>,
        /// The grid in work-items, not in HIP's blocks.
        grid_work_items: Option<Dim3>,
        /// The workgroup, which HIP calls a block.
        workgroup_work_items: Option<Dim3>,
        /// Dynamic LDS for each workgroup.
        shared_bytes: Option<u64>,
        /// The stream.
        stream: Option<Address>,
    },
    /// [`CallClass::Synchronize`]. With neither field it waits for a whole device, or for several
    /// signals.
    #[non_exhaustive]
    Synchronize {
        /// The stream that it waits for.
        stream: Option<Address>,
        /// The `hipEvent_t` or the `hsa_signal_t` that it waits for.
        event: Option<Address>,
    },
}

/// The addresses that a copy or a fill reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Region {
    /// Its first byte.
    pub address: Address,
    /// From there to the end of its last byte, with the gaps between pitched rows.
    pub span_bytes: u64,
}

/// What an allocation or a free is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryKind {
    /// A GPU's memory.
    Device,
    /// Pinned memory of the host's.
    Host,
    /// Memory that moves between the two.
    Managed,
    /// Memory from one of HSA's pools or regions, which may be a GPU's or the host's.
    Pool,
    /// Memory that the program has already, and now pins.
    Registered,
    /// Memory of another process or library.
    Imported,
    /// A HIP array, which has a handle and no address.
    Array,
    /// Memory for mapping into virtual addresses, which has a handle and no address.
    Physical,
    /// Virtual addresses with no memory behind them.
    Reserved,
    /// Physical memory at reserved addresses.
    Mapped,
}
