//! The generator's table of what each function does, and of the parameters that it writes to.

use super::CallClass;
use crate::outputs::Output;
use crate::{Domain, Operation};

pub(crate) struct Facts {
    pub(super) class: Option<CallClass>,
    /// One for each parameter.
    pub(super) roles: &'static [Role],
    pub(super) traits: Traits,
    pub(crate) outputs: &'static [Output],
}

/// What a parameter means to its function's class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Other,
    Stream,
    /// The memory that is freed, mapped or registered.
    Address,
    /// Where the call writes the address or the handle that it has made.
    NewAddress,
    NewPitch,
    /// The size of a row, or of the whole if there are no rows.
    Width,
    Height,
    Extent,
    Destination,
    DestinationPitch,
    /// A `hipPitchedPtr`.
    PitchedDestination,
    Source,
    SourcePitch,
    /// A `hipMemcpyKind`.
    Kind,
    /// A pointer to a `hipMemcpy3DParms`.
    Parameters3D,
    /// A pointer to a `hipMemcpy3DPeerParms`.
    PeerParameters3D,
    /// A pointer to a `hip_Memcpy2D`.
    Driver2D,
    /// A pointer to a `HIP_MEMCPY3D`.
    Driver3D,
    Function,
    Graph,
    /// The grid in workgroups. It and the next two are one `dim3`, or three numbers.
    Blocks,
    WorkItems,
    Workgroup,
    SharedBytes,
    /// A pointer to a `hipLaunchConfig_t` or a `HIP_LAUNCH_CONFIG`.
    Configuration,
    Event,
}

bitflags::bitflags! {
    /// What a function's name says and its parameters do not.
    #[derive(Clone, Copy)]
    pub(super) struct Traits: u16 {
        const ASYNCHRONOUS = 1;
        const HOST = 1 << 1;
        const MANAGED = 1 << 2;
        const POOL = 1 << 3;
        const REGISTERED = 1 << 4;
        const IMPORTED = 1 << 5;
        const ARRAY = 1 << 6;
        const PHYSICAL = 1 << 7;
        const RESERVED = 1 << 8;
        const MAPPED = 1 << 9;
        const TO_DEVICE = 1 << 10;
        const TO_HOST = 1 << 11;
        const BETWEEN_DEVICES = 1 << 12;
        /// A fill counts elements of this many bytes.
        const UNIT_OF_2 = 1 << 13;
        const UNIT_OF_4 = 1 << 14;
    }
}

/// Declares `FACTS`, with an entry for each function, in the order of their ids.
///
/// ```text
/// function_facts! { HipOp;
///     ApiName;
///     GetDevice -> (0: i32);
///     MallocAsync = Allocate(NewAddress Width Stream) [ASYNCHRONOUS] -> (0: Address);
/// }
/// ```
macro_rules! function_facts {
    ($enum:ident; $(
        $variant:ident $(= $class:ident ($($role:ident)*) [$($trait:ident)*])?
            $(-> ($($index:literal: $type:ty),*))?;
    )*) => {
        pub(super) static FACTS: &[Facts] = &[$(Facts {
            class: function_facts!(@class $($class)?),
            roles: &[$($(Role::$role),*)?],
            traits: Traits::empty() $($(.union(Traits::$trait))*)?,
            outputs: &[$($(Output::of::<$type>($index)),*)?],
        }),*];

        #[cfg(test)]
        pub(super) static ORDER: &[crate::$enum] = &[$(crate::$enum::$variant),*];
    };
    (@class) => { None };
    (@class $class:ident) => { Some(CallClass::$class) };
}

// These modules declare enums only so that an output prints by name.
#[allow(dead_code, unreachable_pub)]
mod hip {
    use super::{CallClass, Facts, Output, Role, Traits};
    use crate::value::*;

    include!("../generated/hip_classes.rs");
}

#[allow(dead_code, unreachable_pub)]
mod hsa {
    use super::{CallClass, Facts, Output, Role, Traits};
    use crate::value::*;

    include!("../generated/hsa_classes.rs");
}

#[allow(dead_code, unreachable_pub)]
mod rccl {
    use super::{Facts, Output, Traits};
    use crate::value::*;

    include!("../generated/rccl_classes.rs");
}

pub(crate) fn of(function: Operation) -> Option<&'static Facts> {
    let table = match function.domain() {
        Domain::Hip => hip::FACTS,
        Domain::Hsa => hsa::FACTS,
        Domain::Rccl => rccl::FACTS,
        _ => return None,
    };
    table.get(usize::from(function.id()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{HipOp, HsaOp};

    #[test]
    fn every_function_has_an_entry_and_every_parameter_of_a_class_a_role() {
        assert_eq!((hip::ORDER, hsa::ORDER), (HipOp::ALL, HsaOp::ALL));
        for function in Domain::Hip.operations().chain(Domain::Hsa.operations()) {
            let facts = of(function).unwrap();
            let parameters = function.signature().unwrap().parameters.len();
            assert_eq!(facts.roles.len(), facts.class.map_or(0, |_| parameters), "{function}");
        }
    }
}
