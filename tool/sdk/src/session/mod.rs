//! What belongs to one process: the tracer's host, and a route for each context.
//!
//! A forked child begins a session of its own, and so never takes a lock that its parent may have held.

mod call_plan;
mod graphs;
mod pushed;
mod route;
mod subscriptions;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rocscope_plugin::{Host, ThreadCreation};

pub(crate) use self::call_plan::CallPlan;
use self::graphs::Graphs;
pub(crate) use self::route::Route;
pub(crate) use self::subscriptions::{GRAPH_CREATIONS, GRAPH_LAUNCHES, sets_stream};
use crate::kinds::Kind;
use crate::setup::{self, Buffer, CONTEXTS, Context, MAX_CALLBACK_THREADS, MAX_CONTEXTS, Stage};
use crate::status::{Result, Status};
use crate::{lock, say};

/// The tracer numbers other plugins' contexts along with ours.
const MAX_NATIVE_CONTEXTS: usize = 4 * MAX_CONTEXTS;
/// A flush gives up when no buffer's callback has returned for this long.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a tool's end waits for work that the program has not waited for.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);

static CURRENT: AtomicPtr<Session> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    static IS_IN_BUFFER_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

pub(crate) struct Session {
    host: OnceLock<Host>,
    /// By their contexts' handles.
    routes: Vec<OnceLock<&'static Route>>,
    /// By the tracer's numbers for their contexts.
    routes_by_index: Vec<OnceLock<&'static Route>>,
    /// The buffers that share a callback thread are called one at a time, whichever threads call them.
    callback_threads: Vec<Mutex<()>>,
    /// How many of the tracer's records have been handed over.
    delivered: AtomicU64,
    pub(crate) graphs: Graphs,
    /// It hears of each new graph, even while the tools' contexts are stopped.
    graph_watcher: OnceLock<Option<rocscope_plugin::Context>>,
    strings: Mutex<BTreeSet<&'static CStr>>,
}

pub(crate) fn watch_forks() {
    extern "C" fn in_child() {
        CURRENT.store(std::ptr::null_mut(), Release);
    }
    // SAFETY: the handler only stores to a static, and this library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

impl Session {
    pub(crate) fn current() -> &'static Self {
        if CURRENT.load(Acquire).is_null() {
            let new = Box::into_raw(Box::new(Self {
                host: OnceLock::new(),
                routes: (0..=MAX_CONTEXTS).map(|_| OnceLock::new()).collect(),
                routes_by_index: (0..MAX_NATIVE_CONTEXTS).map(|_| OnceLock::new()).collect(),
                callback_threads: (0..MAX_CALLBACK_THREADS).map(|_| Mutex::new(())).collect(),
                delivered: AtomicU64::new(0),
                graphs: Graphs::default(),
                graph_watcher: OnceLock::new(),
                strings: Mutex::default(),
            }));
            // A thread that loses the race leaves its session unused.
            let _ = CURRENT.compare_exchange(std::ptr::null_mut(), new, AcqRel, Acquire);
        }
        // SAFETY: the pointer is now to a session, which is never freed.
        unsafe { &*CURRENT.load(Acquire) }
    }

    pub(crate) fn host(&self) -> Option<Host> {
        self.host.get().copied()
    }

    pub(crate) fn route(&self, context: &'static Context) -> &'static Route {
        self.routes[context.handle as usize]
            .get_or_init(|| Box::leak(Box::new(Route::new(context))))
    }

    #[inline]
    pub(crate) fn route_of(&self, native: rocscope_plugin::Context) -> Option<&'static Route> {
        self.routes_by_index.get(native.index())?.get().copied()
    }

    /// A copy of a string that lasts for ever, since tools keep the pointers that they are given.
    pub(crate) fn intern(&self, text: &[u8]) -> &'static CStr {
        let text = CString::new(text).unwrap_or_default();
        let mut strings = lock(&self.strings);
        strings.get(&*text).copied().unwrap_or_else(|| {
            let kept = &*Box::leak(text.into_boxed_c_str());
            strings.insert(kept);
            kept
        })
    }
}

/// Connecting the contexts to the tracer.
impl Session {
    /// The tracer is starting our plugin. It announces no thread until that is over, so we do.
    pub(crate) fn begin(&self, host: Host) {
        if self.host.set(host).is_ok() {
            self.connect_all(true);
        }
    }

    /// Connects the contexts of the tools that have been initialized, if there is a tracer yet.
    pub(crate) fn connect(&self) {
        self.connect_all(false);
    }

    fn connect_all(&self, must_announce: bool) {
        // A tool's initialization may end on one thread while the tracer starts on another. With this
        // fence at least one of them sees what the other has done.
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        let Some(host) = self.host() else { return };
        for context in CONTEXTS.iter().filter(|context| context.tool.is(Stage::Running)) {
            let route = self.route(context);
            if !route.claim() {
                continue;
            }
            let announces = must_announce && context.buffers().next().is_some();
            let announce = |step| announces.then(|| setup::announce_thread_creation(step));
            announce(ThreadCreation::Before);
            let connected = self.connect_route(host, route);
            announce(ThreadCreation::After);
            match connected {
                Ok(native) => route.connect(native),
                Err(error) => say(format_args!("a tool's context gets no events: {error}")),
            }
        }
    }

    fn connect_route(
        &self,
        host: Host,
        route: &'static Route,
    ) -> rocscope_plugin::Result<rocscope_plugin::Context> {
        let context = route.context;
        if context.has(Kind::Graph) {
            let watch = || host.context().callbacks(GRAPH_CREATIONS).start().ok();
            self.graph_watcher.get_or_init(watch);
        }
        route.plan_calls();
        let native = subscriptions::describe(host, context).build()?;
        let place = self.routes_by_index.get(native.index()).ok_or("there are too many")?;
        place.get_or_init(|| route);
        Ok(native)
    }
}

/// Buffers.
impl Session {
    /// Runs `body` as the buffer's callback thread, so that no other callback of that thread's runs.
    pub(crate) fn as_callback_thread(&self, buffer: &Buffer, body: impl FnOnce()) -> Result {
        if IS_IN_BUFFER_CALLBACK.replace(true) {
            return Err(Status::BUFFER_BUSY);
        }
        let turn = lock(&self.callback_threads[buffer.thread.load(Relaxed) as usize]);
        body();
        drop(turn);
        IS_IN_BUFFER_CALLBACK.set(false);
        Ok(())
    }

    pub(crate) fn count_delivered(&self, records: u64) {
        self.delivered.fetch_add(records, Relaxed);
    }

    /// Hands over the records of all finished work. Returns how much work has not finished.
    pub(crate) fn flush(&self) -> Result<u64> {
        // The callback that is running would hold up those that the flush waits for.
        if IS_IN_BUFFER_CALLBACK.get() {
            return Err(Status::BUFFER_BUSY);
        }
        let Some(host) = self.host() else { return Ok(0) };
        // Other threads may go on making records, so slow callbacks need only get through the first ones.
        let mut goal = u64::MAX;
        loop {
            let before = self.delivered.load(Relaxed);
            let pending = host.flush(FLUSH_TIMEOUT);
            let after = self.delivered.load(Relaxed);
            if pending.undelivered == 0 || after >= goal {
                return Ok(pending.in_flight);
            } else if after == before {
                return Err(Status::BUFFER_BUSY);
            }
            goal = goal.min(after + pending.undelivered);
        }
    }

    /// Flushes until no work is in flight, for as long as an exit may be held up.
    pub(crate) fn drain(&self) {
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        while self.flush().is_ok_and(|in_flight| in_flight > 0) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
