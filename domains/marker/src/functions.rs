//! What we do for each ROCTx function.
//!
//! Each function here takes a closure `real`, which calls the real function and returns `None` if
//! there is none. The five that the old library has too are given the id of the call's library.
//!
//! # Safety
//! All have the same requirement, which is ROCTx's: each pointer is null or valid until the call
//! returns, and a string is NUL-terminated. Those without a pointer are unsafe too, so that one macro
//! can call them all.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::{
    ActiveCall, Tracer, guarded, guarded_entry, has_subscribers, is_wanted, os, pop_range,
    try_push_range,
};
use rocscope_plugin::{
    MarkerControlOp, MarkerCoreOp, MarkerNameOp, NameInfo, Operation, OwnedRecord, SystemOp,
};

use crate::listeners;
use crate::started_ranges::{self, RangeKey};
use crate::thread_state::thread_state;

const PUSH: Operation = MarkerCoreOp::RangePushA.operation();
const POP: Operation = MarkerCoreOp::RangePop.operation();

static LAST_RANGE_ID: AtomicU64 = AtomicU64::new(0);
static LAST_NAME_ID: AtomicU64 = AtomicU64::new(0);

/// A string argument. Its constructor is the one place that relies on ROCTx's rule for strings.
#[derive(Clone, Copy)]
struct Text(*const c_char);

impl Text {
    /// # Safety
    /// `pointer` is null or NUL-terminated for as long as the result is used.
    #[inline(always)]
    unsafe fn new(pointer: *const c_char) -> Self {
        Self(pointer)
    }

    /// A null string counts as empty.
    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        // SAFETY: `new` requires a pointer that is not null to be NUL-terminated.
        if self.0.is_null() { &[] } else { unsafe { CStr::from_ptr(self.0) }.to_bytes() }
    }
}

/// Runs `body` between the call's callbacks, and then runs `record` if the call is traced. Every
/// ROCTx function has at most a string and then a word for its arguments.
#[inline(never)]
fn trace<R: Copy>(
    operation: impl Into<Operation>,
    text: Option<Text>,
    word: Option<u64>,
    body: impl FnOnce() -> R,
    record: impl FnOnce(&mut ActiveCall, R),
) -> R {
    let operation = operation.into();
    if !is_wanted(operation) {
        return body();
    }
    let mut call = ActiveCall::new(operation);
    let mut packer = rocscope_core::Packer::<2, 1>::new();
    if let Some(text) = text {
        // SAFETY: a `Text` is null or NUL-terminated.
        unsafe { packer.text(&text.0) };
    }
    if let Some(word) = word {
        // SAFETY: the packer requires a value without padding, which a `u64` is.
        unsafe { packer.value(&word) };
    }
    call.enter_marker(&packer.arguments());
    let result = body();
    // SAFETY: every result is an integer or `()`, which has no padding.
    let outcome = unsafe { packer.returned_value(&result) };
    call.exit_marker(&outcome, &packer.arguments());
    record(&mut call, result);
    result
}

/// Traces a call whose record is an instant, with its string argument, if any, as the text.
fn trace_instant<R: Copy>(
    operation: impl Into<Operation>,
    text: Option<Text>,
    word: Option<u64>,
    body: impl FnOnce() -> R,
) -> R {
    let record =
        |call: &mut ActiveCall, _| call.record_mark(text.as_ref().map_or(&[], Text::bytes));
    trace(operation, text, word, body, record)
}

pub(crate) unsafe fn mark(
    library: impl FnOnce() -> usize,
    message: *const c_char,
    real: impl FnOnce() -> Option<()>,
) {
    listeners::note_call(MarkerCoreOp::MarkA, library);
    // SAFETY: ROCTx requires `message` to be null or NUL-terminated until the call returns.
    let message = unsafe { Text::new(message) };
    trace_instant(MarkerCoreOp::MarkA, Some(message), None, || real().unwrap_or_default());
}

#[inline(always)]
pub(crate) unsafe fn push(
    library: impl FnOnce() -> usize,
    message: *const c_char,
    real: impl FnOnce() -> Option<i32>,
) -> i32 {
    /// This path is out of line so that the common one needs no stack frame for it.
    #[inline(never)]
    fn push_in_general(
        library: impl FnOnce() -> usize,
        message: Text,
        level: i32,
        real: impl FnOnce() -> Option<i32>,
    ) -> i32 {
        listeners::note_call(MarkerCoreOp::RangePushA, library);
        let record = |call: &mut ActiveCall, _| call.push_range(level, message.bytes());
        trace(PUSH, Some(message), None, || real().unwrap_or(level), record)
    }

    // SAFETY: ROCTx requires `message` to be null or NUL-terminated until the call returns.
    let message = unsafe { Text::new(message) };
    let level = thread_state().push_level();
    if !is_wanted(PUSH) || try_push_range(PUSH, level, message.bytes()) {
        return real().unwrap_or(level);
    }
    push_in_general(library, message, level, real)
}

#[inline(always)]
pub(crate) unsafe fn pop(
    library: impl FnOnce() -> usize,
    real: impl FnOnce() -> Option<i32>,
) -> i32 {
    let level = thread_state().pop_level();
    // The range ends before the pop's callbacks, just as it began after those of the push.
    pop_range(level);
    let body = move || real().unwrap_or(level);
    if !has_subscribers(POP) {
        return body();
    }
    listeners::note_call(MarkerCoreOp::RangePop, library);
    trace(POP, None, None, body, |_, _| ())
}

