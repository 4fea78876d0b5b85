//! The harvesting side of a queue: finding the packets that have finished, and writing them down.
//!
//! Any thread may harvest: ours does so every few milliseconds, and the program's do when a wait
//! returns. Finished kernels are taken out under the lock and reported after it, since that runs
//! plugins' code.

use std::collections::VecDeque;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use rocscope_core::Launcher;
use rocscope_core::clock::now_ns;
use rocscope_core::os::lock;
use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::poller::{self, Polled};
use rocscope_hsa_hooks::signals::{self, Progress, RawSignal, Ticket};
use rocscope_hsa_sys::hsa_agent_t;
use rocscope_plugin::{QueueInfo, Reason};

use crate::brief_lock::BriefGuard;
use crate::kernel::Kernel;
use crate::oldest::Oldest;
use crate::pool;
use crate::queues::{self, Queue};
use crate::submit::Submission;

/// A routine round looks past this many unfinished packets, which is more than a GPU runs at once.
const ROUTINE_DEPTH: usize = 1024;
/// The most packets that are taken out under one hold of the lock.
const BATCH: usize = 4096;
/// A queue's lists begin with room for this many packets, and grow with its longest backlog.
pub(crate) const FIRST_ROOM: usize = 64;
/// How long a queue's destruction waits for other threads to write its kernels down.
const CLOSE_PATIENCE: Duration = Duration::from_secs(10);

/// How a packet's end will show.
pub(crate) enum Evidence {
    Lent(RawSignal),
    Watched(Ticket),
    /// No signal could be lent. The packet is taken for done when the GPU has fetched it.
    None,
    /// It has finished, with these ticks or for this reason with none.
    Done(Result<[u64; 2], Reason>),
}

/// What a packet in flight is to us.
pub(crate) enum Task {
    Kernel(Kernel),
    /// A barrier, and who launched it.
    Barrier(Launcher),
    /// No one wants it, but its signal may tell of others.
    Untraced,
}

/// A published packet that is a traced kernel, or has a signal of the program's.
pub(crate) struct InFlight {
    pub(crate) index: u64,
    pub(crate) waits_for_earlier: bool,
    /// Its enqueue callbacks are still running, and its completion has to come after them.
    pub(crate) is_announcing: bool,
    pub(crate) evidence: Evidence,
    pub(crate) task: Task,
    /// At the last look it was sure not to have finished.
    pub(crate) is_running: bool,
}

type Finished = Vec<(Kernel, Result<[u64; 2], Reason>)>;

pub(crate) struct Harvest {
    /// In the order of the queue.
    in_flight: VecDeque<InFlight>,
    kernels: u64,
    /// The GPU has fetched the packets below this index. Its read index may lag behind that.
    fetched: u64,
    oldest: Oldest,
    // Kept for their memory, so that a round allocates nothing.
    arrivals: Vec<InFlight>,
    free_signals: Vec<RawSignal>,
    /// One for our own thread, and one for a waiting thread that comes while that is reporting.
    finished: Vec<Finished>,
}

impl Default for Harvest {
    fn default() -> Self {
        Self {
            in_flight: VecDeque::with_capacity(FIRST_ROOM),
            kernels: 0,
            fetched: 0,
            oldest: Oldest::default(),
            arrivals: Vec::with_capacity(FIRST_ROOM),
            free_signals: Vec::with_capacity(FIRST_ROOM),
            finished: vec![Vec::with_capacity(FIRST_ROOM), Vec::with_capacity(FIRST_ROOM)],
        }
    }
}

impl InFlight {
    pub(crate) fn kernel(&self) -> Option<&Kernel> {
        if let Task::Kernel(kernel) = &self.task { Some(kernel) } else { None }
    }

    /// Returns `Running` only if the packet is sure not to have finished.
    fn poll(
        &mut self,
        fetched: u64,
        is_known_done: bool,
        free_signals: &mut Vec<RawSignal>,
    ) -> Progress {
        let (progress, reason) = match self.evidence {
            Evidence::Done(_) => return Progress::Untimed,
            Evidence::Lent(signal) if signal.value() > 0 => return Progress::Running,
            Evidence::Lent(signal) => {
                free_signals.push(signal);
                (Progress::Timed(signal.ticks()), Reason::NO_SIGNAL)
            }
            Evidence::Watched(ticket) => {
                (signals::poll(ticket, is_known_done), Reason::SHARED_SIGNAL)
            }
            Evidence::None if is_known_done || fetched > self.index => {
                (Progress::Untimed, Reason::NO_SIGNAL)
            }
            Evidence::None => return Progress::Unclear,
        };
        match progress {
            Progress::Timed(ticks) => self.evidence = Evidence::Done(Ok(ticks)),
            Progress::Untimed => self.evidence = Evidence::Done(Err(reason)),
            Progress::Running | Progress::Unclear => {}
        }
        progress
    }
}

