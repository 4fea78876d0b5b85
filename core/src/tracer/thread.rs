//! What the tracer keeps for each thread: its scope, its block of ids and its lanes.
//!
//! Thread-local storage holds only a pointer with no destructor, so it still works in exit
//! handlers. When a thread ends, its state and lanes go to the next new one: memory follows the
//! number of threads that run at once, not the number that ever ran.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, OnceLock};

use rocscope_plugin::{Operation, Reason, Record};

use crate::buffer::lane::{Drain, Lane, LaneWriter, Layout, OWNER};
use crate::catalog::Subject;
use crate::clock::Interpolation;
use crate::events::range::OpenRanges;
use crate::graph::Graphs;
use crate::guard::own_threads;
use crate::os::{self, lock};
use crate::plugins::context::{Context, ThreadContext};
use crate::{LogKind, Tracer, count_reentry, guard, guarded, guarded_cold};

/// Correlation ids are taken from the process this many at a time.
const ID_BLOCK: u64 = 1 << 12;

crate::thread_word! { fn current_slot() -> &Cell<Option<&'static Thread>> = "rocscope_thread" }

/// Whether the calling thread is running a plugin's code.
pub fn is_hidden() -> bool {
    Thread::existing().is_some_and(|thread| thread.is_hidden())
}

/// The thread runs a plugin's code or ours, so its calls are not the program's.
pub(crate) const HIDDEN: u32 = 1;

/// The part of a thread's state that other threads may see.
#[derive(Default)]
pub(crate) struct Shared {
    /// The thread's Linux id, or 0 while the state waits for a new thread.
    pub(crate) id: AtomicU32,
    /// Its events are kept out of the stored trace.
    pub(crate) is_paused: AtomicBool,
    /// [`HIDDEN`], and the bit of each plugin that it is inside. They are one word so that a callback
    /// sets both by one store. Only the thread writes it.
    pub(crate) presence: AtomicU32,
    pub(crate) lane: OnceLock<Lane>,
}

impl Shared {
    /// The bits of the plugins that the thread is inside.
    pub(crate) fn plugins(&self) -> u32 {
        self.presence.load(Acquire) & !HIDDEN
    }

    fn set_id(&self, id: u32) {
        self.id.store(id, Relaxed);
        self.lane.get().inspect(|lane| lane.header()[OWNER].store(id.into(), Relaxed));
    }
}

pub(crate) struct Thread {
    pub(crate) tracer: &'static Tracer,
    pub(crate) shared: Shared,
    pub(crate) id: Cell<u32>,

    /// The correlation id of the innermost open call, or 0.
    pub(crate) call: Cell<u64>,
    /// That of the open call that is [outermost](crate::Nesting::Outermost), or 0.
    pub(crate) outermost_call: Cell<u64>,
    /// That of the innermost open range, or 0.
    pub(crate) range: Cell<u64>,
    /// The id of the stream that the outermost call names, or 0.
    pub(crate) stream: Cell<u64>,
    pub(crate) graphs: Graphs,
    /// It has pushed an external id at some time.
    pub(crate) has_external_ids: Cell<bool>,
    /// Where its `errno` is.
    pub(crate) errno: Cell<*mut i32>,
    pub(crate) ranges: OpenRanges,
    /// By the index of their context.
    pub(crate) contexts: RefCell<Vec<ThreadContext>>,
    /// Definitions that came about while it was inside a plugin, whose callbacks wait until it is out.
    pub(crate) deferred: RefCell<VecDeque<(&'static Context, Record<'static>)>>,
    pub(crate) has_deferred: Cell<bool>,
    /// It is flushing against a deadline, so it must not wait for room in a context's ring.
    pub(crate) is_flushing: Cell<bool>,
    next_id: Cell<u64>,
    line: Cell<Interpolation>,
    writer: UnsafeCell<Option<LaneWriter>>,
}

impl Thread {
    /// The calling thread's state, for which the tracer is started if need be.
    #[inline]
    pub(crate) fn current() -> Option<&'static Self> {
        Self::existing().or_else(Self::first_use)
    }

    /// The calling thread's state, if it has one in this process: a forked child inherits its
    /// parent's, which it must not touch.
    #[inline]
    pub(crate) fn existing() -> Option<&'static Self> {
        current_slot().get().filter(|thread| thread.tracer.is_current())
    }

    /// The calling thread's state, if work that it launches now can be traced. The caller is in a
    /// guard, and holds no lock.
    #[inline(always)]
    pub(crate) fn for_new_work(operation: Operation) -> Option<&'static Self> {
        if guard::is_writing() {
            count_reentry(operation);
            return None;
        }
        let thread = Self::current().filter(|thread| !thread.is_hidden())?;
        thread.tracer.obey_deferred_requests();
        Some(thread)
    }

    #[cold]
    fn first_use() -> Option<&'static Self> {
        guarded(|| Tracer::get().map(Self::of)).flatten()
    }

    /// The calling thread's state, also while its tracer is still starting.
    pub(crate) fn of(tracer: &'static Tracer) -> &'static Self {
        let known = current_slot().get().filter(|thread| std::ptr::eq(thread.tracer, tracer));
        known.unwrap_or_else(|| tracer.threads.attach(tracer))
    }

    #[inline(always)]
    pub(crate) fn is_hidden(&self) -> bool {
        self.shared.presence.load(Relaxed) & HIDDEN != 0
    }

    /// Returns whether it was hidden before.
    pub(crate) fn set_hidden(&self, is_hidden: bool) -> bool {
        let before = self.shared.presence.load(Relaxed);
        self.shared.presence.store(before & !HIDDEN | u32::from(is_hidden), Relaxed);
        before & HIDDEN != 0
    }

    #[inline]
    pub(crate) fn next_correlation_id(&self) -> u64 {
        let mut id = self.next_id.get();
        if id.is_multiple_of(ID_BLOCK) {
            // Only the very first block begins with 0, which is no id.
            id = self.tracer.next_id_block.fetch_add(ID_BLOCK, Relaxed).max(1);
        }
        self.next_id.set(id + 1);
        id
    }

    /// The next id, unless the thread has to take a new block for it.
    #[inline(always)]
    pub(crate) fn ready_correlation_id(&self) -> Option<u64> {
        let id = Some(self.next_id.get()).filter(|id| !id.is_multiple_of(ID_BLOCK))?;
        self.next_id.set(id + 1);
        Some(id)
    }

    pub(crate) fn to_ns(&self, tick: u64) -> u64 {
        let mut line = self.line.get();
        let time = line.convert(tick, |tick| self.tracer.clock.interpolation(tick));
        self.line.set(line);
        time
    }

    /// Lends out the thread's lane to the sink. There is none if memory has run out, or if this
    /// interrupts another use of the lane.
    ///
    /// # Safety
    /// `body` does not come back here: it runs no plugin code and makes no traced call.
    #[inline]
    pub(crate) unsafe fn with_writer<R>(
        &self,
        body: impl FnOnce(&mut LaneWriter) -> R,
    ) -> Option<R> {
        let lend = || {
            // SAFETY: only the owning thread can reach a `Thread`, and the guard refuses re-entry.
            let writer = unsafe { &mut *self.writer.get() };
            if writer.is_none() {
                self.open_lane(writer);
            }
            writer.as_mut().map(body)
        };
        guard::writing(lend).flatten()
    }

    /// The thread's lane, if it has been opened.
    ///
    /// # Safety
    /// While the result is in use, the thread is in a guard, no plugin code runs and no traced call
    /// is made.
    #[inline]
    #[allow(clippy::mut_from_ref)]
    pub(crate) unsafe fn writer_if_open(&self) -> Option<&mut LaneWriter> {
        // SAFETY: only the owning thread can reach a `Thread`, and the caller rules out re-entry.
        unsafe { &mut *self.writer.get() }.as_mut()
    }

    /// The call with this id has ended, and the thread is in its parent again.
    #[inline]
    pub(crate) fn leave_call(&self, id: u64, parent: u64) {
        self.call.set(parent);
        if self.outermost_call.get() == id {
            self.outermost_call.set(0);
            self.stream.set(0);
            self.graphs.end();
        }
    }

    /// Ends what the state's last thread has left open, so that another thread can have it.
    fn clear(&self) {
        crate::events::fast_call::close_all(self);
        self.leave_call(self.outermost_call.get(), 0);
        crate::events::range::abandon_all(self);
        self.tracer.forget(Subject::Thread(self.id.get()));
        self.tracer.forget(Subject::OwnStream(self.id.get()));
        self.contexts.borrow_mut().iter_mut().for_each(ThreadContext::forget_thread);
        self.shared.presence.store(0, Relaxed);
        self.shared.set_id(0);
    }

    /// Counts a record that could not be written to the thread's lane.
    #[cold]
    pub(crate) fn count_dropped(&self, domain: u8) {
        let has_ring = self
            .shared
            .lane
            .get()
            .is_some_and(|lane| crate::buffer::ring::Memory::capacity(lane) > 0);
        self.tracer.board.note(
            domain,
            if has_ring { Reason::BUFFER_FULL } else { Reason::NO_BUFFER },
            1,
        );
    }

    /// A thread with no lane in the sink still needs one for what it has open.
    #[cold]
    fn open_lane(&self, writer: &mut Option<LaneWriter>) {
        *writer = guarded_cold(|| {
            let stored = self.tracer.sink_lane(LogKind::Events, Layout::THREAD);
            let writer = stored.or_else(|| {
                let lane = Lane::in_memory(Layout { ring_words: 0, ..Layout::THREAD }).ok()?;
                // SAFETY: the lane is new.
                Some(unsafe { LaneWriter::new(lane, &NoDrain) })
            })?;
            self.shared.lane.get_or_init(|| *writer.lane());
            self.shared.set_id(self.id.get());
            Some(writer)
        })
        .flatten();
    }
}

