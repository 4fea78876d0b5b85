//! The domain of HIP calls: a generated wrapper in every slot of HIP's two tables, through which
//! all its exports jump from 6.1 on.

mod locate;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::time::{Duration, Instant};

use rocscope_core::table::{Next, slots};
use rocscope_core::{Domain, Nesting, RuntimeTable, Tracer, guarded};
use rocscope_hip_sys::{HipDispatchTable, hipError_t, hipEvent_t, hipStream_t};
use rocscope_plugin::{OperationSet, Reason, Table};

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

/// How long a synchronize waits for another thread to write down the kernels that it waited for.
const COLLECT_PATIENCE: Duration = Duration::from_millis(100);

mod runtime_table {
    use super::{DOMAIN, NESTING};
    rocscope_hip_sys::runtime_functions!(rocscope_core::wrappers);
}

mod compiler_table {
    use super::{DOMAIN, NESTING};
    rocscope_hip_sys::compiler_functions!(rocscope_core::wrappers);
}

/// The tables arrive as HIP is loaded, before the process has a ledger to note these in.
static UNKNOWN_FUNCTIONS: AtomicUsize = AtomicUsize::new(0);

/// The domain.
pub struct HipApi;

impl Domain for HipApi {
    fn id(&self) -> rocscope_plugin::Domain {
        DOMAIN
    }

    fn sets_scope(&self) -> OperationSet {
        Table::HipRuntime.into()
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        // SAFETY: the caller vouches for the table, which gives its own size.
        let all = || unsafe {
            slots(table.address.as_ptr(), HEADER_BYTES, table.address.cast::<usize>().read())
        };
        let unknown = match table.name {
            RUNTIME_TABLE => {
                let unknown = runtime_table::WRAPPERS.install(all());
                collect_after_synchronizes(all());
                unknown
            }
            COMPILER_TABLE => compiler_table::WRAPPERS.install(all()),
            _ => 0,
        };
        UNKNOWN_FUNCTIONS.fetch_add(unknown, Relaxed);
        if let Some(tracer) = Tracer::started() {
            tracer.note(
                DOMAIN,
                Reason::UNKNOWN_FUNCTION,
                UNKNOWN_FUNCTIONS.swap(0, Relaxed) as u64,
            );
        }
    }
}

/// Once a synchronize has returned, the work that it waited for is in the trace, however the
/// process ends. HIP often finds that work done without an HSA wait, where it would be collected.
fn collect_after_synchronizes(slots: &[AtomicPtr<()>]) {
    macro_rules! wrap {
        ($( $field:ident ($($argument:ident: $type:ty)?); )*) => {$({
            type Function = unsafe extern "C-unwind" fn($($type)?) -> hipError_t;
            const _: fn(HipDispatchTable) -> Option<Function> = |table| table.$field;
            static NEXT: Next = Next::new();

            unsafe extern "C-unwind" fn synchronize($($argument: $type)?) -> hipError_t {
                // SAFETY: the slot held a `Function`, and the argument is the program's own.
                let status = unsafe { NEXT.get::<Function>()($($argument)?) };
                guarded(|| Tracer::started().map(|tracer| tracer.collect(Instant::now() + COLLECT_PATIENCE)));
                status
            }

            if let Some(slot) = slots.get((std::mem::offset_of!(HipDispatchTable, $field) - HEADER_BYTES) / 8) {
                NEXT.wrap(slot, synchronize as *const ());
            }
        })*};
    }

    wrap! {
        hipDeviceSynchronize_fn();
        hipCtxSynchronize_fn();
        hipStreamSynchronize_fn(stream: hipStream_t);
        hipStreamSynchronize_spt_fn(stream: hipStream_t);
        hipEventSynchronize_fn(event: hipEvent_t);
    }
}
