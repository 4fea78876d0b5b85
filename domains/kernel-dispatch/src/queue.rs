//! One traced queue: its two sides, and the hand-over of packets from the one to the other.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rocscope_core::os::lock;
use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::poller::{self, Unreported};
use rocscope_plugin::QueueInfo;

use crate::active_set::ActiveSet;
use crate::brief_lock::{BriefGuard, BriefLock};
use crate::harvest::{Batch, Harvest, Source};
use crate::submit::Submission;

/// How long a queue's destruction waits for other threads to write its kernels down.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// The lock on a queue's launching side. That side is `None` while the place holds no queue.
pub(crate) type Launching<'a> = BriefGuard<'a, Option<Submission>>;

/// A place for a queue. Launching threads and harvesting ones have a lock each, so that neither
/// waits for the other's work; whoever needs both takes `harvest` first.
pub(crate) struct Queue {
    number: usize,
    active: &'static ActiveSet,
    submission: BriefLock<Option<Submission>>,
    harvest: Mutex<Harvest>,
    /// How many packets have been published, and how many harvested. Each changes under its side's lock.
    published: AtomicU64,
    harvested: AtomicU64,
    unreported: Unreported,
}

/// The outcome of a harvest.
#[derive(Default)]
pub(crate) struct Harvested {
    /// How many packets were found finished.
    pub(crate) packets: u64,
    pub(crate) kernels_in_flight: u64,
}

impl Queue {
    pub(crate) fn new(number: usize, active: &'static ActiveSet) -> Self {
        Self {
            number,
            active,
            submission: BriefLock::default(),
            harvest: Mutex::default(),
            published: AtomicU64::new(0),
            harvested: AtomicU64::new(0),
            unreported: Unreported::default(),
        }
    }

    pub(crate) fn number(&self) -> usize {
        self.number
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> Launching<'_> {
        self.submission.lock()
    }

    /// The launching side, if the place still holds a queue whose write index we keep.
    #[inline]
    pub(crate) fn lock_if_held(&self) -> Option<Launching<'_>> {
        Some(self.lock()).filter(|submission| submission.as_ref().is_some_and(Submission::is_held))
    }

    /// Has waits and our own thread look at the queue, until it is idle again.
    #[inline(always)]
    pub(crate) fn activate(&self, submission: &Submission) {
        if !self.active.contains(self.number) {
            self.active.insert(self.number);
            poller::wake(submission.runtime());
        }
    }

    /// Lets harvesters know of the packets that were just published.
    #[inline]
    pub(crate) fn count_published(&self, submission: &mut Submission) {
        let more = submission.take_uncounted();
        if more > 0 {
            self.published.store(self.published.load(Relaxed) + more, Release);
            self.activate(submission);
        }
    }

    /// Releases the launching side's lock, and runs the enqueue callbacks of what was just published.
    #[inline(always)]
    pub(crate) fn after_publishing(&self, mut launching: Launching<'_>) {
        let Some(submission) = launching.as_mut() else { return };
        self.count_published(submission);
        // On a thread that is inside a plugin they would be a callback within a callback.
        if submission.has_kernels_to_announce() && !rocscope_core::is_hidden() {
            self.announce(launching);
        }
    }

    #[inline(never)]
    fn announce(&self, mut launching: Launching<'_>) {
        let Some(submission) = launching.as_mut() else { return };
        let mut kernels = submission.take_kernels_to_announce();
        let info = submission.info();
        drop(launching);
        for kernel in &mut kernels {
            kernel.announce(&info);
        }
        let (mut harvest, _) = self.take_over();
        harvest.end_announcing(kernels);
    }

    /// One round of the watchdog.
    pub(crate) fn watch_over(&self) {
        if let Some(submission) = self.lock().as_mut() {
            submission.watch_over();
            self.count_published(submission);
        }
    }

    /// Reports the kernels that have finished, looking past at most `depth` unfinished packets.
    pub(crate) fn harvest(&self, runtime: &Runtime, depth: usize) -> Harvested {
        if poller::is_reporting() {
            return Harvested { packets: 0, kernels_in_flight: self.outstanding() };
        }
        let mut harvested = Harvested::default();
        let mut finished_below = 0;
        while self.outstanding() > 0 {
            let batch = runtime.while_up(|| self.take_batch(runtime, depth)).flatten();
            let Some((mut batch, info)) = batch else { break };
            let finished = batch.finished.drain(..);
            self.unreported.report(finished, |(kernel, span)| kernel.finish(runtime, &info, &span));

            let mut harvest = lock(&self.harvest);
            harvest.recycle(batch.finished);
            harvested.packets += batch.packets;
            harvested.kernels_in_flight = harvest.kernels_in_flight();
            finished_below = harvest.finished_below();
            if !batch.has_more {
                break;
            }
        }
        self.tidy(finished_below);
        harvested
    }

    /// Waits for other threads to write down the kernels that they have taken. Returns how many are left.
    pub(crate) fn wait_for_reports(&self, deadline: Instant) -> u64 {
        self.unreported.wait(deadline)
    }

    /// The queue is gone: reports what finished, gives up on the rest, and frees the place.
    pub(crate) fn vacate(&self, runtime: &Runtime) {
        self.harvest(runtime, usize::MAX);
        let (mut harvest, _) = self.take_over();
        let abandoned = std::mem::take(&mut *harvest);
        self.harvested.store(self.published.load(Acquire), Release);
        drop(harvest);
        abandoned.abandon();
        self.unreported.wait(Instant::now() + CLOSE_TIMEOUT);
        let mut launching = self.lock();
        *launching = None;
        self.active.remove(self.number);
    }

    /// How many packets are published and not harvested.
    #[inline]
    fn outstanding(&self) -> u64 {
        let harvested = self.harvested.load(Acquire);
        self.published.load(Acquire).saturating_sub(harvested)
    }

    fn take_batch(&self, runtime: &Runtime, depth: usize) -> Option<(Batch, QueueInfo)> {
        let (mut harvest, source) = self.take_over();
        let source = source?;
        let batch = harvest.take_finished(runtime, &source, depth);
        // In this order, so that whoever finds nothing outstanding finds these instead.
        self.unreported.add(batch.finished.len());
        self.harvested.fetch_add(batch.packets, Release);
        Some((batch, source.info))
    }

    /// Locks the harvesting side and moves the newly published packets there. It also describes the
    /// queue, if the place holds one.
    fn take_over(&self) -> (MutexGuard<'_, Harvest>, Option<Source>) {
        let mut harvest = lock(&self.harvest);
        let source = harvest.receive(|empty| {
            let mut launching = self.lock();
            let submission = launching.as_mut()?;
            submission.swap_in_flight(empty);
            let read_index = submission.read_index().unwrap_or(0);
            Some(Source { agent: submission.agent(), info: submission.info(), read_index })
        });
        (harvest, source)
    }

    /// Takes the finished launches off the board, and the queue out of the active set if it is idle.
    fn tidy(&self, finished_below: u64) {
        let mut launching = self.lock();
        let Some(submission) = launching.as_mut() else { return };
        let is_drained = self.outstanding() == 0;
        submission.forget_launches_below(if is_drained { u64::MAX } else { finished_below });
        if is_drained && self.unreported.is_empty() && !submission.has_waiting_slots() {
            self.active.remove(self.number);
        }
    }
}
