//! The stacks of calls that do not end, for `rocscope status`.
//!
//! A call cannot know at its beginning that it will hang, and a capture in every call would cost too
//! much. So a call that may wait only saves three registers in its thread's [`Anchor`]. The wrapper's
//! frame and its callers' stay as they are until the call returns, so one of our own threads can walk
//! them later. It then shows the stack in the thread's lane, where it survives a kill.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rocscope_plugin::StackId;
use rocscope_unwind::{Registers, Walker};

use super::Host;
use crate::buffer::lane::Lane;
use crate::buffer::record::CorrelationId;
use crate::clock::{Ticks, now_ns};
use crate::tracer::Tracer;

/// We look at most this often, and a call that has been open for this long is a long one.
const PERIOD_NS: u64 = 20_000_000;

/// The functions with any of these in their names never wait, and are called too often to be anchored.
const QUICK_WORDS: [&str; 11] = [
    "CallConfiguration",
    "Get",
    "IsCapturing",
    "Peek",
    "Query",
    "SetDevice",
    "_get_",
    "_index_",
    "_info",
    "_load_",
    "_store_",
];

/// Whether the wrapper of the function with this name has to anchor its calls.
pub const fn may_wait(function: &str) -> bool {
    let mut word = 0;
    while word < QUICK_WORDS.len() {
        if contains(function.as_bytes(), QUICK_WORDS[word].as_bytes()) {
            return false;
        }
        word += 1;
    }
    true
}

const fn contains(text: &[u8], word: &[u8]) -> bool {
    let mut start = 0;
    while start + word.len() <= text.len() {
        let mut length = 0;
        while length < word.len() && text[start + length] == word[length] {
            length += 1;
        }
        if length == word.len() {
            return true;
        }
        start += 1;
    }
    false
}

/// Where a thread entered a call that is inside no other.
///
/// The thread stores the registers and then `call`, and stores them again only after its lane has
/// closed that call. The walking thread loads `call` and then the registers. If the lane still has that
/// call open after the walk, then the registers and the frames were all that call's.
#[derive(Default)]
pub(crate) struct Anchor {
    instruction: AtomicU64,
    stack: AtomicU64,
    frame: AtomicU64,
    call: AtomicU64,
    /// The thread's `pthread_t`.
    thread: AtomicU64,
    /// The call that was open at the last look. Only the walking threads use it.
    last_seen: AtomicU64,
}

impl Anchor {
    /// Saves the registers of the calling function, which does not return while the call is open.
    #[inline(always)]
    pub(crate) fn set_here(&self, call: CorrelationId) {
        let registers = Registers::here();
        self.instruction.store(registers.instruction, Release);
        self.stack.store(registers.stack, Release);
        self.frame.store(registers.frame, Release);
        self.call.store(call.0, Release);
    }

    /// Makes it the calling thread's.
    pub(in crate::tracer) fn adopt(&self) {
        // SAFETY: the call has no arguments and cannot fail.
        self.thread.store(unsafe { libc::pthread_self() }, Relaxed);
    }

    fn registers_of(&self, call: CorrelationId) -> Option<Registers> {
        (self.call.load(Acquire) == call.0).then(|| Registers {
            instruction: self.instruction.load(Acquire),
            stack: self.stack.load(Acquire),
            frame: self.frame.load(Acquire),
        })
    }
}

/// What is kept from one look to the next.
#[derive(Default)]
pub(crate) struct LongCalls(Mutex<Looker>);

#[derive(Default)]
struct Looker {
    next_ns: u64,
    walker: Option<Box<Walker>>,
}

impl LongCalls {
    /// Shows in each lane the stack of a call that has been open for long. The caller is one of our own
    /// threads.
    pub(in crate::tracer) fn show_stacks(&self, tracer: &Tracer) {
        let Ok(mut looker) = self.0.try_lock() else { return };
        let now = now_ns();
        if !tracer.stacks.are_stored() || now < looker.next_ns {
            return;
        }
        looker.next_ns = now + PERIOD_NS;
        for thread in tracer.threads().all() {
            let Some(lane) = thread.lane() else { continue };
            let Some((call, start)) = lane.top_call() else { continue };
            let was_open_before = thread.anchor().last_seen.swap(call.0, Relaxed) == call.0;
            // A call that is not stored has no start.
            let is_old = || {
                start != Ticks::NONE && tracer.stacks.duration_ns(start, Ticks::now()) >= PERIOD_NS
            };
            if !lane.shows_stack_of(call) && (was_open_before || is_old()) {
                let walker = looker.walker.get_or_insert_default();
                show_stack(tracer, lane, call, thread.anchor(), walker);
            }
        }
    }
}

fn show_stack(
    tracer: &Tracer,
    lane: &Lane,
    call: CorrelationId,
    anchor: &Anchor,
    walker: &mut Walker,
) {
    let Some(registers) = anchor.registers_of(call) else { return };
    let is_still_open = || lane.top_call().is_some_and(|(open, _)| open == call);
    let thread = anchor.thread.load(Relaxed);
    let stacks = &tracer.stacks;
    let id = stacks.table.capture_other(walker, registers, thread, &is_still_open, &Host(tracer));
    if let Some(stack) = id.and_then(StackId::new) {
        stacks.keep(stack);
        lane.show_stack(call, stack);
    }
}

#[cfg(test)]
mod tests {
    use super::may_wait;

    #[test]
    fn waits_and_launches_are_anchored_and_queries_are_not() {
        let waiting = ["hipStreamSynchronize", "hipLaunchKernel", "hsa_signal_wait_scacquire"];
        assert_eq!(waiting.map(may_wait), [true; 3]);
        let quick = ["hipGetDevice", "hipEventQuery", "hsa_agent_get_info"];
        assert_eq!(quick.map(may_wait), [false; 3]);
    }
}