pub(crate) unsafe fn start(
    library: usize,
    message: *const c_char,
    real: impl FnOnce() -> Option<u64>,
) -> u64 {
    // SAFETY: ROCTx requires `message` to be null or NUL-terminated until the call returns.
    let message = unsafe { Text::new(message) };
    listeners::note_call(MarkerCoreOp::RangeStartA, || library);
    let body = || real().unwrap_or_else(|| LAST_RANGE_ID.fetch_add(1, Relaxed) + 1);
    trace(MarkerCoreOp::RangeStartA, Some(message), None, body, |call, id| {
        guarded(|| started_ranges::start(call, RangeKey { library, id }, message.bytes()));
    })
}

pub(crate) unsafe fn stop(library: usize, id: u64, real: impl FnOnce() -> Option<()>) {
    guarded_entry(|| started_ranges::stop(RangeKey { library, id }));
    listeners::note_call(MarkerCoreOp::RangeStop, || library);
    trace(MarkerCoreOp::RangeStop, None, Some(id), || real().unwrap_or_default(), |_, _| ());
}

pub(crate) unsafe fn get_thread_id(thread: *mut u64, real: impl FnOnce() -> Option<i32>) -> i32 {
    let answer_ourselves = || {
        // SAFETY: ROCTx requires `thread` to be null or to point to a writable word.
        if let Some(thread) = unsafe { thread.as_mut() } {
            *thread = os::thread_id().into();
        }
        0
    };
    let body = || real().unwrap_or_else(answer_ourselves);
    trace_instant(MarkerCoreOp::GetThreadId, None, Some(thread as u64), body)
}

/// A pause takes effect after its own record, and a resume before its own. So the trace shows both.
pub(crate) unsafe fn pause(thread: u64, real: impl FnOnce() -> Option<i32>) -> i32 {
    let body = || real().unwrap_or(0);
    let status = trace_instant(MarkerControlOp::ProfilerPause, None, Some(thread), body);
    set_paused(thread, true);
    status
}

pub(crate) unsafe fn resume(thread: u64, real: impl FnOnce() -> Option<i32>) -> i32 {
    set_paused(thread, false);
    trace_instant(MarkerControlOp::ProfilerResume, None, Some(thread), || real().unwrap_or(0))
}

/// A thread id of 0 means the whole process.
fn set_paused(thread: u64, is_paused: bool) {
    rocscope_core::set_paused((thread != 0).then_some(thread as u32), is_paused);
}

pub(crate) unsafe fn name_thread(name: *const c_char, real: impl FnOnce() -> Option<i32>) -> i32 {
    // SAFETY: ROCTx requires `name` to be null or NUL-terminated until the call returns.
    let name = unsafe { Text::new(name) };
    define_name(MarkerNameOp::NameOsThread, name, os::thread_id().into(), None, real())
}

pub(crate) unsafe fn name_agent(
    name: *const c_char,
    agent: *const c_void,
    real: impl FnOnce() -> Option<i32>,
) -> i32 {
    // SAFETY: ROCTx requires `name` to be null or NUL-terminated until the call returns.
    let name = unsafe { Text::new(name) };
    // The real function never dereferences `agent`, so a program may pass any value.
    let mut handle = [0; 8];
    guarded(|| os::read_memory(agent as u64, &mut handle));
    let handle = u64::from_le_bytes(handle);
    define_name(MarkerNameOp::NameHsaAgent, name, handle, Some(agent as u64), real())
}

pub(crate) unsafe fn name_device(
    name: *const c_char,
    device: i32,
    real: impl FnOnce() -> Option<i32>,
) -> i32 {
    // SAFETY: ROCTx requires `name` to be null or NUL-terminated until the call returns.
    let name = unsafe { Text::new(name) };
    define_name(MarkerNameOp::NameHipDevice, name, device as u64, Some(device as u64), real())
}

pub(crate) unsafe fn name_stream(
    name: *const c_char,
    stream: *const c_void,
    real: impl FnOnce() -> Option<i32>,
) -> i32 {
    // SAFETY: ROCTx requires `name` to be null or NUL-terminated until the call returns.
    let name = unsafe { Text::new(name) };
    define_name(MarkerNameOp::NameHipStream, name, stream as u64, Some(stream as u64), real())
}

/// Defines a name for `target`, and traces the call. A name holds for the whole trace, so it is
/// defined even while the trace is paused.
fn define_name(
    function: MarkerNameOp,
    name: Text,
    target: u64,
    second_argument: Option<u64>,
    real_status: Option<i32>,
) -> i32 {
    guarded_entry(|| {
        let Some(tracer) = Tracer::get() else { return };
        let mut info = NameInfo::default();
        info.id = LAST_NAME_ID.fetch_add(1, Relaxed) + 1;
        info.function = function.id().into();
        info.target = target;
        tracer.define(OwnedRecord::new(SystemOp::Name).with_payload(&info).with_text(name.bytes()));
    });
    trace_instant(function, Some(name), second_argument, || real_status.unwrap_or(0))
}
