//! The domain of HSA calls: a generated wrapper in every slot of the runtime's tables.

use rocscope_core::{Domain, Nesting, RuntimeTable};
use rocscope_hsa_hooks::{Slots, Tables};
use rocscope_plugin::Reason;

const DOMAIN: rocscope_plugin::Domain = rocscope_plugin::Domain::Hsa;
const NESTING: Nesting = Nesting::Any;

/// An HSA call has no stream and no graph.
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

/// The domain.
pub struct HsaApi;

impl Domain for HsaApi {
    fn id(&self) -> rocscope_plugin::Domain {
        DOMAIN
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        // SAFETY: the caller vouches for the table.
        let Some((tables, runtime)) =
            unsafe { Tables::of(table) }.zip(rocscope_hsa_hooks::runtime())
        else {
            return;
        };
        let wrapped = [
            (&core_table::WRAPPERS, tables.core.all()),
            (&amd_table::WRAPPERS, tables.amd.all()),
            (&image_table::WRAPPERS, tables.image.as_ref().map_or(&[][..], Slots::all)),
            (&finalizer_table::WRAPPERS, tables.finalizer.as_ref().map_or(&[][..], Slots::all)),
        ];
        let is_wanted = DOMAIN.operations().any(|operation| runtime.tracer.may_want(operation));
        for (wrappers, slots) in wrapped {
            // Whether or not calls are wanted: a new function may make copies or queues that we then miss.
            runtime.tracer.note(DOMAIN, Reason::UNKNOWN_FUNCTION, wrappers.unknown(slots) as u64);
            if is_wanted {
                wrappers.install(slots, &[]);
            }
        }
    }
}
