//! The barriers that get records, and what each waits for.
//!
//! A barrier packet names signals. Whatever is in flight with a signal of the program's is registered with
//! that signal's watch, so the watch tells what the barrier waits for. That is read before the packet is
//! published, because HIP soon uses its signals again.
//!
//! The packet does not say why it is there, but the call that made it does:
//!
//! | Call | The packet that is recorded | As |
//! |---|---|---|
//! | `hipEventRecord` | has a signal, and waits for no other stream | an event's record |
//! | `hipStreamWaitEvent` | names a signal of other work | a stream's wait |
//! | `hipLaunchHostFunc`, `hipStreamAddCallback`, a graph with host nodes | follows one whose signal begins at 2. The GPU takes that to 1, and the host takes it to 0 after the function | a host function |
//! | any | names a signal that is not ready | a barrier |
//!
//! Other barriers, such as the one that a synchronize waits on, only repeat their queue's order.

use std::sync::Mutex;

use rocscope_core::os::lock;
use rocscope_core::{GraphLaunch, LaunchSite, Origin, Tracer};
use rocscope_hsa_hooks::signals::{self, Producer, RawSignal};
use rocscope_hsa_hooks::timing::Span;
use rocscope_hsa_hooks::{ProcessLocal, Runtime};
use rocscope_hsa_sys::hsa_signal_t;
use rocscope_plugin::{
    Address, Awaited, AwaitedKind, DependencyOp, Domain, GraphNode, HipOp, Operation, QueueInfo,
};
use smallvec::SmallVec;

use crate::packet::{Condition, MAX_DEPENDENCIES, Packet};

/// The boxes that are not in use. With these, a barrier allocates nothing once as many have been in flight.
#[derive(Default)]
#[allow(clippy::vec_box)]
struct Spares(Mutex<Vec<Box<Option<Contents>>>>);

static SPARES: ProcessLocal<Spares> = ProcessLocal::new();

/// One thing that a barrier waits for.
#[derive(Clone, Copy)]
struct Wait {
    signal: u64,
    producer: Producer,
}

type Waits = SmallVec<[Wait; MAX_DEPENDENCIES]>;

struct Contents {
    operation: DependencyOp,
    origin: Origin,
    graph: GraphNode,
    /// The event or the function that its call named.
    subject: u64,
    waits: Waits,
}

/// A barrier in flight. It is boxed so that it makes no kernel's entry larger.
pub(crate) struct Barrier(Box<Option<Contents>>);

/// What the call that made a barrier is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    EventRecord,
    StreamWait,
    HostFunction,
    /// It launches a graph that has no host node. HIP may still call a function of its own at the end.
    Graph,
    Other,
}

impl Purpose {
    #[inline]
    fn of(site: &LaunchSite, graph: Option<&GraphLaunch>) -> Self {
        if let Some(graph) = graph {
            return if graph.has_host_nodes() { Self::HostFunction } else { Self::Graph };
        }
        let call = site.call();
        let is_any = |calls: &[HipOp]| calls.iter().any(|other| call == *other);
        if is_any(&[HipOp::EventRecord, HipOp::EventRecordSpt, HipOp::EventRecordWithFlags]) {
            Self::EventRecord
        } else if is_any(&[HipOp::StreamWaitEvent, HipOp::StreamWaitEventSpt]) {
            Self::StreamWait
        } else if is_any(&[
            HipOp::LaunchHostFunc,
            HipOp::LaunchHostFuncSpt,
            HipOp::StreamAddCallback,
            HipOp::StreamAddCallbackSpt,
        ]) {
            Self::HostFunction
        } else {
            Self::Other
        }
    }
}

/// A packet whose end makes the host call a function.
#[derive(Clone, Copy)]
struct Callback {
    signal: u64,
    correlation_id: u64,
}