struct NoDrain;

impl Drain for NoDrain {
    fn wake(&self) {}

    fn is_lossless(&self) -> bool {
        false
    }
}

/// A state whose thread has ended.
struct Vacant(&'static Thread);

// SAFETY: its last thread has let go of it, and the list hands it to one new thread.
unsafe impl Send for Vacant {}

/// The states of all of a process's threads.
#[derive(Default)]
pub(crate) struct Threads(Mutex<Roster>);

#[derive(Default)]
struct Roster {
    all: Vec<&'static Shared>,
    vacant: Vec<Vacant>,
    /// States that threads took after our destructor had run, as a `free` that the program wraps
    /// makes them do. Each is vacant once its thread has gone.
    lingering: Vec<Vacant>,
}

impl Threads {
    pub(crate) fn all(&self) -> Vec<&'static Shared> {
        lock(&self.0).all.clone()
    }

    /// Says of each thread whether it is paused, by its id.
    pub(crate) fn set_paused(&self, is_paused: impl Fn(u32) -> bool) {
        for thread in &lock(&self.0).all {
            thread.is_paused.store(is_paused(thread.id.load(Relaxed)), Relaxed);
        }
    }

    #[cold]
    fn attach(&self, tracer: &'static Tracer) -> &'static Thread {
        let id = os::thread_id();
        let thread =
            self.take_vacant().unwrap_or_else(|| guard::on_own_stack(|| lock(&self.0).add(tracer)));
        thread.id.set(id);
        thread.errno.set(os::errno_location());
        thread.shared.set_id(id);
        if guard::state().is_exiting.get() {
            lock(&self.0).lingering.push(Vacant(thread));
        } else {
            watch_exit();
        }
        tracer.admit_thread(&thread.shared);
        current_slot().set(Some(thread));
        thread
    }

    fn take_vacant(&self) -> Option<&'static Thread> {
        let mut roster = lock(&self.0);
        if let Some(Vacant(thread)) = roster.vacant.pop() {
            return Some(thread);
        }
        let has_gone = |state: &Vacant| !os::has_thread(state.0.shared.id.load(Relaxed));
        let index = roster.lingering.iter().position(has_gone)?;
        let Vacant(thread) = roster.lingering.swap_remove(index);
        drop(roster);
        thread.clear();
        Some(thread)
    }
}

