//! The tracer of one process: made at its first event, and made anew in a forked child.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rocscope_plugin::abi::{MAX_TEXT_BYTES, first_word};
use rocscope_plugin::{Operation, OperationSet, OwnedRecord, Reason, Record};

use crate::board::{Board, Notice};
use crate::catalog::Catalog;
use crate::clock::{Clock, now_ns, uses_counter};
use crate::context::{Audience, Context, Contexts};
use crate::draft::Draft;
use crate::interest::{self, Interest};
use crate::lane::{Drain, LaneWriter, Layout, SEEN};
use crate::os::{self, lock};
use crate::plugins::LoadedPlugin;
use crate::plugins::live::{self, LivePlugin};
use crate::retirement::Retirements;
use crate::settings::{Settings, Switches};
use crate::state::State;
use crate::thread::{Thread, Threads};
use crate::{Domain, Sink, Stream};

/// How long a thread waits for another to start the tracer. That one may need the dynamic linker's
/// lock, which the waiting thread holds if it is running a library's constructor.
const START_PATIENCE: Duration = Duration::from_secs(10);

/// How long a wait of the program's is held up while another thread writes its work down, and how
/// long an exit is for work that the program did not wait for.
const COLLECT_PATIENCE: Duration = Duration::from_millis(100);

const CLOCK_LANE: Layout = Layout::ring(64 * 1024);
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

/// The kernel zeroes this page in a child, however the fork was made. So a child finds no tracer,
/// and never touches its parent's lanes or locks.
#[repr(C, align(4096))]
struct ThisProcess {
    tracer: AtomicPtr<Tracer>,
    /// The thread that has begun to make the tracer.
    starter: AtomicU32,
}

static THIS_PROCESS: ThisProcess =
    ThisProcess { tracer: AtomicPtr::new(std::ptr::null_mut()), starter: AtomicU32::new(0) };

static SETUP: OnceLock<fn() -> Setup> = OnceLock::new();

/// Says how to make a tracer when the first event comes. Only the first call counts.
pub fn install(setup: fn() -> Setup) {
    SETUP.get_or_init(|| {
        interest::fall_asleep();
        setup
    });
}

/// Runs code of ours on a program's thread: it keeps `errno`, and stops a panic and counts it.
pub fn guarded<R>(body: impl FnOnce() -> R) -> Option<R> {
    let _errno = os::SavedErrno::new();
    let result = catch_unwind(AssertUnwindSafe(body)).ok();
    if let (None, Some(tracer)) = (&result, Tracer::started()) {
        tracer.note(rocscope_plugin::Domain::System, Reason::INTERNAL_ERROR, 1);
    }
    result
}

/// The tracer.
pub struct Tracer {
    pub(crate) domains: &'static [&'static dyn Domain],
    pub(crate) board: &'static Board,
    pub(crate) clock: Clock,
    pub(crate) threads: Threads,
    pub(crate) contexts: Contexts,
    pub(crate) plugins: Mutex<Vec<&'static LivePlugin>>,
    pub(crate) catalog: Mutex<Catalog>,
    pub(crate) retirements: Retirements,
    pub(crate) counts_retirements: AtomicBool,
    /// The one running context, if there is just one and its callbacks need no times and no ids.
    pub(crate) only_context: AtomicPtr<Context>,
    pub(crate) next_id_block: AtomicU64,
    /// What the user asked for.
    pub settings: Settings,
    pub(crate) process: OwnedRecord,
    pid: u32,
    locals: Mutex<Vec<&'static (dyn Any + Send + Sync)>>,
    sink: Option<&'static dyn Sink>,
    definitions: Mutex<Option<LaneWriter>>,
    stored: OperationSet,
    scope_setters: OperationSet,
    /// Its lock also orders changes of interest.
    gates: Mutex<Gates>,
}

struct Gates {
    /// Until the first plugins have all started, every event of other threads is to wait for them.
    is_ready: bool,
    is_paused: bool,
    /// The user gave periods to store, and none of them is now.
    is_between_periods: bool,
}

impl Gates {
    fn is_storing(&self) -> bool {
        !self.is_paused && !self.is_between_periods
    }
}

