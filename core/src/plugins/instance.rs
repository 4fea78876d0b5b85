//! One plugin inside a traced process, and the only way of calling into it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::OnceLock;

use abi_stable::std_types::{ROption, RString};
use rocscope_plugin::abi::PluginObject;
use rocscope_plugin::{OwnedRecord, PluginOp, Record};

use super::options::Options;
use super::presence::{Marks, RunFlag};
use super::{LoadedPlugin, verdict};
use crate::guard::{self, guarded};
use crate::tracer::Tracer;
use crate::tracer::thread::Thread;
use crate::{clock, os};

pub(crate) struct Instance {
    tracer: &'static Tracer,
    name: &'static str,
    options: Options,
    declared_options: Vec<(&'static str, &'static str)>,
    object: OnceLock<&'static PluginObject>,
    /// The flag is set once the plugin has started, and cleared when it fails or is about to finish.
    running: RunFlag,
    failure: OnceLock<String>,
}

impl Instance {
    /// `index` is the plugin's place among the process's plugins.
    pub(super) fn new(tracer: &'static Tracer, loaded: LoadedPlugin, index: usize) -> Self {
        Self {
            tracer,
            name: loaded.name(),
            declared_options: loaded.declared_options(),
            options: loaded.options,
            object: OnceLock::new(),
            running: RunFlag::new(index),
            failure: OnceLock::new(),
        }
    }

    pub(super) fn tracer(&self) -> &'static Tracer {
        self.tracer
    }

    pub(super) fn option(&self, key: &str) -> ROption<RString> {
        self.options.get(key)
    }

    pub(super) fn failure(&self) -> Option<&String> {
        self.failure.get()
    }

    pub(super) fn is_running(&self) -> bool {
        self.running.is_set() && self.failure().is_none()
    }

    /// Prints a line about the plugin.
    pub(super) fn say(&self, line: impl Display) {
        os::print_line(format_args!("rocscope: plugin {}: {line}", self.name));
    }

    /// Prints a finding, fails the run if the user has asked for that, and records the finding.
    pub(super) fn report(&self, finding: &str) {
        let text = format!("{}: {finding}", self.name);
        os::print_line(&text);
        verdict::fail_run(self.tracer.settings());
        let now = clock::now_ns();
        let kept = self.tracer.truncate_text(PluginOp::Finding.into(), text.as_bytes());
        let record = OwnedRecord::new(PluginOp::Finding).with_times(now, now).with_text(kept);
        self.tracer.emit(record.as_record());
    }

    /// Runs the plugin's `start`, which `create` calls. Returns whether the plugin is then running.
    pub(super) fn start(&self, create: impl FnOnce() -> ROption<PluginObject>) -> bool {
        let Some(object) = self.run_hidden(create).into_option() else { return false };
        if self.failure().is_some() {
            return false;
        }
        for complaint in self.options.complaints(&self.declared_options) {
            self.say(complaint);
        }
        self.object.get_or_init(|| os::leak_visibly(object));
        self.running.set(true);
        true
    }

    /// Switches the plugin off for good. Returns false if it had failed already.
    pub(super) fn fail(&self, cause: &str) -> bool {
        let is_first = self.failure.set(cause.to_owned()).is_ok();
        if is_first {
            self.stop();
            self.say(format_args!("{cause}; it is switched off"));
            verdict::fail_run(self.tracer.settings());
        }
        is_first
    }

    /// Lets no further call into the plugin begin.
    pub(super) fn stop(&self) {
        self.running.set(false);
    }

    /// Runs the plugin's `finish`, unless one of its methods is stuck. That method could hold a lock
    /// which `finish` takes, and the exit would then hang.
    pub(super) fn finish(&self, stuck: Marks) {
        if self.running.is_among(stuck) {
            self.say(
                "was not finished, because one of its methods had not returned when the process \
                 exited; `rocscope replay` runs it over the stored trace",
            );
            verdict::fail_run(self.tracer.settings());
        } else if let Some(object) = self.object.get() {
            self.run_hidden(|| object.finish());
        }
    }

    /// Calls into the plugin, unless it has stopped running.
    #[inline(always)]
    pub(super) fn run(&self, thread: &Thread, body: impl FnOnce(&PluginObject)) {
        self.run_from(thread.shared().presence().marks(), thread, body);
    }

    /// Like [`run`](Self::run), on a thread that is known not to be hidden.
    #[inline(always)]
    pub(crate) fn run_from_program(&self, thread: &Thread, body: impl FnOnce(&PluginObject)) {
        self.run_from(Marks::default(), thread, body);
    }

    #[inline(always)]
    fn run_from(&self, before: Marks, thread: &Thread, body: impl FnOnce(&PluginObject)) {
        #[cold]
        #[inline(never)]
        fn run_deferred(thread: &Thread) {
            guarded(|| thread.deferred().run(thread));
        }

        let call = || {
            // SAFETY: `start` stores the object before it sets the flag, which `RunFlag::run` has seen.
            let object = unsafe { self.object.get().unwrap_unchecked() };
            let _errno = thread.errno().save();
            body(object);
        };
        guard::in_plugin(|| self.running.run(thread.shared().presence(), before, call));
        if !before.is_in_any_plugin() && thread.deferred().is_pending.get() {
            run_deferred(thread);
        }
    }

    fn run_hidden<R>(&self, body: impl FnOnce() -> R) -> R {
        let presence = self.tracer.this_thread().shared().presence();
        let was_hidden = presence.set_hidden(true);
        let result = guard::in_plugin(body);
        presence.set_hidden(was_hidden);
        result
    }
}

/// One thread's callbacks for definitions. A definition may come about while the thread is inside a
/// plugin, and its callbacks then wait here until the thread has left.
#[derive(Default)]
pub(crate) struct DeferredCallbacks {
    queue: RefCell<VecDeque<Deferred>>,
    is_pending: Cell<bool>,
}

struct Deferred {
    plugin: &'static Instance,
    context_id: u32,
    definition: Record<'static>,
}

impl DeferredCallbacks {
    pub(super) fn push(
        &self,
        plugin: &'static Instance,
        context_id: u32,
        definition: Record<'static>,
    ) {
        self.queue.borrow_mut().push_back(Deferred { plugin, context_id, definition });
        self.is_pending.set(true);
    }

    #[cold]
    pub(super) fn run(&self, thread: &Thread) {
        self.is_pending.set(false);
        // The closure ends the borrow before each callback, which may add to the queue.
        let next = || self.queue.borrow_mut().pop_front();
        while let Some(Deferred { plugin, context_id, definition }) = next() {
            plugin
                .run(thread, |object| object.event(context_id, definition.words().into(), &mut 0));
        }
    }
}
