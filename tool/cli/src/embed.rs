//! Starting a linked plugin in the calling process.
//!
//! The tracer itself stays in its shared library, which is where the runtimes look for one. So a
//! program that is also run under `rocscope run` has one tracer, not two.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use rocscope_core::os::dl::global_symbol;
use rocscope_plugin::abi::abi_stable::std_types::{ROption, RStr, RString};
use rocscope_plugin::abi::{ModuleRef, module_of};
use rocscope_plugin::{Call, Event, Host, IdRequest, Plugin, Records, ThreadCreation, Tick};

use crate::bundled::{TRACER, UnpackError};

const ENTRY: &CStr = c"rocscope_start_plugin_1";
type Entry = unsafe extern "C" fn(ModuleRef, RStr<'_>) -> ROption<RString>;

/// Why a plugin did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The tracer's library could not be unpacked.
    #[error(transparent)]
    Unpack(#[from] UnpackError),
    /// It could not be loaded.
    #[error("cannot load rocscope's library: {0}")]
    Load(String),
    /// The plugin failed, or came too late.
    #[error("plugin {name} {cause}")]
    Plugin {
        /// The name that it was given.
        name: &'static str,
        /// What went wrong.
        cause: String,
    },
}

thread_local! {
    static STARTED_HOST: Cell<Option<Host>> = const { Cell::new(None) };
}

/// Starts a plugin in this process, with options as `KEY=VALUE,...`, and returns its host.
///
/// Call it before the program first uses HIP or HSA, while no other thread can. The plugin finishes
/// when the process exits. No trace is stored unless the program runs under `rocscope run`.
pub fn start<P: Plugin>(name: &'static str, options: &str) -> Result<Host, StartError> {
    let entry = match global_symbol(ENTRY) {
        Some(entry) => entry,
        None => load_tracer()?,
    };
    let module = module_of::<HostCapture<P>>(name, env!("CARGO_PKG_VERSION"));
    // SAFETY: that is the symbol's type, in the ABI version that its name gives.
    let failure =
        unsafe { std::mem::transmute::<NonNull<c_void>, Entry>(entry)(module, options.into()) };
    match (failure.into_option(), STARTED_HOST.take()) {
        (None, Some(host)) => Ok(host),
        (cause, _) => Err(StartError::Plugin { name, cause: cause.unwrap_or_default().into() }),
    }
}

fn load_tracer() -> Result<NonNull<c_void>, StartError> {
    // SAFETY: it is our own library, whose constructor only notes how to start.
    let library = unsafe { Library::open(Some(TRACER.unpack()?), RTLD_NOW | RTLD_GLOBAL) };
    library.map_err(|error| StartError::Load(error.to_string()))?.into_raw();
    global_symbol(ENTRY).ok_or_else(|| StartError::Load("it has no entry for plugins".to_owned()))
}

/// Wraps a plugin to put its host into `STARTED_HOST`. The tracer starts a plugin on the calling
/// thread, so [`start`] finds the host there.
struct HostCapture<P>(P);

impl<P: Plugin> Plugin for HostCapture<P> {
    fn start(host: &Host) -> rocscope_plugin::Result<Self> {
        STARTED_HOST.set(Some(*host));
        P::start(host).map(Self)
    }

    fn on_enter(&self, call: &mut Call) {
        self.0.on_enter(call);
    }

    fn on_exit(&self, call: &mut Call) {
        self.0.on_exit(call);
    }

    fn on_event(&self, event: &mut Event) {
        self.0.on_event(event);
    }

    fn on_enqueued(&self, event: &mut Event) {
        self.0.on_enqueued(event);
    }

    fn on_thread_creation(&self, step: ThreadCreation) {
        self.0.on_thread_creation(step);
    }

    fn on_tick(&self, tick: &Tick) {
        self.0.on_tick(tick);
    }

    fn on_records(&self, records: &Records) {
        self.0.on_records(records);
    }

    fn external_id(&self, request: &IdRequest) -> Option<u64> {
        self.0.external_id(request)
    }

    fn finish(&self, host: &Host) {
        self.0.finish(host);
    }
}
