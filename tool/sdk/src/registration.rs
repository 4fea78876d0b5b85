//! Finding the tools, and taking each through its stages.
//!
//! AMD's library does this once. We take a new tool at any time, because Python imports its profilers one
//! by one. No lock is held meanwhile: a tool may come from a library's constructor, or start the tracer.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};

use crate::layouts::ClientId;
use crate::libraries::{self, Library};
use crate::session::Session;
use crate::setup::{Configure, Context, Stage, TOOLS, Tool};
use crate::status::{Result, Status};
use crate::{say, tracer};

/// The release of AMD's SDK whose layouts we have.
pub(crate) const VERSION: [u32; 3] = [1, 2, 1];
const VERSION_TEXT: &CStr = c"1.2.1";

const ENTRY: &CStr = c"rocprofiler_configure";
const TOOLS_VARIABLE: &str = "ROCP_TOOL_LIBRARIES";

/// The three values of `rocprofiler_is_initialized` and `rocprofiler_is_finalized`.
const NOT_YET: i32 = 0;
const UNDER_WAY: i32 = -1;
const DONE: i32 = 1;

static FINALIZATION: AtomicI32 = AtomicI32::new(NOT_YET);
/// The process in which the first tool was configured, or 0.
static FIRST_PROCESS: AtomicU32 = AtomicU32::new(0);

/// Starts the tool that has this function, if there is one, and then each new one that can be found.
pub(crate) fn start_tools(forced: Option<Configure>) -> Result {
    if finalization() != NOT_YET || tracer::has_failed() {
        return Err(Status::CONFIGURATION_LOCKED);
    }
    let found: Vec<Configure> = forced.into_iter().chain(find_tools()).collect();
    let tools: Vec<&Tool> = found.into_iter().filter_map(Tool::add).collect();
    let is_first = || FIRST_PROCESS.compare_exchange(0, std::process::id(), SeqCst, SeqCst).is_ok();
    if !tools.is_empty() && is_first() {
        // SAFETY: this library is never unloaded, so the handler is there at the exit.
        unsafe { libc::atexit(finalize_at_exit) };
    }
    for tool in &tools {
        configure(tool);
    }
    for tool in &tools {
        initialize(tool);
    }
    Session::current().connect();
    let is_known =
        |forced: Configure| TOOLS.iter().any(|it| it.configure as usize == forced as usize);
    forced.is_none_or(is_known).then_some(()).ok_or(Status::OUT_OF_RESOURCES)
}

/// A tool that is told "done" takes it that it has been found, so this looks for new ones. One that is
/// told "not yet" forces its own configuration.
pub(crate) fn initialization() -> i32 {
    if TOOLS.iter().any(Tool::is_starting) {
        return UNDER_WAY;
    }
    if TOOLS.iter().all(|tool| tool.hooks.get().is_none()) {
        return NOT_YET;
    }
    let _ = start_tools(None);
    DONE
}

pub(crate) fn finalization() -> i32 {
    FINALIZATION.load(SeqCst)
}

/// The tools that the variable names, and those of the libraries that were loaded since the last search.
fn find_tools() -> Vec<Configure> {
    static HAS_READ_VARIABLE: AtomicBool = AtomicBool::new(false);
    static SEARCHED_LOADS: AtomicU64 = AtomicU64::new(0);
    let mut addresses = Vec::new();
    if !HAS_READ_VARIABLE.swap(true, Relaxed) {
        addresses.extend(named_libraries().iter().filter_map(|path| load_tool(path)));
    }
    let loads = libraries::loads_so_far();
    if SEARCHED_LOADS.swap(loads, Relaxed) != loads {
        addresses.push(linked_tool());
        let paths = libraries::mentioning(ENTRY);
        let entries = paths.iter().filter_map(|path| Library::loaded(path)?.symbol(ENTRY));
        addresses.extend(entries.map(usize::from));
    }
    // SAFETY: each address is 0, or that of a function whose name gives it this type.
    let to_function = |address| unsafe { std::mem::transmute::<usize, Option<Configure>>(address) };
    addresses.into_iter().filter_map(to_function).collect()
}

