//! The host that plugins have inside a traced process, and their life cycle there.

use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, compiler_fence};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{ROption, RResult, RSlice, RSliceMut, RStr, RString, RVec};
use rocscope_plugin::abi::{HostAbi, HostObject, PluginObject, RawContext, RawPending, Tally};
use rocscope_plugin::{CodeObjectOp, Domain, Operation, Record};

use super::{LoadedPlugin, Options, Subscriptions};
use crate::os::{self, SavedErrno, lock};
use crate::plugins::context::Context;
use crate::tracer::thread::{HIDDEN, Thread};
use crate::{Tracer, clock, guard, guarded};

/// How long an exiting process waits for a plugin that takes no records, or for a callback to end.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);
const WAIT_SLICE: Duration = Duration::from_millis(100);
/// How long a plugin has to stay in use to count as stuck, once that wait is over.
const SECOND_LOOK: Duration = Duration::from_millis(500);
/// Keeps a deadline representable.
const MAX_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

pub(crate) struct LivePlugin {
    pub(crate) tracer: &'static Tracer,
    name: &'static str,
    options: Options,
    /// Its bit in a thread's `presence`. Beyond 31 plugins, some share one.
    bit: u32,
    object: OnceLock<&'static PluginObject>,
    /// Its object, once it has started and until it fails or begins to finish.
    running: AtomicPtr<PluginObject>,
    failure: OnceLock<String>,
}

impl LivePlugin {
    pub(crate) fn is_running(&self) -> bool {
        !self.running.load(Acquire).is_null() && self.failure.get().is_none()
    }

    /// Calls into the plugin, unless it has stopped running.
    ///
    /// We store the thread's `presence`, and then load `running`. [`finish_all`] clears `running`,
    /// and then loads `presence`. Each side needs a store-load fence. `finish_all` calls
    /// `membarrier`, so a compiler fence is enough here.
    #[inline(always)]
    pub(crate) fn run(&self, thread: &Thread, body: impl FnOnce(&PluginObject)) {
        self.run_at(thread, thread.shared.presence.load(Relaxed), body);
    }

    /// [`run`](Self::run), on a thread that is known not to be hidden, and so is inside no plugin.
    #[inline(always)]
    pub(crate) fn run_from_program(&self, thread: &Thread, body: impl FnOnce(&PluginObject)) {
        self.run_at(thread, 0, body);
    }

    #[inline(always)]
    fn run_at(&self, thread: &Thread, presence: u32, body: impl FnOnce(&PluginObject)) {
        #[cold]
        #[inline(never)]
        fn run_deferred(thread: &Thread) {
            guarded(|| Context::run_deferred(thread));
        }

        guard::in_plugin(|| {
            thread.shared.presence.store(presence | self.bit | HIDDEN, Relaxed);
            compiler_fence(SeqCst);
            // SAFETY: the pointer is null, or to the plugin's object, which is never freed.
            if let Some(object) = unsafe { self.running.load(Acquire).as_ref() } {
                // SAFETY: only the thread itself can reach its state, which was given that location.
                let _errno = unsafe { SavedErrno::at(thread.errno.get()) };
                body(object);
            }
            thread.shared.presence.store(presence, Release);
        });
        if presence & !HIDDEN == 0 && thread.has_deferred.get() {
            run_deferred(thread);
        }
    }

    /// Runs its `finish`, unless one of its methods is running still. That could hold a lock which
    /// `finish` takes, and the exit would then hang.
    fn finish(&'static self, busy_plugins: u32) {
        if busy_plugins & self.bit != 0 {
            self.say(
                "was not finished, because one of its methods had not returned when the process \
                 exited; `rocscope replay` runs it over the stored trace",
            );
        } else if let Some(object) = self.object.get() {
            hidden(Thread::of(self.tracer), || object.finish());
        }
        let dropped: u64 = self.contexts().map(|context| context.dropped.load(Relaxed)).sum();
        if dropped > 0 {
            self.say(format_args!("{dropped} records were dropped because its buffers were full"));
        }
    }

