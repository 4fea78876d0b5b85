//! The domain of code objects: which GPU code is loaded, and which kernel an address stands for.
//!
//! An HSA *executable* holds code objects, and those hold kernels. We define all of them when the
//! executable is frozen, and end them just before it is destroyed. A dispatch packet names its kernel
//! by an address that the runtime reuses, so the kernel's id must be looked up at the launch.

mod contents;
mod describe;
mod kernels;
mod metadata;
mod registers;

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::{Arc, Mutex};

use rocscope_core::os::lock;
use rocscope_core::{Domain, RuntimeTable, guarded, guarded_cold, is_wanted};
use rocscope_hsa_hooks::{Runtime, Tables, runtime};
use rocscope_hsa_sys::{HSA_STATUS_SUCCESS, hsa_executable_t, hsa_status_t};
use rocscope_plugin::{
    CodeObjectInfo, CodeObjectOp, KernelArgumentsOp, KernelDispatchOp, KernelInfo, MemoryOp,
    Operation, OwnedRecord, Record,
};

pub use contents::contents;
pub use kernels::LoadedKernel;
pub use metadata::kernel_metadata;

const ARGUMENTS: Operation = KernelArgumentsOp::Capture.operation();

/// The definitions of each executable, by its handle. Each code object is followed by its kernels.
static LOADED: Mutex<BTreeMap<u64, Vec<Arc<OwnedRecord>>>> = Mutex::new(BTreeMap::new());

/// The domain of code objects.
pub struct CodeObjects;

impl Domain for CodeObjects {
    fn id(&self) -> rocscope_plugin::Domain {
        rocscope_plugin::Domain::CodeObject
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        // SAFETY: `Domain::attach` requires a live table of its name, as `Tables::of` does.
        let Some(tables) = (unsafe { Tables::of(table) }) else { return };
        let Some(Runtime { tracer, .. }) = runtime() else { return };
        // Copies need kernels too, since HIP makes some of them with kernels.
        let need_kernels = [KernelDispatchOp::Complete.into(), MemoryOp::Copy.into(), ARGUMENTS];
        if need_kernels.into_iter().any(|operation| tracer.may_want(operation)) {
            // SAFETY: `Domain::attach` requires that no thread is calling through the table yet.
            unsafe { install(&tables) };
        }
    }

    fn detach(&self, table: &str) {
        if table == rocscope_hsa_hooks::TABLE
            && let Some(runtime) = runtime()
        {
            let executables: Vec<u64> = lock(&LOADED).keys().copied().collect();
            for executable in executables {
                unload(runtime, executable);
            }
        }
    }

    fn contents(&self, definition: Record<'_>) -> Result<Vec<u8>, String> {
        contents(definition, true)
    }

    fn kernel_metadata(
        &self,
        code_object: Record<'_>,
        kernel: Record<'_>,
    ) -> Result<OwnedRecord, String> {
        kernel_metadata(code_object, kernel, true)
    }
}

rocscope_hsa_hooks::hooks! { fn install;
    core[hsa_executable_freeze_fn] (next; executable: hsa_executable_t, options: *const c_char) -> hsa_status_t {
        // SAFETY: `next` gets the program's arguments unchanged.
        let status = unsafe { next(executable, options) };
        if status == HSA_STATUS_SUCCESS && let Some(runtime) = runtime() {
            guarded_cold(|| load(runtime, executable));
        }
        status
    }

    core[hsa_executable_destroy_fn] (next; executable: hsa_executable_t) -> hsa_status_t {
        if let Some(runtime) = runtime() {
            guarded(|| unload(runtime, executable.handle));
        }
        // SAFETY: `next` gets the program's argument unchanged.
        unsafe { next(executable) }
    }
}

fn load(runtime: &Runtime, executable: hsa_executable_t) {
    // A trace that is paused now may store arguments later.
    let wants_arguments =
        is_wanted(ARGUMENTS) || runtime.tracer.settings().stored.contains(ARGUMENTS);
    runtime.tracer.define_together(describe::executable(runtime, executable), |definition| {
        if let Some(kernel) = definition.as_record().payload::<KernelInfo>() {
            kernels::add(&kernel, definition.clone());
        } else if wants_arguments {
            metadata::keep(definition.as_record());
        }
        lock(&LOADED).entry(executable.handle).or_default().push(definition);
    });
}

fn unload(runtime: &Runtime, executable: u64) {
    let Some(definitions) = lock(&LOADED).remove(&executable) else { return };
    // Plugins should get a kernel's last dispatch before they are told that the kernel is gone.
    runtime.tracer.collect_after_wait();
    for definition in definitions.iter().rev().map(|definition| definition.as_record()) {
        let end = if let Some(kernel) = definition.payload::<KernelInfo>() {
            kernels::remove(kernel.kernel_object.0);
            OwnedRecord::new(CodeObjectOp::KernelUnregister).with_payload(&kernel)
        } else {
            let code_object: CodeObjectInfo = definition.payload().unwrap_or_default();
            metadata::forget(code_object.id);
            contents::forget_source(code_object.id);
            OwnedRecord::new(CodeObjectOp::Unload)
                .with_payload(&code_object)
                .with_text(definition.text_bytes())
        };
        runtime.tracer.define(end);
    }
}
