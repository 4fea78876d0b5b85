//! `librocprofiler-sdk.so.1`: AMD's C API for tools, as a plugin of rocscope's.
//!
//! ```text
//! a tool -> exports -> setup (tools, contexts, buffers) -> routes -> the plugin API's contexts
//! a tool <- catch   <- translate                        <- plugin <- the tracer
//! ```
//!
//! A tool may describe its contexts long before there is a tracer, so the description is kept apart
//! from what runs it. [`setup`] never changes once a tool has been initialized, and a forked child
//! inherits it. A [`session`] belongs to one process, and gives each context a route: a context of the
//! plugin API's, with the state that translating its events needs.
//!
//! No lock of ours is held while a tool's code runs, but for that of a buffer's callback thread.

mod agents;
mod arguments;
mod catch;
mod exports;
mod functions;
mod kinds;
mod layouts;
mod libraries;
mod plugin;
mod registration;
mod registry;
mod session;
mod setup;
mod status;
mod tracer;
mod translate;

use std::fmt::Display;
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Prints a line on standard error, in one write.
fn say(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("rocscope: {line}\n").as_bytes());
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The Linux id of the calling thread.
fn thread_id() -> u64 {
    // SAFETY: the call has no arguments, and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) }.cast_unsigned()
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        libraries::take_unversioned_name();
        session::watch_forks();
        tracer::introduce(rocscope_resident_plugin_1);
    }
    construct
};

/// Describes the plugin. A preloaded tracer finds this by its name.
#[unsafe(no_mangle)]
extern "C" fn rocscope_resident_plugin_1() -> rocscope_plugin::abi::ModuleRef {
    rocscope_plugin::abi::module_of::<plugin::Layer>("rocprofiler-sdk", env!("CARGO_PKG_VERSION"))
}
