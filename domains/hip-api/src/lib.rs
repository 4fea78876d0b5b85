//! The domain of HIP calls: a generated wrapper in every slot of HIP's two tables, through which
//! all its exports jump from 6.1 on.

mod extra_copies;
mod graphs;
mod launches;
mod locate;
mod read_back;
mod scope;
mod stream_hooks;
mod stubs;
mod table;
mod topology;
mod workers;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use rocscope_core::hooks::slots;
use rocscope_core::os::dl::{LoadedLibrary, MAX_COPIES};
use rocscope_core::{Domain, Nesting, RuntimeTable, Tracer};
use rocscope_plugin::{HipOp, OperationSet, Reason};

use crate::table::{Queries, Table};

pub use locate::{LIBRARY, locate};

/// The name of the table of `hip*` functions.
pub const RUNTIME_TABLE: &str = "hip";
/// The name of the table of `__hip*` functions.
pub const COMPILER_TABLE: &str = "hip_compiler";

const DOMAIN: rocscope_plugin::Domain = rocscope_plugin::Domain::Hip;
/// HIP calls a few of its own exports.
const NESTING: Nesting = Nesting::Outermost;
/// A table begins with its size in bytes.
const HEADER_BYTES: usize = 8;

/// Frameworks call these around every launch. Once HIP has started they give rise to no GPU work and
/// no allocation, so they need not be followed when only those are traced.
const QUERIES: [HipOp; 8] = [
    HipOp::GetDevice,
    HipOp::GetDeviceCount,
    HipOp::GetLastError,
    HipOp::PeekAtLastError,
    HipOp::DeviceGetAttribute,
    HipOp::DevicePrimaryCtxGetState,
    HipOp::StreamIsCapturing,
    HipOp::StreamGetCaptureInfo,
];

mod runtime_table {
    use super::scope::{set_default_scope, set_scope};
    use super::{DOMAIN, NESTING};
    rocscope_hip_sys::runtime_functions!(rocscope_core::wrappers);
}

mod compiler_table {
    use super::scope::{set_default_scope, set_scope};
    use super::{DOMAIN, NESTING};
    rocscope_hip_sys::compiler_functions!(rocscope_core::wrappers);
}

/// How many tables of each kind have arrived. A process may have several copies of HIP.
static RUNTIME_TABLES: AtomicUsize = AtomicUsize::new(0);
static COMPILER_TABLES: AtomicUsize = AtomicUsize::new(0);

/// The tables arrive as HIP is loaded, before the process has a ledger to note these in.
static UNKNOWN_FUNCTIONS: AtomicUsize = AtomicUsize::new(0);
static DOUBTFUL_FUNCTIONS: AtomicUsize = AtomicUsize::new(0);

/// The domain.
pub struct HipApi;

impl Domain for HipApi {
    fn id(&self) -> rocscope_plugin::Domain {
        DOMAIN
    }

    fn sets_scope(&self) -> OperationSet {
        let all = OperationSet::from(rocscope_plugin::Table::HipRuntime);
        all.iter().filter(|operation| !QUERIES.iter().any(|query| *operation == *query)).collect()
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        // SAFETY: the caller vouches for the table, which gives its own size.
        let all = || unsafe {
            slots(table.address.as_ptr(), HEADER_BYTES, table.address.cast::<usize>().read())
        };
        match table.name {
            RUNTIME_TABLE => attach_runtime_table(table.address.addr().get(), all()),
            COMPILER_TABLE => attach_compiler_table(all()),
            _ => {}
        }
        if let Some(tracer) = Tracer::started() {
            tracer.note(
                DOMAIN,
                Reason::UNKNOWN_FUNCTION,
                UNKNOWN_FUNCTIONS.swap(0, Relaxed) as u64,
            );
            tracer.note(
                DOMAIN,
                Reason::DOUBTFUL_FUNCTION,
                DOUBTFUL_FUNCTIONS.swap(0, Relaxed) as u64,
            );
        }
    }
}

fn attach_runtime_table(address: usize, slots: &[AtomicPtr<()>]) {
    const INSTALL: [fn(&Table<'_>); MAX_COPIES] =
        [install::<0>, install::<1>, install::<2>, install::<3>];

    let Some(install) = INSTALL.get(RUNTIME_TABLES.fetch_add(1, Relaxed)) else {
        if let Some(tracer) = Tracer::get() {
            tracer.note(DOMAIN, Reason::UNTRACED_COPY_OF_RUNTIME, 1);
        }
        return;
    };
    let misplaced = |hip| stubs::misplaced(&hip, runtime_table::WRAPPERS.functions);
    let doubtful = LoadedLibrary::containing(address).map_or_else(Vec::new, misplaced);
    DOUBTFUL_FUNCTIONS.fetch_add(doubtful.len(), Relaxed);
    UNKNOWN_FUNCTIONS.fetch_add(runtime_table::WRAPPERS.unknown(slots), Relaxed);
    install(&Table { slots, doubtful });
}

/// What is installed later runs around what is installed earlier.
fn install<const COPY: usize>(table: &Table<'_>) {
    Queries::keep(COPY, table);
    if workers::are_in_use() {
        workers::install::<COPY>(table);
    }
    launches::install::<COPY>(table);
    if COPY == 0 {
        runtime_table::WRAPPERS.install(table.slots, &table.doubtful);
    } else {
        extra_copies::install(extra_copies::runtime_table::FUNCTIONS, COPY, table);
    }
    stream_hooks::install::<COPY>(table);
    graphs::install::<COPY>(table);
    read_back::install::<COPY>(table);
}

fn attach_compiler_table(slots: &[AtomicPtr<()>]) {
    match COMPILER_TABLES.fetch_add(1, Relaxed) {
        0 => compiler_table::WRAPPERS.install(slots, &[]),
        copy @ 1..MAX_COPIES => {
            let table = Table { slots, doubtful: Vec::new() };
            extra_copies::install(extra_copies::compiler_table::FUNCTIONS, copy, &table);
        }
        // The ledger has this copy by its other table.
        _ => return,
    }
    UNKNOWN_FUNCTIONS.fetch_add(compiler_table::WRAPPERS.unknown(slots), Relaxed);
}
