//! The kernels that a queue has launched lately, and all that a launch needs to know of them. That
//! spares most launches the shared maps' locks and any look at a symbol.

use std::sync::OnceLock;

use rocscope_code_object::LoadedKernel;
use rocscope_core::{NodeKind, Tracer};
use rocscope_plugin::abi::PAYLOAD;

use crate::filter::Filter;
use crate::kernel_kind::kind_of;

#[derive(Clone, Copy)]
pub(crate) struct KnownKernel {
    pub(crate) loaded: &'static LoadedKernel,
    pub(crate) id: u64,
    /// The user's patterns keep it out of the stored trace.
    pub(crate) is_left_out: bool,
    /// Whether it is the program's, or what HIP does with it.
    pub(crate) kind: NodeKind,
}

pub(crate) struct RecentKernels([Option<KnownKernel>; 256]);

impl Default for RecentKernels {
    fn default() -> Self {
        Self([None; _])
    }
}

impl RecentKernels {
    /// The loaded kernel with this descriptor.
    #[inline(always)]
    pub(crate) fn find(&mut self, tracer: &Tracer, kernel_object: u64) -> Option<KnownKernel> {
        let place = &mut self.0[(kernel_object.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize];
        if place.is_none_or(|kernel| !kernel.loaded.holds(kernel_object, kernel.id)) {
            *place = look_up(tracer, kernel_object);
        }
        *place
    }
}

#[cold]
fn look_up(tracer: &Tracer, kernel_object: u64) -> Option<KnownKernel> {
    static FILTER: OnceLock<Option<Filter>> = OnceLock::new();
    let loaded = LoadedKernel::find(kernel_object)?;
    let definition = loaded.definition()?;
    let id = definition.as_record().field(PAYLOAD);
    tracer.use_kernel(id);
    let filter = FILTER.get_or_init(|| Filter::new(tracer.settings()));
    let is_admitted = |filter: &Filter| loaded.is_admitted(|kernel| filter.admits(kernel));
    Some(KnownKernel {
        loaded,
        id,
        is_left_out: !filter.as_ref().is_none_or(is_admitted),
        kind: kind_of(definition.as_record().text_bytes()),
    })
}
