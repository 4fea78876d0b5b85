//! What each ROCTx function does. Each is given the real function, if there is one, as a closure.
//!
//! All are unsafe for one reason: their pointers are as ROCTx's header has them, a string or null.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;
use rocscope_core::buffer::board::InFlightSlot;
use rocscope_core::{
    ActiveCall, Origin, Tracer, guarded, guarded_entry, has_subscribers, is_wanted, os, pop_range,
    try_push_range,
};
use rocscope_plugin::{
    MarkerControlOp, MarkerCoreOp, MarkerNameOp, NameInfo, Operation, OwnedRecord, SystemOp,
};
use rustc_hash::FxBuildHasher;

use crate::thread_state::local;

/// No function has more than two arguments, nor more than one string.
type Packer = rocscope_core::Packer<2, 1>;

const PUSH: Operation = MarkerCoreOp::RangePushA.operation();
const POP: Operation = MarkerCoreOp::RangePop.operation();
const START: Operation = MarkerCoreOp::RangeStartA.operation();

static LAST_RANGE_ID: AtomicU64 = AtomicU64::new(0);
static LAST_NAME_ID: AtomicU64 = AtomicU64::new(0);

/// The ranges that have been started and not stopped, by their library's id and their own.
#[derive(Default)]
struct StartedRanges(DashMap<(usize, u64), StartedRange, FxBuildHasher>);

struct StartedRange {
    origin: Origin,
    text: Vec<u8>,
    notice: Option<InFlightSlot>,
}

/// The program passes each as a string; a null one counts as empty.
#[inline(always)]
unsafe fn bytes_of<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches that it is a string if it is not null.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// Runs `body` between the call's callbacks, and then `record` if the call is traced.
#[inline(never)]
fn call<R: Copy>(
    operation: impl Into<Operation>,
    arguments: impl Fn(&mut Packer),
    body: impl FnOnce() -> R,
    record: impl FnOnce(&mut ActiveCall, R),
) -> R {
    let operation = operation.into();
    if !is_wanted(operation) {
        return body();
    }
    let (mut frame, mut packed) = (ActiveCall::new(operation), Packer::new());
    arguments(&mut packed);
    frame.enter_marker(&packed.arguments());
    let result = body();
    // SAFETY: a result is an integer, or nothing.
    let outcome = unsafe { packed.returned_value(&result) };
    frame.exit_marker(&outcome, &packed.arguments());
    record(&mut frame, result);
    result
}

/// A call whose record is an instant with its first argument for a text.
unsafe fn call_with_text<R: Copy>(
    operation: impl Into<Operation>,
    text: *const c_char,
    more: Option<u64>,
    body: impl FnOnce() -> R,
) -> R {
    // SAFETY: the caller vouches for the string.
    unsafe {
        let arguments = |packed: &mut Packer| {
            packed.text(&text);
            more.inspect(|value| packed.value(value));
        };
        call(operation, arguments, body, |frame, _| frame.record_mark(bytes_of(text)))
    }
}

/// A call whose one argument is a word, and whose record is an instant.
fn call_with_word(operation: impl Into<Operation>, word: u64, body: impl FnOnce() -> i32) -> i32 {
    // SAFETY: a word has no padding.
    call(
        operation,
        |packed| unsafe { packed.value(&word) },
        body,
        |frame, _| frame.record_mark(&[]),
    )
}

pub(crate) unsafe fn mark(message: *const c_char, real: impl FnOnce() -> Option<()>) {
    // SAFETY: the caller vouches for the string.
    unsafe { call_with_text(MarkerCoreOp::MarkA, message, None, || real().unwrap_or_default()) }
}

#[inline(always)]
pub(crate) unsafe fn push(message: *const c_char, real: impl FnOnce() -> Option<i32>) -> i32 {
    #[inline(never)]
    unsafe fn by_frame(
        message: *const c_char,
        level: i32,
        real: impl FnOnce() -> Option<i32>,
    ) -> i32 {
        // SAFETY: the caller vouches for the string.
        unsafe {
            let record = |frame: &mut ActiveCall, _| frame.push_range(level, bytes_of(message));
            call(PUSH, |packed| packed.text(&message), || real().unwrap_or(level), record)
        }
    }

    let level = local().level.get();
    local().level.set(level.saturating_add(1));
    // SAFETY: the caller vouches for the string.
    unsafe {
        if !is_wanted(PUSH) || try_push_range(PUSH, level, bytes_of(message)) {
            return real().unwrap_or(level);
        }
        by_frame(message, level, real)
    }
}

#[inline(always)]
pub(crate) unsafe fn pop(real: impl FnOnce() -> Option<i32>) -> i32 {
    let level = local().level.get() - 1;
    local().level.set(level.max(0));
    // The range ends first, so that it leaves out the callbacks, as its start did.
    pop_range(level);
    let body = move || real().unwrap_or(level);
    if has_subscribers(POP) { call(POP, |_| (), body, |_, _| ()) } else { body() }
}

