//! The completion side of a queue, which finds the packets that have finished and settles their times.
//!
//! Any thread may collect. Ours does so every few milliseconds, and the program's do when a wait returns.
//! Finished kernels are taken out under this side's lock and are reported after it is released, because
//! reporting runs plugins' code.

use std::collections::VecDeque;

use rocscope_core::clock::now_ns;
use rocscope_hsa_hooks::signals::{self, Progress, RawSignal};
use rocscope_hsa_hooks::timing::{Enqueued, Measured, Span, Timeline};
use rocscope_hsa_hooks::{Runtime, attribute};
use rocscope_hsa_sys::hsa_agent_t;
use rocscope_plugin::{QueueInfo, Reason};
use smallvec::SmallVec;

use crate::barrier::Barrier;
use crate::dependency::{self, Dependencies, Dependency};
use crate::handover::Receiver;
use crate::in_flight::{CompletionSource, InFlight, Task};
use crate::kernel::Kernel;
use crate::pool;
use crate::post_mortem::{Look, PostMortem};
use crate::ring::ReadIndex;

/// A queue's lists begin with room for this many packets, and grow with its longest backlog.
const FIRST_CAPACITY: usize = 64;
/// The most packets that are taken out under one hold of the lock.
const MAX_BATCH: usize = 4096;
/// A routine round looks past this many unfinished packets, which is more than a GPU runs at once.
const ROUTINE_DEPTH: usize = 1024;
/// The read index may lag behind the GPU. A look after a wait goes past this many unfinished packets that
/// lie beyond it. With no such limit, waiting for each of many packets in turn would take quadratic time.
const UNFETCHED_DEPTH: usize = 256;

/// How far a look goes past packets that have not finished.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// The collecting thread looks again soon, so it can leave the rest.
    Routine,
    /// Every packet that can have finished is looked at.
    Whole,
}

/// Finished kernels, in the order of their queue. A wait for one or two takes no list from the queue.
pub(crate) type Finished = SmallVec<[(Kernel, Span); 2]>;

/// What one look at a queue has found.
pub(crate) struct Batch {
    /// How many packets have finished, whether or not they are kernels.
    pub(crate) packets: u64,
    /// Whether the batch is full, so that more may have finished.
    pub(crate) is_full: bool,
}

/// How far a look at the signals has come.
#[derive(Default)]
struct Scan {
    /// How many packets were looked at, from the front.
    seen: usize,
    /// How many of those have not finished.
    unfinished: usize,
    /// The packets before this place have finished whatever their signals say, because a later packet that
    /// waited for them has.
    done_before: usize,
}

pub(crate) struct Completion {
    runtime: &'static Runtime,
    agent: hsa_agent_t,
    info: QueueInfo,
    /// This is `None` once the queue is being destroyed.
    read_index: Option<ReadIndex>,
    arrivals: Receiver<InFlight>,
    /// In the order of the queue.
    in_flight: VecDeque<InFlight>,
    /// How many of those are traced kernels.
    kernels: u64,
    /// And how many are barriers that get records.
    barriers: u64,
    /// The dispatch id of the newest kernel that has arrived.
    newest_id: u64,
    /// The queue's kernels up to this dispatch id have finished.
    finished_id: u64,
    /// The GPU has fetched the packets below this index.
    fetched: u64,
    timeline: Timeline,
    post_mortem: PostMortem,
    /// Signals of ours whose packets have finished, on their way back to the pool.
    used_signals: Vec<RawSignal>,
    /// Emptied lists are kept so that a round allocates nothing. Our own thread needs one, and so does a
    /// waiting thread that comes while ours is reporting.
    spare_lists: Vec<Finished>,
}

impl Completion {
    pub(crate) fn new(
        runtime: &'static Runtime,
        agent: hsa_agent_t,
        info: QueueInfo,
        read_index: ReadIndex,
        arrivals: Receiver<InFlight>,
    ) -> Self {
        Self {
            runtime,
            agent,
            info,
            read_index: Some(read_index),
            arrivals,
            in_flight: VecDeque::with_capacity(FIRST_CAPACITY),
            kernels: 0,
            barriers: 0,
            newest_id: 0,
            finished_id: 0,
            fetched: 0,
            timeline: Timeline::default(),
            post_mortem: PostMortem::new(runtime.tracer, info),
            used_signals: Vec::with_capacity(2 * pool::HANDFUL),
            spare_lists: vec![
                Finished::with_capacity(FIRST_CAPACITY),
                Finished::with_capacity(FIRST_CAPACITY),
            ],
        }
    }

