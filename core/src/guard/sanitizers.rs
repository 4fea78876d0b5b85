//! Keeps the program's sanitizers from blaming it for what we and the plugins do.
//!
//! A sanitizer sees uninstrumented code only through the C library functions that it wraps. It thus
//! sees a plugin's `malloc` and `memcpy`, but neither the Rust lock that orders them nor the pointer
//! in our heap that keeps the memory alive. So it is told to ignore a thread that is in the guard.

use crate::weak_function;

weak_function! { fn disable_leak_checks() -> Option<extern "C" fn()> = "__lsan_disable" }
weak_function! { fn enable_leak_checks() -> Option<extern "C" fn()> = "__lsan_enable" }
weak_function! { fn disable_race_checks() -> Option<extern "C" fn()> = "__tsan_ignore_thread_begin" }
weak_function! { fn enable_race_checks() -> Option<extern "C" fn()> = "__tsan_ignore_thread_end" }

pub(super) fn is_any_present() -> bool {
    disable_leak_checks().is_some() || disable_race_checks().is_some()
}

pub(super) fn begin_ignoring() {
    for (disable, _) in switches() {
        disable();
    }
}

pub(super) fn end_ignoring() {
    for (_, enable) in switches() {
        enable();
    }
}

/// Each pair nests, and holds for the calling thread alone.
fn switches() -> impl Iterator<Item = (extern "C" fn(), extern "C" fn())> {
    let leaks = disable_leak_checks().zip(enable_leak_checks());
    let races = disable_race_checks().zip(enable_race_checks());
    leaks.into_iter().chain(races)
}
