//! Keeps the program's sanitizers from blaming it for what we and the plugins do.
//!
//! A sanitizer sees uninstrumented code only through the C library functions that it wraps. It thus
//! sees a plugin's `malloc` and `memcpy`, but neither the Rust lock that orders them nor the pointer
//! in our heap that keeps the memory alive. So it is told to ignore a thread that is in the guard.

use std::ffi::{c_char, c_int};

use crate::weak_function;

/// ThreadSanitizer's annotations take a source file and a line, which only its debug build prints.
type Annotation = extern "C" fn(*const c_char, c_int);

// Each pair of functions nests, and applies to the calling thread alone.
weak_function! { fn disable_leak_checks() -> Option<extern "C" fn()> = "__lsan_disable" }
weak_function! { fn enable_leak_checks() -> Option<extern "C" fn()> = "__lsan_enable" }
// This pair covers reads too. Clang's static runtime exports no other way to do so.
weak_function! { fn disable_race_checks() -> Option<Annotation> = "AnnotateIgnoreWritesBegin" }
weak_function! { fn enable_race_checks() -> Option<Annotation> = "AnnotateIgnoreWritesEnd" }
// Some libraries define empty annotations, so those do not show that the sanitizer is there.
weak_function! { fn start_thread_sanitizer() -> Option<extern "C" fn()> = "__tsan_init" }

pub(super) fn is_any_present() -> bool {
    disable_leak_checks().is_some() || start_thread_sanitizer().is_some()
}

pub(super) fn begin_ignoring() {
    switch(disable_leak_checks(), disable_race_checks());
}

pub(super) fn end_ignoring() {
    switch(enable_leak_checks(), enable_race_checks());
}

fn switch(leak_checks: Option<extern "C" fn()>, race_checks: Option<Annotation>) {
    if let Some(switch) = leak_checks {
        switch();
    }
    if let Some(switch) = race_checks {
        switch(c"rocscope".as_ptr(), 0);
    }
}
