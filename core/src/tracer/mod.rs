//! The tracer of one process: its parts, its definitions, and its end.

pub(crate) mod definitions;
pub(crate) mod interest;
pub(crate) mod origin_extras;
pub(crate) mod pause;
pub(crate) mod periods;
pub(crate) mod reentry;
pub(crate) mod sink;
pub(crate) mod startup;
pub(crate) mod thread;

use std::any::Any;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rocscope_plugin::abi::{MAX_TEXT_BYTES, first_word};
use rocscope_plugin::{Ledger, Operation, OperationSet, OwnedRecord, Reason, Record};

use crate::buffer::board::{self, Board, InFlightSlot};
use crate::buffer::lane::{Drain, LaneWriter, Layout, SEEN};
use crate::buffer::ledger::Snapshot;
use crate::buffer::record::RecordBuilder;
use crate::clock::Clock;
use crate::os::heap;
use crate::os::{self, lock};
use crate::plugins::LoadedPlugin;
use crate::plugins::context::{Context, Contexts, Subscribers};
use crate::plugins::live::{self, LivePlugin};
use crate::plugins::retirement::Retirements;
use crate::settings::Settings;
use crate::tracer::definitions::Definitions;
use crate::tracer::origin_extras::Spares;
use crate::tracer::pause::PauseState;
use crate::tracer::thread::{Thread, Threads};
use crate::{Domain, LogKind, Sink, guard, guarded};

/// How long an exit waits for work that the program did not wait for. It is also how long a wait of
/// the program's is held up while another thread hands finished work to plugins.
const COLLECT_TIMEOUT: Duration = Duration::from_millis(100);
/// With no plugin to be stuck in, that thread only has to be given a processor.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an exit that has interrupted the tracer waits for it to finish.
const INTERRUPTED_EXIT_TIMEOUT: Duration = Duration::from_secs(10);

const CLOCK_LANE: Layout = Layout::ring(1024 * 1024);
const DEFINITIONS_LANE: Layout = Layout::ring(1024 * 1024);

/// What a tracer is made from.
pub struct Setup {
    /// Every source of events.
    pub domains: &'static [&'static dyn Domain],
    /// Where the stored trace goes, if there is one.
    pub sink: Option<Box<dyn Sink>>,
    /// What the user asked for. Definitions are stored whatever that is.
    pub settings: Settings,
    /// The definition of the process itself.
    pub process: OwnedRecord,
    /// The plugins to start, in order.
    pub plugins: Vec<LoadedPlugin>,
}

/// The tracer.
pub struct Tracer {
    pub(crate) domains: &'static [&'static dyn Domain],
    pub(crate) board: &'static Board,
    pub(crate) clock: Clock,
    pub(crate) threads: Threads,
    pub(crate) contexts: Contexts,
    pub(crate) plugins: Mutex<Vec<&'static LivePlugin>>,
    pub(crate) definitions: Definitions,
    pub(crate) retirements: Retirements,
    pub(crate) spares: Spares,
    pub(crate) counts_retirements: AtomicBool,
    /// The one running context, if there is just one and its callbacks need no times and no ids.
    pub(crate) only_context: AtomicPtr<Context>,
    pub(crate) next_id_block: AtomicU64,
    pub(crate) settings: Settings,
    pub(crate) pid: u32,
    locals: Mutex<Vec<&'static (dyn Any + Send + Sync)>>,
    pub(crate) sink: Option<&'static dyn Sink>,
    pub(crate) stored: OperationSet,
    pub(crate) scope_setters: OperationSet,
    /// Its lock also orders changes of interest.
    pub(crate) gates: Mutex<PauseState>,
}