    fn contexts(&'static self) -> impl Iterator<Item = &'static Context> {
        self.tracer.contexts.iter().filter(move |context| std::ptr::eq(context.plugin, self))
    }

    fn say(&self, line: impl std::fmt::Display) {
        os::print_line(format_args!("rocscope: plugin {}: {line}", self.name));
    }

    /// Tells a context that has just started of what exists already.
    fn catch_up(&self, context: &'static Context) {
        let thread = Thread::of(self.tracer);
        for definition in self.tracer.definitions.existing() {
            context.tell_of(thread, definition);
        }
    }

    /// Returns how many records were not delivered by the deadline.
    fn deliver(&'static self, deadline: Instant) -> u64 {
        let flushes: Vec<_> =
            self.contexts().map(|context| (context, context.delivery.request_flush())).collect();
        flushes.iter().map(|(context, flush)| context.delivery.await_flush(flush, deadline)).sum()
    }

    /// Delivers everything, for as long as the plugin goes on taking it.
    fn deliver_all(&'static self) {
        let delivered = || self.contexts().map(|context| context.delivery.delivered()).sum::<u64>();
        // The wait is in slices, so that a job which is suspended meanwhile uses up only one.
        let mut idle = Duration::ZERO;
        loop {
            let before = delivered();
            let left = self.deliver(Instant::now() + WAIT_SLICE);
            idle = if delivered() == before { idle + WAIT_SLICE } else { Duration::ZERO };
            if left == 0 {
                return;
            } else if idle >= EXIT_TIMEOUT {
                return self.say(format_args!(
                    "took no records for {EXIT_TIMEOUT:?}, so {left} were not delivered"
                ));
            }
        }
    }
}

fn hidden<R>(thread: &Thread, body: impl FnOnce() -> R) -> R {
    let was_hidden = thread.set_hidden(true);
    let result = guard::in_plugin(body);
    thread.set_hidden(was_hidden);
    result
}

/// Starts a plugin. Returns why it failed, if it did.
pub(crate) fn start(tracer: &'static Tracer, loaded: LoadedPlugin) -> Option<String> {
    let mut plugins = lock(&tracer.plugins);
    tracer.definitions.begin_archive();
    let plugin: &'static LivePlugin = Box::leak(Box::new(LivePlugin {
        tracer,
        name: loaded.name(),
        options: loaded.options,
        bit: HIDDEN << (1 + plugins.len() % 31),
        object: OnceLock::new(),
        running: AtomicPtr::default(),
        failure: OnceLock::new(),
    }));
    plugins.push(plugin);
    drop(plugins);
    let host = HostObject::from_value(LiveHost(plugin), TD_Opaque);
    let started = hidden(Thread::of(tracer), || loaded.module.start()(host));
    if let (ROption::RSome(object), None) = (started, plugin.failure.get()) {
        plugin.options.complaints().iter().for_each(|complaint| plugin.say(complaint));
        let object = *plugin.object.get_or_init(|| os::leak_visibly(object));
        plugin.running.store(std::ptr::from_ref(object).cast_mut(), Release);
        tracer.refresh_interest();
        let started = plugin.contexts().filter(|context| context.is_started.load(Relaxed));
        started.for_each(|context| plugin.catch_up(context));
    }
    plugin.failure.get().cloned()
}

