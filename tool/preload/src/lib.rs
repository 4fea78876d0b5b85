//! The library that `rocscope run` injects. It wires the domains to core and the store, and exports
//! the symbols by which the runtimes reach them.
//!
//! In a process that never uses ROCm it makes no file, starts no thread and prints nothing.

mod cancellation;
mod children;
mod direct;
mod embedded;
mod entry_points;
mod kokkos;
mod plugins;
mod process;
mod resident;
mod sanitizers;
mod tables;
mod unloads;
mod unwinder;

use std::ffi::{c_char, c_int};

use rocscope_core::os::heap::Heap;
use rocscope_core::plugins::LoadedPlugin;
use rocscope_core::settings::{Settings, SettingsError};
use rocscope_core::{Domain, Setup, Sink, Tracer, guarded, os};
use rocscope_store::Writer;
use rocscope_symbols::Symbolizer;

#[global_allocator]
static HEAP: Heap = Heap;

/// How often the library has allocated on the calling thread. A wrapper around `malloc` cannot see
/// our heap, and this is how a test shows that a warm call does not use it.
#[unsafe(no_mangle)]
extern "C" fn rocscope_allocations_of_thread() -> u64 {
    Heap::allocations_of_thread()
}

/// A later domain's wrappers run around an earlier one's. So the domains that time a call come after
/// those that do work inside it.
static DOMAINS: &[&dyn Domain] = &[
    &rocscope_hsa_hooks::System,
    &rocscope_code_object::CodeObjects,
    &rocscope_kernel_dispatch::KernelDispatch,
    &rocscope_kernel_dispatch::KernelArguments,
    &rocscope_kernel_dispatch::Dependencies,
    &rocscope_memory::Memory,
    &rocscope_hsa_api::HsaApi,
    &rocscope_hip_api::HipApi,
    &rocscope_marker::Markers,
    &rocscope_rccl::Collectives,
    &rocscope_rccl::RcclApi,
    &rocscope_ompt::OpenMp,
];

/// Other libraries' constructors may run before ours, so every entry point calls this too.
fn install() {
    rocscope_core::install(prepare);
}

fn prepare() -> Box<dyn FnOnce() -> Setup> {
    let settings = match Settings::from_environment() {
        Ok(settings) => settings,
        Err(error) => return Box::new(move || setup_without_tracing(&error)),
    };
    let loaded = settings.plugins.iter().map(plugins::load).collect();
    Box::new(|| setup(settings, loaded))
}

/// The program has to run whatever its settings are, so it gets a tracer that wants nothing.
fn setup_without_tracing(error: &SettingsError) -> Setup {
    os::print_line(format_args!("rocscope: process {} is not traced: {error}", std::process::id()));
    setup(Settings::default(), Vec::new())
}

fn setup(settings: Settings, loaded: Vec<Result<LoadedPlugin, String>>) -> Setup {
    let host_name = process::host_name();
    let open = |folder| match Writer::create(folder, &host_name, &settings) {
        Ok(writer) => Some(Box::new(writer) as Box<dyn Sink>),
        Err(error) => {
            os::print_line(format_args!(
                "rocscope: process {} is not recorded: {error}",
                std::process::id()
            ));
            None
        }
    };
    let mut plugins = plugins::accept(&settings, loaded);
    plugins.extend(resident::plugin());
    let mut symbolizer = Symbolizer::default();
    Setup {
        domains: DOMAINS,
        sink: settings.run_folder.as_deref().and_then(open),
        process: process::definition(&host_name, &settings),
        plugins,
        symbolizer: Box::new(move |stack, only_site, definitions| {
            symbolizer.look_up(stack, only_site, definitions)
        }),
        settings,
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn(c_int, *mut *const c_char) = {
    unsafe extern "C" fn construct(argument_count: c_int, arguments: *mut *const c_char) {
        install();
        // SAFETY: glibc gives a constructor the arguments of `main`.
        guarded(|| unsafe { kokkos::start_if_asked(argument_count, arguments) });
        guarded(cancellation::check_precedence);
        guarded(plugins::watch_forks);
    }
    construct
};

/// This runs after the program's own exit handlers and destructors, so plugins see their calls. It runs
/// before the destructors of the program's libraries, so a plugin's `finish` can still use those.
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn destruct() {
        if let Some(tracer) = Tracer::at_exit() {
            tracer.finish();
        }
    }
    destruct
};

macro_rules! export_roctx {
    ($( $_index:literal $_table:ident {
        $( $name:ident $_field:ident $function:ident ($($argument:ident: $type:ty),*) -> $result:ty; )*
    } )*) => {$($(
        #[unsafe(no_mangle)]
        #[allow(clippy::unused_unit)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the arguments are the program's own.
            unsafe { rocscope_marker::$function($($argument),*) }
        }
    )*)*};
}

rocscope_marker::for_each_function!(export_roctx);
