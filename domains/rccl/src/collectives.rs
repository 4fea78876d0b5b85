//! The domain of collectives: following each from its call to the launch of its kernel.
//!
//! A collective is *open*, and on the board for `status`, from the call that asks for it until RCCL
//! has launched it. That happens in one of three places:
//!
//! | The call is | RCCL launches | The collective closes |
//! |---|---|---|
//! | plain | in the call | as the call returns |
//! | in a group | in the outermost `ncclGroupEnd`, one kernel for each communicator | as that returns |
//! | on a non-blocking communicator | on a thread of its own | when the program sees that it is done |
//!
//! RCCL does not say which kernel it launched. We watch HIP's launches meanwhile, and give each to
//! the open collectives on its stream and device. If the stream turns out to be capturing, the
//! collective goes to [`crate::graphs`] in place of the trace, and opens anew at each graph launch.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use rocscope_core::buffer::board::{Backlog, InFlightSlot};
use rocscope_core::os::lock;
use rocscope_core::{Domain, Origin, RuntimeTable, Tracer, current_call_id};
use rocscope_hip_api::watch::{self, GraphChange, Hip, Kernel, Watcher};
use rocscope_plugin::{Collective, CollectiveOp, Reason};
use smallvec::SmallVec;

use crate::communicators::{Candidates, Communicator, Communicators, Handle};
use crate::graphs::{Captured, Graphs};
use crate::thread::{self, ThreadKey};

const DOMAIN: rocscope_plugin::Domain = rocscope_plugin::Domain::Collective;

/// How many of a process's open collectives are shown on the board. A group may have thousands, and
/// would leave no room for queues.
const MAX_SHOWN: usize = 64;

/// How many collectives are open. While none is, a launch is passed over without a lock.
static OPEN_COUNT: AtomicUsize = AtomicUsize::new(0);

/// What became of a call that was to launch collectives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// RCCL has launched them.
    Launched,
    /// RCCL's own thread is launching them.
    InProgress,
    /// RCCL has refused them, so they do not count.
    Refused,
    /// RCCL failed, or was aborted, after this rank had entered them.
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Its group has not ended.
    Grouped,
    /// Its thread is in the call that launches it.
    Launching,
    /// That call has returned, and RCCL's own thread is launching it.
    InProgress,
    /// Its thread is in `hipGraphLaunch`.
    Replaying,
}

struct Open {
    operation: CollectiveOp,
    payload: Collective,
    communicator: Arc<Communicator>,
    stage: Stage,
    thread: ThreadKey,
    stream: usize,
    /// The correlation id of its call.
    call_id: u64,
    /// The id of the capture that its kernel went into.
    capture: Option<u64>,
    /// This is `None` if nobody wants its record. It still takes a number, as on the other ranks.
    origin: Option<Origin>,
    slot: Option<InFlightSlot>,
}

impl Open {
    /// Whether a launch that its own thread makes inside RCCL could be for it. RCCL serves a
    /// communicator of one rank at once, even in a group.
    fn is_launched_by_its_thread_now(&self) -> bool {
        let is_alone = self.payload.ranks == 1;
        match self.stage {
            Stage::Grouped => is_alone,
            Stage::Launching => !is_alone || self.payload.group_id == 0,
            Stage::InProgress | Stage::Replaying => false,
        }
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) communicators: Communicators,
    graphs: Graphs,
    open: Vec<Open>,
    /// Whether any may be at [`Stage::InProgress`]. It saves a search at each call of a long group.
    has_any_in_progress: bool,
}

/// The process's state. Nothing that may run a plugin's code is called while it is locked.
pub(crate) fn state() -> Option<MutexGuard<'static, State>> {
    Some(lock(Tracer::started()?.local::<Mutex<State>>()))
}

/// Opens the collective that the calling thread is about to ask for. `describe` fills in what the
/// call's arguments say.
pub(crate) fn enter(
    operation: CollectiveOp,
    communicator: Arc<Communicator>,
    stream: usize,
    describe: impl FnOnce(&mut Collective),
) -> Option<()> {
    let mut payload = communicator.payload();
    describe(&mut payload);
    let group_id = thread::group_id();
    payload.group_id = group_id.unwrap_or(0);
    let stage = if group_id.is_some() { Stage::Grouped } else { Stage::Launching };
    open(Captured { operation, payload, communicator }, stream, stage)
}

/// The call whose collective [`enter`] has opened has returned.
pub(crate) fn leave(outcome: Outcome) {
    if thread::group_id().is_none() {
        settle(outcome);
    } else if outcome == Outcome::Refused
        && let Some(open) = take_newest()
    {
        cancel(open);
    }
}

/// The calling thread is about to end its outermost group.
pub(crate) fn end_group() {
    advance(Stage::Grouped, Stage::Launching);
}

