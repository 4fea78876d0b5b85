//! Keeping our libraries in the programs that a traced process starts.
//!
//! A launch script often sets `LD_PRELOAD` to a library of its own, such as jemalloc, and so drops
//! ours. Each of the C library's ways to start a program is wrapped here. If the new program's
//! environment still belongs to a run and lacks our libraries, they are added after the script's.
//!
//! These functions run between `vfork` and `exec`, and in signal handlers. So they take no lock,
//! allocate nothing and never start the tracer. `system` is a cancellation point, so no frame here
//! holds a value that has a destructor.

mod preloads;
mod scratch;
mod shell;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use libc::{FILE, pid_t};
use rocscope_core::os::dl::next_symbol;

use self::preloads::{environment, with_ours};

type Text = *const c_char;
/// A list of strings that ends in a null pointer.
type List = *const Text;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        real::look_up_all();
        // SAFETY: no thread of the program's uses the environment while libraries are initialised.
        unsafe { preloads::learn() };
    }
    construct
};

/// The C library's definition of a function that we interpose.
struct Next {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Next {
    /// The look-up is not safe after `vfork`, so our constructor makes it. Only another library's
    /// constructor can get here sooner.
    fn address(&self) -> Option<*mut c_void> {
        if self.address.load(Relaxed).is_null() {
            self.address.store(next_symbol(self.name)?.as_ptr(), Relaxed);
        }
        Some(self.address.load(Relaxed))
    }
}

/// For each name, declares a function that calls the C library's, or fails if the library lacks it.
macro_rules! real_functions {
    ($( $name:ident $symbol:literal ($($argument:ident: $type:ty),*) -> $result:ty, or $failure:expr; )*) => {
        mod real {
            use super::*;

            $(
                mod $name {
                    pub(super) static NEXT: super::Next =
                        super::Next { name: $symbol, address: super::AtomicPtr::new(std::ptr::null_mut()) };
                }

                /// # Safety
                /// The arguments are valid for the C library's function of this name.
                pub(super) unsafe fn $name($($argument: $type),*) -> $result {
                    type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                    let Some(address) = $name::NEXT.address() else {
                        // SAFETY: the location is the calling thread's own.
                        unsafe { *libc::__errno_location() = libc::ENOSYS };
                        return $failure;
                    };
                    // SAFETY: a symbol of that name has that type, and the arguments suit it.
                    unsafe { std::mem::transmute::<*mut c_void, Function>(address)($($argument),*) }
                }
            )*

            pub(super) fn look_up_all() {
                $( $name::NEXT.address(); )*
            }
        }
    };
}

real_functions! {
    execv c"execv" (path: Text, words: List) -> c_int, or -1;
    execvp c"execvp" (file: Text, words: List) -> c_int, or -1;
    execve c"execve" (path: Text, words: List, variables: List) -> c_int, or -1;
    execvpe c"execvpe" (file: Text, words: List, variables: List) -> c_int, or -1;
    fexecve c"fexecve" (file: c_int, words: List, variables: List) -> c_int, or -1;
    execveat c"execveat" (folder: c_int, path: Text, words: List, variables: List, flags: c_int) -> c_int, or -1;
    posix_spawn c"posix_spawn" (pid: *mut pid_t, path: Text, actions: *const c_void, attributes: *const c_void, words: List, variables: List) -> c_int, or libc::ENOSYS;
    posix_spawnp c"posix_spawnp" (pid: *mut pid_t, file: Text, actions: *const c_void, attributes: *const c_void, words: List, variables: List) -> c_int, or libc::ENOSYS;
    system c"system" (command: Text) -> c_int, or -1;
    popen c"popen" (command: Text, mode: Text) -> *mut FILE, or std::ptr::null_mut();
}

/// Exports functions that take the new program's environment as the argument in brackets.
macro_rules! with_environment {
    ($( $name:ident [$variables:ident] ($($argument:ident: $type:ty),*); )*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the arguments are the program's own, except for a list that outlives the call.
            unsafe { with_ours($variables, &|$variables| real::$name($($argument),*)) }
        }
    )*};
}

with_environment! {
    execve [variables] (path: Text, words: List, variables: List);
    execvpe [variables] (file: Text, words: List, variables: List);
    fexecve [variables] (file: c_int, words: List, variables: List);
    execveat [variables] (folder: c_int, path: Text, words: List, variables: List, flags: c_int);
    posix_spawn [variables] (pid: *mut pid_t, path: Text, actions: *const c_void, attributes: *const c_void, words: List, variables: List);
    posix_spawnp [variables] (pid: *mut pid_t, file: Text, actions: *const c_void, attributes: *const c_void, words: List, variables: List);
}

/// Exports functions that pass the process's own environment on. If that has to change, each calls
/// the variant that takes an environment.
macro_rules! with_own_environment {
    ($( $name:ident as $general:ident; )*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(path: Text, words: List) -> c_int {
            let own = environment();
            // SAFETY: the arguments are the program's own, except for a list that outlives the call.
            unsafe {
                with_ours(own, &|variables| {
                    if variables == own {
                        real::$name(path, words)
                    } else {
                        real::$general(path, words, variables)
                    }
                })
            }
        }
    )*};
}

with_own_environment! {
    execv as execve;
    execvp as execvpe;
}

/// Exports functions that take a variable number of words, each with a function that takes a list.
///
/// The first five words come in registers, and the others lie on the stack above the return address.
/// With that address taken off and the registers pushed, all the words are one list.
macro_rules! with_words_as_arguments {
    ($( $name:ident as $with_list:ident; )*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "pop rax",
                "push r9", "push r8", "push rcx", "push rdx", "push rsi",
                "mov rsi, rsp",
                "push rax",
                "call {}",
                "pop rcx",
                "add rsp, 40",
                "push rcx",
                "ret",
                sym $with_list,
            )
        }
    )*};
}

with_words_as_arguments! {
    execl as execl_with_list;
    execlp as execlp_with_list;
    execle as execle_with_list;
}

unsafe extern "C" fn execl_with_list(path: Text, words: List) -> c_int {
    // SAFETY: the arguments are the program's own, except for a list that outlives the call.
    unsafe { with_ours(environment(), &|variables| real::execve(path, words, variables)) }
}

unsafe extern "C" fn execlp_with_list(file: Text, words: List) -> c_int {
    // SAFETY: the arguments are the program's own, except for a list that outlives the call.
    unsafe { with_ours(environment(), &|variables| real::execvpe(file, words, variables)) }
}

unsafe extern "C" fn execle_with_list(path: Text, words: List) -> c_int {
    // SAFETY: `execle` takes the environment after the null pointer that ends the words.
    let given = unsafe { *words.add(preloads::entries(words).len() + 1).cast::<List>() };
    // SAFETY: the arguments are the program's own, except for a list that outlives the call.
    unsafe { with_ours(given, &|variables| real::execve(path, words, variables)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn system(command: Text) -> c_int {
    // SAFETY: the command is the program's own, or a string that lasts for the call.
    unsafe { shell::with_ours(command, &|command| real::system(command)) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn popen(command: Text, mode: Text) -> *mut FILE {
    // SAFETY: the arguments are the program's own, except for a string that outlives the call.
    unsafe { shell::with_ours(command, &|command| real::popen(command, mode)) }
}
