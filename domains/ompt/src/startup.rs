//! Becoming the OpenMP runtime's tool.
//!
//! At its first use, the runtime calls `ompt_start_tool` to ask for a tool. We do not export that
//! symbol: a program's own definition would win, and then only one of the two tools would run. Instead
//! we redirect the runtime's import of it as the runtime is loaded. That also gives us the function
//! that the runtime would have called.

use std::ffi::c_char;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::OnceLock;

use rocscope_core::os::dl::LoadedLibrary;
use rocscope_core::os::exports::redirect_import;

use crate::abi::{AnyFunction, Data, GetCallback, Lookup, SetCallback, StartTool, Tool};
use crate::callbacks;
use crate::other_tool::{self, EntryPoints};

/// What we need of the runtime that we have redirected.
struct Runtime {
    start_tool: StartTool,
    folder: PathBuf,
}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();

/// The runtime gets a pointer to this, and writes nothing but its data word.
static mut OUR_TOOL: Tool =
    Tool { initialize: Some(initialize), finalize: Some(finalize), data: 0 };

/// Has this library start us as its tool, if it is an OpenMP runtime with OMPT. Only the first such
/// library is redirected. LLVM's runtime refuses to run beside a second copy of itself.
///
/// # Safety
/// The library is relocated, and no thread is running its code.
pub(crate) unsafe fn become_tool_of(library: &LoadedLibrary) {
    if RUNTIME.get().is_some() {
        return;
    }
    let ours = start_tool as StartTool as usize;
    // SAFETY: the library is relocated, and `start_tool` has the type that OMPT specifies.
    let Some(original) = (unsafe { redirect_import(library, "ompt_start_tool", ours) }) else {
        return;
    };
    RUNTIME.get_or_init(|| Runtime {
        // SAFETY: the slot held a function of this type. It is not null.
        start_tool: unsafe { std::mem::transmute::<usize, StartTool>(original) },
        folder: library.path().with_file_name(""),
    });
}

unsafe extern "C-unwind" fn start_tool(version: u32, runtime_name: *const c_char) -> *mut Tool {
    let Some(runtime) = RUNTIME.get() else { return null_mut() };
    // SAFETY: the function is the one that the runtime had bound, and the arguments are the runtime's.
    unsafe { other_tool::start(runtime.start_tool, &runtime.folder, version, runtime_name) };
    &raw mut OUR_TOOL
}

unsafe extern "C-unwind" fn initialize(lookup: Lookup, initial_device: i32, _: *mut Data) -> i32 {
    // SAFETY: OMPT specifies the types of the entry points with these names, and those of the events'
    // callbacks. The runtime is initialising its tool, as `other_tool::initialize` requires.
    unsafe {
        let set = lookup(c"ompt_set_callback".as_ptr());
        let get = lookup(c"ompt_get_callback".as_ptr());
        let set = std::mem::transmute::<AnyFunction, Option<SetCallback>>(set);
        let get = std::mem::transmute::<AnyFunction, Option<GetCallback>>(get);
        let Some((set_callback, get_callback)) = set.zip(get) else { return 0 };
        for (event, callback) in callbacks::all() {
            set_callback(event, callback);
        }
        other_tool::initialize(EntryPoints { lookup, set_callback, get_callback }, initial_device);
    }
    1
}

unsafe extern "C-unwind" fn finalize(_: *mut Data) {
    // SAFETY: the runtime calls this as it finalises its tool.
    unsafe { other_tool::finalize() };
}
