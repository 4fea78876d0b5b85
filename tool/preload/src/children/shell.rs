//! `system` and `popen`, which start their shell inside the C library, past our other wrappers.
//!
//! They pass the process's own environment on, and changing that would race with other threads. So
//! the command is changed instead: its shell becomes a second one that has our libraries.

use std::ffi::CStr;

use super::preloads::{Addition, environment};
use super::{Text, scratch};

/// Linux refuses a longer argument.
const MAX_ARGUMENT_BYTES: usize = 128 * 1024 - 1;

/// Calls `start` with this command, or with one that runs it with our libraries.
///
/// # Safety
/// `command` is null or a string.
pub(super) unsafe fn with_ours<R: Copy>(command: Text, start: &dyn Fn(Text) -> R) -> R {
    // SAFETY: the environment is a list of strings, which the C library is about to read too.
    let addition = unsafe { Addition::for_variables(environment()) };
    let Some(addition) = addition.filter(|_| !command.is_null()) else { return start(command) };
    // SAFETY: the command is not null, so the caller guarantees that it is a string.
    let own = unsafe { CStr::from_ptr(command) }.to_bytes();
    let wrapped = || {
        let assignment = "export LD_PRELOAD=".bytes().chain(quoted(addition.value()));
        let shell = "; exec /bin/sh -c -- ".bytes().chain(quoted(own.iter().copied()));
        assignment.chain(shell).chain(" sh".bytes())
    };
    let bytes = wrapped().count();
    if bytes > MAX_ARGUMENT_BYTES {
        return start(command);
    }
    let started = scratch::with_zeroed_words(bytes / size_of::<usize>() + 1, &|words| {
        start(scratch::write_text(words, wrapped()))
    });
    started.unwrap_or_else(|| start(command))
}

/// Quotes the text as one word for the shell.
fn quoted(text: impl Iterator<Item = u8>) -> impl Iterator<Item = u8> {
    // A quote ends the string, stands escaped, and begins the string again.
    let escaped = text.flat_map(|byte| {
        let rest = if byte == b'\'' { r"\''" } else { "" };
        std::iter::once(byte).chain(rest.bytes())
    });
    "'".bytes().chain(escaped).chain("'".bytes())
}