impl Harvest {
    /// Takes out the kernels that have finished, in any order. Returns whether there may be more.
    fn take_finished(&mut self, read_index: u64, depth: usize, finished: &mut Finished) -> bool {
        self.fetched = self.fetched.max(read_index);
        let (mut seen, mut unfinished, mut is_blocked, mut done_below) = (0, 0, false, 0);
        for packet in &mut self.in_flight {
            if is_blocked && packet.waits_for_earlier
                || unfinished >= depth
                || seen - unfinished >= BATCH
            {
                break;
            }
            let progress = packet.poll(self.fetched, false, &mut self.free_signals);
            packet.is_running = matches!(progress, Progress::Running);
            match progress {
                Progress::Running => (unfinished, is_blocked) = (unfinished + 1, true),
                Progress::Unclear => unfinished += 1,
                Progress::Timed(_) if packet.waits_for_earlier => done_below = seen,
                Progress::Timed(_) | Progress::Untimed => {}
            }
            seen += 1;
        }
        let is_full = seen - unfinished >= BATCH;

        let mut kept = 0;
        for at in 0..seen {
            let packet = &mut self.in_flight[at];
            if at < done_below {
                packet.poll(self.fetched, true, &mut self.free_signals);
            }
            match packet.evidence {
                Evidence::Done(ticks) if !packet.is_announcing => {
                    self.fetched = self.fetched.max(packet.index + 1);
                    if let Task::Kernel(kernel) =
                        std::mem::replace(&mut packet.task, Task::Untraced)
                    {
                        finished.push((kernel, ticks));
                    }
                }
                _ => {
                    self.in_flight.swap(kept, at);
                    kept += 1;
                }
            }
        }
        self.in_flight.drain(kept..seen);
        self.kernels -= finished.len() as u64;
        pool::give_back(&mut self.free_signals);
        is_full && kept < seen
    }
}

impl Queue {
    /// Lets harvesters know of the packets that were just published.
    #[inline]
    pub(crate) fn count_published(&self, submission: &mut Submission) {
        let more = std::mem::take(&mut submission.uncounted);
        self.published.store(self.published.load(Relaxed) + more, Release);
    }

    fn has_outstanding(&self) -> bool {
        self.harvested.load(Acquire) < self.published.load(Acquire)
    }

    /// Releases the launching side's lock, and runs the enqueue callbacks of what was just published.
    #[inline(always)]
    pub(crate) fn after_publishing(&self, mut guard: BriefGuard<'_, Option<Submission>>) {
        let Some(submission) = guard.as_mut() else { return };
        self.count_published(submission);
        // On a thread that is inside a plugin they would be a callback within a callback.
        if !submission.to_announce.is_empty() && !rocscope_core::is_hidden() {
            self.announce(guard);
        }
    }

    #[inline(never)]
    fn announce(&self, mut guard: BriefGuard<'_, Option<Submission>>) {
        let Some(submission) = guard.as_mut() else { return };
        let (mut kernels, queue) = (std::mem::take(&mut submission.to_announce), submission.info);
        drop(guard);
        kernels.iter_mut().for_each(|kernel| kernel.announce(&queue));
        let (mut harvest, _) = self.take_over();
        // Both lists are in the order of the ids, and these are among the newest.
        for packet in harvest.in_flight.iter_mut().rev().filter(|packet| packet.is_announcing) {
            let id = packet.kernel().map(|kernel| kernel.dispatch_id);
            if let Some(announced) = kernels.pop_if(|kernel| Some(kernel.dispatch_id) == id) {
                (packet.task, packet.is_announcing) = (Task::Kernel(announced), false);
            }
            if kernels.is_empty() {
                break;
            }
        }
    }

