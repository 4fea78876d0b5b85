//! The Kokkos tool that the user has chosen, to which our hooks pass their calls.
//!
//! Our hooks are exported from a preloaded library, so they also stand in front of that tool's own
//! functions. When the tool calls one of those itself, the call arrives at our hook. We then pass it
//! straight on. The same holds for every call if Kokkos has loaded the tool without us.

use std::cell::Cell;
use std::ffi::{CStr, OsStr, OsString, c_void};
use std::ptr::NonNull;
use std::sync::OnceLock;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use rocscope_core::os::dl::next_symbol;
use rocscope_core::os::print_line;

/// The next entry of the list after our own. This is set only if we have put ourselves in the list.
static CHOSEN: OnceLock<Option<OsString>> = OnceLock::new();

thread_local! {
    static IS_IN_TOOL: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn choose(library: Option<&OsStr>) {
    CHOSEN.get_or_init(|| library.map(OsStr::to_owned));
}

/// Whether a call to one of our hooks comes from Kokkos, and so is ours to record.
pub(super) fn is_call_from_kokkos() -> bool {
    CHOSEN.get().is_some() && !IS_IN_TOOL.get()
}

/// Runs a call into the tool.
pub(super) fn enter(call: impl FnOnce()) {
    let was_in_tool = IS_IN_TOOL.replace(true);
    call();
    IS_IN_TOOL.set(was_in_tool);
}

/// The tool's function with this name. The first look-up loads the tool.
pub(super) fn find(name: &CStr) -> Option<NonNull<c_void>> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    let Some(chosen) = CHOSEN.get() else { return next_symbol(name) };
    let library = LIBRARY.get_or_init(|| load(chosen.as_deref()?)).as_ref()?;
    // SAFETY: the symbol is taken as a plain address.
    NonNull::new(*unsafe { library.get::<*mut c_void>(name) }.ok()?)
}

fn load(path: &OsStr) -> Option<Library> {
    // SAFETY: Kokkos would have loaded this library at this point, with these flags.
    let error = match unsafe { Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL) } {
        Ok(library) => return Some(library),
        Err(error) => error,
    };
    let cause = std::error::Error::source(&error).unwrap_or(&error);
    print_line(format_args!(
        "rocscope: the Kokkos tool {} is left out: {cause}; check KOKKOS_TOOLS_LIBS and \
         --kokkos-tools-libs",
        path.display()
    ));
    None
}
