//! The domain of HIP calls: a generated wrapper in every slot of HIP's two tables, through which
//! all its exports jump from 6.1 on.

mod hooks;
mod locate;
mod scope;
mod stubs;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::library::LoadedLibrary;
use rocscope_core::table::slots;
use rocscope_core::{Domain, Nesting, RuntimeTable, Tracer};
use rocscope_plugin::{HipOp, OperationSet, Reason, Record, SystemOp, Table};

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
        let all = OperationSet::from(Table::HipRuntime);
        all.iter().filter(|operation| !QUERIES.iter().any(|query| *operation == *query)).collect()
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        // SAFETY: the caller vouches for the table, which gives its own size.
        let all = || unsafe {
            slots(table.address.as_ptr(), HEADER_BYTES, table.address.cast::<usize>().read())
        };
        let unknown = match table.name {
            RUNTIME_TABLE => {
                let hip = LoadedLibrary::find(LIBRARY);
                let doubtful = hip.map_or_else(Vec::new, |hip| {
                    stubs::misplaced(&hip, runtime_table::WRAPPERS.functions)
                });
                DOUBTFUL_FUNCTIONS.fetch_add(doubtful.len(), Relaxed);
                runtime_table::WRAPPERS.install(all(), &doubtful);
                hooks::install(all(), &doubtful);
                runtime_table::WRAPPERS.unknown(all())
            }
            COMPILER_TABLE => {
                compiler_table::WRAPPERS.install(all(), &[]);
                compiler_table::WRAPPERS.unknown(all())
            }
            _ => 0,
        };
        UNKNOWN_FUNCTIONS.fetch_add(unknown, Relaxed);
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

    fn replay(&self, each: &mut dyn FnMut(Record<'static>)) {
        let mut ids = scope::live_stream_ids();
        ids.sort_unstable();
        ids.into_iter()
            .filter_map(|id| Tracer::started()?.definition(SystemOp::Stream.into(), id))
            .for_each(each);
    }
}
