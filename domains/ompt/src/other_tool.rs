//! The user's own OMPT tool, which runs beside us.
//!
//! The tool registers most of its callbacks with the runtime itself, and we never see those events.
//! Only for the offload events does it get our `ompt_set_callback`, which keeps its callbacks here.
//! We use none of OMPT's data words, so they all remain the tool's.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::abi::{AnyFunction, Event, GetCallback, Lookup, SetCallback, StartTool, Tool};

/// LLVM's runtime tries this tool last. It starts only in a program that has ThreadSanitizer.
const RACE_DETECTOR: &str = "libarcher.so";
/// `ompt_set_always`.
const ALWAYS_CALLED: i32 = 5;

/// The events that go through us.
const SHARED_EVENTS: [Event; 6] = [
    Event::TARGET,
    Event::DATA_OP,
    Event::SUBMIT,
    Event::TARGET_EMI,
    Event::DATA_OP_EMI,
    Event::SUBMIT_EMI,
];

/// The tool's callback for each of the [`SHARED_EVENTS`], or null.
static CALLBACKS: [AtomicPtr<c_void>; 6] = [const { AtomicPtr::new(null_mut()) }; _];
/// A bit for each other event that the tool has registered with the runtime.
static DIRECT_EVENTS: AtomicU64 = AtomicU64::new(0);
/// The tool, unless there is none or it has declined to run.
static TOOL: AtomicPtr<Tool> = AtomicPtr::new(null_mut());
static RUNTIME: OnceLock<EntryPoints> = OnceLock::new();

/// The runtime's own functions, in front of which the tool gets ours.
#[derive(Clone, Copy)]
pub(crate) struct EntryPoints {
    pub(crate) lookup: Lookup,
    pub(crate) set_callback: SetCallback,
    pub(crate) get_callback: GetCallback,
}

/// Starts the tool that the runtime would have started, if there is one. That is the first to accept
/// of the process's own `ompt_start_tool` and those of the libraries in `OMP_TOOL_LIBRARIES`.
///
/// # Safety
/// `in_process` is the function that the runtime had bound, and the last two are the runtime's arguments.
pub(crate) unsafe fn start(
    in_process: StartTool,
    runtime_folder: &Path,
    version: u32,
    runtime_name: *const c_char,
) {
    // SAFETY: the function gets the arguments that the runtime would have given it.
    let mut tool = unsafe { in_process(version, runtime_name) };
    let listed = std::env::var_os("OMP_TOOL_LIBRARIES").unwrap_or_default();
    let names = std::env::split_paths(&listed).chain([RACE_DETECTOR.into()]);
    for name in names.filter(|name| !name.as_os_str().is_empty()) {
        if !tool.is_null() {
            break;
        }
        let Some(library) = open(name.as_os_str(), runtime_folder) else { continue };
        // SAFETY: OMPT gives a symbol of this name this type, and it gets the runtime's arguments.
        unsafe {
            if let Ok(start_tool) = library.get::<StartTool>(c"ompt_start_tool") {
                tool = start_tool(version, runtime_name);
            }
        }
        if !tool.is_null() {
            std::mem::forget(library);
        }
    }
    TOOL.store(tool, Release);
}

/// The runtime would also find a bare name in its own folder, through its `RUNPATH`.
fn open(name: &OsStr, runtime_folder: &Path) -> Option<Library> {
    // SAFETY: the runtime would have loaded this library here, and run its constructors.
    let open = |path: &OsStr| unsafe { Library::open(Some(path), RTLD_LAZY) }.ok();
    let is_bare = !name.as_encoded_bytes().contains(&b'/');
    open(name).or_else(|| is_bare.then(|| open(runtime_folder.join(name).as_os_str()))?)
}

/// Initialises the tool. If it declines, the callbacks that it has registered are withdrawn, as the
/// runtime would have done.
///
/// # Safety
/// The runtime is initialising its tool, and these are its entry points.
pub(crate) unsafe fn initialize(runtime: EntryPoints, initial_device: i32) {
    RUNTIME.get_or_init(|| runtime);
    let tool = TOOL.load(Acquire);
    if tool.is_null() {
        return;
    }
    // SAFETY: OMPT requires a tool's struct to stay valid until it is finalised.
    let has_accepted = unsafe {
        (*tool).initialize.is_some_and(|initialize| {
            initialize(lookup, initial_device, &raw mut (*tool).data) != 0
        })
    };
    if !has_accepted {
        TOOL.store(null_mut(), Release);
        let direct = DIRECT_EVENTS.load(Relaxed);
        let direct = (0..u64::BITS).filter(|event| direct >> event & 1 != 0).map(Event);
        for event in direct.chain(SHARED_EVENTS) {
            // SAFETY: a null callback is valid for any event.
            unsafe { set_callback(event, null()) };
        }
    }
}

/// # Safety
/// The runtime is finalising its tool.
pub(crate) unsafe fn finalize() {
    let tool = TOOL.swap(null_mut(), Acquire);
    // SAFETY: a tool's struct is valid until this call, and the swap lets it happen only once.
    unsafe {
        if let Some(finalize) = tool.as_ref().and_then(|tool| tool.finalize) {
            finalize(&raw mut (*tool).data);
        }
    }
}

/// The tool's callback for one of the [`SHARED_EVENTS`].
///
/// # Safety
/// `F` is the type of that event's callback.
pub(crate) unsafe fn callback<F>(event: Event) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<AnyFunction>()) };
    let function = shared_slot(event)?.load(Acquire);
    // SAFETY: the tool registered this function for the event, whose type is `F`.
    (!function.is_null()).then(|| unsafe { std::mem::transmute_copy(&function) })
}

fn shared_slot(event: Event) -> Option<&'static AtomicPtr<c_void>> {
    Some(&CALLBACKS[SHARED_EVENTS.iter().position(|shared| *shared == event)?])
}

unsafe extern "C" fn lookup(name: *const c_char) -> AnyFunction {
    // SAFETY: OMPT requires the name to be NUL-terminated.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"ompt_set_callback" => set_callback as AnyFunction,
        b"ompt_get_callback" => get_callback as AnyFunction,
        // SAFETY: the runtime's function gets the tool's argument unchanged.
        _ => RUNTIME.get().map_or(null(), |runtime| unsafe { (runtime.lookup)(name) }),
    }
}

unsafe extern "C" fn set_callback(event: Event, function: AnyFunction) -> i32 {
    if let Some(slot) = shared_slot(event) {
        slot.store(function.cast_mut(), Release);
        return ALWAYS_CALLED;
    }
    DIRECT_EVENTS.fetch_or(1_u64.unbounded_shl(event.0), Relaxed);
    // SAFETY: the runtime's function gets the tool's arguments unchanged.
    RUNTIME.get().map_or(0, |runtime| unsafe { (runtime.set_callback)(event, function) })
}

unsafe extern "C" fn get_callback(event: Event, into: *mut AnyFunction) -> i32 {
    let Some(slot) = shared_slot(event) else {
        // SAFETY: the runtime's function gets the tool's arguments unchanged.
        return RUNTIME.get().map_or(0, |runtime| unsafe { (runtime.get_callback)(event, into) });
    };
    let function = slot.load(Acquire);
    if !function.is_null() {
        // SAFETY: OMPT requires `into` to point to a writable pointer.
        unsafe { into.write(function) };
    }
    i32::from(!function.is_null())
}
