//! Domains and their operations: what there is to subscribe to.

use std::fmt::{self, Debug, Display, Formatter};
use std::str::FromStr;

use crate::arguments::Signature;
use crate::{hip, hsa, roctx};

pub(crate) mod system {
    operations! { System;
        /// The things that other events refer to.
        enum SystemOp {
            /// The process itself: [`ProcessInfo`](crate::ProcessInfo).
            0 Process "process";
            /// A CPU or GPU: [`AgentInfo`](crate::AgentInfo).
            1 Agent "agent";
            /// A queue was made: [`QueueInfo`](crate::QueueInfo).
            2 QueueCreate "queue-create";
            /// A queue was destroyed: [`QueueInfo`](crate::QueueInfo).
            3 QueueDestroy "queue-destroy";
            /// A HIP stream was made, or first used: [`StreamInfo`](crate::StreamInfo).
            4 Stream "stream";
            /// The program gave something a name through ROCTx: [`NameInfo`](crate::NameInfo).
            5 Name "name";
            /// The stored trace stopped taking the whole process's events. What happened until the
            /// next `Resume` is not known. Only a replay has these two.
            6 Pause "pause";
            /// It began to take them again.
            7 Resume "resume";
        }
    }
}

pub(crate) mod code_object {
    operations! { CodeObject;
        /// GPU code coming and going.
        enum CodeObjectOp {
            /// A code object was loaded: [`CodeObjectInfo`](crate::CodeObjectInfo).
            0 Load "code-object-load";
            /// It is about to be unloaded: [`CodeObjectInfo`](crate::CodeObjectInfo).
            1 Unload "code-object-unload";
            /// One of its kernels can now be launched: [`KernelInfo`](crate::KernelInfo).
            2 KernelRegister "kernel-register";
            /// The kernel is about to be unloaded: [`KernelInfo`](crate::KernelInfo).
            3 KernelUnregister "kernel-unregister";
        }
    }
}

pub(crate) mod kernel_dispatch {
    operations! { KernelDispatch;
        /// The life of a kernel launch. Both carry a [`Dispatch`](crate::Dispatch).
        enum KernelDispatchOp {
            /// The packet was handed to the GPU. It has a callback but no record.
            0 Enqueue "kernel-enqueue";
            /// The kernel has finished. The record's times are the GPU's.
            1 Complete "kernel-complete";
        }
    }
}

pub(crate) mod correlation {
    operations! { Correlation;
        /// The end of a correlation id.
        enum CorrelationOp {
            /// No later record or callback bears this record's correlation id. It has a record but no
            /// callback, and is not kept in a trace.
            0 Retire "correlation-retire";
        }
    }
}

pub(crate) mod plugin {
    operations! { Plugin;
        /// Events that plugins add to the trace. They have records, whose text is their name, but no callbacks.
        enum PluginOp {
            /// From [`Host::instant`](crate::Host::instant).
            0 Instant "plugin-instant";
            /// From [`Host::range`](crate::Host::range).
            1 Range "plugin-range";
            /// From [`Host::counter`](crate::Host::counter): [`Counter`](crate::Counter).
            2 Counter "plugin-counter";
        }
    }
}

pub(crate) mod memory {
    operations! { Memory;
        /// Copies, allocations and scratch memory.
        enum MemoryOp {
            /// An asynchronous copy has finished: [`MemoryCopy`](crate::MemoryCopy).
            0 Copy "memory-copy";
            /// Memory was allocated from HSA, as HIP does too: [`Allocation`](crate::Allocation).
            1 Allocate "memory-allocate";
            /// It was freed: [`Allocation`](crate::Allocation).
            2 Free "memory-free";
            /// Memory was made for mapping into virtual addresses: [`Allocation`](crate::Allocation).
            3 VirtualAllocate "memory-virtual-allocate";
            /// It was released: [`Allocation`](crate::Allocation).
            4 VirtualFree "memory-virtual-free";
            /// A queue stood still while it was given scratch memory: [`Scratch`](crate::Scratch).
            5 ScratchAllocate "scratch-allocate";
            /// It gave back scratch memory that was for one dispatch: [`Scratch`](crate::Scratch).
            6 ScratchFree "scratch-free";
            /// The runtime took its scratch memory back: [`Scratch`](crate::Scratch).
            7 ScratchReclaim "scratch-reclaim";
        }
    }
}

