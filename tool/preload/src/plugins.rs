//! Loading the plugins, in a way that is safe in a forked child too.
//!
//! A fork may catch another thread in the middle of `dlopen`. The child's dynamic linker is then
//! inconsistent, and ends the process at the next `dlopen`. So a child uses the plugins that its parent
//! has loaded, and does not load any itself if the linker is in that state.

use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::os;
use rocscope_core::plugins::{self, LoadedPlugin, Options, PluginSpec};
use rocscope_core::settings::Settings;
use rocscope_plugin::abi::ModuleRef;

/// The plugins of the first process in this line of forks that had a tracer.
static INHERITED: OnceLock<Vec<(PathBuf, ModuleRef)>> = OnceLock::new();
static IS_LINKER_INCONSISTENT: AtomicBool = AtomicBool::new(false);

/// What the dynamic linker tells debuggers, as `link.h` has it.
#[repr(C)]
struct LinkerStatus {
    version: c_int,
    libraries: *const c_void,
    breakpoint: usize,
    /// This is 0 unless a library is being added or removed.
    state: c_int,
}

unsafe extern "C" {
    static mut _r_debug: LinkerStatus;
}

pub(crate) fn watch_forks() {
    extern "C" fn in_child() {
        // SAFETY: the linker defines the structure, and no other thread is left to change it.
        IS_LINKER_INCONSISTENT.store(unsafe { _r_debug.state } != 0, Relaxed);
    }
    // SAFETY: the handler only uses statics, and the library that holds it is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// Loads a plugin. An error is a phrase that follows the name of the plugin's file.
pub(crate) fn load(spec: &PluginSpec) -> Result<LoadedPlugin, String> {
    let mut inherited = INHERITED.get().into_iter().flatten();
    if let Some(&(_, module)) = inherited.find(|(path, _)| *path == spec.path) {
        return Ok(LoadedPlugin { module, options: Options::parse(&spec.options) });
    }
    if IS_LINKER_INCONSISTENT.load(Relaxed) {
        return Err(format!(
            "cannot be loaded in process {}, which was forked while another thread was loading a \
             library; `rocscope replay` runs it over the stored trace",
            std::process::id()
        ));
    }
    plugins::load(spec).map_err(|error| error.to_string())
}

/// Reports the plugins that failed to load, and keeps the others for forked children. No fork
/// can run meanwhile.
pub(crate) fn accept(
    settings: &Settings,
    outcomes: Vec<Result<LoadedPlugin, String>>,
) -> Vec<LoadedPlugin> {
    let mut accepted = Vec::new();
    let mut modules = Vec::new();
    for (spec, outcome) in settings.plugins.iter().zip(outcomes) {
        match outcome {
            Ok(plugin) => {
                modules.push((spec.path.clone(), plugin.module));
                accepted.push(plugin);
            }
            Err(reason) => {
                os::print_line(format_args!("rocscope: plugin {:?} {reason}", spec.path));
                plugins::fail_run(settings);
            }
        }
    }
    INHERITED.get_or_init(|| modules);
    accepted
}
