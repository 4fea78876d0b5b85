//! The entry point for a program that loads this library itself, to run a plugin that it has linked in.

use std::ffi::c_void;
use std::ptr::NonNull;

use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::os::dl::LoadedLibrary;
use rocscope_core::plugins::{LoadedPlugin, Options};
use rocscope_core::{Tracer, guarded_cold};
use rocscope_plugin::abi::ModuleRef;
use rocscope_plugin::abi::abi_stable::std_types::{ROption, RStr, RString};

use crate::tables;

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
        if rocscope_hsa_hooks::runtime().is_none() && is_hsa_running() {
            return Some("came too late: start it before the first HIP or HSA call".to_owned());
        }
        for roctx in LoadedLibrary::all(rocscope_marker::OLD_LIBRARY) {
            rocscope_marker::listen_to(&roctx);
        }
        let Some(tracer) = Tracer::get() else {
            return Some("the tracer could not start".to_owned());
        };
        for hip in LoadedLibrary::all(rocscope_hip_api::LIBRARY) {
            // SAFETY: the program is running, so its libraries are initialised. The caller guarantees
            // that no other thread is using HIP.
            unsafe { tables::locate_hip(&hip) };
        }
        // SAFETY: the program's libraries are loaded, and the caller guarantees that none is in use.
        unsafe { tables::attach_exports(|_| true) };
        tracer.start_plugin(LoadedPlugin { module, options: Options::parse(&options) })
    });
    failure.unwrap_or_else(|| Some("rocscope itself panicked".to_owned())).map(RString::from).into()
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
