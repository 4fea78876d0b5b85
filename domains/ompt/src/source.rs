//! The file and the line of a construct.
//!
//! OMPT gives only a return address, and Clang's line tables put a kernel's launch on the line of the
//! statement before it. The right place is in the first argument of the offload library's entry points,
//! if the program was compiled with `-g`. So we note that argument and jump to the entry point. Since we
//! add no frame, a user's tool still gets the program's return address.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::ptr::null;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::hooks::{ExportTable, Function, Next, Wrappers};
use rocscope_core::os::dl::LoadedLibrary;

/// `ident_t`, which the compiler puts among the program's constants.
#[repr(C)]
struct Ident {
    _flags: [i32; 4],
    /// `;FILE;FUNCTION;LINE;COLUMN;;`
    place: *const c_char,
}

thread_local! {
    /// What the thread's last call to an entry point was given, until its construct begins.
    static PASSED: Cell<*const Ident> = const { Cell::new(null()) };
    /// That of the construct that the thread is in.
    static CURRENT: Cell<*const Ident> = const { Cell::new(null()) };
}

macro_rules! entry_points {
    ($($index:literal $name:literal,)*) => {
        static NEXT: [Next; [$($index),*].len()] = [const { Next::new() }; _];
        static WRAPPERS: Wrappers = Wrappers {
            next: &NEXT,
            functions: &[$(($index, $name, Function(entry_point::<$index> as *const ())),)*],
        };
    };
}

entry_points! {
    0 "__tgt_target_kernel",
    1 "__tgt_target_data_begin_mapper",
    2 "__tgt_target_data_begin_nowait_mapper",
    3 "__tgt_target_data_end_mapper",
    4 "__tgt_target_data_end_nowait_mapper",
    5 "__tgt_target_data_update_mapper",
    6 "__tgt_target_data_update_nowait_mapper",
}

/// Stands for any of the entry points. They take only integers and pointers, so the six registers and
/// the stack hold all their arguments.
#[unsafe(naked)]
unsafe extern "C" fn entry_point<const INDEX: usize>() {
    std::arch::naked_asm!(
        "push rdi; push rsi; push rdx; push rcx; push r8; push r9",
        // This aligns the stack for the call.
        "push rax",
        "mov esi, {index}",
        "call {note}",
        "add rsp, 8",
        "pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
        "jmp rax",
        index = const INDEX,
        note = sym note,
    )
}

/// Returns the address of the real entry point.
extern "C" fn note(ident: *const Ident, index: usize) -> usize {
    PASSED.set(ident);
    // SAFETY: the function is saved before its calls are sent here, and is taken as a plain address.
    unsafe { NEXT[index].get() }
}

/// Redirects the entry points of this library, if it is the first that has them.
///
/// # Safety
/// The dynamic linker is relocating no library.
pub(crate) unsafe fn attach(library: &LoadedLibrary) {
    static IS_ATTACHED: AtomicBool = AtomicBool::new(false);
    let table = ExportTable::new(library, &WRAPPERS);
    if table.has_functions() && !IS_ATTACHED.swap(true, Relaxed) {
        WRAPPERS.install(table.slots(), &[]);
        // If this fails, the constructs are still recorded, with no source.
        // SAFETY: `entry_point` passes any arguments on, and the caller guarantees the moment.
        let _ = unsafe { table.apply() };
    }
}

pub(crate) fn enter_construct() {
    CURRENT.set(PASSED.replace(null()));
}

pub(crate) fn leave_construct() {
    CURRENT.set(null());
}

/// `FILE:LINE` of the construct that the calling thread is in, if that is known.
pub(crate) fn current() -> Option<CString> {
    // SAFETY: the thread is still in the call that was given this pointer. It and the text's pointer are
    // null or valid, and the text is NUL-terminated.
    let place = unsafe { CStr::from_ptr(CURRENT.get().as_ref()?.place.as_ref()?) };
    file_and_line(place.to_bytes())
}

pub(crate) fn file_and_line(place: &[u8]) -> Option<CString> {
    let fields = place.strip_prefix(b";")?.strip_suffix(b";;")?;
    // Only the file's name may have a `;` in it.
    let mut backwards = fields.rsplitn(4, |byte| *byte == b';');
    let line = backwards.nth(1).filter(|line| *line != b"0")?;
    let file = backwards.nth(1)?;
    CString::new([file, b":", line].concat()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_its_file_and_line_unless_the_compiler_has_left_those_out() {
        assert_eq!(file_and_line(b";a;b.c;main;15;1;;").as_deref(), Some(c"a;b.c:15"));
        assert_eq!(file_and_line(b";unknown;unknown;0;0;;"), None);
    }
}