fn named_libraries() -> Vec<CString> {
    let list = std::env::var_os(TOOLS_VARIABLE).unwrap_or_default().into_vec();
    let paths = list.split(|byte| *byte == b':').filter(|path| !path.is_empty());
    paths.filter_map(|path| CString::new(path).ok()).collect()
}

fn load_tool(path: &CStr) -> Option<usize> {
    let no_entry = || format!("it does not export {ENTRY:?}");
    let entry =
        libraries::open(path).and_then(|library| library.symbol(ENTRY).ok_or_else(no_entry));
    let complain = |cause: &String| {
        say(format_args!("{path:?} is no tool ({cause}); correct {TOOLS_VARIABLE}"));
    };
    entry.inspect_err(complain).ok().map(usize::from)
}

/// A program exports its own function only if a library that it is linked to refers to that.
fn linked_tool() -> usize {
    let address;
    // SAFETY: the linker leaves a weak symbol's address in this slot, or else zero.
    unsafe {
        std::arch::asm!(
            ".weak rocprofiler_configure",
            "mov {}, qword ptr [rip + rocprofiler_configure@GOTPCREL]",
            out(reg) address,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    address
}

fn configure(tool: &Tool) {
    let [major, minor, patch] = VERSION;
    let version = 10_000 * major + 100 * minor + patch;
    let priority = tool.handle as u32 - 1;
    let mut hooks = std::ptr::null();
    tool.run(|| hooks = (tool.configure)(version, VERSION_TEXT.as_ptr(), priority, tool.id.get()));
    // SAFETY: a tool returns null to decline, or else a pointer to its hooks.
    match unsafe { hooks.as_ref() } {
        Some(hooks) => _ = tool.hooks.set(*hooks),
        None => _ = tool.advance(Stage::Configuring, Stage::Ended),
    }
}

fn initialize(tool: &Tool) {
    let Some(hooks) = tool.hooks.get() else { return };
    tool.advance(Stage::Configuring, Stage::Initializing);
    // AMD's library goes on whatever the function returns, and tools have come to rely on that.
    let has_returned = hooks
        .initialize
        .is_none_or(|initialize| tool.run(|| _ = initialize(finalize_on_request, hooks.data)));
    tool.advance(Stage::Initializing, if has_returned { Stage::Running } else { Stage::Ended });
}

extern "C-unwind" fn finalize_on_request(id: ClientId) {
    if let Some(tool) = TOOLS.get((id.handle as u32).into()) {
        finalize(tool);
    }
}

extern "C" fn finalize_at_exit() {
    FINALIZATION.store(UNDER_WAY, SeqCst);
    // A forked child has its parent's tools, with their results so far and their locks as they were. It
    // finalizes them only if it has started HSA, and so has results of its own.
    let has_agents = |host: rocscope_plugin::Host| !host.process().agents().is_empty();
    let is_ours = FIRST_PROCESS.load(SeqCst) == std::process::id()
        || Session::current().host().is_some_and(has_agents);
    for tool in TOOLS.iter() {
        if is_ours {
            finalize(tool);
        }
        tool.advance(Stage::Running, Stage::Ended);
    }
    FINALIZATION.store(DONE, SeqCst);
}

fn finalize(tool: &Tool) {
    let stages = [Stage::Running, Stage::Initializing];
    if !stages.into_iter().any(|stage| tool.advance(stage, Stage::Finalizing)) {
        return;
    }
    let session = Session::current();
    for context in Context::of(tool) {
        session.route(context).set_started(false);
    }
    session.drain();
    if let Some(hooks) = tool.hooks.get()
        && let Some(finalize) = hooks.finalize
    {
        tool.run(|| finalize(hooks.data));
    }
    tool.advance(Stage::Finalizing, Stage::Ended);
}
