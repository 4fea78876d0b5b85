//! The tracer of one process, which owns everything else and is what domains talk to.
//!
//! | Module | Holds |
//! |---|---|
//! | [`startup`], [`election`] | Creating the tracer at the first event, and again in a forked child |
//! | [`interest`] | Who wants each operation, and so which path its calls take |
//! | [`pause`], [`periods`] | When the stored trace takes events |
//! | [`thread`], [`open_ranges`], [`threads`] | One thread's state, and the registry of all |
//! | [`definitions`] | The records that events refer to by id |
//! | [`stacks`] | Which events get a call stack |
//! | [`reentry`] | Events that interrupt the tracer |
//! | [`sink`] | The trait that the store implements |

pub(crate) mod definitions;
mod election;
pub(crate) mod interest;
pub(crate) mod open_ranges;
pub(crate) mod origin_extras;
mod pause;
mod periods;
pub(crate) mod recent_streams;
pub(crate) mod reentry;
pub(crate) mod sink;
pub(crate) mod stacks;
pub(crate) mod startup;
pub(crate) mod thread;
pub(crate) mod threads;

use std::any::{Any, TypeId};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rocscope_plugin::abi::{MAX_OPERATIONS, MAX_TEXT_BYTES};
use rocscope_plugin::{
    CodeObjectOp, Ledger, Operation, OperationSet, OwnedRecord, PluginOp, Reason, Record, StackId,
    SystemOp,
};

use self::definitions::Definitions;
use self::interest::Operations;
use self::pause::PauseState;
use self::sink::{LogKind, Sink};
use self::stacks::long_calls::LongCalls;
use self::stacks::{Policy, Stacks, Symbolizer};
use self::thread::Thread;
use self::threads::Threads;
use crate::bias::Bias;
use crate::buffer::board::{self, Backlog, Board, InFlightSlot};
use crate::buffer::lane::{Count, LaneWriter};
use crate::buffer::ledger::Snapshot;
use crate::buffer::record::{CorrelationId, Header, RecordBuilder};
use crate::catalog::{Key, LiveKeys, Subject};
use crate::clock::{Clock, SyncPoint, Ticks, now_ns};
use crate::domain::Domain;
use crate::guard::{self, guarded};
use crate::os::{self, heap, lock};
use crate::plugins::LoadedPlugin;
use crate::plugins::context::Contexts;
use crate::plugins::life_cycle::Plugins;
use crate::plugins::retirement::Retirements;
use crate::plugins::subscribers::Subscribers;
use crate::settings::Settings;

/// How long an exit waits for work that the program did not wait for. A wait of the program's is also
/// held up for at most this long while another thread hands finished work to plugins.
const COLLECT_TIMEOUT: Duration = Duration::from_millis(100);
/// The same limit on a wait when there is no plugin. The other thread then only needs a processor.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an exit that has interrupted the tracer waits for it to finish.
const INTERRUPTED_EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// How many types [`Tracer::local`] may be asked for. That depends on our code, and not on the program.
const MAX_LOCALS: usize = 64;

/// The operation of a sync point's record, which has the tick for its start and the time for its end.
const SYNC_POINT: Operation =
    Operation::new(rocscope_plugin::Domain::System, MAX_OPERATIONS as u16 - 1);

/// What a tracer is made from.
pub struct Setup {
    /// Every source of events.
    pub domains: &'static [&'static dyn Domain],
    /// Where the stored trace goes, if there is one.
    pub sink: Option<Box<dyn Sink>>,
    /// What the user asked for. Definitions are stored whatever the settings are.
    pub settings: Settings,
    /// The definition of the process itself.
    pub process: OwnedRecord,
    /// The plugins to start, in order.
    pub plugins: Vec<LoadedPlugin>,
    /// It finds the names of call stacks for those plugins.
    pub symbolizer: Symbolizer,
}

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