impl Tracer {
    /// Makes a tracer, and shows it to `before_plugins` when only those are left to start.
    pub(crate) fn from_setup(
        setup: Setup,
        before_plugins: impl FnOnce(&'static Self),
    ) -> Option<&'static Self> {
        let sink: Option<&'static dyn Sink> = setup.sink.map(|sink| &*Box::leak(sink));
        let board = match sink {
            Some(sink) => sink.board(),
            None => Box::leak(Box::new(Board::in_memory().ok()?)),
        };
        let lane = |stream, layout| open_lane(sink?, stream, layout);
        if !setup.plugins.is_empty() {
            os::prepare_fence();
        }
        let tracer: &'static Self = Box::leak(Box::new(Self {
            domains: setup.domains,
            board,
            clock: Clock::new(lane(LogKind::Clock, CLOCK_LANE)),
            threads: Threads::default(),
            contexts: Contexts::default(),
            plugins: Mutex::default(),
            retirements: Retirements::default(),
            spares: Spares::default(),
            counts_retirements: AtomicBool::new(false),
            only_context: AtomicPtr::default(),
            next_id_block: AtomicU64::new(0),
            pid: std::process::id(),
            locals: Mutex::default(),
            sink,
            definitions: Definitions::new(lane(LogKind::Definitions, DEFINITIONS_LANE)),
            // If the sink could not be made, the events that it should have had are still counted.
            stored: match sink.is_some() || setup.settings.run_folder.is_some() {
                true => setup.settings.stored.clone(),
                false => OperationSet::new(),
            },
            scope_setters: setup.domains.iter().map(|domain| domain.sets_scope()).collect(),
            gates: Mutex::new(PauseState::new(&setup.settings)),
            settings: setup.settings,
        }));
        if let Some(Err(error)) = sink.map(|sink| sink.start(tracer)) {
            os::print_line(format_args!(
                "rocscope: cannot start the threads that write the trace: {error}"
            ));
        }
        tracer.keep_definition(&Arc::new(setup.process));
        before_plugins(tracer);
        for plugin in setup.plugins {
            tracer.start_plugin(plugin);
        }
        // A second knot, so that even a process which dies at once leaves a rate.
        tracer.clock.sample();
        Some(tracer)
    }

    /// What the user asked for.
    #[inline]
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The clock that turns this process's ticks into nanoseconds.
    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Starts a plugin. Returns why it failed, if it did.
    pub fn start_plugin(&'static self, plugin: LoadedPlugin) -> Option<String> {
        live::start(self, plugin)
    }

    /// Whether anyone could come to want the operation: the sink does, or there is a plugin.
    pub fn may_want(&self, operation: Operation) -> bool {
        let has_plugins = !self.settings.plugins.is_empty() || !lock(&self.plugins).is_empty();
        self.stored.contains(operation) || has_plugins
    }

    /// Adds to the count of a reason in the ledger.
    pub fn note(&self, domain: rocscope_plugin::Domain, reason: Reason, count: u64) {
        self.board.note(domain.id(), reason, count);
    }

    /// A domain's own value of this type, made at first use. Unlike a static it is made anew in a
    /// forked child, where the parent's may be locked for good.
    pub fn local<T: Default + Send + Sync + 'static>(&self) -> &'static T {
        let mut locals = lock(&self.locals);
        locals.iter().find_map(|local| local.downcast_ref()).unwrap_or_else(|| {
            let made: &'static T = Box::leak(Box::default());
            locals.push(made);
            made
        })
    }

    /// A place to show unfinished work.
    pub fn in_flight_slot(&self) -> Option<InFlightSlot> {
        self.board.in_flight_slot()
    }

    /// [`collect`](Self::collect), for a thread of the program's that has just waited for GPU work. A
    /// plugin's own waits do not collect: that would run callbacks inside its own. Nor does the one that
    /// HIP makes in each launch of a graph, which tells the program nothing.
    pub fn collect_after_wait(&self) {
        if !Thread::existing()
            .is_some_and(|thread| thread.is_hidden() || thread.graphs.is_launching())
        {
            let has_plugins = self.contexts.iter().next().is_some();
            self.collect(
                Instant::now() + if has_plugins { COLLECT_TIMEOUT } else { STORE_TIMEOUT },
            );
        }
    }

    /// Has every domain report the work that has finished. Returns how much has not.
    pub fn collect(&self, deadline: Instant) -> u64 {
        self.domains.iter().map(|domain| domain.collect(deadline)).sum()
    }

    /// Tells the domains, last first, that the runtime with this table is about to shut down.
    pub fn detach(&self, table: &str) {
        self.drain();
        self.domains.iter().rev().for_each(|domain| domain.detach(table));
    }

    /// The process is exiting: delivers what is left, and finishes the plugins. The stored trace
    /// does not need this, and goes on taking events after it.
    pub fn finish(&'static self) {
        if guard::is_reentered() {
            guarded(|| self.finish_elsewhere());
        } else {
            guarded(|| self.finish_here());
        }
    }

    /// A signal handler has called `exit` in the middle of our code, which will never go on. If that
    /// holds a lock which the finish needs, the process has to end without it.
    fn finish_elsewhere(&'static self) {
        heap::abandon_arena();
        let is_done = Arc::new(AtomicBool::new(false));
        let done = is_done.clone();
        let finish = move || {
            self.finish_here();
            done.store(true, Release);
        };
        let has_finished = crate::guard::spawn("rocscope-exit", finish).is_ok()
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

    fn finish_here(&'static self) {
        self.obey_deferred_requests();
        self.drain();
        self.domains.iter().for_each(|domain| domain.finish());
        live::finish_all(self);
        self.clock.sample();
        self.board.set(board::HAS_EXITED, true);
        self.sink.inspect(|sink| sink.flush());
        if self.settings.run_folder.is_some() && self.sink.is_none_or(|sink| sink.is_gone()) {
            let ledger = Ledger::from_tallies(self.state().ledger(None));
            let seen: u64 = ledger.accounts.iter().map(|account| account.seen).sum();
            os::print_line(format_args!(
                "rocscope: process {} has no files in the trace folder, so its {seen} events are lost",
                self.pid
            ));
        }
    }

    /// Cuts a text to the most that a record holds, and notes it if that loses any.
    #[inline]
    pub fn truncate_text<'a>(&self, operation: Operation, text: &'a [u8]) -> &'a [u8] {
        if text.len() <= MAX_TEXT_BYTES {
            return text;
        }
        self.board.note(operation.domain_id(), Reason::TEXT_CUT, 1);
        &text[..MAX_TEXT_BYTES]
    }

    /// Records an event of a plugin's own.
    pub(crate) fn emit(&'static self, record: Record<'_>) {
        let (thread, operation) = (Thread::of(self), record.operation());
        let mut draft = RecordBuilder::of(record);
        draft.header[0] = first_word(operation, thread.id.get());
        draft.header[3] = thread.next_correlation_id();
        draft.parent = thread.range.get();
        if self.stored.contains(operation) && lock(&self.gates).is_storing() {
            draft.store(thread, SEEN, 1);
        }
        let mut audience = Subscribers::default();
        audience.gather(thread, draft.header, &[operation]);
        audience.deliver(thread, &draft);
    }

    pub(crate) fn sink_lane(&self, stream: LogKind, layout: Layout) -> Option<LaneWriter> {
        open_lane(self.sink?, stream, layout)
    }

    pub(crate) fn state(&self) -> Snapshot {
        let threads = self.threads.all();
        let mut lanes: Vec<Vec<u64>> =
            threads.iter().filter_map(|thread| Some(thread.lane.get()?.snapshot())).collect();
        lanes.extend(self.definitions.lane_state());
        Snapshot { board: self.board.snapshot(), lanes }
    }

    /// Collects until no work is in flight, for as long as an exit may be held up.
    pub fn drain(&self) {
        let deadline = Instant::now() + COLLECT_TIMEOUT;
        while self.collect(deadline) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

fn open_lane(sink: &'static dyn Sink, stream: LogKind, layout: Layout) -> Option<LaneWriter> {
    /// The sink's own thread samples the clock, so it must never wait for room for a knot.
    struct NonBlocking(&'static dyn Sink);

    impl Drain for NonBlocking {
        fn wake(&self) {
            self.0.wake();
        }

        fn remind(&self) {
            self.0.remind();
        }

        fn is_lossless(&self) -> bool {
            false
        }
    }

    let (lane, backing) = sink.lane(stream, layout).ok()?;
    let drain: &'static (dyn Drain + Sync) =
        if stream == LogKind::Clock { Box::leak(Box::new(NonBlocking(sink))) } else { sink };
    // SAFETY: a sink promises that the lane is new, and that the backing is its own.
    Some(unsafe { LaneWriter::of_file(lane, drain, backing) })
}
