//! One context in one process: its context in the tracer, and what translating its events has to remember.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};

use rocscope_plugin::Operation;

use super::call_plan::{CallPlan, CallPlans};
use super::pushed::Pushed;
use crate::kinds::Kind;
use crate::setup::Context;

pub(crate) struct Route {
    pub(crate) context: &'static Context,
    is_claimed: AtomicBool,
    native: OnceLock<rocscope_plugin::Context>,
    call_plans: OnceLock<CallPlans>,
    pub(crate) pushed: Pushed,
    /// The ids of the streams, by their addresses.
    pub(crate) streams: Mutex<BTreeMap<u64, u64>>,
    /// What the tool has left at the load of a code object or a kernel, by the operation and the id.
    pub(crate) loaded: Mutex<BTreeMap<(i32, u64), u64>>,
    /// The graph of each launch whose record is still to come, by its correlation id.
    pub(crate) graph_launches: Mutex<BTreeMap<u64, u64>>,
    /// The correlation id of the latest barrier that had a callback, and of the latest that had a record.
    pub(crate) last_barriers: [AtomicU64; 2],
    /// How many dropped records the tool has been told of.
    pub(crate) told_drops: AtomicU64,
}

impl Route {
    pub(super) fn new(context: &'static Context) -> Self {
        Self {
            context,
            is_claimed: AtomicBool::new(false),
            native: OnceLock::new(),
            call_plans: OnceLock::new(),
            pushed: Pushed::new(),
            streams: Mutex::default(),
            loaded: Mutex::default(),
            graph_launches: Mutex::default(),
            last_barriers: Default::default(),
            told_drops: AtomicU64::new(0),
        }
    }

    /// Returns true to the one thread that is to connect it.
    pub(super) fn claim(&self) -> bool {
        !self.is_claimed.swap(true, SeqCst)
    }

    /// Works out what each function's calls need. The tool has given the context all of its services.
    pub(super) fn plan_calls(&self) {
        self.call_plans.get_or_init(|| CallPlans::new(self.context));
    }

    /// What to do around a call, if the context has the tracer's callbacks for its function.
    #[inline(always)]
    pub(crate) fn call_plan(&self, operation: Operation) -> Option<&CallPlan> {
        self.call_plans.get()?.get(operation)
    }

    pub(super) fn connect(&self, native: rocscope_plugin::Context) {
        self.native.get_or_init(|| native);
        self.follow_tool();
    }

    /// Starts or stops the context, now or when it is connected.
    pub(crate) fn set_started(&self, is_started: bool) {
        self.context.is_started.store(is_started, SeqCst);
        self.follow_tool();
    }

    /// Starting runs the tool's callbacks, so no lock can order two threads that come here. The last to
    /// leave has seen the latest wish.
    fn follow_tool(&self) {
        std::sync::atomic::fence(SeqCst);
        let Some(native) = self.native.get() else { return };
        let mut applied = None;
        loop {
            let is_started = self.context.is_started.load(SeqCst);
            if applied.replace(is_started) == Some(is_started) {
                return;
            }
            if is_started { native.start() } else { native.stop() }
        }
    }

    /// The external id of an event that is going on. The tool's answer stands for the whole event, but a
    /// push counts from the moment that it is made.
    #[inline]
    pub(crate) fn external_id(&self, kind: Kind, thread: u32, at_beginning: u64) -> u64 {
        if self.context.request(kind).is_some() { at_beginning } else { self.pushed.latest(thread) }
    }
}
