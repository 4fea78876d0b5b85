//! The three committed forms of each runtime's functions agree: the pinned list, the -sys crate's
//! macros, and plugin-api's list. Unlike `cargo xtask codegen --check`, this needs no headers.
//!
//! The tracer copies arguments by the -sys types, and a plugin reads them by plugin-api's. One
//! size that differs would shift every later argument, so sizes are compared as rustc sees them.

use rocscope_plugin::{Address, Bytes, Dim3, Domain, Extent, Handle, Operation, Table};

#[derive(Debug, PartialEq)]
struct Function {
    id: u16,
    table: Table,
    name: &'static str,
    arguments: Vec<(&'static str, Passed)>,
    result: Passed,
}

#[derive(Debug, PartialEq)]
enum Passed {
    Text,
    Status,
    Bytes(usize),
}

impl Passed {
    /// `kind` is a -sys list's word for the type, or plugin-api's name for it.
    fn new<T>(kind: &str) -> Self {
        match kind {
            "text" | "Text" => Self::Text,
            "status" | "Status" => Self::Status,
            _ => Self::Bytes(size_of::<T>()),
        }
    }

    /// Only a result can be a status to the tracer: an argument is just its bytes.
    fn argument<T>(kind: &str) -> Self {
        Self::new::<T>(if kind == "Status" { "value" } else { kind })
    }
}

/// Defines `list`, which gives a -sys macro's functions, each after its slot.
macro_rules! sys_list {
    ($(
        $id:literal $slot:literal $name:ident ($($kind:ident $argument:ident: $type:ty),*)
            -> $result_kind:ident $result:ty;
    )*) => {
        fn list(table: Table) -> Vec<(usize, Function)> {
            vec![$(($slot, Function {
                id: $id,
                table,
                name: stringify!($name),
                arguments: vec![$(
                    (stringify!($argument), Passed::argument::<$type>(stringify!($kind)))
                ),*],
                result: Passed::new::<$result>(stringify!($result_kind)),
            })),*]
        }
    };
}

/// The functions of these tables, by id.
macro_rules! sys_functions {
    ($sys:ident: $($list:ident $table:ident),*) => {{
        let mut all = Vec::new();
        $({
            $sys::$list!(sys_list);
            all.extend(list(Table::$table));
        })*
        all.sort_by_key(|(_, function)| function.id);
        all
    }};
}

/// Takes the place of plugin-api's macro of this name, and defines `list`.
macro_rules! functions {
    ($domain:ident; $(#[$doc:meta])* enum $enum:ident { $(
        $id:literal $variant:ident $name:literal $table:ident
        ($($argument:ident: $type:ty = $c_type:literal),*) -> $result:ty = $c_result:literal;
    )* }) => {
        pub(super) fn list() -> Vec<Function> {
            vec![$(Function {
                id: $id,
                table: Table::$table,
                name: $name,
                arguments: vec![$(
                    (stringify!($argument), Passed::argument::<$type>(stringify!($type)))
                ),*],
                result: Passed::new::<$result>(stringify!($result)),
            }),*]
        }
    };
}

/// Takes the place of plugin-api's macro of this name, and defines `CONSTANTS`.
macro_rules! c_enums {
    ($($type:ident $c_type:literal { $($constant:ident $name:literal = $value:literal,)* })*) => {
        pub(super) const CONSTANTS: &[(&str, &str)] = &[$($((stringify!($type), $name),)*)*];
    };
}

mod hsa {
    use rocscope_plugin::{Text, hsa::*};

    use super::*;

    include!("../../../plugin-api/src/generated/hsa.rs");
}

mod hip {
    use rocscope_plugin::{Text, hip::*};

    use super::*;

    include!("../../../plugin-api/src/generated/hip.rs");
}

fn assert_agree(domain: Domain, pinned: &str, sys: &[(usize, Function)], plugin: &[Function]) {
    let pinned: Vec<_> = pinned.lines().filter(|line| !line.starts_with('#')).collect();
    assert_eq!([sys.len(), plugin.len(), domain.operations().count()], [pinned.len(); 3]);

    for (id, (slot, function)) in (0..).zip(sys) {
        let Function { table, name, .. } = function;
        let table_in_list = format!("{table:?}")["Hsa".len()..].to_lowercase();
        assert_eq!(pinned[usize::from(id)], format!("{id} {table_in_list} {slot} {name}"));
        assert_eq!(function.id, id);
        assert_eq!(function, &plugin[usize::from(id)]);

        let operation = Operation::new(domain, id);
        assert_eq!((operation.name(), operation.table()), (*name, Some(*table)));
    }
}

#[test]
fn the_hsa_lists_agree() {
    let sys = sys_functions!(rocscope_hsa_sys:
        core_functions HsaCore,
        amd_functions HsaAmd,
        image_functions HsaImage,
        finalizer_functions HsaFinalizer
    );
    assert_agree(Domain::Hsa, include_str!("../operations/hsa.txt"), &sys, &hsa::list());
}

#[test]
fn the_hip_lists_agree() {
    let sys = sys_functions!(rocscope_hip_sys:
        runtime_functions HipRuntime,
        compiler_functions HipCompiler
    );
    assert_agree(Domain::Hip, include_str!("../operations/hip.txt"), &sys, &hip::list());
}

#[test]
fn enums_have_the_values_that_extensions_add() {
    for constant in [
        ("Status", "HSA_STATUS_ERROR_INVALID_MEMORY_POOL"),
        ("Status", "HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED"),
        ("AgentInfo", "HSA_AMD_AGENT_INFO_CHIP_ID"),
        ("AgentInfo", "HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS"),
        ("RegionInfo", "HSA_AMD_REGION_INFO_BASE"),
    ] {
        assert!(hsa::CONSTANTS.contains(&constant), "{constant:?}");
    }
    assert!(hip::CONSTANTS.contains(&("Limit", "hipExtLimitScratchMin")));
}
