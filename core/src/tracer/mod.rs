//! The tracer of one process, which owns everything else and is what domains talk to.
//!
//! | Module | Holds |
//! |---|---|
//! | [`startup`], [`election`], [`creation`] | Creating the tracer at the first event, and again in a forked child |
//! | [`interest`] | Who wants each operation, and so which path its calls take |
//! | [`pause`], [`pausing`], [`periods`] | When the stored trace takes events |
//! | [`thread`], [`open_ranges`], [`threads`] | One thread's state, and the registry of all |
//! | [`definitions`], [`defining`] | The records that events refer to by id |
//! | [`stacks`] | Which events get a call stack |
//! | [`reentry`] | Events that interrupt the tracer |
//! | [`finishing`] | Collecting finished GPU work, and the end of the process |
//! | [`sink`] | The trait that the store implements |

mod creation;
mod defining;
pub(crate) mod definitions;
mod election;
mod finishing;
pub(crate) mod interest;
pub(crate) mod open_ranges;
pub(crate) mod origin_extras;
mod pause;
mod pausing;
mod periods;
pub(crate) mod recent_streams;
pub(crate) mod reentry;
pub(crate) mod sink;
pub(crate) mod stacks;
pub(crate) mod startup;
pub(crate) mod thread;
pub(crate) mod threads;

use std::any::{Any, TypeId};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use rocscope_plugin::abi::MAX_TEXT_BYTES;
use rocscope_plugin::{Operation, OperationSet, OwnedRecord, PluginOp, Reason, Record, StackId};

pub use self::creation::Setup;
use self::definitions::Definitions;
use self::interest::Operations;
use self::pause::PauseState;
use self::sink::Sink;
use self::stacks::Stacks;
use self::stacks::long_calls::LongCalls;
use self::thread::Thread;
use self::threads::Threads;
use crate::bias::Bias;
use crate::buffer::board::{self, Backlog, Board, InFlightSlot};
use crate::buffer::lane::Count;
use crate::buffer::ledger::Snapshot;
use crate::buffer::record::RecordBuilder;
use crate::clock::Clock;
use crate::domain::Domain;
use crate::guard::guarded;
use crate::os::lock;
use crate::plugins::LoadedPlugin;
use crate::plugins::context::Contexts;
use crate::plugins::life_cycle::Plugins;
use crate::plugins::retirement::Retirements;
use crate::plugins::subscribers::Subscribers;
use crate::settings::Settings;

/// How many types [`Tracer::local`] may be asked for. That depends on our code, and not on the program.
const MAX_LOCALS: usize = 64;

/// The tracer of one process.
pub struct Tracer {
    pid: u32,
    settings: Settings,
    domains: &'static [&'static dyn Domain],
    operations: Operations,
    sink: Option<&'static dyn Sink>,
    /// The operations that are stored unless the trace is paused.
    stored: OperationSet,
    /// This lock also orders the rebuilds of the interest table.
    pause: Mutex<PauseState>,
    board: &'static Board,
    clock: Clock,
    definitions: Definitions,
    stacks: Stacks,
    long_calls: LongCalls,
    threads: Threads,
    next_id_block: AtomicU64,
    plugins: Plugins,
    contexts: Contexts,
    retirements: Retirements,
    bias: Bias,
    /// The domains' own values, in the order of their first uses.
    locals: [OnceLock<(TypeId, &'static (dyn Any + Send + Sync))>; MAX_LOCALS],
}

/// Finding the tracer.
impl Tracer {
    /// The process's tracer, which this creates if need be. There is none before
    /// [`install`](crate::install), nor for calls that are made while this thread is creating it.
    pub fn get() -> Option<&'static Self> {
        Self::started().or_else(startup::start)
    }

    /// The process's tracer, if it has one.
    #[inline]
    pub fn started() -> Option<&'static Self> {
        startup::published()
    }

    /// The tracer of a process that is exiting. If every event so far came at a moment when the tracer
    /// could not start, it starts now, so that the ledger counts those events.
    pub fn at_exit() -> Option<&'static Self> {
        let is_due = reentry::has_early_losses() && !startup::has_begun();
        if is_due { Self::get() } else { Self::started() }
    }

    /// Whether this is the calling process's tracer, and not one inherited across a fork.
    #[inline]
    pub fn is_current(&self) -> bool {
        startup::is_published(self)
    }

    /// Whether a parent process created this tracer. While it is starting, it is neither inherited nor
    /// current.
    pub(crate) fn is_inherited(&self) -> bool {
        !self.is_current() && self.pid != std::process::id()
    }

    /// Starts a plugin. Returns why it failed, if it did.
    pub fn start_plugin(&'static self, plugin: LoadedPlugin) -> Option<String> {
        self.plugins.start(self, plugin)
    }
}

/// The tracer's parts.
impl Tracer {
    /// What the user asked for.
    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The clock that converts this process's ticks to nanoseconds.
    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// A domain's own value of this type, which is created at its first use. Unlike a static, it is
    /// created anew in a forked child, where the parent's value may be locked for ever.
    pub fn local<T: Default + Send + Sync + 'static>(&self) -> &'static T {
        let create =
            || (TypeId::of::<T>(), Box::leak(Box::<T>::default()) as &(dyn Any + Send + Sync));
        let mut locals = self.locals.iter().map(|local| local.get_or_init(create));
        let found = locals.find(|(type_id, _)| *type_id == TypeId::of::<T>());
        found
            .and_then(|(_, local)| local.downcast_ref())
            .expect("MAX_LOCALS has room for every type")
    }