/// The call that was to launch the calling thread's collectives has returned.
pub(crate) fn settle(outcome: Outcome) {
    if outcome == Outcome::InProgress {
        return advance(Stage::Launching, Stage::InProgress);
    }
    let thread = ThreadKey::current();
    for mut open in take(|open| open.thread == thread && open.stage == Stage::Launching) {
        // RCCL serves a communicator of one rank with a copy, or with nothing.
        if outcome == Outcome::Launched && open.payload.launch_id == 0 {
            let capture = Hip::only().and_then(|hip| hip.capture(open.stream));
            open.capture = open.capture.or(capture.map(|capture| capture.id));
        }
        if outcome == Outcome::Refused { cancel(open) } else { close(open) }
    }
}

/// Closes the collectives that RCCL's own thread was launching on a communicator that is now ready.
pub(crate) fn close_in_progress(handle: Handle) {
    let state = state().filter(|state| state.has_any_in_progress);
    // This also unlocks the state.
    let Some(ready) = state.and_then(|state| state.communicators.find(handle)) else { return };
    take(|open| open.stage == Stage::InProgress && Arc::ptr_eq(&open.communicator, &ready))
        .into_iter()
        .for_each(close);
}

fn open(collective: Captured, stream: usize, stage: Stage) -> Option<()> {
    let Captured { operation, mut payload, communicator } = collective;
    let origin = Origin::capture(&[operation.into()]);
    communicator.take_number(operation, &mut payload);
    payload.stream_id = watch::stream_id(stream);
    let mut slot = None;
    if let Some(origin) = &origin {
        payload.range_id = origin.range_id();
        origin.begin(operation.into());
        if OPEN_COUNT.load(Relaxed) < MAX_SHOWN {
            slot = Tracer::started()?.in_flight_slot();
        }
        if let Some(slot) = &mut slot {
            origin.launch_site().show(slot, 0, operation.into(), &payload, Backlog::default());
        }
    }
    let open = Open {
        operation,
        payload,
        communicator,
        stage,
        thread: ThreadKey::current(),
        stream,
        call_id: current_call_id(),
        capture: None,
        origin,
        slot,
    };
    let mut state = state()?;
    state.open.push(open);
    OPEN_COUNT.store(state.open.len(), Relaxed);
    Some(())
}

/// Moves the calling thread's collectives on from one stage to another.
fn advance(from: Stage, to: Stage) {
    let Some(mut state) = state() else { return };
    let thread = ThreadKey::current();
    state.has_any_in_progress |= to == Stage::InProgress;
    for open in state.open.iter_mut().filter(|open| open.thread == thread && open.stage == from) {
        open.stage = to;
    }
}

/// Removes the open collectives that pass the test, and returns them in the order of their calls.
fn take(mut test: impl FnMut(&Open) -> bool) -> SmallVec<[Open; 1]> {
    let Some(mut state) = state() else { return SmallVec::new() };
    let taken = state.open.extract_if(.., |open| test(open)).collect();
    state.has_any_in_progress = state.open.iter().any(|open| open.stage == Stage::InProgress);
    OPEN_COUNT.store(state.open.len(), Relaxed);
    taken
}

/// Removes the collective that the calling thread has opened last.
fn take_newest() -> Option<Open> {
    let mut state = state()?;
    let thread = ThreadKey::current();
    let index = state.open.iter().rposition(|open| open.thread == thread)?;
    OPEN_COUNT.store(state.open.len() - 1, Relaxed);
    Some(state.open.remove(index))
}

/// Records a collective, or keeps it for the launches of the graph that it was captured into.
fn close(open: Open) {
    if let Some(capture) = open.capture {
        let mut payload = open.payload;
        payload.captured_id = open.call_id;
        let communicator = open.communicator.clone();
        let captured = Captured { operation: open.operation, payload, communicator };
        cancel(open);
        if let Some(mut state) = state() {
            state.graphs.capture(capture).collectives.push(captured);
        }
    } else if let Some(origin) = open.origin {
        if open.payload.communicator == 0 {
            note(Reason::UNKNOWN_COMMUNICATOR, 1);
        }
        origin.end_now(open.operation.into(), &open.payload);
        // It leaves the board only now, so that a crash finds it there or in the trace.
        drop(open.slot);
    }
}

/// Undoes the opening of a collective that does not run now.
fn cancel(open: Open) {
    open.communicator.return_number(open.operation, &open.payload);
    if let Some(origin) = open.origin {
        origin.cancel(open.operation.into());
    }
}

fn note(reason: Reason, count: u64) {
    if let Some(tracer) = Tracer::started() {
        tracer.note(DOMAIN, reason, count);
    }
}

/// The domain of collectives.
pub struct Collectives;