/// Decides which of one queue's barriers get records.
pub(crate) struct Recognizer {
    tracer: &'static Tracer,
    queue: QueueInfo,
    /// The queue's last barrier, if it was such a packet.
    callback: Option<Callback>,
}

impl Recognizer {
    pub(crate) fn new(tracer: &'static Tracer, queue: QueueInfo) -> Self {
        Self { tracer, queue, callback: None }
    }

    /// Enters a packet in the ledger, if it is a barrier that someone wants.
    #[inline]
    pub(crate) fn admit(
        &mut self,
        packet: Packet<'_>,
        origin: &Origin,
        graph: Option<&GraphLaunch>,
    ) -> Option<Barrier> {
        let purpose = Purpose::of(&origin.launch_site(), graph);
        if purpose == Purpose::Other && !packet.may_name_signals() {
            return None;
        }
        self.examine(packet.condition()?, packet, origin, graph, purpose)
    }

    #[inline(never)]
    fn examine(
        &mut self,
        condition: Condition,
        packet: Packet<'_>,
        origin: &Origin,
        graph: Option<&GraphLaunch>,
        purpose: Purpose,
    ) -> Option<Barrier> {
        if !origin.may_be_wanted_as_barrier() {
            return None;
        }
        let site = origin.launch_site();
        let callback = self.follow_callbacks(packet, &site, purpose);
        let mut waits = self.waits_of(&condition, packet, &site, callback);
        let waits_for_other_stream = waits.iter().any(|wait| {
            wait.producer.site.is_some_and(|other| other.stream_id() != site.stream_id())
        });
        let operation = match (purpose, callback) {
            (Purpose::HostFunction, Some(Callback { signal, .. })) => {
                // The function may have returned already, so that the packet no longer names its signal.
                waits.clear();
                waits.push(Wait { signal, producer: Producer::outside(AwaitedKind::HOST) });
                DependencyOp::HostFunction
            }
            (Purpose::EventRecord, _) if packet.signal().is_some() && !waits_for_other_stream => {
                DependencyOp::EventRecord
            }
            _ if waits.is_empty() => return None,
            (Purpose::StreamWait, _) => DependencyOp::StreamWait,
            _ => DependencyOp::Barrier,
        };

        let mut origin = origin.of_barrier(operation.into())?;
        origin.resolve(self.queue.agent_id, false);
        for _ in 0..waits.len().max(1) {
            origin.begin(operation.into());
        }
        let graph = graph.map(GraphLaunch::id).unwrap_or_default();
        let mut place = lock(&SPARES.of(self.tracer).0).pop().unwrap_or_default();
        *place = Some(Contents { operation, origin, graph, subject: site.subject(), waits });
        Some(Barrier(place))
    }

    /// Returns the callback that this packet follows in the same call, and notes whether it is one itself.
    fn follow_callbacks(
        &mut self,
        packet: Packet<'_>,
        site: &LaunchSite,
        purpose: Purpose,
    ) -> Option<Callback> {
        let correlation_id = site.correlation_id();
        let before = self.callback.take_if(|it| it.correlation_id == correlation_id);
        if matches!(purpose, Purpose::HostFunction | Purpose::Graph)
            && let Some(signal) = packet.signal()
            && value_of(signal) > 1
        {
            self.callback = Some(Callback { signal: signal.handle, correlation_id });
        }
        before
    }