impl Tracer {
    /// The process's tracer, made if need be. There is none before [`install`], nor for the calls
    /// that are made in the making of it.
    pub fn get() -> Option<&'static Self> {
        Self::started().or_else(Self::start)
    }

    /// The process's tracer, if it has one.
    #[inline]
    pub fn started() -> Option<&'static Self> {
        // SAFETY: the pointer is null, or to a tracer, which is never freed.
        unsafe { THIS_PROCESS.tracer.load(Acquire).as_ref() }
    }

    /// Whether this is the calling process's tracer, and not one inherited across a fork.
    #[inline]
    pub fn is_current(&self) -> bool {
        std::ptr::eq(THIS_PROCESS.tracer.load(Relaxed), self)
    }

    /// Whether it was made in a parent process. While it starts it is neither this nor current.
    pub(crate) fn is_inherited(&self) -> bool {
        !self.is_current() && self.pid != std::process::id()
    }

    #[cold]
    fn start() -> Option<&'static Self> {
        let setup = SETUP.get()?;
        let this_thread = os::thread_id();
        match THIS_PROCESS.starter.compare_exchange(0, this_thread, AcqRel, Acquire) {
            Ok(_) => Self::make(*setup),
            Err(starter) if starter == this_thread || starter == u32::MAX => None,
            Err(_) => {
                let deadline = Instant::now() + START_PATIENCE;
                let is_starting =
                    || Self::started().is_none() && THIS_PROCESS.starter.load(Relaxed) != u32::MAX;
                while is_starting() && Instant::now() < deadline {
                    std::thread::sleep(Duration::from_micros(200));
                }
                Self::started()
            }
        }
    }

    fn make(setup: fn() -> Setup) -> Option<&'static Self> {
        extern "C" fn in_forked_child() {
            // For kernels and sandboxes that do not wipe the page.
            THIS_PROCESS.tracer.store(std::ptr::null_mut(), Relaxed);
            THIS_PROCESS.starter.store(0, Relaxed);
            interest::fall_asleep();
        }
        let page = std::ptr::from_ref(&THIS_PROCESS).cast_mut().cast();
        // SAFETY: the static fills its page alone, and zero is its first value. The handler only
        // stores to statics, and the library that holds it is never unloaded.
        unsafe {
            libc::madvise(page, size_of::<ThisProcess>(), libc::MADV_WIPEONFORK);
            libc::pthread_atfork(None, None, Some(in_forked_child));
        }
        let tracer = guarded(|| Self::from_setup(setup())).flatten();
        match tracer {
            Some(tracer) => {
                THIS_PROCESS.tracer.store(std::ptr::from_ref(tracer).cast_mut(), Release)
            }
            None => THIS_PROCESS.starter.store(u32::MAX, Release),
        }
        tracer
    }

    fn from_setup(setup: Setup) -> Option<&'static Self> {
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
            clock: Clock::new(lane(Stream::Clock, CLOCK_LANE)),
            threads: Threads::default(),
            contexts: Contexts::default(),
            plugins: Mutex::default(),
            catalog: Mutex::default(),
            retirements: Retirements::default(),
            counts_retirements: AtomicBool::new(false),
            only_context: AtomicPtr::default(),
            next_id_block: AtomicU64::new(0),

            process: setup.process,
            pid: std::process::id(),
            locals: Mutex::default(),
            sink,
            definitions: Mutex::new(lane(Stream::Definitions, DEFINITIONS_LANE)),
            stored: if sink.is_some() {
                setup.settings.stored.clone()
            } else {
                OperationSet::new()
            },
            scope_setters: setup.domains.iter().map(|domain| domain.sets_scope()).collect(),
            gates: Mutex::new(Gates {
                is_ready: false,
                is_paused: setup.settings.switches.contains(Switches::START_PAUSED),
                is_between_periods: setup
                    .settings
                    .periods
                    .first()
                    .is_some_and(|first| !first.delay.is_zero()),
            }),
            settings: setup.settings,
        }));
        if let Some(Err(error)) = sink.map(|sink| sink.start(&tracer.clock)) {
            os::print_line(format_args!(
                "rocscope: cannot start the thread that writes the trace: {error}"
            ));
        }
        tracer.keep_definition(tracer.process.as_record());
        for plugin in setup.plugins {
            tracer.start_plugin(plugin);
        }
        // A second knot, so that even a process which dies at once leaves a rate.
        tracer.clock.sample();
        lock(&tracer.gates).is_ready = true;
        tracer.refresh_interest();
        crate::periods::follow(tracer);
        Some(tracer)
    }

    /// Starts a plugin. Returns why it failed, if it did.
    pub fn start_plugin(&'static self, plugin: LoadedPlugin) -> Option<String> {
        live::start(self, plugin)
    }

    /// Whether anyone could come to want the operation: the sink does, or there is a plugin.
    pub fn may_want(&self, operation: Operation) -> bool {
        self.stored.contains(operation) || !lock(&self.plugins).is_empty()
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
    pub fn notice(&self) -> Option<Notice> {
        self.board.notice()
    }

    /// Announces something that events refer to by id, or its end, as of now and the calling
    /// thread. Returns the record as it is kept. It runs plugin code, so the caller holds no lock.
    pub fn define(&'static self, definition: OwnedRecord) -> Record<'static> {
        self.define_with(definition, |_| ())
    }

    /// As [`define`](Self::define), but first lets the domain add the record to what it replays. A
    /// context that starts at that moment then hears of it one way or the other.
    pub fn define_with(
        &'static self,
        definition: OwnedRecord,
        remember: impl FnOnce(Record<'static>),
    ) -> Record<'static> {
        let (thread, now) = (Thread::of(self), now_ns());
        let kept = self.keep_definition(
            definition.with_thread(thread.id.get()).with_times(now, now).as_record(),
        );
        remember(kept);
        self.contexts.active().for_each(|context| context.tell_of(thread, kept));
        kept
    }

    /// Pauses or resumes the stored trace, for the whole process or for one thread.
    pub fn set_paused(&self, thread_id: Option<u32>, is_paused: bool) {
        match thread_id {
            Some(id) => self.threads.set_paused(id, is_paused),
            None => lock(&self.gates).is_paused = is_paused,
        }
        self.refresh_interest();
    }

    pub(crate) fn set_between_periods(&self, is_between_periods: bool) {
        lock(&self.gates).is_between_periods = is_between_periods;
        self.refresh_interest();
    }

    /// [`collect`](Self::collect), for a thread of the program's that has just waited for GPU work. A
    /// plugin's own waits do not collect: that would run callbacks inside its own.
    pub fn collect_after_wait(&self) {
        if !crate::is_hidden() {
            self.collect(Instant::now() + COLLECT_PATIENCE);
        }
    }

    /// The definition of this operation with this id.
    pub fn definition(&self, operation: Operation, id: u64) -> Option<Record<'static>> {
        lock(&self.catalog).get((operation.code(), id))
    }

    /// The last definition of this operation that passes the test.
    pub fn last_definition(
        &self,
        operation: Operation,
        is_wanted: impl Fn(&Record<'static>) -> bool,
    ) -> Option<Record<'static>> {
        lock(&self.catalog).all(operation.code()).filter(is_wanted).last()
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
        self.drain();
        self.domains.iter().for_each(|domain| domain.finish());
        live::finish_all(self);
        self.clock.sample();
    }

    /// Cuts a text to the most that a record holds, and notes it if that loses any.
    #[inline]
    pub fn fit<'a>(&self, operation: Operation, text: &'a [u8]) -> &'a [u8] {
        if text.len() <= MAX_TEXT_BYTES {
            return text;
        }
        self.board.note(operation.domain_id(), Reason::TEXT_CUT, 1);
        &text[..MAX_TEXT_BYTES]
    }

    /// Records an event of a plugin's own.
    pub(crate) fn emit(&'static self, record: Record<'_>) {
        let (thread, operation) = (Thread::of(self), record.operation());
        let mut draft = Draft::of(record);
        draft.header[0] = first_word(operation, thread.id.get());
        draft.header[3] = thread.next_correlation_id();
        draft.parent = thread.range.get();
        if self.stored.contains(operation) && lock(&self.gates).is_storing() {
            draft.store(thread, SEEN, 1);
        }
        let mut audience = Audience::default();
        audience.gather(thread, draft.header, &[operation]);
        audience.deliver(thread, &draft);
    }

    pub(crate) fn sink_lane(&self, stream: Stream, layout: Layout) -> Option<LaneWriter> {
        open_lane(self.sink?, stream, layout)
    }

    pub(crate) fn state(&self) -> State {
        let threads = self.threads.all();
        let mut lanes: Vec<Vec<u64>> =
            threads.iter().filter_map(|thread| Some(thread.lane.get()?.snapshot())).collect();
        lanes.extend(lock(&self.definitions).as_ref().map(|writer| writer.lane().snapshot()));
        State { board: self.board.snapshot(), lanes }
    }

    /// Works out anew who wants each operation.
    pub(crate) fn refresh_interest(&self) {
        let gates = lock(&self.gates);
        if !gates.is_ready {
            return;
        }
        let mut subscribed = OperationSet::new();
        for context in self.contexts.iter() {
            let is_active = context.is_started.load(Relaxed) && context.plugin.is_running();
            context.is_active.store(is_active, Relaxed);
            if is_active {
                subscribed = subscribed
                    .with(context.subscriptions.callbacks.clone())
                    .with(context.subscriptions.records.clone());
            }
        }
        let counts_retirements = self.contexts.active().any(|context| context.wants_retirements());
        self.counts_retirements.store(counts_retirements, Relaxed);
        let mut active = self.contexts.active();
        let only = active.next().filter(|context| {
            active.next().is_none() && context.has_plain_callbacks() && !counts_retirements
        });
        self.only_context.store(
            only.map_or(std::ptr::null_mut(), |context| std::ptr::from_ref(context).cast_mut()),
            Release,
        );
        let needs_care = !uses_counter() || self.threads.is_any_paused();
        let stored = if gates.is_storing() { &self.stored } else { &OperationSet::new() };
        let mut readers = self.domains.iter().filter(|domain| domain.reads_scope());
        let needs_scope =
            readers.any(|domain| stored.touches(domain.id()) || subscribed.touches(domain.id()));
        for operation in rocscope_plugin::Domain::ALL.iter().flat_map(|domain| domain.operations())
        {
            let sets_scope = needs_scope && self.scope_setters.contains(operation);
            let mut interest = Interest::empty();
            interest.set(Interest::STORE, stored.contains(operation));
            interest.set(
                Interest::ARGUMENTS,
                stored.contains(operation) && self.settings.switches.contains(Switches::ARGUMENTS),
            );
            interest.set(Interest::SCOPE, sets_scope);
            // A call holds its id while it launches work, even if only that work is subscribed to.
            interest.set(
                Interest::CONTEXTS,
                subscribed.contains(operation) || sets_scope && counts_retirements,
            );
            interest.set(Interest::WITH_CARE, needs_care && stored.contains(operation));
            let is_one_callback = |context: &Context| {
                context.subscriptions.callbacks.contains(operation)
                    && !context.subscriptions.records.contains(operation)
            };
            interest.set(
                Interest::ONE_CALLBACK,
                !stored.contains(operation) && only.is_some_and(is_one_callback),
            );
            interest.assign_to(operation);
        }
    }

    fn drain(&self) {
        let deadline = Instant::now() + COLLECT_PATIENCE;
        while self.collect(deadline) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    fn keep_definition(&self, definition: Record<'_>) -> Record<'static> {
        let (words, domain) = (definition.words(), definition.operation().domain_id());
        if self.sink.is_some() {
            let loss = match &mut *lock(&self.definitions) {
                Some(writer) => {
                    let is_kept = writer.push(words.len(), 0, |into| into.copy_from_slice(words));
                    writer.lane().count(SEEN, domain, 1);
                    (!is_kept).then_some(Reason::BUFFER_FULL)
                }
                None => Some(Reason::NO_BUFFER),
            };
            loss.inspect(|reason| self.board.note(domain, *reason, 1));
        }
        lock(&self.catalog).insert(definition)
    }
}

fn open_lane(sink: &'static dyn Sink, stream: Stream, layout: Layout) -> Option<LaneWriter> {
    /// The sink's own thread samples the clock, so it must never wait for room for a knot.
    struct Hasty(&'static dyn Sink);

    impl Drain for Hasty {
        fn wake(&self) {
            self.0.wake();
        }

        fn is_lossless(&self) -> bool {
            false
        }
    }

    let lane = sink.lane(stream, layout).ok()?;
    let drain: &'static (dyn Drain + Sync) =
        if stream == Stream::Clock { Box::leak(Box::new(Hasty(sink))) } else { sink };
    // SAFETY: a sink promises that the lane is new.
    Some(unsafe { LaneWriter::new(lane, drain) })
}