impl Domain for Collectives {
    fn id(&self) -> rocscope_plugin::Domain {
        DOMAIN
    }

    fn reads_scope(&self) -> bool {
        true
    }

    /// Its hooks go in with the wrappers of [`RcclApi`](crate::RcclApi).
    unsafe fn attach(&self, _table: RuntimeTable) {}

    fn finish(&self) {
        take(|open| open.stage == Stage::InProgress && open.payload.launch_id != 0)
            .into_iter()
            .for_each(close);
    }
}

impl Watcher for Collectives {
    fn expects_launches(&self) -> bool {
        OPEN_COUNT.load(Relaxed) > 0
    }

    fn kernel_launched(&self, hip: Hip, kernel: Kernel, stream: usize) {
        let launch_id = current_call_id();
        let Some(mut state) = state() else { return };
        let State { open, graphs, .. } = &mut *state;

        // A thread that is inside RCCL launches for its own collectives. On any other thread, only
        // the kernel's name tells RCCL's launches from the program's.
        let own_thread = thread::is_inside().then(ThreadKey::current);
        let is_awaiting = |open: &Open| match own_thread {
            Some(thread) => open.thread == thread && open.is_launched_by_its_thread_now(),
            None => matches!(open.stage, Stage::Launching | Stage::InProgress),
        };
        let on_stream = || open.iter().filter(|open| open.stream == stream && is_awaiting(open));
        let is_rccls = || hip.is_named(kernel, stream, Collective::is_kernel);
        if on_stream().next().is_none() || own_thread.is_none() && !is_rccls() {
            return;
        }
        // A group's collectives on one communicator share a kernel, on any one of their streams.
        // The default stream has the same address on every device.
        let device = hip.device();
        let mut candidates = Candidates::default();
        for open in on_stream().filter(|open| Some(open.payload.hip_device) == device) {
            candidates.add(&open.communicator);
        }
        // SAFETY: each of RCCL's kernels takes the communicator's address first.
        candidates.narrow(|| is_rccls().then(|| unsafe { kernel.first_word() })?);

        let capture = hip.capture(stream);
        let index = capture.filter(|_| is_rccls()).map(|capture| {
            let follows = |later, earlier| hip.follows(later, earlier);
            graphs.capture(capture.id).add_kernel(capture.last_node, &follows)
        });
        let is_served =
            |open: &&mut Open| is_awaiting(open) && candidates.contains(&open.communicator);
        for open in open.iter_mut().filter(is_served) {
            open.capture = capture.map(|capture| capture.id);
            let payload = &mut open.payload;
            if payload.launch_id == 0 {
                payload.launch_id = launch_id;
                payload.first_kernel = index.unwrap_or(0);
            }
            payload.last_launch_id = launch_id;
            match index {
                Some(index) => payload.kernels = index + 1 - payload.first_kernel,
                None => payload.kernels += u32::from(capture.is_none()),
            }
        }
    }

    fn graph_changed(&self, hip: Hip, change: GraphChange) {
        if let GraphChange::Captured { capture, .. } = change {
            take(|open| open.stage == Stage::InProgress && open.capture == Some(capture))
                .into_iter()
                .for_each(close);
        }
        let Some(mut state) = state() else { return };
        let follows = |later, earlier| hip.follows(later, earlier);
        let graphs = &mut state.graphs;
        match change {
            GraphChange::Captured { capture, graph } => {
                graphs.end_capture(capture, graph, &follows)
            }
            GraphChange::Copied { from, to } => graphs.copy(from, to),
            GraphChange::Nested { child, parent, node } => {
                graphs.nest(child, parent, node, &follows)
            }
            GraphChange::Destroyed { graph } => graphs.forget(graph),
        }
    }

    fn launching_graph(&self, graph: usize, stream: usize) {
        let Some(graph) = state().and_then(|state| state.graphs.find(graph)) else { return };
        let launch_id = current_call_id();
        for mut captured in graph.collectives.iter().cloned() {
            let payload = &mut captured.payload;
            if payload.launch_id != 0 {
                payload.launch_id = launch_id;
                payload.last_launch_id = launch_id;
            }
            if graph.is_unordered {
                payload.first_kernel = 0;
                payload.kernels = 0;
            }
            open(captured, stream, Stage::Replaying);
        }
        if graph.is_unordered {
            note(Reason::UNORDERED_COLLECTIVES, graph.collectives.len() as u64);
        }
    }

    fn graph_launched(&self, has_succeeded: bool) {
        if !self.expects_launches() {
            return;
        }
        let thread = ThreadKey::current();
        for open in take(|open| open.thread == thread && open.stage == Stage::Replaying) {
            if has_succeeded { close(open) } else { cancel(open) }
        }
    }
}
