//! The harvesting side of a queue: finding the packets that have finished, and settling their times.
//!
//! Any thread may harvest: ours does so every few milliseconds, and the program's do when a wait
//! returns. Finished kernels are taken out under the lock and reported after it, since that runs
//! plugins' code.

use std::collections::VecDeque;

use rocscope_core::clock::now_ns;
use rocscope_hsa_hooks::signals::{self, Progress, RawSignal};
use rocscope_hsa_hooks::timing::{Enqueued, Measured, Span, Timeline};
use rocscope_hsa_hooks::{Runtime, attribute};
use rocscope_hsa_sys::hsa_agent_t;
use rocscope_plugin::{QueueInfo, Reason};

use crate::in_flight::{Evidence, FIRST_ROOM, InFlight, Task};
use crate::kernel::Kernel;
use crate::pool;
use crate::post_mortem::Oldest;

/// A routine round looks past this many unfinished packets, which is more than a GPU runs at once.
pub(crate) const ROUTINE_DEPTH: usize = 1024;
/// The most packets that are taken out under one hold of the lock.
const BATCH: usize = 4096;

/// What the harvesting side needs to know of its queue.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub(crate) agent: hsa_agent_t,
    pub(crate) info: QueueInfo,
    pub(crate) read_index: u64,
}

/// What one look at a queue has found.
pub(crate) struct Batch {
    /// The kernels that have finished, in the order of the queue.
    pub(crate) finished: Vec<(Kernel, Span)>,
    /// How many packets have finished, kernels or not.
    pub(crate) packets: u64,
    /// Whether the batch is full, so that more may have finished.
    pub(crate) has_more: bool,
}

pub(crate) struct Harvest {
    /// In the order of the queue.
    in_flight: VecDeque<InFlight>,
    /// How many of those are traced kernels.
    kernels: u64,
    /// One more than the index of the newest packet that has come from the launching side.
    arrived: u64,
    /// The GPU has fetched the packets below this index. Its read index may lag behind that.
    fetched: u64,
    timeline: Timeline,
    oldest: Oldest,
    // These are kept for their memory, so that a round allocates nothing.
    arrivals: Vec<InFlight>,
    free_signals: Vec<RawSignal>,
    /// One for our own thread, and one for a waiting thread that comes while that is reporting.
    spare_lists: Vec<Vec<(Kernel, Span)>>,
}

impl Default for Harvest {
    fn default() -> Self {
        Self {
            in_flight: VecDeque::with_capacity(FIRST_ROOM),
            kernels: 0,
            arrived: 0,
            fetched: 0,
            timeline: Timeline::default(),
            oldest: Oldest::default(),
            arrivals: Vec::with_capacity(FIRST_ROOM),
            free_signals: Vec::with_capacity(FIRST_ROOM),
            spare_lists: vec![Vec::with_capacity(FIRST_ROOM), Vec::with_capacity(FIRST_ROOM)],
        }
    }
}

/// How far a look at the signals has come.
#[derive(Default)]
struct Scan {
    /// How many packets were looked at, from the front.
    seen: usize,
    /// How many of those have not finished.
    unfinished: usize,
    /// The packets before this place are done whatever their signals say, because a later one that
    /// waited for them is.
    done_before: usize,
}

impl Harvest {
    /// Takes over newly published packets. `swap` exchanges an empty list for the launching side's.
    pub(crate) fn receive<R>(&mut self, swap: impl FnOnce(&mut Vec<InFlight>) -> R) -> R {
        let result = swap(&mut self.arrivals);
        let kernels = self.arrivals.iter().filter(|packet| packet.kernel().is_some());
        self.kernels += kernels.count() as u64;
        self.arrived = self.arrivals.last().map_or(self.arrived, |newest| newest.index + 1);
        self.in_flight.extend(self.arrivals.drain(..));
        result
    }

    /// Puts back the kernels whose enqueue callbacks have run, so that they may complete.
    pub(crate) fn end_announcing(&mut self, mut kernels: Vec<Kernel>) {
        // Both lists are in the order of the ids, and these are among the newest.
        for packet in self.in_flight.iter_mut().rev().filter(|packet| packet.is_announcing) {
            let id = packet.kernel().map(|kernel| kernel.dispatch_id);
            if let Some(announced) = kernels.pop_if(|kernel| Some(kernel.dispatch_id) == id) {
                packet.task = Task::Kernel(announced);
                packet.is_announcing = false;
            }
            if kernels.is_empty() {
                break;
            }
        }
    }

    pub(crate) fn kernels_in_flight(&self) -> u64 {
        self.kernels
    }

    /// All packets below this index have been taken out.
    pub(crate) fn finished_below(&self) -> u64 {
        self.in_flight.front().map_or(self.arrived, |oldest| oldest.index)
    }

