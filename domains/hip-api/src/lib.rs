//! The domain of HIP calls.
//!
//! From ROCm 6.1 on, every export of HIP jumps through a slot of one of two dispatch tables. We put a
//! generated *wrapper* in each slot, which records the call and notes its stream. A few slots also
//! get a hand-written *hook*, which follows streams and graphs whether or not calls are recorded.
//!
//! A process may hold several *copies* of HIP, such as the system's and one in a Python wheel. Each
//! copy has its own tables, and its own instance of every wrapper and hook.

mod configurations;
mod extra_copies;
mod graphs;
mod last_error;
mod launches;
mod locate;
mod node_stacks;
mod queries;
mod read_back;
mod scope;
mod stream_hooks;
mod streams;
mod stubs;
mod table;
mod topology;
pub mod watch;
mod workers;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use rocscope_core::hooks::slots_after_size;
use rocscope_core::os::dl::{LoadedLibrary, MAX_COPIES};
use rocscope_core::{Domain, Nesting, RuntimeTable, Tracer};
use rocscope_plugin::{HipOp, OperationSet, Reason};

use crate::queries::Queries;
use crate::table::Table;

pub use locate::{LIBRARY, locate};

/// The name of the table of `hip*` functions.
pub const RUNTIME_TABLE: &str = "hip";
/// The name of the table of `__hip*` functions.
pub const COMPILER_TABLE: &str = "hip_compiler";

const DOMAIN: rocscope_plugin::Domain = rocscope_plugin::Domain::Hip;
/// HIP calls a few of its own exports. Work belongs to the outermost call, which is the program's.
const NESTING: Nesting = Nesting::Outermost;

/// Frameworks call these around every launch. Once HIP has started they cause no GPU work and no
/// allocation, so we need not follow them when only those are traced.
const CALLS_WITHOUT_WORK: [HipOp; 8] = [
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

/// How many tables of each kind have been attached. The count is the next copy's index.
static RUNTIME_TABLES: AtomicUsize = AtomicUsize::new(0);
static COMPILER_TABLES: AtomicUsize = AtomicUsize::new(0);

/// Counts that are waiting for the ledger. HIP's tables may arrive before the process has a tracer.
static UNKNOWN_FUNCTIONS: AtomicUsize = AtomicUsize::new(0);
static MISMATCHED_FUNCTIONS: AtomicUsize = AtomicUsize::new(0);

/// The domain of HIP calls.
pub struct HipApi;

impl Domain for HipApi {
    fn id(&self) -> rocscope_plugin::Domain {
        DOMAIN
    }

    fn sets_scope(&self) -> OperationSet {
        let all = OperationSet::from(rocscope_plugin::Table::HipRuntime);
        let without_work = CALLS_WITHOUT_WORK.map(HipOp::operation);
        all.iter().filter(|operation| !without_work.contains(operation)).collect()
    }

    fn note_injected_failure(&self, status: u32) {
        last_error::set(status);
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        if [RUNTIME_TABLE, COMPILER_TABLE].contains(&table.name) {
            // SAFETY: `attach` requires a live table of this name. HIP's tables are writable, and
            // begin with their size in bytes.
            let slots = unsafe { slots_after_size(table) };
            if table.name == RUNTIME_TABLE {
                attach_runtime_table(table.address.addr().get(), slots);
            } else {
                attach_compiler_table(slots);
            }
        }
        if let Some(tracer) = Tracer::started() {
            let take = |count: &AtomicUsize| count.swap(0, Relaxed) as u64;
            tracer.note(DOMAIN, Reason::UNKNOWN_FUNCTION, take(&UNKNOWN_FUNCTIONS));
            tracer.note(DOMAIN, Reason::DOUBTFUL_FUNCTION, take(&MISMATCHED_FUNCTIONS));
        }
    }
}

fn attach_runtime_table(address: usize, slots: &'static [AtomicPtr<()>]) {
    const INSTALL: [fn(&Table<'static>); MAX_COPIES] =
        [install::<0>, install::<1>, install::<2>, install::<3>];

    let Some(install) = INSTALL.get(RUNTIME_TABLES.fetch_add(1, Relaxed)) else {
        if let Some(tracer) = Tracer::get() {
            tracer.note(DOMAIN, Reason::UNTRACED_COPY_OF_RUNTIME, 1);
        }
        return;
    };
    let mismatched = match LoadedLibrary::containing(address) {
        Some(hip) => stubs::mismatched_slots(&hip, runtime_table::WRAPPERS.functions),
        None => Vec::new(),
    };
    MISMATCHED_FUNCTIONS.fetch_add(mismatched.len(), Relaxed);
    UNKNOWN_FUNCTIONS.fetch_add(runtime_table::WRAPPERS.unknown(slots), Relaxed);
    install(&Table { slots, mismatched });
}

/// A function that is installed later runs around those installed earlier. So the first groups of
/// hooks run inside the wrappers, where the call has its id and its stream.
fn install<const COPY: usize>(table: &Table<'static>) {
    Queries::save(COPY, table);
    workers::install::<COPY>(table);
    launches::install::<COPY>(table);
    graphs::install_span::<COPY>(table);
    if COPY == 0 {
        runtime_table::WRAPPERS.install(table.slots, &table.mismatched);
        watch::install_late(runtime_table::WRAPPERS.inner_slots());
    } else {
        watch::install::<COPY>(table);
        extra_copies::install(extra_copies::runtime_table::FUNCTIONS, COPY, table);
    }
    stream_hooks::install::<COPY>(table);
    graphs::install::<COPY>(table);
    node_stacks::install::<COPY>(table);
    read_back::install::<COPY>(table);
}

fn attach_compiler_table(slots: &[AtomicPtr<()>]) {
    match COMPILER_TABLES.fetch_add(1, Relaxed) {
        0 => compiler_table::WRAPPERS.install(slots, &[]),
        copy @ 1..MAX_COPIES => {
            let table = Table { slots, mismatched: Vec::new() };
            extra_copies::install(extra_copies::compiler_table::FUNCTIONS, copy, &table);
        }
        // The ledger counts an untraced copy when its runtime table arrives.
        _ => return,
    }
    UNKNOWN_FUNCTIONS.fetch_add(compiler_table::WRAPPERS.unknown(slots), Relaxed);
}