    pub(crate) fn info(&self) -> QueueInfo {
        self.info
    }

    pub(crate) fn has_finished_mark(&self) -> bool {
        self.post_mortem.has_finished_mark()
    }

    /// How many unfinished packets are to have records.
    pub(crate) fn kernels_in_flight(&self) -> u64 {
        self.kernels + self.barriers
    }

    /// The queue's kernels up to this dispatch id have finished.
    pub(crate) fn finished_id(&self) -> u64 {
        self.finished_id
    }

    pub(crate) fn stop_using_queue(&mut self) {
        self.read_index = None;
    }

    /// Puts back the kernels whose enqueue callbacks have run, so that they may complete.
    pub(crate) fn end_announcing(&mut self, kernels: &mut SmallVec<[Kernel; 1]>) {
        self.receive();
        // Both lists are in the order of the ids, and these kernels are among the newest.
        for packet in self.in_flight.iter_mut().rev().filter(|packet| packet.is_announcing) {
            let Some(newest) = kernels.last() else { break };
            if packet.kernel().is_some_and(|kernel| kernel.dispatch_id == newest.dispatch_id) {
                packet.task = kernels.pop().map_or(Task::Untraced, Task::Kernel);
                packet.is_announcing = false;
            }
            if kernels.is_empty() {
                break;
            }
        }
    }

    /// Takes out the packets that have finished, in any order, and puts their kernels into the empty list
    /// `finished`. The caller keeps the runtime up.
    pub(crate) fn take_finished(
        &mut self,
        depth: Depth,
        finished: &mut Finished,
        dependencies: &mut Dependencies,
    ) -> Batch {
        self.receive();
        self.fetched = self.fetched.max(self.read_index.as_ref().map_or(0, ReadIndex::load));
        let scan = self.scan(depth);
        let found = scan.seen - scan.unfinished;
        if found.min(self.kernels as usize) > finished.capacity()
            && let Some(spare) = self.spare_lists.pop()
        {
            *finished = spare;
        }
        let packets = self.take_scanned(&scan, finished, dependencies);
        self.kernels -= finished.len() as u64;
        if !finished.is_empty() || !self.in_flight.is_empty() {
            let time_ns = now_ns();
            self.timeline.place(finished, time_ns);
            dependency::add_nodes(finished, &self.info, dependencies);
            self.show(time_ns);
        } else {
            self.show(0);
        }
        if self.used_signals.len() >= pool::HANDFUL {
            pool::give_back(self.runtime, &mut self.used_signals);
        }
        Batch { packets: packets as u64, is_full: found >= MAX_BATCH && packets > 0 }
    }

    /// Takes back a list whose kernels have been reported.
    pub(crate) fn recycle(&mut self, emptied: Finished) {
        self.spare_lists.push(emptied);
    }

    /// Gives back what an idle queue does not need. The caller keeps the runtime up.
    pub(crate) fn release_resources(&mut self) {
        pool::give_back(self.runtime, &mut self.used_signals);
        if self.in_flight.is_empty() {
            self.post_mortem.release_slots();
        }
    }

    /// The queue is gone, so what has not finished never will. A signal that such a packet was lent is not
    /// taken back, because a cooperative queue outlives the program's use of it and may yet write to it.
    pub(crate) fn abandon(&mut self) {
        self.receive();
        for packet in self.in_flight.drain(..) {
            if let CompletionSource::Watched(ticket) = packet.source {
                signals::forget(ticket);
            }
        }
        if self.kernels > 0 {
            self.post_mortem.leave_on_show();
        }
    }

    #[inline]
    fn receive(&mut self) {
        self.arrivals.receive(|packet| {
            if let Some(kernel) = packet.kernel() {
                self.kernels += 1;
                self.newest_id = kernel.dispatch_id;
            } else if matches!(packet.task, Task::Barrier(_)) {
                self.barriers += 1;
            }
            self.in_flight.push_back(packet);
        });
    }

