//! Work whose origin cannot be read off the thread that takes its slot in a queue.
//!
//! There are two such cases. One call may launch on several agents, with a stream for each. And a
//! runtime may leave the launching to worker threads, which are inside no call. In both cases the
//! [`Origin`](crate::Origin) gets a flag in the high bits of its stream's id, and is
//! [resolved](crate::Origin::resolve) once its packet is known. Other work pays one test of those bits.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::buffer::record::CorrelationId;
use crate::os::lock;
use crate::tracer::Tracer;

/// The call named a stream for each agent.
pub(crate) const BY_AGENT: u64 = 1 << 63;
/// The thread may be a worker, so the call and the range are not known.
pub(crate) const BY_WORKER: u64 = 1 << 62;
pub(crate) const FLAGS: u64 = BY_AGENT | BY_WORKER;

/// A packet is nearly always resolved during its call. One that waits behind another thread's
/// unfinished packet still finds its streams, unless this many such calls come in between.
const KEPT_CALLS: usize = 256;

/// A call that launches on several agents.
struct Call {
    correlation: CorrelationId,
    /// Each agent's id, and the id of the stream there.
    streams: Vec<(u32, u64)>,
}

#[derive(Default)]
struct RecentCalls(Mutex<VecDeque<Call>>);

pub(crate) fn keep_streams(tracer: &Tracer, correlation: CorrelationId, streams: Vec<(u32, u64)>) {
    let mut calls = lock(&tracer.local::<RecentCalls>().0);
    calls.truncate(KEPT_CALLS - 1);
    calls.push_front(Call { correlation, streams });
}

/// The id of the stream that the call with this id named for this agent, or 0.
pub(crate) fn stream_on(correlation: CorrelationId, agent_id: u32) -> u64 {
    let Some(tracer) = Tracer::started() else { return 0 };
    let calls = lock(&tracer.local::<RecentCalls>().0);
    let call = calls.iter().find(|call| call.correlation == correlation);
    let stream = call.and_then(|call| call.streams.iter().find(|(agent, _)| *agent == agent_id));
    stream.map_or(0, |(_, stream_id)| *stream_id)
}
