//! Contexts: sets of subscriptions that start and stop as one.

use std::time::Duration;

use crate::abi::{ContextFlags, RawContext};
use crate::{Host, KernelDispatchOp, OperationSet, Result};

/// What a thread does when its buffer for a context is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// It waits for the plugin, so nothing is lost. Only if the plugin takes no batch for ten
    /// seconds are records dropped, until it takes one again.
    #[default]
    Wait,
    /// It drops the record. [`Context::dropped`] counts those.
    Drop,
}

/// The subscriptions of a context that is being made, from [`Host::context`].
///
/// ```
/// # use rocscope_plugin::prelude::*;
/// # fn example(host: &Host) -> Result<()> {
/// let context = host
///     .context()
///     .callbacks([HipOp::Malloc, HipOp::Free])
///     .records(Domain::KernelDispatch)
///     .start()?;
/// context.stop();
/// # Ok(()) }
/// ```
#[must_use = "a context exists only after `start` or `build`"]
pub struct ContextBuilder {
    host: Host,
    callbacks: OperationSet,
    records: OperationSet,
    buffer_bytes: usize,
    flags: ContextFlags,
    tick: Option<Duration>,
}

impl ContextBuilder {
    pub(crate) fn new(host: Host) -> Self {
        Self {
            host,
            callbacks: OperationSet::new(),
            records: OperationSet::new(),
            buffer_bytes: 1 << 20,
            flags: ContextFlags::empty(),
            tick: None,
        }
    }

    /// Adds operations for which [`on_enter`](crate::Plugin::on_enter) and
    /// [`on_exit`](crate::Plugin::on_exit), or [`on_event`](crate::Plugin::on_event), are called.
    pub fn callbacks(mut self, operations: impl Into<OperationSet>) -> Self {
        self.callbacks = self.callbacks.with(operations);
        self
    }

    /// Adds operations whose records go to [`on_records`](crate::Plugin::on_records).
    pub fn records(mut self, operations: impl Into<OperationSet>) -> Self {
        self.records = self.records.with(operations);
        self
    }

    /// Sets the size of each thread's buffer, from 4 KiB to 1 GiB; 1 MiB unless set. It is rounded
    /// up to a power of two. A batch is at most a quarter of it, and texts are cut to fit one.
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.buffer_bytes = bytes;
        self
    }

    /// Sets what a thread does when its buffer is full.
    pub fn when_full(mut self, policy: WhenFull) -> Self {
        self.flags.set(ContextFlags::DROP_WHEN_FULL, policy == WhenFull::Drop);
        self
    }

    /// Gives exit callbacks the call's [start](crate::Call::start_ns) and end, at the cost of two
    /// clock reads. Records always have them.
    pub fn timed(mut self) -> Self {
        self.flags |= ContextFlags::TIMED_CALLBACKS;
        self
    }

    /// Keeps the [arguments](crate::Record::arguments) and results of HSA and HIP calls in their
    /// records. A replay has them only if the trace was made with `--args`.
    pub fn with_arguments(mut self) -> Self {
        self.flags |= ContextFlags::ARGUMENTS_IN_RECORDS;
        self
    }

    /// Gives a [stack](crate::Record::stack) to each call, kernel, copy and allocation that the
    /// context subscribes to. A replay has only those that the trace kept.
    pub fn with_stacks(mut self) -> Self {
        self.flags |= ContextFlags::STACKS;
        self
    }

    /// Has [`Plugin::external_id`](crate::Plugin::external_id) called for each subscribed call,
    /// range and launch.
    pub fn ask_external_ids(mut self) -> Self {
        self.flags |= ContextFlags::ASK_EXTERNAL_IDS;
        self
    }

    /// Gives each kernel three steps on the thread that launches it:
    /// [`on_event`](crate::Plugin::on_event) with its enqueue, one
    /// [request](Self::ask_external_ids) for its external id if the context asks for those, and
    /// [`on_enqueued`](crate::Plugin::on_enqueued). They come when the GPU has the packet, and
    /// before the kernel's completion.
    ///
    /// Threads that share a queue then take turns at it. Only if a program has one thread ring for
    /// another's packet, or a thread keeps its turn for 2 s, do the steps come on the ringing thread.
    pub fn each_launch(mut self) -> Self {
        self.flags |= ContextFlags::EACH_LAUNCH;
        self.callbacks(KernelDispatchOp::Enqueue)
    }

    /// Has [`Plugin::on_tick`](crate::Plugin::on_tick) called with this period, of 1 ms or more,
    /// while the context runs. A tick comes on the context's thread, after the records that were
    /// written before it. In a replay it goes by the records' times. Ticks that could not come in
    /// time, or that have no record between them in a replay, are left out.
    pub fn tick(mut self, period: Duration) -> Self {
        self.tick = Some(period);
        self
    }

    /// Makes the context, stopped. It lasts as long as the process, so keep it and use it again.
    pub fn build(self) -> Result<Context> {
        if let Some(period) = self.tick.filter(|period| *period < Duration::from_millis(1)) {
            return Err(format!("a tick every {period:?} is too often; give 1 ms or more").into());
        }
        let id = self.host.abi.create_context(RawContext {
            callbacks: self.callbacks.as_words().into(),
            records: self.records.as_words().into(),
            buffer_bytes: self.buffer_bytes as u64,
            flags: self.flags.bits(),
        });
        let id = id.into_result().map_err(String::from)?;
        if let Some(period) = self.tick {
            let period_ns = period.as_nanos().try_into().unwrap_or(u64::MAX);
            self.host.abi.set_tick(id, period_ns).into_result().map_err(String::from)?;
        }
        Ok(Context { host: self.host, id })
    }

    /// Makes the context and starts it.
    pub fn start(self) -> Result<Context> {
        self.build().inspect(Context::start)
    }
}

/// A handle to a context. Any thread or callback may use it at any time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context {
    pub(crate) host: Host,
    pub(crate) id: u32,
}

impl Context {
    /// Starts it. It is first told of the agents, queues, code objects and kernels that exist, that
    /// it subscribes to, and that it has not been told of. From inside a method of the plugin's,
    /// the callbacks for those come when that method has returned.
    pub fn start(&self) {
        self.host.abi.set_running(self.id, true);
    }

    /// Stops it. What began while it ran is still delivered when it ends. It is not told of what is
    /// unloaded or destroyed while it is stopped.
    pub fn stop(&self) {
        self.host.abi.set_running(self.id, false);
    }

    /// Its place among the contexts of all the process's plugins, from 0. A plugin with many contexts
    /// can index a table by it.
    #[inline]
    pub fn index(&self) -> usize {
        self.id as usize
    }

    /// Whether it is started.
    pub fn is_running(&self) -> bool {
        self.host.abi.is_running(self.id)
    }

    /// How many of its records were dropped because a buffer was full.
    pub fn dropped(&self) -> u64 {
        self.host.abi.dropped(self.id)
    }

    /// Gives this id to the calls, ranges and kernels that the calling thread begins from now on,
    /// as this context sees them. Pushes nest.
    pub fn push_external_id(&self, id: u64) {
        self.host.abi.push_external_id(self.id, id);
    }

    /// Undoes the calling thread's last push, and returns its id.
    pub fn pop_external_id(&self) -> Option<u64> {
        self.host.abi.pop_external_id(self.id).into()
    }

    /// The host.
    pub fn host(&self) -> Host {
        self.host
    }
}
