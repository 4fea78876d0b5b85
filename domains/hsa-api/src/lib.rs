//! The domain of HSA calls.
//!
//! ROCr calls each of its functions through a slot of one of four dispatch tables, which it offers to
//! tools as it starts. We put a generated wrapper in every slot. Other domains' hooks on the same
//! slots run inside these wrappers.

use rocscope_core::{Domain, Nesting, RuntimeTable};
use rocscope_hsa_hooks::{Slots, Tables};
use rocscope_plugin::Reason;

const DOMAIN: rocscope_plugin::Domain = rocscope_plugin::Domain::Hsa;
/// HSA calls nest inside HIP calls and inside each other, and all of them are recorded.
const NESTING: Nesting = Nesting::Any;

/// The generated wrappers call these two. An HSA call has no stream and no graph, so they do nothing.
fn set_default_scope(_: Option<rocscope_core::Scope>, _: &str) {}

fn set_scope<T>(_: Option<rocscope_core::Scope>, _: rocscope_plugin::Operation, _: &T) {}

macro_rules! tables {
    ($($table:ident $list:ident,)*) => {$(
        mod $table {
            use super::{DOMAIN, NESTING, set_default_scope, set_scope};
            rocscope_hsa_sys::$list!(rocscope_core::wrappers);
        }
    )*};
}

tables! {
    core_table core_functions,
    amd_table amd_functions,
    image_table image_functions,
    finalizer_table finalizer_functions,
}

/// The domain of HSA calls.
pub struct HsaApi;

impl Domain for HsaApi {
    fn id(&self) -> rocscope_plugin::Domain {
        DOMAIN
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        // SAFETY: `Domain::attach` requires a live table of its name, as `Tables::of` does.
        let Some(tables) = (unsafe { Tables::of(table) }) else { return };
        let Some(runtime) = rocscope_hsa_hooks::runtime() else { return };
        let wrapped = [
            (&core_table::WRAPPERS, tables.core.all()),
            (&amd_table::WRAPPERS, tables.amd.all()),
            (&image_table::WRAPPERS, tables.image.as_ref().map_or(&[][..], Slots::all)),
            (&finalizer_table::WRAPPERS, tables.finalizer.as_ref().map_or(&[][..], Slots::all)),
        ];
        let is_wanted = DOMAIN.operations().any(|operation| runtime.tracer.may_want(operation));
        for (wrappers, slots) in wrapped {
            // We count these even if calls are not wanted. An unknown function may make copies or
            // queues that we then miss.
            runtime.tracer.note(DOMAIN, Reason::UNKNOWN_FUNCTION, wrappers.unknown(slots) as u64);
            if is_wanted {
                wrappers.install(slots, &[]);
            }
        }
    }
}
