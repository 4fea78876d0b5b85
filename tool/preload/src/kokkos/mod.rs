//! `--kokkos-trace`: this library as a Kokkos tool, in front of any tool that the user has chosen.
//!
//! Kokkos loads the first library of a list with `;` between its entries, and leaves the rest to that
//! library. The list comes from the program's arguments, or else from the environment. Before `main`,
//! we put ourselves at the front of it. That happens inside each process, and not in `rocscope run`,
//! because a launch script may set the list too.

mod hooks;
mod tool;

use std::ffi::{CStr, CString, OsStr, OsString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rocscope_core::os::dl::{LoadedLibrary, global_symbol, next_symbol};
use rocscope_core::settings::{Settings, Switches};

const VARIABLE: &CStr = c"KOKKOS_TOOLS_LIBS";
/// The variable of Kokkos before 3.7. Later releases warn of it, and abort if the two differ.
const OLD_VARIABLE: &CStr = c"KOKKOS_PROFILE_LIBRARY";
const FLAGS: [&[u8]; 2] = [b"--kokkos-tools-libs=", b"--kokkos-tools-library="];
/// `Kokkos::initialize(InitArguments)`, which only Kokkos before 3.7 has.
const OLD_KOKKOS_SYMBOL: &CStr = c"_ZN6Kokkos10initializeENS_13InitArgumentsE";

/// Makes this library the first of the process's Kokkos tools, if the settings ask for that.
///
/// # Safety
/// The library is being initialised, and these are the arguments of `main`.
pub(crate) unsafe fn start_if_asked(argument_count: c_int, arguments: *mut *const c_char) {
    if Settings::from_environment().is_ok_and(|it| it.switches.contains(Switches::KOKKOS)) {
        // SAFETY: the list has this many arguments, and is writable. Only `rocscope run` sets the
        // switch, and it preloads the library, so `main` has not begun.
        unsafe {
            become_first_tool(std::slice::from_raw_parts_mut(arguments, argument_count as usize))
        };
    }
}

/// # Safety
/// `main` has not begun, and no other thread uses the environment. `arguments` are those that `main`
/// will get, each NUL-terminated.
unsafe fn become_first_tool(arguments: &mut [*const c_char]) {
    let Some(own) = LoadedLibrary::containing(become_first_tool as *const () as usize) else {
        return;
    };
    // A traced parent has put this library into the lists already.
    let users_tools = |list: &OsStr| {
        let is_own = |entry: &OsStr| Path::new(entry).file_name() == own.path().file_name();
        let entries = list.as_bytes().split(|byte| *byte == b';').map(OsStr::from_bytes);
        Vec::from_iter(entries.filter(|it| !it.is_empty() && !is_own(it)).map(OsStr::to_owned))
    };
    let new_list = variable(VARIABLE);
    let old_list = variable(OLD_VARIABLE);
    let mut lists = new_list.iter().chain(&old_list).map(|list| users_tools(list));
    let mut tools = lists.find(|tools| !tools.is_empty()).unwrap_or_default();
    let mut flags = Vec::new();
    for argument in arguments.iter_mut().skip(1) {
        // SAFETY: each argument is NUL-terminated.
        let text = unsafe { CStr::from_ptr(*argument) }.to_bytes();
        if let Some(flag) = FLAGS.into_iter().find(|flag| text.starts_with(flag)) {
            tools = users_tools(OsStr::from_bytes(&text[flag.len()..]));
            flags.push((argument, flag));
        }
    }

    tool::choose(tools.first().map(OsString::as_os_str));
    tools.insert(0, own.path().into());
    let list = tools.join(OsStr::new(";"));

    for (argument, flag) in flags {
        if let Ok(text) = CString::new([flag, list.as_bytes()].concat()) {
            *argument = text.into_raw();
        }
    }
    // A variable that we add would outrank what a launch script later puts into the other one.
    let sets_old = old_list.is_some() || global_symbol(OLD_KOKKOS_SYMBOL).is_some();
    let sets_new = new_list.is_some() || !sets_old;
    for (name, is_set) in [(VARIABLE, sets_new), (OLD_VARIABLE, sets_old)] {
        if is_set {
            // SAFETY: no other thread uses the environment, as this function requires.
            unsafe { set_variable(name, &list) };
        }
    }
}

fn variable(name: &CStr) -> Option<OsString> {
    std::env::var_os(OsStr::from_bytes(name.to_bytes()))
}

/// Sets a variable with the C library's own `setenv`. Bash defines one too, which must not be called
/// before its `main`.
///
/// # Safety
/// No other thread uses the environment.
unsafe fn set_variable(name: &CStr, value: &OsStr) -> Option<()> {
    type SetEnv = unsafe extern "C" fn(*const c_char, *const c_char, c_int) -> c_int;
    let value = CString::new(value.as_bytes()).ok()?;
    let address = next_symbol(c"setenv")?.addr().get();
    // SAFETY: that is the function's type, both strings are NUL-terminated, and it copies them.
    let status =
        unsafe { std::mem::transmute::<usize, SetEnv>(address)(name.as_ptr(), value.as_ptr(), 1) };
    (status == 0).then_some(())
}
