//! The trait that a plugin implements.

use crate::{Call, Event, Host, IdRequest, Records, ThreadCreation, Tick};

/// Any error. `?` and `.into()` make one from other errors and from strings.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A plugin. [`export_plugin!`](crate::export_plugin) makes a library of it.
///
/// # Life cycle
///
/// - [`start`](Self::start) runs once in each process, when that first uses HSA, HIP or ROCTx. No
///   other method runs before it returns.
/// - Callbacks run on the program's threads, several at once. Each context's records come one
///   batch at a time, on a thread of its own. The host holds no lock while any of them runs.
/// - HSA, HIP and ROCTx calls that a method makes are not traced, nor are the kernels they launch.
///   If they make a queue or load code, the callbacks for that come after the method returns.
/// - [`finish`](Self::finish) runs when the process exits normally, after the last batch and when
///   no callback is running. None runs after it begins. The plugin is never dropped.
/// - In a forked child the parent's value is never called. If the child uses ROCm, `start` runs
///   again there, and `finish` at its exit.
/// - After a panic in any method, or [`Host::fail`], the plugin is switched off and reported.
pub trait Plugin: Sized + Send + Sync + 'static {
    /// The options that [`start`](Self::start) reads, each as it is written and with its meaning,
    /// such as `("top=N", "lists N kernels")`. `rocscope plugin list` shows them.
    const OPTIONS: &'static [(&'static str, &'static str)] = &[];

    /// Reads options and makes contexts. It may run inside `hsa_init`, so it must not call HSA or
    /// HIP. An error switches the plugin off.
    fn start(host: &Host) -> Result<Self>;

    /// A subscribed function is about to run.
    fn on_enter(&self, _call: &mut Call) {}

    /// It has returned. This follows each `on_enter`, even if the context has stopped in between.
    /// Contexts get it in the reverse order of their enters.
    fn on_exit(&self, _call: &mut Call) {}

    /// Something subscribed has happened that is not a call: a kernel was enqueued or completed,
    /// a code object was loaded, and so on.
    fn on_event(&self, _event: &mut Event) {}

    /// A kernel's enqueue is over, in a context that takes [each
    /// launch](crate::ContextBuilder::each_launch). The record has the kernel's external id.
    fn on_enqueued(&self, _event: &mut Event) {}

    /// rocscope is creating a thread of its own, from the calling thread. That may hold rocscope's
    /// locks, so this must call neither the host nor a runtime. The threads that exist before
    /// [`start`](Self::start) has returned are not announced.
    fn on_thread_creation(&self, _step: ThreadCreation) {}

    /// A batch of subscribed records is ready.
    fn on_records(&self, _records: &Records) {}

    /// A context's [period](crate::ContextBuilder::tick) has passed.
    fn on_tick(&self, _tick: &Tick) {}

    /// Supplies an external id, for contexts that [ask for
    /// them](crate::ContextBuilder::ask_external_ids). `None` leaves the pushed one.
    fn external_id(&self, _request: &IdRequest) -> Option<u64> {
        None
    }

    /// Everything has been delivered.
    fn finish(&self, _host: &Host) {}
}