/// One source of events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
#[non_exhaustive]
pub enum Domain {
    /// The process, its agents, queues, streams and names: [`SystemOp`](crate::SystemOp).
    System = 0,
    /// HSA calls: [`HsaOp`](crate::HsaOp).
    Hsa = 1,
    /// HIP calls: [`HipOp`](crate::HipOp).
    Hip = 2,
    /// GPU code: [`CodeObjectOp`](crate::CodeObjectOp).
    CodeObject = 3,
    /// Kernel launches: [`KernelDispatchOp`](crate::KernelDispatchOp).
    KernelDispatch = 4,
    /// ROCTx: [`MarkerCoreOp`](crate::MarkerCoreOp), [`MarkerControlOp`](crate::MarkerControlOp)
    /// and [`MarkerNameOp`](crate::MarkerNameOp).
    Marker = 5,
    /// Correlation ids: [`CorrelationOp`](crate::CorrelationOp).
    Correlation = 6,
    /// Plugins' own events: [`PluginOp`](crate::PluginOp).
    Plugin = 7,
    /// Copies and allocations: [`MemoryOp`](crate::MemoryOp).
    Memory = 8,
    /// A domain that is newer than this library.
    Unknown = 15,
}

impl Domain {
    /// Every domain, in the order of their ids.
    pub const ALL: &[Self] = &[
        Self::System,
        Self::Hsa,
        Self::Hip,
        Self::CodeObject,
        Self::KernelDispatch,
        Self::Marker,
        Self::Correlation,
        Self::Plugin,
        Self::Memory,
    ];

    /// The domain's number, the same in every release.
    pub const fn id(self) -> u8 {
        self as u8
    }

    /// The domain with this number, or [`Domain::Unknown`].
    #[inline]
    pub fn from_id(id: u8) -> Self {
        Self::ALL.get(usize::from(id)).copied().unwrap_or(Self::Unknown)
    }

    /// The domain's name, such as `hip-api`.
    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::Hsa => "hsa-api",
            Self::Hip => "hip-api",
            Self::CodeObject => "code-object",
            Self::KernelDispatch => "kernel-dispatch",
            Self::Marker => "marker",
            Self::Correlation => "correlation",
            Self::Plugin => "plugin",
            Self::Memory => "memory",
            Self::Unknown => "unknown",
        }
    }

    /// The domain with this name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|domain| domain.name() == name)
    }

    /// The domain's operations, in the order of their ids.
    pub fn operations(self) -> impl Iterator<Item = Operation> {
        (0..self.names().len() as u16).map(move |id| Operation::new(self, id))
    }

    fn names(self) -> &'static [&'static str] {
        match self {
            Self::System => system::NAMES,
            Self::Hsa => hsa::NAMES,
            Self::Hip => hip::NAMES,
            Self::CodeObject => code_object::NAMES,
            Self::KernelDispatch => kernel_dispatch::NAMES,
            Self::Marker => roctx::NAMES,
            Self::Correlation => correlation::NAMES,
            Self::Plugin => plugin::NAMES,
            Self::Memory => memory::NAMES,
            Self::Unknown => &[],
        }
    }
}

impl FromStr for Domain {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let names =
            || Self::ALL.iter().map(|domain| domain.name()).collect::<Vec<&str>>().join(", ");
        Self::from_name(name)
            .ok_or_else(|| format!("no domain has that name; they are {}", names()))
    }
}

impl Display for Domain {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// One of the runtimes' tables of functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Table {
    /// `hsa_*`, as the HSA specification has them.
    HsaCore,
    /// `hsa_amd_*`.
    HsaAmd,
    /// `hsa_ext_image_*` and `hsa_ext_sampler_*`.
    HsaImage,
    /// `hsa_ext_program_*`.
    HsaFinalizer,
    /// `hip*`.
    HipRuntime,
    /// `__hip*`, which the compiler calls.
    HipCompiler,
    /// ROCTx's marks and ranges.
    RoctxCore,
    /// ROCTx's pause and resume.
    RoctxControl,
    /// ROCTx's names.
    RoctxName,
}

