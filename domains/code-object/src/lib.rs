//! The domain of code objects: which GPU code is loaded, and which kernel an address stands for.
//!
//! An executable is read when it is frozen, and forgotten just before it is destroyed. The runtime
//! reuses addresses, so a dispatch has to ask for its kernel's id while that is still loaded.

mod contents;
mod describe;
mod kernels;
mod registers;

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::{Arc, Mutex};

use rocscope_core::os::lock;
use rocscope_core::{Domain, RuntimeTable, guarded, guarded_cold};
use rocscope_hsa_hooks::{Runtime, Tables, check, runtime};
use rocscope_hsa_sys::{hsa_executable_t, hsa_status_t};
use rocscope_plugin::{
    CodeObjectInfo, CodeObjectOp, KernelDispatchOp, KernelInfo, MemoryOp, OwnedRecord, Record,
};

pub use contents::contents;
pub use kernels::LoadedKernel;

/// By executable, the definitions of its code objects, each followed by those of its kernels.
static LOADED: Mutex<BTreeMap<u64, Vec<Arc<OwnedRecord>>>> = Mutex::new(BTreeMap::new());

/// The domain.
pub struct CodeObjects;

impl Domain for CodeObjects {
    fn id(&self) -> rocscope_plugin::Domain {
        rocscope_plugin::Domain::CodeObject
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        // SAFETY: the caller vouches for the table, and that no thread is calling through it.
        unsafe {
            if let Some((tables, runtime)) = Tables::of(table).zip(runtime())
                && [KernelDispatchOp::Complete.into(), MemoryOp::Copy.into()]
                    .into_iter()
                    .any(|work| runtime.tracer.may_want(work))
            {
                install(&tables);
            }
        }
    }

    fn detach(&self, table: &str) {
        if let Some(runtime) = runtime().filter(|_| table == rocscope_hsa_hooks::TABLE) {
            let executables: Vec<u64> = lock(&LOADED).keys().copied().collect();
            executables.into_iter().for_each(|executable| unload(runtime, executable));
        }
    }

    fn contents(&self, definition: Record<'_>) -> Result<Vec<u8>, String> {
        contents(definition, true)
    }
}

rocscope_hsa_hooks::hooks! { fn install;
    core[hsa_executable_freeze_fn] (next; executable: hsa_executable_t, options: *const c_char) -> hsa_status_t {
        // SAFETY: the arguments are the program's own.
        let status = unsafe { next(executable, options) };
        if let Some(runtime) = check(status).and(runtime()) {
            guarded_cold(|| load(runtime, executable));
        }
        status
    }

    core[hsa_executable_destroy_fn] (next; executable: hsa_executable_t) -> hsa_status_t {
        if let Some(runtime) = runtime() {
            guarded(|| unload(runtime, executable.handle));
        }
        // SAFETY: the argument is the program's own.
        unsafe { next(executable) }
    }
}

fn load(runtime: &Runtime, executable: hsa_executable_t) {
    for definition in describe::executable(runtime, executable) {
        runtime.tracer.define_with(definition, |kept| {
            if let Some(kernel) = kept.as_record().payload::<KernelInfo>() {
                kernels::add(&kernel, kept.clone());
            }
            lock(&LOADED).entry(executable.handle).or_default().push(kept.clone());
        });
    }
}

fn unload(runtime: &Runtime, executable: u64) {
    let Some(definitions) = lock(&LOADED).remove(&executable) else { return };
    // Its kernels' completions should come before the news that they are gone.
    runtime.tracer.collect_after_wait();
    for definition in definitions.iter().rev().map(|definition| definition.as_record()) {
        let end = if let Some(kernel) = definition.payload::<KernelInfo>() {
            kernels::remove(kernel.kernel_object.0);
            OwnedRecord::new(CodeObjectOp::KernelUnregister).with_payload(&kernel)
        } else {
            let code_object: CodeObjectInfo = definition.payload().unwrap_or_default();
            OwnedRecord::new(CodeObjectOp::Unload)
                .with_payload(&code_object)
                .with_text(definition.text_bytes())
        };
        runtime.tracer.define(end);
    }
}
