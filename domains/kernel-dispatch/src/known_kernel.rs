//! What a launch needs to know of a loaded kernel.

use std::sync::OnceLock;

use rocscope_code_object::LoadedKernel;
use rocscope_core::{NodeKind, SymbolHash, Tracer};
use rocscope_plugin::KernelInfo;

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

impl KnownKernel {
    /// Its symbol, by which a graph's node finds its call stack.
    #[cold]
    pub(crate) fn symbol(self) -> Option<SymbolHash> {
        Some(SymbolHash::of(self.loaded.definition()?.as_record().text_bytes()))
    }

    /// Finds the loaded kernel with this descriptor. This takes locks that all queues share.
    #[cold]
    pub(crate) fn look_up(tracer: &Tracer, kernel_object: u64) -> Option<Self> {
        static FILTER: OnceLock<Option<Filter>> = OnceLock::new();
        let loaded = LoadedKernel::find(kernel_object)?;
        let definition = loaded.definition()?;
        let id = definition.as_record().payload::<KernelInfo>()?.id;
        tracer.use_kernel(id);
        let filter = FILTER.get_or_init(|| Filter::new(tracer.settings()));
        let is_admitted = |filter: &Filter| loaded.is_admitted(|kernel| filter.admits(kernel));
        Some(Self {
            loaded,
            id,
            is_left_out: !filter.as_ref().is_none_or(is_admitted),
            kind: kind_of(definition.as_record().text_bytes()),
        })
    }
}
