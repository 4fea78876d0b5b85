//! Reaching the tracer: the one that the launcher has preloaded, or else the one beside this library.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_plugin::abi::ModuleRef;
use rocscope_plugin::abi::abi_stable::std_types::{ROption, RString};

use crate::{libraries, say};

const LIBRARY: &CStr = c"librocscope_preload.so";
const INTRODUCE: &CStr = c"rocscope_introduce_plugin_1";
const ATTACH_TABLES: &CStr = c"rocscope_attach_tables_1";

type Describe = extern "C" fn() -> ModuleRef;
type Introduce = unsafe extern "C" fn(Describe, has_loaded_it: bool) -> ROption<RString>;
type AttachTables = unsafe extern "C" fn(*const c_char, *mut *mut c_void, u64);

static HAS_LOADED_IT: AtomicBool = AtomicBool::new(false);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

/// Has every tracer of this process start our plugin. Only our constructor calls this.
pub(crate) fn introduce(describe: Describe) {
    if let Err(cause) = try_to_introduce(describe) {
        HAS_FAILED.store(true, Relaxed);
        say(format_args!(
            "librocprofiler-sdk serves no tool, as {cause}; run the program under `rocscope run --serve-sdk`"
        ));
    }
}

fn try_to_introduce(describe: Describe) -> Result<(), String> {
    if libraries::global_symbol(INTRODUCE).is_none() {
        libraries::open(LIBRARY).map_err(|error| format!("the tracer did not load ({error})"))?;
        HAS_LOADED_IT.store(true, Relaxed);
    }
    let entry = libraries::global_symbol(INTRODUCE).ok_or("the tracer is of another release")?;
    // SAFETY: that is the symbol's type, in the version that its name gives. This is a constructor, and
    // a program cannot use ROCm while it loads the library that is to watch ROCm start.
    let failure = unsafe {
        std::mem::transmute::<usize, Introduce>(entry.get())(describe, HAS_LOADED_IT.load(Relaxed))
    };
    failure.into_option().map_or(Ok(()), |cause| Err(format!("it {cause}")))
}

/// Whether no event will ever come.
pub(crate) fn has_failed() -> bool {
    HAS_FAILED.load(Relaxed)
}

/// Gives a runtime's tables to a tracer that was loaded too late to overhear them.
///
/// # Safety
/// They are the name and the tables that rocprofiler-register has just been given.
pub(crate) unsafe fn pass_tables_on(name: *const c_char, tables: *mut *mut c_void, count: u64) {
    if HAS_LOADED_IT.load(Relaxed)
        && let Some(entry) = libraries::global_symbol(ATTACH_TABLES)
    {
        // SAFETY: that is the symbol's type, and the caller guarantees the arguments.
        unsafe { std::mem::transmute::<usize, AttachTables>(entry.get())(name, tables, count) };
    }
}
