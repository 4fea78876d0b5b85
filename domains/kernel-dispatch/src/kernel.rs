//! One traced launch, from its packet to its records.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::Origin;
use rocscope_hsa_hooks::{Runtime, attribute, timing};
use rocscope_hsa_sys::hsa_agent_t;
use rocscope_plugin::abi::PAYLOAD;
use rocscope_plugin::{
    Dispatch, Domain, GraphNode, KernelInfo, MemoryCopy, QueueInfo, Reason, Record,
};

use crate::filter::Filter;
use crate::packet::Packet;
use crate::{COMPLETE, COPY, DOMAIN, ENQUEUE, blit};

static LAST_DISPATCH_ID: AtomicU64 = AtomicU64::new(0);
static FILTER: OnceLock<Option<Filter>> = OnceLock::new();

#[derive(Clone)]
pub(crate) struct Kernel {
    pub(crate) origin: Origin,
    pub(crate) dispatch: Dispatch,
    /// Counts the launches of its kernel.
    pub(crate) launch_number: u64,
    /// The copy that it makes, if it is one of HIP's own and someone wants copies.
    copy: Option<Box<MemoryCopy>>,
}

impl Kernel {
    /// Enters the launch in the ledger, unless it turns out that no one wants it.
    #[inline(always)]
    pub(crate) fn begin(
        runtime: &Runtime,
        queue: &QueueInfo,
        packet: &Packet,
        mut origin: Origin,
        graph: GraphNode,
        loaded: Option<(Record<'static>, u64)>,
    ) -> Option<Self> {
        let (definition, launch_number) = loaded.unzip();
        let filter = FILTER.get_or_init(|| Filter::new(&runtime.tracer.settings));
        if filter.as_ref().zip(definition).is_some_and(|(filter, kernel)| !filter.admits(kernel)) {
            origin.leave_unstored(COMPLETE);
        }
        let blit = definition
            .filter(|kernel| origin.is_wanted_as(COPY) && blit::is_copy(kernel.text_bytes()));
        let copy = blit.and_then(|kernel| copy_of(runtime, kernel, packet));
        if copy.is_none() && !origin.is_wanted_as(COMPLETE) && !origin.is_wanted_as(ENQUEUE) {
            return None;
        }
        if definition.is_none() {
            runtime.tracer.note(DOMAIN, Reason::UNKNOWN_KERNEL, 1);
        }
        let mut dispatch = packet.dispatch();
        dispatch.id = LAST_DISPATCH_ID.fetch_add(1, Relaxed) + 1;
        dispatch.kernel_id = definition.map_or(0, |kernel| kernel.field(PAYLOAD));
        (dispatch.queue_id, dispatch.agent_id) = (queue.id, queue.agent_id);
        (dispatch.range_id, dispatch.stream_id, dispatch.graph) =
            (origin.range_id(), origin.stream_id(), graph);
        origin.begin(COMPLETE);
        copy.iter().for_each(|_| origin.begin(COPY));
        Some(Self { origin, dispatch, launch_number: launch_number.unwrap_or(0), copy })
    }

    /// Runs the enqueue callbacks. The caller holds no lock.
    pub(crate) fn announce(&mut self) {
        self.dispatch.enqueue_ns = self.origin.time_ns();
        self.origin.announce(ENQUEUE, [self.dispatch.enqueue_ns; 2], &self.dispatch);
    }

    /// Runs the completion callbacks and writes the records. The caller holds no lock.
    #[inline]
    pub(crate) fn finish(
        self,
        runtime: &Runtime,
        agent: hsa_agent_t,
        ticks: Result<[u64; 2], Reason>,
        seen_ns: u64,
    ) {
        let Self { mut origin, mut dispatch, copy, .. } = self;
        dispatch.enqueue_ns = origin.time_ns();
        let raw = ticks.and_then(|ticks| to_ns(runtime, agent, ticks).ok_or(Reason::NO_TIMES));
        let judged = timing::judge(runtime, DOMAIN, raw, dispatch.enqueue_ns, seen_ns);
        (dispatch.timing, [dispatch.raw_start_ns, dispatch.raw_end_ns]) =
            (judged.timing, judged.raw_ns);
        origin.finish(COMPLETE, judged.times_ns, &dispatch);
        if let Some(mut copy) = copy {
            (copy.dispatch_id, copy.enqueue_ns) = (dispatch.id, dispatch.enqueue_ns);
            (copy.range_id, copy.stream_id, copy.graph) =
                (dispatch.range_id, dispatch.stream_id, dispatch.graph);
            (copy.timing, [copy.raw_start_ns, copy.raw_end_ns]) = (judged.timing, judged.raw_ns);
            origin.finish(COPY, judged.times_ns, &*copy);
        }
    }
}

#[cold]
fn copy_of(runtime: &Runtime, kernel: Record<'_>, packet: &Packet) -> Option<Box<MemoryCopy>> {
    let argument_bytes = kernel.payload::<KernelInfo>()?.kernarg_bytes;
    let copy = blit::copy(runtime, kernel.text_bytes(), packet.arguments(), argument_bytes);
    runtime.tracer.note(Domain::Memory, Reason::UNKNOWN_BLIT, copy.is_none().into());
    copy.map(Box::new)
}

/// The runtime converts to the driver's system clock, which is `CLOCK_BOOTTIME` in nanoseconds.
fn to_ns(runtime: &Runtime, agent: hsa_agent_t, [start, end]: [u64; 2]) -> Option<[u64; 2]> {
    let convert = runtime.amd.hsa_amd_profiling_convert_tick_to_system_domain_fn?;
    let convert = |tick: u64| {
        // SAFETY: the function writes one word.
        attribute::<u64>(|into| (tick != 0).then(|| unsafe { convert(agent, tick, into.cast()) }))
    };
    // The end goes first: it may make the runtime measure its clocks anew, and both must use one measure.
    let end = convert(end)?;
    Some([convert(start)?, end])
}