impl Roster {
    fn add(&mut self, tracer: &'static Tracer) -> &'static Thread {
        let thread: &Thread = Box::leak(Box::new(Thread {
            tracer,
            shared: Shared::default(),
            id: Cell::new(0),
            call: Cell::new(0),
            outermost_call: Cell::new(0),
            range: Cell::new(0),
            stream: Cell::new(0),
            graphs: Graphs::default(),
            has_external_ids: Cell::new(false),
            errno: Cell::new(std::ptr::null_mut()),
            ranges: OpenRanges::default(),
            contexts: RefCell::default(),
            deferred: RefCell::default(),
            has_deferred: Cell::new(false),
            is_flushing: Cell::new(false),
            next_id: Cell::new(0),
            line: Cell::default(),
            writer: UnsafeCell::new(None),
        }));
        self.all.push(&thread.shared);
        thread
    }
}

/// The C library runs the destructors of a thread's keys in up to four rounds. Ours acts in this one,
/// so that the program's own can still end the ranges that the thread has open.
const EXIT_ROUND: usize = 2;

/// Has [`on_thread_exit`] run when the calling thread ends.
pub(crate) fn watch_exit() {
    await_round(1);
}

fn await_round(round: usize) {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let create = || {
        let mut key = 0;
        // SAFETY: `key` is live, and the library that holds the destructor is never unloaded.
        let status = unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) };
        (status == 0).then_some(key)
    };
    if let Some(key) = *KEY.get_or_init(create) {
        // SAFETY: the key exists, and its value is never used as an address.
        unsafe { libc::pthread_setspecific(key, std::ptr::without_provenance(round)) };
    }
}

extern "C" fn on_thread_exit(round: *mut c_void) {
    guarded(|| {
        if round.addr() < EXIT_ROUND {
            return await_round(round.addr() + 1);
        }
        guard::state().is_exiting.set(true);
        if let Some(thread) = Thread::existing() {
            thread.tracer.dismiss_thread(thread.id.get());
            thread.clear();
            current_slot().set(None);
            lock(&thread.tracer.threads.0).vacant.push(Vacant(thread));
        }
        if os::thread_id() == std::process::id() {
            own_threads::note_end_of_main();
        }
    });
}
