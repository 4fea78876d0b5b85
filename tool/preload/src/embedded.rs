//! The entry points for a program that loads this library itself, to run a plugin that it has linked in.

use std::ffi::c_void;
use std::ptr::NonNull;

use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::os::dl::LoadedLibrary;
use rocscope_core::plugins::{LoadedPlugin, Options};
use rocscope_core::{Tracer, guarded_cold};
use rocscope_plugin::abi::ModuleRef;
use rocscope_plugin::abi::abi_stable::std_types::{ROption, RStr, RString};

use crate::entry_points::REGISTER_SYMBOL;
use crate::{resident, tables};

const TOO_LATE: &str = "came too late: start it before the first HIP or HSA call";
const PANICKED: &str = "rocscope itself panicked";

/// Starts a plugin. Returns why it failed, if it did. The symbol's name ends with the version of the ABI,
/// so a program that was built for another version does not find it.
///
/// # Safety
/// No other thread is using HIP or HSA.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocscope_start_plugin_1(
    module: ModuleRef,
    options: RStr<'_>,
) -> ROption<RString> {
    let failure = guarded_cold(|| {
        crate::install();
        tables::IS_EMBEDDED.store(true, Relaxed);
        if has_missed_hsa() {
            return Some(TOO_LATE.to_owned());
        }
        let Some(tracer) = Tracer::get() else {
            return Some("the tracer could not start".to_owned());
        };
        // SAFETY: the program is running, so its libraries are loaded and initialised. The caller
        // guarantees that no other thread is using them.
        unsafe { attach_loaded_libraries(|_| true) };
        tracer.start_plugin(LoadedPlugin { module, options: Options::parse(&options) })
    });
    failure.unwrap_or_else(|| Some(PANICKED.to_owned())).map(RString::from).into()
}

/// Makes a plugin the [resident] one, without starting a tracer for it. Returns why it cannot run, if
/// it cannot. `has_loaded_us` says that we have missed the loading of the program's libraries.
///
/// # Safety
/// The caller is a library's constructor. If it has loaded us, no other thread is using HIP or HSA.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocscope_introduce_plugin_1(
    describe: resident::Describe,
    has_loaded_us: bool,
) -> ROption<RString> {
    let failure = guarded_cold(|| {
        crate::install();
        let is_new = resident::introduce(describe);
        if has_loaded_us {
            if has_missed_hsa() {
                return Some(TOO_LATE.to_owned());
            }
            // A HIP that registers itself hands its tables over at its first call.
            // SAFETY: the linker has relocated all libraries, and has initialised those that the
            // program's own libraries need. The caller guarantees that none is in use.
            unsafe { attach_loaded_libraries(|hip| !hip.mentions(REGISTER_SYMBOL)) };
        }
        Tracer::started().filter(|_| is_new)?.start_plugin(resident::plugin()?)
    });
    failure.unwrap_or_else(|| Some(PANICKED.to_owned())).map(RString::from).into()
}

/// Does what we do as a library is initialised, for those that were there before us.
///
/// # Safety
/// The linker is relocating no library, those that HIP needs are initialised, and no other thread is
/// using ROCm.
unsafe fn attach_loaded_libraries(must_locate: impl Fn(&LoadedLibrary) -> bool) {
    // SAFETY: the caller guarantees what each of the three functions requires.
    unsafe {
        for roctx in LoadedLibrary::all(rocscope_marker::OLD_LIBRARY) {
            rocscope_marker::listen_to(&roctx);
        }
        for hip in LoadedLibrary::all(rocscope_hip_api::LIBRARY).into_iter().filter(must_locate) {
            tables::locate_hip(&hip);
        }
        tables::attach_exports(|_| true);
    }
}

fn has_missed_hsa() -> bool {
    rocscope_hsa_hooks::runtime().is_none() && is_hsa_running()
}

/// ROCr refuses every call but `hsa_init` until it is running.
fn is_hsa_running() -> bool {
    const MAJOR_VERSION: u32 = 0;
    const SUCCESS: u32 = 0;
    type GetInfo = extern "C" fn(attribute: u32, into: *mut u16) -> u32;
    let hsa = LoadedLibrary::find(tables::HSA_LIBRARY);
    let Some(address) = hsa.and_then(|hsa| hsa.symbol(c"hsa_system_get_info")) else {
        return false;
    };
    // SAFETY: that is the function's type, and this attribute has 16 bits.
    let get_info = unsafe { std::mem::transmute::<NonNull<c_void>, GetInfo>(address) };
    get_info(MAJOR_VERSION, &mut 0) == SUCCESS
}