/// An operation of any domain. It compares equal to, and converts to and from, the domains' enums.
///
/// ```
/// use rocscope_plugin::{HipOp, Operation};
///
/// let operation = Operation::from_name("hipMemcpy").unwrap();
/// assert_eq!(operation, HipOp::Memcpy);
/// assert_eq!(HipOp::try_from(operation), Ok(HipOp::Memcpy));
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operation(u32);

impl Operation {
    /// The operation with this number in this domain.
    pub const fn new(domain: Domain, id: u16) -> Self {
        Self((domain as u32) << 16 | id as u32)
    }

    /// The operation with this name, in any domain.
    pub fn from_name(name: &str) -> Option<Self> {
        let mut all = Domain::ALL.iter().flat_map(|domain| domain.operations());
        all.find(|operation| operation.name() == name)
    }

    /// The operation's domain.
    #[inline]
    pub fn domain(self) -> Domain {
        Domain::from_id(self.domain_id())
    }

    /// The operation's number in its domain, the same in every release.
    pub const fn id(self) -> u16 {
        self.0 as u16
    }

    /// The operation's name. The host supplies those that are newer than this library.
    pub fn name(self) -> &'static str {
        self.known_name().or_else(|| crate::host::name_from_host(self)).unwrap_or("unknown")
    }

    /// The table that holds the function, if the operation is one.
    pub fn table(self) -> Option<Table> {
        let tables = match self.domain() {
            Domain::Hsa => hsa::TABLES,
            Domain::Hip => hip::TABLES,
            Domain::Marker => roctx::TABLES,
            _ => return None,
        };
        tables.get(usize::from(self.id())).copied()
    }

    #[doc(hidden)]
    pub fn known_name(self) -> Option<&'static str> {
        self.domain().names().get(usize::from(self.id())).copied()
    }

    /// The form in which it crosses the boundary: the domain's id, above the operation's 16 bits.
    #[doc(hidden)]
    pub const fn code(self) -> u32 {
        self.0
    }

    #[doc(hidden)]
    pub const fn from_code(code: u32) -> Self {
        Self(code & 0xff_ffff)
    }

    #[doc(hidden)]
    pub const fn domain_id(self) -> u8 {
        (self.0 >> 16) as u8
    }

    pub(crate) fn signature(self) -> Option<&'static Signature> {
        let signatures = match self.domain() {
            Domain::Hsa => hsa::SIGNATURES,
            Domain::Hip => hip::SIGNATURES,
            Domain::Marker => roctx::SIGNATURES,
            _ => return None,
        };
        signatures.get(usize::from(self.id()))
    }
}

impl FromStr for Operation {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::from_name(name).ok_or_else(|| {
            "no operation has that name; write it as in C, such as hipMemcpy".to_owned()
        })
    }
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl Debug for Operation {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{HipOp, HsaOp, MarkerControlOp, MarkerCoreOp, MarkerNameOp};

    #[test]
    fn every_name_leads_back_to_its_operation() {
        for &domain in Domain::ALL {
            assert_eq!(Domain::from_id(domain.id()), domain);
            assert_eq!(Domain::from_name(domain.name()), Some(domain));
            for operation in domain.operations() {
                assert_eq!(Operation::from_name(operation.name()), Some(operation));
            }
        }
    }

    #[test]
    fn enums_map_between_names_and_ids() {
        for &operation in HipOp::ALL {
            assert_eq!(HipOp::from_id(operation.id()), Some(operation));
            assert_eq!(HipOp::from_name(operation.name()), Some(operation));
        }
        for &operation in HsaOp::ALL {
            assert_eq!(HsaOp::from_id(operation.id()), Some(operation));
        }
        assert_eq!(HipOp::from_id(HipOp::ALL.len() as u16), None);
        assert!(HipOp::try_from(HsaOp::Init.operation()).is_err());
    }

    #[test]
    fn the_marker_enums_share_one_run_of_ids() {
        let sizes = [MarkerCoreOp::ALL.len(), MarkerControlOp::ALL.len(), MarkerNameOp::ALL.len()];
        assert_eq!(sizes, [6, 2, 4]);
        assert_eq!(MarkerControlOp::from_id(7), Some(MarkerControlOp::ProfilerResume));
        assert_eq!(MarkerControlOp::from_id(5), None);
        assert_eq!(MarkerControlOp::from_id(8), None);
    }
}