    /// Locks the harvesting side and moves the newly published packets there. Also gives the queue's
    /// facts and read index, if the place holds a queue.
    fn take_over(&self) -> (MutexGuard<'_, Harvest>, Option<(hsa_agent_t, QueueInfo, u64)>) {
        let mut guard = lock(&self.harvest);
        let harvest = &mut *guard;
        let facts = self.submission.lock().as_mut().map(|submission| {
            std::mem::swap(&mut submission.in_flight, &mut harvest.arrivals);
            (submission.agent, submission.info, submission.read_index().unwrap_or(0))
        });
        harvest.kernels +=
            harvest.arrivals.iter().filter(|packet| packet.kernel().is_some()).count() as u64;
        harvest.in_flight.extend(harvest.arrivals.drain(..));
        (guard, facts)
    }

    /// Reports the kernels that have finished, looking past at most `depth` unfinished packets.
    /// Returns how many packets it found finished, and how many kernels are still in flight.
    fn harvest(&self, runtime: &Runtime, depth: usize) -> (u64, u64) {
        let mut found = 0;
        while self.has_outstanding() {
            let checked_ns = now_ns();
            let (mut harvest, Some((agent, queue, read_index))) = self.take_over() else { break };
            if poller::is_reporting() {
                return (0, harvest.kernels);
            }
            let (mut finished, before) =
                (harvest.finished.pop().unwrap_or_default(), harvest.in_flight.len());
            let has_more = harvest.take_finished(read_index, depth, &mut finished);
            let Harvest { oldest, in_flight, kernels, fetched, .. } = &mut *harvest;
            let first_packets = in_flight.iter().take(ROUTINE_DEPTH);
            oldest.show(runtime, &queue, first_packets, *kernels, *fetched, checked_ns);
            let (taken, kernels) = ((before - harvest.in_flight.len()) as u64, harvest.kernels);
            // In this order, so that whoever finds nothing outstanding finds these instead.
            self.unreported.add(finished.len());
            self.harvested.fetch_add(taken, Release);
            drop(harvest);

            let seen_ns = now_ns();
            self.unreported.report(finished.drain(..), |(kernel, ticks)| {
                kernel.finish(runtime, agent, &queue, ticks, seen_ns)
            });
            lock(&self.harvest).finished.push(finished);
            found += taken;
            if !has_more {
                return (found, kernels);
            }
        }
        (found, 0)
    }

    /// The queue is gone: reports what finished, gives up on the rest, and frees the place.
    pub(crate) fn harvest_for_the_last_time(&self, runtime: &Runtime) {
        self.harvest(runtime, usize::MAX);
        let (mut harvest, _) = self.take_over();
        let abandoned = std::mem::take(&mut *harvest);
        self.harvested.store(self.published.load(Acquire), Release);
        drop(harvest);
        for packet in &abandoned.in_flight {
            match packet.evidence {
                Evidence::Watched(ticket) => signals::forget(ticket),
                // A cooperative queue outlives the program's use of it, and may yet write to the signal.
                Evidence::Lent(_) | Evidence::None | Evidence::Done(_) => {}
            }
        }
        if abandoned.kernels > 0 {
            abandoned.oldest.leave_on_show();
        }
        self.unreported.wait(Instant::now() + CLOSE_PATIENCE);
        *self.submission.lock() = None;
    }
}

/// Reports every kernel that has finished, and waits for those that other threads are reporting.
/// Returns how many are not reported yet.
pub(crate) fn all_finished(runtime: &Runtime, deadline: Instant) -> u64 {
    let in_flight: u64 = queues::all().map(|queue| queue.harvest(runtime, usize::MAX).1).sum();
    in_flight + queues::all().map(|queue| queue.unreported.wait(deadline)).sum::<u64>()
}

/// What our own thread does: it harvests, is the watchdog, and keeps the stock of signals.
pub(crate) struct AllQueues;

impl Polled for AllQueues {
    fn round(&self, runtime: &Runtime) -> u64 {
        let mut found = 0;
        for queue in queues::all() {
            let mut guard = queue.submission.lock();
            guard.iter_mut().for_each(Submission::rescue_stranded);
            queue.after_publishing(guard);
            found += queue.harvest(runtime, ROUTINE_DEPTH).0;
        }
        pool::restock(runtime);
        found
    }

    fn has_work(&self) -> bool {
        queues::all().any(|queue| {
            let submission = queue.submission.lock();
            submission.as_ref().is_some_and(Submission::has_waiting_slots)
                || queue.has_outstanding()
        })
    }
}
