//! Catching a tool's C++ exceptions, which would abort the program if they reached the tracer.
//!
//! Rust cannot catch them, and a file of C++ would tie us to one C++ library. So a tool's code is called
//! through a frame of assembly, whose personality routine claims every exception. The unwinder then resumes
//! that frame as if the call had returned.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::layouts::{Callback, CallbackRecord};
use crate::libraries::Library;

/// The unwinder's actions, and a personality routine's answers, from the Itanium C++ ABI.
const SEARCH_PHASE: c_int = 1;
const FORCE_UNWIND: c_int = 8;
const HANDLER_FOUND: c_int = 6;
const INSTALL_CONTEXT: c_int = 7;
const CONTINUE_UNWIND: c_int = 8;

/// How every exception begins.
#[repr(C)]
struct Exception {
    class: u64,
    /// The address of a function of the library that has thrown it.
    cleanup: usize,
}

/// How many threads have just caught one. It spares the others a look at their thread-local storage.
static CATCHING: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static CAUGHT: Cell<*mut Exception> = const { Cell::new(std::ptr::null_mut()) };
}

unsafe extern "C" {
    fn rocscope_sdk_catch(body: *mut c_void, call: unsafe extern "C-unwind" fn(*mut c_void));
    fn rocscope_sdk_call_back(word: &mut u64, data: usize, to: Callback, record: &CallbackRecord);
    fn _Unwind_DeleteException(exception: *mut Exception);
}

std::arch::global_asm!(
    ".pushsection .text.rocscope_sdk_catch, \"ax\", @progbits",
    ".balign 16",
    ".globl rocscope_sdk_catch",
    ".hidden rocscope_sdk_catch",
    ".type rocscope_sdk_catch, @function",
    "rocscope_sdk_catch:",
    ".cfi_startproc",
    // The encoding is that of a 32-bit offset from here.
    ".cfi_personality 0x1b, .Lrocscope_sdk_personality",
    "push rax",
    ".cfi_adjust_cfa_offset 8",
    "call rsi",
    "pop rax",
    ".cfi_adjust_cfa_offset -8",
    "ret",
    ".cfi_endproc",
    ".size rocscope_sdk_catch, . - rocscope_sdk_catch",
    // The same for a tracing callback, whose record is passed on the stack. It is copied word by word, as
    // it was written, because a wider load would have to wait for those stores.
    ".balign 16",
    ".globl rocscope_sdk_call_back",
    ".hidden rocscope_sdk_call_back",
    ".type rocscope_sdk_call_back, @function",
    "rocscope_sdk_call_back:",
    ".cfi_startproc",
    ".cfi_personality 0x1b, .Lrocscope_sdk_personality",
    "push rax",
    ".cfi_adjust_cfa_offset 8",
    ".irp offset, 56, 48, 40, 32, 24, 16, 8, 0",
    "push qword ptr [rcx + \\offset]",
    ".cfi_adjust_cfa_offset 8",
    ".endr",
    "call rdx",
    "add rsp, 72",
    ".cfi_adjust_cfa_offset -72",
    "ret",
    ".cfi_endproc",
    ".size rocscope_sdk_call_back, . - rocscope_sdk_call_back",
    ".Lrocscope_sdk_personality:",
    "jmp {personality}",
    ".popsection",
    personality = sym personality,
);

extern "C" fn personality(_: c_int, actions: c_int, _: u64, exception: *mut Exception) -> c_int {
    if actions & FORCE_UNWIND != 0 {
        return CONTINUE_UNWIND;
    }
    if actions & SEARCH_PHASE != 0 {
        return HANDLER_FOUND;
    }
    CAUGHT.set(exception);
    CATCHING.fetch_add(1, Relaxed);
    INSTALL_CONTEXT
}

/// Runs a closure that only calls a tool. Returns false if the tool has thrown an exception.
#[inline(always)]
pub(crate) fn returns<F: FnMut()>(mut body: F) -> bool {
    unsafe extern "C-unwind" fn call<F: FnMut()>(body: *mut c_void) {
        // SAFETY: `returns` passes its own closure, which nothing else uses meanwhile.
        unsafe { (*body.cast::<F>())() }
    }
    // SAFETY: the frame only calls `call` with the pointer, and lets no exception through.
    unsafe { rocscope_sdk_catch((&raw mut body).cast(), call::<F>) };
    has_returned()
}

/// Like [`returns`], for a tracing callback.
#[inline(always)]
pub(crate) fn callback_returns(
    callback: Callback,
    record: &CallbackRecord,
    word: &mut u64,
    data: usize,
) -> bool {
    // SAFETY: the frame passes the record's 64 bytes as the C ABI does, and lets no exception through.
    unsafe { rocscope_sdk_call_back(word, data, callback, record) };
    has_returned()
}

#[inline(always)]
fn has_returned() -> bool {
    CATCHING.load(Relaxed) == 0 || !dispose_of_exception()
}

/// Ends the exception that this thread has caught, if it has, as an empty `catch (...)` would.
#[cold]
fn dispose_of_exception() -> bool {
    let exception = CAUGHT.replace(std::ptr::null_mut());
    if exception.is_null() {
        return false;
    }
    CATCHING.fetch_sub(1, Relaxed);
    // SAFETY: an exception lives until its handler ends it. The two symbols have these types in the ABI.
    unsafe {
        let library = Library::containing((*exception).cleanup);
        let symbol = |name| library?.symbol(name);
        match symbol(c"__cxa_begin_catch").zip(symbol(c"__cxa_end_catch")) {
            Some((begin, end)) => {
                std::mem::transmute::<usize, extern "C" fn(*mut Exception)>(begin.get())(exception);
                std::mem::transmute::<usize, extern "C" fn()>(end.get())();
            }
            None => _Unwind_DeleteException(exception),
        }
    }
    true
}
