//! The door for a program that loads this library itself, to run a plugin that it has linked in.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::os::dl::LoadedLibrary;
use rocscope_core::plugins::{LoadedPlugin, Options};
use rocscope_core::{Tracer, guarded_cold};
use rocscope_plugin::abi::ModuleRef;
use rocscope_plugin::abi::abi_stable::std_types::{ROption, RStr, RString};

static IS_IN_USE: AtomicBool = AtomicBool::new(false);

pub(crate) fn is_in_use() -> bool {
    IS_IN_USE.load(Relaxed)
}

/// Starts a plugin, and returns why it could not, if so. The name carries the ABI's version, which
/// the caller's plugin API has to have.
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
        IS_IN_USE.store(true, Relaxed);
        if rocscope_hsa_hooks::runtime().is_none() && is_hsa_running() {
            return Some("came too late: start it before the first HIP or HSA call".to_owned());
        }
        LoadedLibrary::all(rocscope_marker::OLD_LIBRARY)
            .iter()
            .for_each(rocscope_marker::listen_to);
        let Some(tracer) = Tracer::get() else {
            return Some("the tracer could not start".to_owned());
        };
        for hip in LoadedLibrary::all(rocscope_hip_api::LIBRARY) {
            // SAFETY: the program is running, so its libraries are initialised; the caller vouches for the rest.
            unsafe { crate::tables::locate_hip(&hip) };
        }
        tracer.start_plugin(LoadedPlugin { module, options: Options::parse(&options) })
    });
    failure.unwrap_or_else(|| Some("rocscope itself panicked".to_owned())).map(RString::from).into()
}

/// Any question but `hsa_init` is refused until then.
fn is_hsa_running() -> bool {
    const MAJOR_VERSION: u32 = 0;
    type GetInfo = extern "C" fn(attribute: u32, into: *mut u16) -> u32;
    let function = LoadedLibrary::find(crate::tables::HSA_LIBRARY)
        .and_then(|hsa| hsa.symbol(c"hsa_system_get_info"));
    // SAFETY: that is the function's type, and this attribute has 16 bits.
    function.is_some_and(|function| unsafe { std::mem::transmute::<NonNull<c_void>, GetInfo>(function) }(MAJOR_VERSION, &mut 0) == 0)
}
