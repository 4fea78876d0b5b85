//! Call stacks: which events get one, and how a stack reaches the trace and the plugins.
//!
//! | Event | Is given a stack | When |
//! |---|---|---|
//! | An allocation | unless `--stacks=no` | as it begins |
//! | Any other launch, copy, fill, free or synchronize | under `--stacks` | as it begins |
//! | An event that a context wants with its stack | always | as it begins |
//! | A kernel's first launch | unless `--stacks=no` | at its doorbell |
//! | A graph's kernel node | unless `--stacks=no` | as it is captured or added |
//! | A call that has taken 1 ms | unless `--stacks=no` | as it ends |
//! | A call that does not end | unless `--stacks=no` | by one of our threads; see [`long_calls`] |
//!
//! Only the first three rows change a call's path, by its bit in the interest table. The walk itself
//! is in `rocscope_unwind`.

pub(crate) mod long_calls;

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};

use rocscope_plugin::description::Class;
use rocscope_plugin::stack::stored::{self, StoredFrame, StoredModule};
use rocscope_plugin::{
    CallClass, Domain, MemoryOp, Operation, OwnedRecord, Reason, Record, StackId, StackOp,
};
use rocscope_unwind::{Frame, ModuleFile, Problem, PythonReads, Registers, Walker};

use super::Tracer;
use crate::buffer::record::CorrelationId;
use crate::clock::{SyncPoint, Ticks, now_ns};
use crate::guard::{self, guarded_cold};
use crate::os::{self, lock};
use crate::settings::Switches;

/// A call of 1 ms gets a stack. The margin is for the clock's rate, which a reader knows better.
const SLOW_CALL_NS: u64 = 950_000;
/// A call of fewer than `1 << QUICK_TICK_BITS` ticks is quicker than that, on any clock.
const QUICK_TICK_BITS: u32 = 19;

/// The most bytes of frames that are defined at once.
const MAX_BYTES: u64 = 32 << 20;
/// The flight recorder cannot drop a stack that is defined, so those take only one such part of its room.
const QUOTA_PARTS: u64 = 32;

/// Gives the definition with an operation and an id.
pub type StackDefinitions<'a> = &'a dyn Fn(StackOp, u64) -> Option<Record<'static>>;

/// Finds the frames of the stack with an id, or only its site, in the words that a plugin is given.
pub type Symbolizer = Box<dyn FnMut(u32, bool, StackDefinitions<'_>) -> Vec<u64> + Send>;

/// Which events the stored trace wants the stacks of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Policy {
    None,
    Some,
    All,
}

impl Policy {
    pub(crate) fn new(switches: Switches, has_sink: bool) -> Self {
        if !has_sink || switches.contains(Switches::NO_STACKS) {
            Self::None
        } else if switches.contains(Switches::ALL_STACKS) {
            Self::All
        } else {
            Self::Some
        }
    }

    /// Whether every event of this operation gets a stack.
    pub(crate) fn covers(self, operation: Operation) -> bool {
        match self {
            Self::None => false,
            Self::Some => {
                operation.class() == Some(CallClass::Allocate)
                    || operation == MemoryOp::Allocate
                    || operation == MemoryOp::VirtualAllocate
            }
            Self::All => {
                operation.class().is_some() || operation.domain().description().class == Class::Work
            }
        }
    }
}

/// Whether a call may have been slow. This is all that the fast path pays.
#[inline(always)]
pub(crate) fn may_be_slow(start: Ticks, end: Ticks) -> bool {
    end.0.wrapping_sub(start.0) >> QUICK_TICK_BITS != 0
}

/// One thread's part.
#[derive(Default)]
pub(crate) struct ThreadStacks {
    /// The latest [outermost](crate::Nesting::Outermost) call that had a stack at its beginning.
    of_call: Cell<(CorrelationId, Option<StackId>)>,
    /// It is made at the thread's first capture.
    walker: RefCell<Option<Box<Walker>>>,
}

impl ThreadStacks {
    /// All that happens inside this call is to have its stack.
    pub(crate) fn set_of_call(&self, call: CorrelationId, stack: Option<StackId>) {
        self.of_call.set((call, stack));
    }

    /// The stack that was set for this call.
    #[inline]
    pub(crate) fn of_call(&self, call: CorrelationId) -> Option<StackId> {
        let (own_call, stack) = self.of_call.get();
        stack.filter(|_| own_call == call)
    }

    /// Makes it fit for another thread.
    pub(super) fn clear(&self) {
        if let Ok(mut walker) = self.walker.try_borrow_mut()
            && let Some(walker) = &mut *walker
        {
            walker.reset();
        }
    }