    fn scan(&mut self, depth: Depth) -> Scan {
        let mut scan = Scan::default();
        let mut is_one_running = false;
        let mut unfetched = 0;
        for packet in &mut self.in_flight {
            // A signal that was reset in raw memory looks as if its packet ran for ever. So the scan
            // goes on through the packets that the GPU has fetched.
            let is_fetched = packet.index < self.fetched;
            let cannot_have_run = is_one_running && packet.waits_for_earlier && !is_fetched;
            let is_deep_enough = match depth {
                Depth::Routine => scan.unfinished >= ROUTINE_DEPTH,
                Depth::Whole => unfetched >= UNFETCHED_DEPTH,
            };
            if cannot_have_run || is_deep_enough || scan.seen - scan.unfinished >= MAX_BATCH {
                break;
            }
            let progress = packet.poll(self.fetched, false, &mut self.used_signals);
            packet.is_running = progress == Progress::Running;
            is_one_running |= packet.is_running;
            match progress {
                Progress::Running | Progress::Unclear => {
                    scan.unfinished += 1;
                    unfetched += usize::from(!is_fetched);
                }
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
        scan: &Scan,
        finished: &mut Finished,
        dependencies: &mut Dependencies,
    ) -> usize {
        let clock_offset_ns = self.runtime.clock_offset_ns();
        let mut kept = 0;
        for place in 0..scan.seen {
            let packet = &mut self.in_flight[place];
            if place < scan.done_before {
                packet.poll(self.fetched, true, &mut self.used_signals);
            }
            let (CompletionSource::Finished(ticks), false) = (&packet.source, packet.is_announcing)
            else {
                self.in_flight.swap(kept, place);
                kept += 1;
                continue;
            };
            self.fetched = self.fetched.max(packet.index + 1);
            let (position, waits_for_earlier) = (packet.index, packet.waits_for_earlier);
            let measured = || {
                ticks.and_then(|ticks| {
                    measure(self.runtime, self.agent, ticks, clock_offset_ns)
                        .ok_or(Reason::NO_TIMES)
                })
            };
            match std::mem::replace(&mut packet.task, Task::Untraced) {
                Task::Kernel(kernel) => {
                    let time_ns = kernel.origin.time_ns();
                    let enqueued = Enqueued { position, time_ns, waits_for_earlier };
                    finished.push((kernel, Span::new(enqueued, measured())));
                }
                Task::Barrier(barrier) => {
                    self.barriers -= 1;
                    dependencies.push(place_barrier(barrier, measured()));
                }
                Task::Marker(_) | Task::Untraced => {}
            }
        }
        self.in_flight.drain(kept..scan.seen);
        scan.seen - kept
    }

    fn show(&mut self, time_ns: u64) {
        let front = self.in_flight.iter().take(ROUTINE_DEPTH);
        let look = Look { time_ns, kernels: self.kernels, fetched: self.fetched };
        self.post_mortem.show(front.clone(), look);
        if self.kernels == 0 {
            self.finished_id = self.newest_id;
        } else if let Some(oldest) = front.filter_map(InFlight::kernel).next() {
            self.finished_id = oldest.dispatch_id - 1;
        }
        self.post_mortem.mark_finished(self.finished_id);
    }
}

/// A barrier's times only have to lie between its launch and now. They are kept out of the queue's
/// timeline, where they could move a kernel's.
#[inline(never)]
fn place_barrier(barrier: Barrier, measured: Result<Measured, Reason>) -> Dependency {
    let enqueued =
        Enqueued { position: 0, time_ns: barrier.enqueue_ns(), waits_for_earlier: false };
    let mut alone = [(barrier, Span::new(enqueued, measured))];
    Timeline::default().place(&mut alone, now_ns());
    let [(barrier, span)] = alone;
    Dependency::Barrier(barrier, span)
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
        // SAFETY: the function writes one word, and `attribute` gives it room for one.
        let get = |into: *mut _| (tick != 0).then(|| unsafe { convert(agent, tick, into as _) });
        attribute::<u64>(get)?.checked_add_signed(clock_offset_ns)
    };
    let [start, end] = ticks;
    // The end goes first. It may make the runtime compare its clocks anew, and both times have to be
    // converted by the same comparison.
    let end_ns = to_ns(end)?;
    Some(Measured { ticks, ns: [to_ns(start)?, end_ns] })
}