/// Finding and creating the tracer.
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

    /// Creates a tracer, and passes it to `before_plugins` when only the plugins are left to start.
    fn create(setup: Setup, before_plugins: impl FnOnce(&'static Self)) -> Option<&'static Self> {
        let Setup { domains, sink, settings, process, plugins, symbolizer } = setup;
        let sink: Option<&'static dyn Sink> = sink.map(|sink| &*Box::leak(sink));
        let board = match sink {
            Some(sink) => sink.board(),
            None => Box::leak(Box::new(Board::in_memory().ok()?)),
        };
        os::prepare_fence();
        // If the sink could not be created, the events that it should have had are still counted.
        let has_trace = sink.is_some() || settings.run_folder.is_some();
        let stored = if has_trace { settings.stored.clone() } else { OperationSet::new() };
        let open_lane = |kind| sink::open_lane(sink?, kind);
        let mut clock_lane = open_lane(LogKind::Clock);
        let clock = Clock::new(move |point| store_sync_point(&mut clock_lane, point));
        let policy = Policy::new(settings.switches, sink.is_some());
        let stacks = Stacks::new(policy, settings.keep_last, symbolizer, clock.first_sync_point());
        let tracer: &'static Self = Box::leak(Box::new(Self {
            pid: std::process::id(),
            domains,
            operations: Operations::new(domains, &stored),
            sink,
            stored,
            stacks,
            long_calls: LongCalls::default(),
            pause: Mutex::new(PauseState::new(&settings)),
            settings,
            board,
            clock,
            definitions: Definitions::new(board, sink.is_some(), open_lane(LogKind::Definitions)),
            threads: Threads::default(),
            next_id_block: AtomicU64::new(0),
            plugins: Plugins::default(),
            contexts: Contexts::default(),
            retirements: Retirements::default(),
            bias: Bias::default(),
            locals: [const { OnceLock::new() }; MAX_LOCALS],
        }));
        if let Some(sink) = sink
            && let Err(error) = sink.start(tracer)
        {
            os::print_line(format_args!(
                "rocscope: cannot start the threads that write the trace: {error}"
            ));
        }
        tracer.definitions.keep(&Arc::new(process));
        before_plugins(tracer);
        for plugin in plugins {
            tracer.start_plugin(plugin);
        }
        // With a second sync point, even a process that dies at once leaves the clock's rate.
        tracer.clock.sample();
        Some(tracer)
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

/// Definitions.
impl Tracer {
    /// Records the creation or the end of an object that events refer to by id. The record gets the
    /// present time and the calling thread, and is returned as it is kept. This runs plugin code, so
    /// the caller must hold no lock.
    pub fn define(&'static self, definition: OwnedRecord) -> Arc<OwnedRecord> {
        let (record, archived) = self.keep_definition(definition);
        self.announce_definitions(archived);
        record
    }

    /// Like [`define`](Self::define), for objects that come about together. Each record is passed to
    /// `remember`, and can be looked up, before any plugin is told of the first.
    pub fn define_together(
        &'static self,
        definitions: Vec<OwnedRecord>,
        mut remember: impl FnMut(Arc<OwnedRecord>),
    ) {
        let mut to_announce = Vec::new();
        for definition in definitions {
            let (record, archived) = self.keep_definition(definition);
            remember(record);
            to_announce.extend(archived);
        }
        self.announce_definitions(to_announce);
    }

    /// Returns the record as it is kept, and the copy for plugins if there are any.
    fn keep_definition(
        &'static self,
        definition: OwnedRecord,
    ) -> (Arc<OwnedRecord>, Option<Record<'static>>) {
        let now = now_ns();
        let record = Arc::new(definition.with_thread(self.this_thread().id()).with_times(now, now));
        let archived = self.definitions.keep(&record);
        (record, archived)
    }

    fn announce_definitions(&'static self, archived: impl IntoIterator<Item = Record<'static>>) {
        for definition in archived {
            for context in self.contexts.active() {
                context.announce_definition(self.this_thread(), definition);
            }
        }
    }

    /// Forgets the definition and the name of a thread or a stream that has ended. No record says so.
    pub fn forget(&self, subject: Subject) {
        self.definitions.forget(subject);
    }

