//! The streams that each thread has given to `hipConfigureCall`, for its launches by `hipLaunchByPtr`.

use std::cell::Cell;
use std::ptr::null_mut;

use rocscope_hip_sys::hipStream_t;

/// Configurations nest only when computing an argument of one launch makes another launch.
const MAX_CONFIGURATIONS: usize = 8;

thread_local! {
    /// A stack of the streams given to `hipConfigureCall`, newest first. `hipLaunchByPtr` pops one. If
    /// the program pops a configuration in another way, its stream falls off the end in time.
    static CONFIGURED: Cell<[hipStream_t; MAX_CONFIGURATIONS]> = const { Cell::new([null_mut(); _]) };
}

pub(crate) fn push(stream: hipStream_t) {
    let mut stack = CONFIGURED.get();
    stack.rotate_right(1);
    stack[0] = stream;
    CONFIGURED.set(stack);
}

/// The stream that the thread's next `hipLaunchByPtr` will use.
pub(crate) fn next_stream() -> hipStream_t {
    CONFIGURED.get()[0]
}

pub(crate) fn pop() -> hipStream_t {
    let mut stack = CONFIGURED.get();
    let stream = std::mem::take(&mut stack[0]);
    stack.rotate_left(1);
    CONFIGURED.set(stack);
    stream
}