    /// The calling thread's stack, without the frames that lie below an address. The caller is in a
    /// guard.
    #[inline(never)]
    pub(crate) fn capture(&self, tracer: &Tracer, skip_below: u64) -> Option<StackId> {
        let mut walker = self.walker.try_borrow_mut().ok()?;
        let walker = walker.get_or_insert_default();
        let table = &tracer.stacks.table;
        // SAFETY: the registers are this function's. Only the owning thread can reach `self`, and
        // `clear` resets the walker before another does.
        let id = unsafe { table.capture(walker, Registers::here(), skip_below, &Host(tracer)) };
        StackId::new(id?)
    }
}

/// The process's part.
pub(crate) struct Stacks {
    policy: Policy,
    table: rocscope_unwind::Stacks,
    symbolizer: Mutex<Symbolizer>,
    /// The clock's rate is measured from here. The tracer's own clock would take a lock.
    created: SyncPoint,
}

impl Stacks {
    pub(super) fn new(
        policy: Policy,
        keep_last: Option<u64>,
        symbolizer: Symbolizer,
        created: SyncPoint,
    ) -> Self {
        let max_bytes = keep_last.map_or(MAX_BYTES, |quota| MAX_BYTES.min(quota / QUOTA_PARTS));
        let max_frames = max_bytes as usize / size_of::<u64>();
        let reads = if policy == Policy::All { PythonReads::Fast } else { PythonReads::Safe };
        Self {
            policy,
            table: rocscope_unwind::Stacks::new(Self::new as *const () as u64, max_frames, reads),
            symbolizer: Mutex::new(symbolizer),
            created,
        }
    }

    pub(crate) fn policy(&self) -> Policy {
        self.policy
    }

    /// Whether the stored trace takes any stacks.
    #[inline]
    pub(crate) fn are_stored(&self) -> bool {
        self.policy != Policy::None
    }

    /// Whether a stored call with these times is to have a stack.
    pub(crate) fn is_slow(&self, start: Ticks, end: Ticks) -> bool {
        self.are_stored() && self.duration_ns(start, end) >= SLOW_CALL_NS
    }

    /// Keeps a stack's definition under the flight recorder, although no event may refer to it yet.
    pub(crate) fn keep(&self, stack: StackId) {
        self.table.keep(stack.get());
    }

    /// A stack's frames or its site, for a plugin.
    pub(crate) fn look_up(&self, tracer: &Tracer, stack: u32, only_site: bool) -> Vec<u64> {
        let definition = |operation: StackOp, id| {
            tracer.definitions().archived((operation.operation().code(), id))
        };
        guarded_cold(|| lock(&self.symbolizer)(stack, only_site, &definition)).unwrap_or_default()
    }

    fn duration_ns(&self, start: Ticks, end: Ticks) -> u64 {
        let now = SyncPoint::measure();
        let elapsed_ns = now.ns.saturating_sub(self.created.ns) as f64;
        let elapsed_ticks = now.tick.0.saturating_sub(self.created.tick.0) as f64;
        (end.0.saturating_sub(start.0) as f64 * elapsed_ns / elapsed_ticks) as u64
    }
}

/// Turns what the unwinder finds into definitions. Plugins look those up, and are not told of them.
struct Host<'a>(&'a Tracer);

impl Host<'_> {
    fn define(&self, definition: OwnedRecord) {
        let now = now_ns();
        let definition = Arc::new(definition.with_thread(os::thread_id()).with_times(now, now));
        if self.0.stacks.are_stored() {
            self.0.definitions().keep(&definition);
        } else {
            self.0.definitions().keep_unstored(&definition);
        }
    }
}

impl rocscope_unwind::Host for Host<'_> {
    fn with_deep_stack(&self, body: &mut dyn FnMut()) {
        guard::on_own_stack(body);
    }

    fn define_module(&self, id: u32, file: &ModuleFile) {
        let ModuleFile { path, build_id, bytes, modified_ns } = file.clone();
        self.define(StoredModule { path, build_id, bytes, modified_ns }.to_record(id));
    }

    fn define_function(&self, id: u32, name: &str, file: &str) {
        self.define(stored::python_function(id, name, file));
    }

    fn define_stack(&self, id: u32, frames: &[Frame]) {
        let to_stored = |frame: &Frame| match *frame {
            Frame::Native { module, address } => {
                StoredFrame { is_python: false, id: module as u16, place: address }
            }
            Frame::Python { function, line } => {
                StoredFrame { is_python: true, id: function as u16, place: line.into() }
            }
        };
        self.define(stored::stack(id, frames.iter().map(to_stored)));
    }

    fn forget_stack(&self, id: u32) {
        self.0.definitions().forget_key((StackOp::Stack.operation().code(), id.into()));
    }

    fn report(&self, problem: Problem) {
        match problem {
            Problem::Unreadable => self.0.note(Domain::Stack, Reason::NO_STACK, 1),
            Problem::UnknownPython => {
                self.0.note(Domain::Stack, Reason::UNKNOWN_PYTHON, 1);
                os::print_line(format_args!(
                    "rocscope: the Python in process {} is not CPython 3.10 to 3.14 with a GIL, so \
                     its call stacks have only native frames",
                    std::process::id()
                ));
            }
        }
    }
}