pub(crate) unsafe fn start(
    library: usize,
    message: *const c_char,
    real: impl FnOnce() -> Option<u64>,
) -> u64 {
    let keep = |frame: &mut ActiveCall, id: u64| {
        let (origin, tracer) = frame.start_range().zip(Tracer::started())?;
        // SAFETY: the caller vouches for the string.
        let text = tracer.truncate_text(START, unsafe { bytes_of(message) }).to_vec();
        let mut notice = tracer.in_flight_slot();
        notice.iter_mut().for_each(|notice| origin.show_range(notice, START, &text));
        tracer
            .local::<StartedRanges>()
            .0
            .insert((library, id), StartedRange { origin, text, notice })
    };
    let body = || real().unwrap_or_else(|| LAST_RANGE_ID.fetch_add(1, Relaxed) + 1);
    // SAFETY: the caller vouches for the string.
    call(
        START,
        |packed| unsafe { packed.text(&message) },
        body,
        |frame, id| _ = guarded(|| keep(frame, id).is_some()),
    )
}

pub(crate) unsafe fn stop(library: usize, id: u64, real: impl FnOnce() -> Option<()>) {
    guarded_entry(|| {
        let (_, StartedRange { origin, text, notice }) =
            Tracer::started()?.local::<StartedRanges>().0.remove(&(library, id))?;
        drop(notice);
        origin.stop_range(START, &text);
        Some(())
    });
    // SAFETY: a word has no padding.
    call(
        MarkerCoreOp::RangeStop,
        |packed| unsafe { packed.value(&id) },
        || real().unwrap_or_default(),
        |_, _| (),
    );
}

pub(crate) unsafe fn get_thread_id(thread: *mut u64, real: impl FnOnce() -> Option<i32>) -> i32 {
    let ours = || {
        // SAFETY: the caller vouches that the pointer is null or to a word.
        unsafe { thread.as_mut() }.into_iter().for_each(|thread| *thread = os::thread_id().into());
        0
    };
    call_with_word(MarkerCoreOp::GetThreadId, thread as u64, || real().unwrap_or_else(ours))
}

/// The pause comes after its own record and the resume before, so that the trace shows both.
pub(crate) unsafe fn pause(thread: u64, real: impl FnOnce() -> Option<i32>) -> i32 {
    let status = call_with_word(MarkerControlOp::ProfilerPause, thread, || real().unwrap_or(0));
    set_paused(thread, true);
    status
}

pub(crate) unsafe fn resume(thread: u64, real: impl FnOnce() -> Option<i32>) -> i32 {
    set_paused(thread, false);
    call_with_word(MarkerControlOp::ProfilerResume, thread, || real().unwrap_or(0))
}

/// Thread 0 is the whole process.
fn set_paused(thread: u64, is_paused: bool) {
    rocscope_core::set_paused((thread != 0).then_some(thread as u32), is_paused);
}

/// A name holds for the whole trace, so it is defined even while nothing is stored.
unsafe fn give_name(
    function: MarkerNameOp,
    name: *const c_char,
    target: u64,
    more: Option<u64>,
    real: Option<i32>,
) -> i32 {
    guarded_entry(|| {
        let (tracer, mut info) = (Tracer::get()?, NameInfo::default());
        (info.id, info.function, info.target) =
            (LAST_NAME_ID.fetch_add(1, Relaxed) + 1, function.id().into(), target);
        // SAFETY: the caller vouches for the string.
        Some(
            tracer.define(
                OwnedRecord::new(SystemOp::Name)
                    .with_payload(&info)
                    .with_text(unsafe { bytes_of(name) }),
            ),
        )
    });
    // SAFETY: the caller vouches for the string.
    unsafe { call_with_text(function, name, more, || real.unwrap_or(0)) }
}

pub(crate) unsafe fn name_thread(name: *const c_char, real: impl FnOnce() -> Option<i32>) -> i32 {
    // SAFETY: the caller vouches for the string.
    unsafe { give_name(MarkerNameOp::NameOsThread, name, os::thread_id().into(), None, real()) }
}

pub(crate) unsafe fn name_agent(
    name: *const c_char,
    agent: *const c_void,
    real: impl FnOnce() -> Option<i32>,
) -> i32 {
    // The real function never follows the pointer, so a program may pass anything.
    let mut handle = [0; 8];
    guarded(|| os::read_memory(agent as u64, &mut handle));
    // SAFETY: the caller vouches for the string.
    unsafe {
        give_name(
            MarkerNameOp::NameHsaAgent,
            name,
            u64::from_le_bytes(handle),
            Some(agent as u64),
            real(),
        )
    }
}

pub(crate) unsafe fn name_device(
    name: *const c_char,
    device: i32,
    real: impl FnOnce() -> Option<i32>,
) -> i32 {
    // SAFETY: the caller vouches for the string.
    unsafe {
        give_name(MarkerNameOp::NameHipDevice, name, device as u64, Some(device as u64), real())
    }
}

pub(crate) unsafe fn name_stream(
    name: *const c_char,
    stream: *const c_void,
    real: impl FnOnce() -> Option<i32>,
) -> i32 {
    // SAFETY: the caller vouches for the string.
    unsafe {
        give_name(MarkerNameOp::NameHipStream, name, stream as u64, Some(stream as u64), real())
    }
}