    /// Takes out the packets that have finished, in any order, looking past at most `depth` that have
    /// not. The caller keeps the runtime up.
    pub(crate) fn take_finished(
        &mut self,
        runtime: &Runtime,
        source: &Source,
        depth: usize,
    ) -> Batch {
        let checked_ns = now_ns();
        self.fetched = self.fetched.max(source.read_index);
        let scan = self.scan(depth);
        let mut finished = self.spare_lists.pop().unwrap_or_default();
        let packets = self.take_scanned(runtime, source.agent, &scan, &mut finished);
        self.kernels -= finished.len() as u64;
        self.timeline.place(&mut finished, now_ns());
        pool::give_back(runtime, &mut self.free_signals);

        let first_packets = self.in_flight.iter().take(ROUTINE_DEPTH);
        self.oldest.show(
            runtime,
            &source.info,
            first_packets,
            self.kernels,
            self.fetched,
            checked_ns,
        );
        let has_more = scan.seen - scan.unfinished >= BATCH && packets > 0;
        Batch { finished, packets: packets as u64, has_more }
    }

    /// Takes back the list of a batch that has been reported.
    pub(crate) fn recycle(&mut self, emptied: Vec<(Kernel, Span)>) {
        self.spare_lists.push(emptied);
    }

    /// The queue is gone, and what has not finished never will.
    pub(crate) fn abandon(self) {
        for packet in &self.in_flight {
            match packet.evidence {
                Evidence::Watched(ticket) => signals::forget(ticket),
                // A cooperative queue outlives the program's use of it, and may yet write to the signal.
                Evidence::Lent(_) | Evidence::None | Evidence::Done(_) => {}
            }
        }
        if self.kernels > 0 {
            self.oldest.leave_on_show();
        }
    }

    fn scan(&mut self, depth: usize) -> Scan {
        let mut scan = Scan::default();
        let mut is_one_running = false;
        for packet in &mut self.in_flight {
            // A signal that was reset in raw memory looks as if its packet ran for ever. So the scan
            // goes on through the packets that the GPU has fetched.
            let cannot_have_run =
                is_one_running && packet.waits_for_earlier && packet.index >= self.fetched;
            if cannot_have_run || scan.unfinished >= depth || scan.seen - scan.unfinished >= BATCH {
                break;
            }
            let progress = packet.poll(self.fetched, false, &mut self.free_signals);
            packet.is_running = progress == Progress::Running;
            is_one_running |= packet.is_running;
            match progress {
                Progress::Running | Progress::Unclear => scan.unfinished += 1,
                Progress::Timed(_) if packet.waits_for_earlier => scan.done_before = scan.seen,
                Progress::Timed(_) | Progress::Untimed => {}
            }
            scan.seen += 1;
        }
        scan
    }

    /// Returns how many packets it took out.
    fn take_scanned(
        &mut self,
        runtime: &Runtime,
        agent: hsa_agent_t,
        scan: &Scan,
        finished: &mut Vec<(Kernel, Span)>,
    ) -> usize {
        let clock_offset_ns = runtime.clock_offset_ns();
        let mut kept = 0;
        for at in 0..scan.seen {
            let packet = &mut self.in_flight[at];
            if at < scan.done_before {
                packet.poll(self.fetched, true, &mut self.free_signals);
            }
            let ticks = match packet.evidence {
                Evidence::Done(ticks) if !packet.is_announcing => ticks,
                _ => {
                    self.in_flight.swap(kept, at);
                    kept += 1;
                    continue;
                }
            };
            self.fetched = self.fetched.max(packet.index + 1);
            if let Task::Kernel(kernel) = std::mem::replace(&mut packet.task, Task::Untraced) {
                let enqueued = Enqueued {
                    position: packet.index,
                    time_ns: kernel.origin.time_ns(),
                    waits_for_earlier: packet.waits_for_earlier,
                };
                let measured = ticks.and_then(|ticks| {
                    measure(runtime, agent, ticks, clock_offset_ns).ok_or(Reason::NO_TIMES)
                });
                finished.push((kernel, Span::new(enqueued, measured)));
            }
        }
        self.in_flight.drain(kept..scan.seen);
        scan.seen - kept
    }
}

/// Has the runtime convert a signal's ticks to nanoseconds on the driver's clock.
fn measure(
    runtime: &Runtime,
    agent: hsa_agent_t,
    ticks: [u64; 2],
    clock_offset_ns: i64,
) -> Option<Measured> {
    let convert = runtime.amd.hsa_amd_profiling_convert_tick_to_system_domain_fn?;
    let to_ns = |tick: u64| {
        // SAFETY: the function writes one word.
        let get = |into: *mut _| (tick != 0).then(|| unsafe { convert(agent, tick, into as _) });
        attribute::<u64>(get)?.checked_add_signed(clock_offset_ns)
    };
    let [start, end] = ticks;
    // The end goes first: it may make the runtime measure its clocks anew, and both must use one measure.
    let end_ns = to_ns(end)?;
    Some(Measured { ticks, ns: [to_ns(start)?, end_ns] })
}
