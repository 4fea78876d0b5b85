//! Starting a process's plugins, and finishing them when it exits.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::instance::Instance;
use super::presence::{self, Marks};
use super::{LoadedPlugin, host};
use crate::guard::{self, guarded};
use crate::os::{self, lock};
use crate::tracer::Tracer;

/// How long an exiting process waits for a plugin that takes no records.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);
/// That wait is made in slices, so that a job which is suspended meanwhile uses up only one of them.
const WAIT_SLICE: Duration = Duration::from_millis(100);

/// The plugins that have not been finished, in the order in which they were started.
#[derive(Default)]
pub(crate) struct Plugins(Mutex<Vec<&'static Instance>>);

impl Plugins {
    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    /// Starts a plugin. Returns why it failed, if it did.
    pub(crate) fn start(&self, tracer: &'static Tracer, loaded: LoadedPlugin) -> Option<String> {
        tracer.definitions().begin_archive();
        let start = loaded.module.start();
        let mut plugins = lock(&self.0);
        let plugin: &'static Instance =
            Box::leak(Box::new(Instance::new(tracer, loaded, plugins.len())));
        plugins.push(plugin);
        drop(plugins);
        if plugin.start(|| start(host::for_plugin(plugin))) {
            tracer.refresh_interest();
            for context in tracer.contexts().of(plugin).filter(|context| context.is_started()) {
                context.catch_up();
            }
        }
        plugin.failure().cloned()
    }

    /// Tells the plugins that the calling thread is about to create a thread of ours, or has done so.
    pub(crate) fn announce_thread_creation(&self, tracer: &'static Tracer, is_done: bool) {
        let plugins = lock(&self.0).clone();
        for plugin in plugins {
            plugin.run(tracer.this_thread(), |object| object.thread_creation(is_done));
        }
    }

    /// Delivers the last records, waits for the last callbacks, and finishes each plugin in order.
    pub(crate) fn finish_all(&self, tracer: &'static Tracer) {
        let plugins = std::mem::take(&mut *lock(&self.0));
        if plugins.is_empty() {
            return;
        }
        // Threads that outlive `main` would otherwise keep the deliveries going.
        for context in tracer.contexts().iter() {
            context.set_started(false);
        }
        tracer.refresh_interest();
        for plugin in &plugins {
            deliver_all(plugin);
        }
        for plugin in &plugins {
            plugin.stop();
        }
        let own = tracer.this_thread().shared().presence();
        let all = tracer.threads().all().into_iter().map(|thread| thread.presence());
        let others = Vec::from_iter(all.filter(|presence| !std::ptr::eq(*presence, own)));
        let stuck = presence::await_callbacks(own, &others);

        let finished = Arc::new(OnceLock::new());
        let has_finished = finished.clone();
        let finish_each = move || {
            for plugin in plugins.iter().filter(|plugin| plugin.failure().is_none()) {
                guarded(|| finish(plugin, stuck));
            }
            has_finished.get_or_init(|| ());
        };
        // The exiting thread's thread-local values have been destroyed by now, and plugins may use some.
        match guard::spawn("rocscope-finish", finish_each) {
            Ok(_) => *finished.wait(),
            Err(error) => os::print_line(format_args!(
                "rocscope: cannot start a thread to finish the plugins: {error}"
            )),
        }
    }
}

/// Delivers all of a plugin's records, for as long as the plugin goes on taking them.
fn deliver_all(plugin: &'static Instance) {
    let contexts = plugin.tracer().contexts();
    let delivered =
        || contexts.of(plugin).map(|context| context.delivery().delivered()).sum::<u64>();
    let mut idle = Duration::ZERO;
    loop {
        let before = delivered();
        let left = contexts.flush(plugin, Instant::now() + WAIT_SLICE);
        if left == 0 {
            return;
        }
        idle = if delivered() == before { idle + WAIT_SLICE } else { Duration::ZERO };
        if idle >= DELIVERY_TIMEOUT {
            return plugin.say(format_args!(
                "took no records for {DELIVERY_TIMEOUT:?}, so {left} were not delivered"
            ));
        }
    }
}

fn finish(plugin: &'static Instance, stuck: Marks) {
    plugin.finish(stuck);
    let contexts = plugin.tracer().contexts().of(plugin);
    let dropped: u64 = contexts.map(|context| context.delivery().dropped()).sum();
    if dropped > 0 {
        plugin.say(format_args!("{dropped} records were dropped because its buffers were full"));
    }
}