/// Delivers the last records, waits for the last callbacks, and finishes each plugin in order.
pub(crate) fn finish_all(tracer: &'static Tracer) {
    let plugins = std::mem::take(&mut *lock(&tracer.plugins));
    if plugins.is_empty() {
        return;
    }
    // Threads that outlive `main` would otherwise keep the deliveries going.
    tracer.contexts.iter().for_each(|context| context.is_started.store(false, Relaxed));
    tracer.refresh_interest();
    plugins.iter().for_each(|plugin| plugin.deliver_all());
    plugins.iter().for_each(|plugin| plugin.running.store(std::ptr::null_mut(), Release));
    os::fence_all_threads();

    // The exiting thread is inside a plugin if a signal handler has called `exit` there.
    let threads = tracer.threads.all();
    let exiting = &Thread::of(tracer).shared;
    let others = || threads.iter().filter(|thread| !std::ptr::eq(**thread, exiting));
    os::wait_until(EXIT_TIMEOUT, || others().all(|thread| thread.plugins() == 0));
    // A thread shows a plugin's bit for a moment even if it then finds the plugin closed.
    let mut busy_plugins = u32::MAX;
    os::wait_until(SECOND_LOOK, || {
        busy_plugins &= others().fold(0, |bits, thread| bits | thread.plugins());
        busy_plugins == 0
    });
    busy_plugins |= exiting.plugins();

    let finished = Arc::new(OnceLock::new());
    let has_finished = finished.clone();
    let finish = move || {
        for plugin in plugins.iter().filter(|plugin| plugin.failure.get().is_none()) {
            guarded(|| plugin.finish(busy_plugins));
        }
        has_finished.get_or_init(|| ());
    };
    // The exiting thread's thread-local values are gone by now, and plugins may use some.
    match crate::guard::spawn("rocscope-finish", finish) {
        Ok(_) => *finished.wait(),
        Err(error) => os::print_line(format_args!(
            "rocscope: cannot start a thread to finish the plugins: {error}"
        )),
    }
}

