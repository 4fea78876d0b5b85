//! Domains and their operations: what there is to subscribe to.

use std::fmt::{self, Debug, Display, Formatter};
use std::str::FromStr;

use crate::arguments::Signature;
use crate::events::{code_object, correlation, kernel_dispatch, memory, plugin, system};
use crate::{hip, hsa, roctx};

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