    /// Decides which thread may launch GPU work without atomic instructions.
    #[inline]
    pub fn bias(&self) -> &Bias {
        &self.bias
    }

    #[inline]
    pub(crate) fn board(&self) -> &'static Board {
        self.board
    }

    #[inline]
    pub(crate) fn contexts(&self) -> &Contexts {
        &self.contexts
    }

    pub(crate) fn definitions(&self) -> &Definitions {
        &self.definitions
    }

    pub(crate) fn retirements(&self) -> &Retirements {
        &self.retirements
    }

    #[inline]
    pub(crate) fn stacks(&self) -> &Stacks {
        &self.stacks
    }

    pub(crate) fn threads(&self) -> &Threads {
        &self.threads
    }

    /// The domain that this operation belongs to.
    pub(crate) fn domain_of(&self, operation: Operation) -> Option<&'static dyn Domain> {
        self.domains.iter().copied().find(|domain| domain.id() == operation.domain())
    }

    /// The calling thread's state. Unlike [`Thread::current`], this works while the tracer is starting.
    pub(crate) fn this_thread(&'static self) -> &'static Thread {
        Thread::of(self).unwrap_or_else(|| self.threads.attach(self))
    }
}

/// Call stacks.
impl Tracer {
    /// Whether the stored trace or a running context takes any stacks.
    pub fn wants_stacks(&self) -> bool {
        self.stacks.are_stored() || self.contexts.active().any(|context| context.wants_stacks())
    }

    /// The calling thread's stack, for events that may come at any later time. There is none unless
    /// stacks are [wanted](Self::wants_stacks). The caller is in a guard.
    pub fn stack_for_later(&self) -> Option<StackId> {
        let stack = Thread::current().filter(|_| self.wants_stacks())?.stack()?;
        self.stacks.keep(stack);
        Some(stack)
    }

    /// Our own threads call this now and then, so that `status` can tell where a stuck call was made.
    pub fn show_stacks_of_long_calls(&self) {
        guarded(|| self.long_calls.show_stacks(self));
    }
}

/// Events, and the ledger.
impl Tracer {
    /// Whether the operation is stored, or a plugin could come to subscribe to it.
    pub fn may_want(&self, operation: Operation) -> bool {
        let has_plugins = !self.settings.plugins.is_empty() || !self.plugins.is_empty();
        self.stored.contains(operation) || has_plugins
    }

    /// Adds to the count of a reason in the ledger.
    pub fn note(&self, domain: rocscope_plugin::Domain, reason: Reason, count: u64) {
        self.board.note(domain.id(), reason, count);
    }

    /// Takes a slot on the board for some unfinished work, unless all are in use.
    pub fn in_flight_slot(&self) -> Option<InFlightSlot> {
        self.board.in_flight_slot()
    }

    /// Cuts a text to the most that a record holds, and counts that in the ledger.
    #[inline]
    pub fn truncate_text<'a>(&self, operation: Operation, text: &'a [u8]) -> &'a [u8] {
        if text.len() <= MAX_TEXT_BYTES {
            return text;
        }
        self.board.note(operation.domain_id(), Reason::TEXT_CUT, 1);
        &text[..MAX_TEXT_BYTES]
    }

    /// Reserves this many correlation ids, and returns the first.
    fn take_id_block(&self, size: u64) -> u64 {
        self.next_id_block.fetch_add(size, Relaxed)
    }

    /// Records an event that a plugin has made. It keeps its times, and gets a thread, an id and a range.
    pub(crate) fn emit(&'static self, record: Record<'_>) {
        let thread = self.this_thread();
        let operation = record.operation();
        let header = thread.header(operation, thread.next_correlation_id());
        let header = header.in_ns(record.start_ns(), record.end_ns());
        let record = RecordBuilder::copy_of(record).header(header).parent(thread.range());
        // A finding is about the whole run, so no pause keeps it out.
        let is_storing = operation == PluginOp::Finding || lock(&self.pause).is_storing();
        if self.stored.contains(operation) && is_storing {
            thread.store(&record, Count::Seen, 1);
        }
        let mut subscribers = Subscribers::default();
        subscribers.gather(thread, header, &[operation]);
        subscribers.deliver(thread, &record);
    }

    /// The GPU work that the board shows as unfinished. The records have no times.
    pub fn in_flight_work(&self) -> Vec<(OwnedRecord, Backlog)> {
        let words = self.board.snapshot();
        let without_times = |work: Record<'_>| work.to_owned().with_times(0, 0);
        board::in_flight_work(&words)
            .map(|(work, backlog)| (without_times(work), backlog))
            .collect()
    }

    /// Hands the plugins all records that have been written, as far as they take them by the deadline.
    pub fn flush_plugins(&self, deadline: Instant) {
        self.contexts.flush_all(deadline);
    }

    /// Copies the board and the lanes, from which the ledger is computed.
    pub(crate) fn snapshot(&self) -> Snapshot {
        let threads = self.threads.all();
        let mut lanes = Vec::from_iter(threads.iter().filter_map(|thread| thread.lane_snapshot()));
        lanes.extend(self.definitions.lane_snapshot());
        Snapshot { board: self.board.snapshot(), lanes }
    }
}
