//! The resident plugin: one that is in the process already, and that every tracer of the process starts.
//!
//! Our `librocprofiler-sdk` is one. Its clients bind to it long before there is a tracer, so it cannot
//! be loaded as other plugins are. The dynamic linker shows it to us if it is preloaded, before any
//! constructor has run. Otherwise it [introduces itself](crate::embedded).

use std::sync::OnceLock;

use rocscope_core::plugins::{LoadedPlugin, Options};
use rocscope_core::weak_function;
use rocscope_plugin::abi::ModuleRef;

/// The function that describes the plugin.
pub(crate) type Describe = extern "C" fn() -> ModuleRef;

static INTRODUCED: OnceLock<Describe> = OnceLock::new();

weak_function! { fn preloaded() -> Option<Describe> = "rocscope_resident_plugin_1" }

fn describe() -> Option<Describe> {
    preloaded().or_else(|| INTRODUCED.get().copied())
}

pub(crate) fn exists() -> bool {
    describe().is_some()
}

/// Returns false if there is a resident plugin already.
pub(crate) fn introduce(describe: Describe) -> bool {
    !exists() && INTRODUCED.set(describe).is_ok()
}

pub(crate) fn plugin() -> Option<LoadedPlugin> {
    describe().map(|describe| LoadedPlugin { module: describe(), options: Options::parse("") })
}