    fn waits_of(
        &self,
        condition: &Condition,
        packet: Packet<'_>,
        site: &LaunchSite,
        callback: Option<Callback>,
    ) -> Waits {
        let mut waits = Waits::new();
        for signal in condition.signals() {
            // The value is read second. Otherwise work that ends in between would pass for unknown.
            let found = signals::producer_of(signal);
            let is_ready = condition.is_met_by(value_of(signal));
            if is_ready && condition.needs_only_one() {
                return Waits::new();
            }
            let is_hips = site.call().domain() == Domain::Hip;
            let producer = match found {
                _ if callback.is_some_and(|it| it.signal == signal.handle) => {
                    Producer::outside(AwaitedKind::HOST)
                }
                Some(found) if condition.is_met_by(found.final_value) => found.producer,
                Some(_) if is_hips => Producer::outside(AwaitedKind::HOST),
                Some(_) | None => Producer::outside(AwaitedKind::SIGNAL),
            };
            let is_own_order = producer.queue_id == self.queue.id
                && packet.waits_for_earlier()
                && producer.site.is_none_or(|other| other.stream_id() == site.stream_id());
            // Work that has only just ended is still worth naming, if it is known.
            if !is_own_order && (!is_ready || producer.site.is_some()) {
                waits.push(Wait { signal: signal.handle, producer });
            }
        }
        waits
    }
}

/// The value of a signal that a packet has or names, while that packet is not published.
fn value_of(signal: hsa_signal_t) -> i64 {
    // SAFETY: HSA does not let a program destroy such a signal before the packet has finished.
    unsafe { RawSignal::new(signal) }.value()
}

impl Barrier {
    pub(crate) fn enqueue_ns(&self) -> u64 {
        self.0.as_ref().as_ref().map_or(0, |contents| contents.origin.time_ns())
    }

    /// What a post-mortem shows of it. Of several waits it has the first whose work is still in flight, and
    /// it comes with that one's index.
    pub(crate) fn describe(
        &self,
        queue: &QueueInfo,
    ) -> Option<(usize, LaunchSite, Operation, rocscope_plugin::Barrier)> {
        let contents = self.0.as_ref().as_ref()?;
        let is_open = |wait: &Wait| {
            wait.producer.site.is_none()
                || signals::producer_of(hsa_signal_t { handle: wait.signal }).is_some()
        };
        let index = contents.waits.iter().position(is_open).unwrap_or(0);
        let payload = contents.payload(queue, contents.waits.get(index));
        Some((index, contents.origin.launch_site(), contents.operation.into(), payload))
    }

    /// Runs the callbacks and writes the records. The caller holds no lock.
    pub(crate) fn finish(mut self, runtime: &Runtime, queue: &QueueInfo, span: &Span) {
        let Some(mut contents) = self.0.take() else { return };
        lock(&SPARES.of(runtime.tracer).0).push(self.0);
        for index in 0..contents.waits.len().max(1) {
            let verdict = span.conclude(runtime, Domain::Dependency);
            let mut payload = contents.payload(queue, contents.waits.get(index));
            payload.enqueue_ns = span.enqueue_ns();
            payload.timing = verdict.timing;
            contents.origin.finish(contents.operation.into(), verdict.times_ns, &payload);
        }
    }
}

impl Contents {
    /// A record's payload, without the times.
    fn payload(&self, queue: &QueueInfo, wait: Option<&Wait>) -> rocscope_plugin::Barrier {
        let mut barrier = rocscope_plugin::Barrier::default();
        barrier.queue_id = queue.id;
        barrier.agent_id = queue.agent_id;
        barrier.stream_id = self.origin.stream_id();
        barrier.range_id = self.origin.range_id();
        barrier.graph = self.graph;
        match self.operation {
            DependencyOp::EventRecord | DependencyOp::StreamWait => {
                barrier.event = Address(self.subject);
            }
            DependencyOp::HostFunction => barrier.function = Address(self.subject),
            _ => {}
        }
        barrier.awaited = wait.map(|wait| awaited(&wait.producer)).unwrap_or_default();
        barrier
    }
}

fn awaited(producer: &Producer) -> Awaited {
    let mut awaited = Awaited::default();
    awaited.kind = producer.kind;
    awaited.queue_id = producer.queue_id;
    awaited.agent_id = producer.agent_id;
    if let Some(site) = &producer.site {
        awaited.thread = site.thread();
        awaited.stream_id = site.stream_id();
        awaited.correlation_id = site.correlation_id();
        awaited.enqueue_ns = site.time_ns();
    }
    awaited
}
