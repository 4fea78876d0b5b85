//! Domains and their operations: what there is to subscribe to.

use std::fmt::{self, Debug, Display, Formatter};
use std::str::FromStr;

use crate::arguments::{Reader, Signature, Texts};
use crate::description::Library;
use crate::{Argument, Domain, Table};

impl Domain {
    /// The domain's number, the same in every release.
    pub const fn id(self) -> u8 {
        self as u8
    }

    /// The domain with this name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|domain| domain.name() == name)
    }

    /// The domain's operations, in the order of their ids.
    pub fn operations(self) -> impl Iterator<Item = Operation> {
        (0..self.description().names.len() as u16).map(move |id| Operation::new(self, id))
    }

    /// The library whose functions are the domain's operations.
    #[doc(hidden)]
    #[inline]
    pub fn library(self) -> Option<&'static Library> {
        self.description().library.as_ref()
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
    #[inline]
    pub fn table(self) -> Option<Table> {
        self.domain().library()?.tables.get(usize::from(self.id())).copied()
    }

    /// The name, type and value of each argument that these [words](crate::Call::argument_words)
    /// would be for the function. `strings` has each string that is not null, followed by a NUL.
    pub fn arguments(self, words: &[u64], strings: &[u8]) -> Vec<Argument> {
        Reader { words, texts: Texts::Joined(strings) }.arguments(self)
    }

    #[doc(hidden)]
    pub fn known_name(self) -> Option<&'static str> {
        self.domain().description().names.get(usize::from(self.id())).copied()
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
        self.domain().library()?.signatures.get(usize::from(self.id()))
    }

    /// Whether the operation is a function that returns its library's status.
    pub(crate) fn returns_status(self) -> bool {
        let status_type = self.domain().library().and_then(|library| library.status_type);
        self.signature().is_some_and(|signature| Some(signature.result.c_type) == status_type)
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
    fn domains_are_in_the_order_of_their_ids_and_other_ids_are_unknown() {
        assert!(Domain::ALL.is_sorted());
        assert_eq!([Domain::from_id(15), Domain::from_id(200)], [Domain::Unknown; 2]);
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
