//! The payloads that say what GPU work waited for, and which work was one graph's.

use bytemuck::{Pod, Zeroable};

use crate::{Address, GraphNode, Timing};

/// A barrier packet: a place in a queue that holds up all behind it, until all before it has ended and
/// what it [awaits](Self::awaited) has too.
///
/// The record's times are the GPU's, and it bears the correlation id of the call that made the packet.
/// A packet that names several things to wait for has a record for each, all with the same times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct Barrier {
    /// For [`Process::queue`](crate::Process::queue).
    pub queue_id: u32,
    /// For [`Process::agent`](crate::Process::agent).
    pub agent_id: u32,
    /// For [`Process::stream`](crate::Process::stream); 0 is HIP's default stream, or none.
    pub stream_id: u64,
    /// The correlation id of the innermost ROCTx range around the call, or 0.
    pub range_id: u64,
    /// When the packet was made.
    pub enqueue_ns: u64,
    /// The launch of a graph that made it. A barrier is no node, so `node` is 0.
    pub graph: GraphNode,
    /// What is amiss with the times, if anything.
    pub timing: Timing,
    /// The `hipEvent_t` that is recorded or waited for, or 0.
    pub event: Address,
    /// The host function that runs, or 0 if there is none or it is a node of a graph.
    pub function: Address,
    /// What it waits for, beside the packets before it in its own queue.
    pub awaited: Awaited,
}

/// What a [`Barrier`] waits for. Only a kernel, a copy and a barrier have more than their `kind`.
///
/// Their own records, if they have any, bear the same correlation id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct Awaited {
    /// It is the default value if the barrier waits for nothing else.
    pub kind: AwaitedKind,
    /// The thread that launched it.
    pub thread: u32,
    /// Its queue. A copy has none.
    pub queue_id: u32,
    /// Its GPU.
    pub agent_id: u32,
    /// The stream that its call named.
    pub stream_id: u64,
    /// The correlation id of its call, such as a `hipEventRecord`.
    pub correlation_id: u64,
    /// When it was launched.
    pub enqueue_ns: u64,
}

named_numbers! {
    /// The sort of thing that a [`Barrier`] waits for.
    AwaitedKind {
        /// A kernel.
        1 KERNEL "kernel";
        /// A copy by a copy engine.
        2 COPY "copy";
        /// A barrier of another queue, such as an event's record, and so all that came before it there.
        3 BARRIER "barrier";
        /// The host, which runs a function when the GPU has come this far: the program's, or the
        /// runtime's own.
        4 HOST "host";
        /// A signal that no traced work completes. The program or another process sets it.
        5 SIGNAL "signal";
    }
}

/// One launch of a HIP graph on the GPU.
///
/// The record goes from the start of its first kernel or copy to the end of its last. It bears the
/// correlation id of the `hipGraphLaunch`, as they do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
#[non_exhaustive]
pub struct GraphSpan {
    /// The queue of the first of its kernels to be found finished, or 0 if it has none.
    pub queue_id: u32,
    /// That queue's GPU, or that of a copy.
    pub agent_id: u32,
    /// For [`Process::stream`](crate::Process::stream); 0 is HIP's default stream.
    pub stream_id: u64,
    /// The correlation id of the innermost ROCTx range around the launch, or 0.
    pub range_id: u64,
    /// When it was launched.
    pub enqueue_ns: u64,
    /// Which graph, and which launch of it. `node` is 0.
    pub graph: GraphNode,
    /// It is `UNKNOWN` if none of its work has times.
    pub timing: Timing,
    /// How many kernels it dispatched, HIP's own included.
    pub kernels: u32,
    /// How many copies it gave to copy engines.
    pub copies: u32,
}