struct LiveHost(&'static LivePlugin);

impl LiveHost {
    fn context(&self, id: u32) -> Option<&'static Context> {
        self.0.contexts().find(|context| context.id == id)
    }

    /// Runs a method that takes the tracer's locks. A handle that a forked child has inherited does
    /// nothing there, since those may be held for good.
    fn with_tracer<R: Default>(&self, body: impl FnOnce(&'static Tracer) -> R) -> R {
        let tracer = self.0.tracer;
        if tracer.is_inherited() {
            R::default()
        } else {
            guarded(|| body(tracer)).unwrap_or_default()
        }
    }

    fn with_external_ids<R: Default>(
        &self,
        context: u32,
        body: impl FnOnce(&mut Vec<u64>) -> R,
    ) -> R {
        self.with_tracer(|tracer| {
            let on_thread = |context: &Context| {
                context.on_thread(Thread::of(tracer), |local| body(&mut local.external_ids))
            };
            self.context(context).and_then(on_thread).unwrap_or_default()
        })
    }
}

impl HostAbi for LiveHost {
    fn is_live(&self) -> bool {
        true
    }

    fn option(&self, key: RStr<'_>) -> ROption<RString> {
        self.0.options.get(&key)
    }

    fn output_folder(&self) -> RVec<u8> {
        self.0.tracer.settings.output_folder.as_os_str().as_bytes().into()
    }

    fn print(&self, line: RStr<'_>) {
        os::print_line(line);
    }

    fn warn(&self, line: RStr<'_>) {
        self.0.say(line);
    }

    fn fail(&self, cause: RStr<'_>) {
        if self.0.failure.set(cause.into()).is_ok() {
            self.0.running.store(std::ptr::null_mut(), Release);
            self.0.say(format_args!("{cause}; it is switched off"));
            self.with_tracer(Tracer::refresh_interest);
        }
    }

    fn now_ns(&self) -> u64 {
        clock::now_ns()
    }

    fn operation_name(&self, operation: u32) -> ROption<RStr<'static>> {
        Operation::from_code(operation).known_name().map(RStr::from).into()
    }

    fn create_context(&self, context: RawContext<'_>) -> RResult<u32, RString> {
        let created = self.with_tracer(|tracer| {
            Some(Subscriptions::try_from(context).and_then(|subscriptions| {
                let context = tracer.contexts.add(self.0, subscriptions);
                if !context.subscriptions.records.is_empty() {
                    let started = context.delivery.start(context);
                    started.map_err(|error| {
                        format!("cannot start a thread to deliver records: {error}")
                    })?;
                }
                Ok(context.id)
            }))
        });
        created
            .unwrap_or_else(|| Err("this host is the parent's, from before a fork".into()))
            .into()
    }

    fn set_running(&self, context: u32, running: bool) {
        self.with_tracer(|tracer| {
            let Some(context) =
                self.context(context).filter(|context| context.is_started.load(Relaxed) != running)
            else {
                return;
            };
            // Before, so that it has heard of a kernel when the first launch of that comes; and after, for
            // what was defined in between.
            let catch_up = || (running && self.0.is_running()).then(|| self.0.catch_up(context));
            catch_up();
            context.is_started.store(running, Relaxed);
            tracer.refresh_interest();
            catch_up();
        });
    }

    fn is_running(&self, context: u32) -> bool {
        self.context(context).is_some_and(|context| context.is_started.load(Relaxed))
    }

    fn dropped(&self, context: u32) -> u64 {
        self.context(context).map_or(0, |context| context.dropped.load(Relaxed))
    }

    fn push_external_id(&self, context: u32, id: u64) {
        self.with_tracer(|tracer| Thread::of(tracer).has_external_ids.set(true));
        self.with_external_ids(context, |ids| ids.push(id));
    }

    fn pop_external_id(&self, context: u32) -> ROption<u64> {
        self.with_external_ids(context, Vec::pop).into()
    }

    fn flush(&self, timeout_ns: u64) -> RawPending {
        self.with_tracer(|tracer| {
            let deadline = Instant::now() + Duration::from_nanos(timeout_ns).min(MAX_TIMEOUT);
            let thread = Thread::of(tracer);
            let was_flushing = thread.is_flushing.replace(true);
            let in_flight = tracer.collect(deadline);
            thread.is_flushing.set(was_flushing);
            RawPending { undelivered: self.0.deliver(deadline), in_flight }
        })
    }

    fn emit(&self, record: RSlice<'_, u64>) {
        if let Some(record) =
            Record::parse(&record).filter(|record| record.domain() == Domain::Plugin)
        {
            self.with_tracer(|tracer| tracer.emit(record));
        }
    }

    fn set_hidden(&self, hidden: bool) -> bool {
        self.with_tracer(|tracer| {
            let thread = Thread::of(tracer);
            let was_hidden = thread.set_hidden(hidden);
            if !hidden {
                Context::run_deferred(thread);
            }
            was_hidden
        })
    }

    fn read_memory(&self, address: u64, mut into: RSliceMut<'_, u8>) -> bool {
        os::read_memory(address, &mut into)
    }

    fn process_count(&self) -> u32 {
        1
    }

    fn definition(&self, _process: u32, operation: u32, id: u64) -> ROption<RSlice<'static, u64>> {
        let found = self.with_tracer(|tracer| tracer.definitions.archived((operation, id)));
        found.map(|record| record.words().into()).into()
    }

    fn definitions(&self, _process: u32, operation: u32) -> RVec<RSlice<'static, u64>> {
        let all = self.with_tracer(|tracer| tracer.definitions.all_archived(operation));
        all.into_iter().map(|record| record.words().into()).collect()
    }

    fn code_object_bytes(&self, _process: u32, id: u64) -> RResult<RVec<u8>, RString> {
        let contents = self.with_tracer(|tracer| {
            let definition =
                tracer.definitions.archived((CodeObjectOp::Load.operation().code(), id))?;
            let owner = tracer.domains.iter().find(|domain| domain.id() == definition.domain())?;
            Some(owner.contents(definition))
        });
        contents
            .unwrap_or_else(|| Err(format!("there is no code object {id}")))
            .map(RVec::from)
            .map_err(RString::from)
            .into()
    }

    fn ledger(&self, _process: u32) -> RVec<Tally> {
        self.with_tracer(|tracer| tracer.state().ledger(None).into())
    }

    fn unfinished(&self, _process: u32) -> RVec<u64> {
        self.with_tracer(|tracer| tracer.state().unfinished(&mut tracer.clock.converter()).into())
    }
}