    /// The last live definition of this operation that passes the test.
    pub fn last_definition(
        &self,
        operation: Operation,
        is_wanted: impl Fn(Record<'_>) -> bool,
    ) -> Option<Arc<OwnedRecord>> {
        self.definitions.last(operation, is_wanted)
    }

    /// A domain calls this before the first event that refers to a kernel. If the sink has
    /// [evicted](Self::evict_kernel) the kernel's definition, it is stored again.
    pub fn use_kernel(&self, id: u64) {
        self.definitions.mark_used((CodeObjectOp::KernelRegister.operation().code(), id));
    }

    /// The sink calls this to ask whether it may drop the definition with this key. It may if that is a
    /// loaded kernel which has never been launched.
    pub fn evict_kernel(&self, key: Key) -> bool {
        self.definitions.evict(key)
    }

    /// The keys of all live definitions, for the sink. A definition is here before it is in its lane.
    pub fn live_keys(&self) -> LiveKeys {
        self.definitions.live_keys()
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

/// Pausing.
impl Tracer {
    /// Pauses or resumes the stored trace on behalf of someone outside the process.
    pub fn set_paused_from_outside(&'static self, is_paused: bool) {
        self.change_pause(|pause| pause.set_paused_from_outside(is_paused));
    }

    /// Pauses or resumes the stored trace on the program's behalf, for one thread or for the process.
    fn set_paused(&'static self, thread_id: Option<u32>, is_paused: bool) {
        self.change_pause(|pause| {
            pause.set_paused_by_program(thread_id, is_paused);
            self.threads.set_paused(|id| pause.is_thread_paused(id));
        });
    }

    /// Each change goes into the trace, so that a reader does not take a pause for idleness.
    fn change_pause(&'static self, change: impl FnOnce(&mut PauseState)) {
        let mut pause = lock(&self.pause);
        change(&mut pause);
        let now = Ticks::now();
        let is_storing = pause.is_storing();
        let has_changed = pause.take_change();
        self.board.set(board::IS_PAUSED, !is_storing);
        drop(pause);
        self.refresh_interest();
        if has_changed && self.sink.is_some() {
            let operation = if is_storing { SystemOp::Resume } else { SystemOp::Pause };
            let thread = self.this_thread();
            let header = thread.header(operation.into(), CorrelationId::NONE).in_ticks(now, now);
            thread.store(&RecordBuilder::new(header), Count::Seen, 1);
        }
    }

    /// Rebuilds the interest table after a change to the pause state or to a context.
    pub(crate) fn refresh_interest(&self) {
        let pause = lock(&self.pause);
        if !pause.is_ready() {
            return;
        }
        self.contexts.refresh();
        let switches = self.settings.switches;
        self.operations.rebuild_table(&pause, &self.contexts, switches, self.stacks.policy());
        if reentry::has_deferred_requests() {
            interest::force_general_path();
        }
    }
}

/// Collecting asynchronous work, and the end of the process.
impl Tracer {
    /// Has every domain report the work that has finished. Returns how much is still in flight.
    pub fn collect(&self, deadline: Instant) -> u64 {
        self.domains.iter().map(|domain| domain.collect(deadline)).sum()
    }

    /// Collects on a thread that has just waited for GPU work.
    ///
    /// A plugin's own wait does not collect, because that would run callbacks inside its callback. Nor
    /// does the wait that HIP makes in each launch of a graph, which tells the program nothing.
    pub fn collect_after_wait(&self) {
        let is_exempt = |thread: &Thread| thread.is_hidden() || thread.graphs().is_launching();
        if !Thread::existing().is_some_and(is_exempt) {
            let has_contexts = self.contexts.iter().next().is_some();
            let timeout = if has_contexts { COLLECT_TIMEOUT } else { STORE_TIMEOUT };
            let deadline = Instant::now() + timeout;
            for domain in self.domains.iter() {
                domain.collect_after_wait(deadline);
            }
        }
    }

    /// Collects until no work is in flight, for as long as an exit may be held up.
    pub fn drain(&self) {
        let deadline = Instant::now() + COLLECT_TIMEOUT;
        while self.collect(deadline) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    /// Tells the domains, in reverse order, that the runtime with this table is about to shut down.
    pub fn detach(&self, table: &str) {
        self.drain();
        for domain in self.domains.iter().rev() {
            domain.detach(table);
        }
    }

    /// Delivers what is left and finishes the plugins, as the process exits. The stored trace does not
    /// depend on this, and goes on taking events afterwards.
    pub fn finish(&'static self) {
        if guard::is_reentered() {
            guarded(|| self.finish_on_new_thread());
        } else {
            guarded(|| self.finish_on_this_thread());
        }
    }

    /// A signal handler has called `exit` in the middle of our code, which will never resume. If that
    /// code holds a lock which the finish needs, the process has to end without finishing.
    fn finish_on_new_thread(&'static self) {
        heap::abandon_arena();
        let is_done = Arc::new(AtomicBool::new(false));
        let done = is_done.clone();
        let finish = move || {
            self.finish_on_this_thread();
            done.store(true, Release);
        };
        let has_finished = guard::spawn("rocscope-exit", finish).is_ok()
            && os::wait_until(INTERRUPTED_EXIT_TIMEOUT, || is_done.load(Acquire));
        if !has_finished {
            self.board.set(board::HAS_EXITED, true);
            os::print_line(format_args!(
                "rocscope: process {} called exit from a signal handler that had interrupted \
                 rocscope, so its plugins may not have finished; the stored trace is whole",
                self.pid
            ));
        }
    }

    fn finish_on_this_thread(&'static self) {
        reentry::obey_deferred_requests(self);
        self.drain();
        for domain in self.domains {
            domain.finish();
        }
        self.plugins.finish_all(self);
        self.clock.sample();
        self.board.set(board::HAS_EXITED, true);
        if let Some(sink) = self.sink {
            sink.flush();
        }
        if self.settings.run_folder.is_some() && self.sink.is_none_or(|sink| sink.is_gone()) {
            let ledger = Ledger::from_tallies(self.snapshot().ledger(None));
            let seen: u64 = ledger.accounts.iter().map(|account| account.seen).sum();
            os::print_line(format_args!(
                "rocscope: process {} has no files in the trace folder, so its {seen} events are lost",
                self.pid
            ));
        }
    }

    /// Reserves this many correlation ids, and returns the first.
    fn take_id_block(&self, size: u64) -> u64 {
        self.next_id_block.fetch_add(size, Relaxed)
    }
}

fn store_sync_point(lane: &mut Option<LaneWriter>, point: SyncPoint) {
    if let Some(lane) = lane {
        let header = Header::new(SYNC_POINT, 0, CorrelationId::NONE).in_ns(point.tick.0, point.ns);
        lane.push(&RecordBuilder::new(header));
    }
}
