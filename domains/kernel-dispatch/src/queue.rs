//! One traced queue, which joins a launching side to a completion side.
//!
//! Each side has its own lock, and no thread holds both. The launching side's lock is
//! [biased](rocscope_core::bias) towards the thread that launches, so other threads take it only for rare
//! work: opening and closing the queue, rescuing a stranded packet, and retiring a queue that is idle.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use rocscope_core::bias::{BiasedGuard, BiasedLock};
use rocscope_core::os::{lock, wait_until};
use rocscope_core::{LaunchThread, Tracer};
use rocscope_hsa_hooks::Runtime;
use rocscope_hsa_hooks::poller::{self, Unreported};
use rocscope_plugin::QueueInfo;

use crate::active_set::ActiveSet;
use crate::completion::{Batch, Completion, Depth, Finished};
use crate::counters::{Counters, Position};
use crate::dependency::Dependencies;
use crate::submit::Submission;

/// How long a queue's destruction waits for other threads to record its kernels.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a thread waits for another to finish its packet, when they take turns.
const TURN_TIMEOUT: Duration = Duration::from_secs(2);
/// A queue leaves the active set when the collecting thread has found it idle this many times in a row.
const ROUNDS_TO_RETIRE: u32 = 16;

/// What the launching side's lock protects.
#[derive(Default)]
pub(crate) struct LaunchSide {
    /// This is `None` while the place holds no queue.
    pub(crate) submission: Option<Submission>,
    /// Whether the queue is in the active set.
    is_active: bool,
    /// The index that stands for a launch that some thread has waited for in vain.
    overdue_turn: Option<u64>,
}

impl LaunchSide {
    /// An index that stands for another thread's launch, which this thread has to wait for.
    fn turn_before(&self, thread: LaunchThread) -> Option<u64> {
        let index = self.submission.as_ref()?.launch_of_other(thread)?;
        (Some(index) != self.overdue_turn).then_some(index)
    }
}

pub(crate) type Launching<'a> = BiasedGuard<'a, LaunchSide>;

/// What the collecting thread remembers of its last rounds.
#[derive(Default)]
struct Rounds {
    position: Position,
    idle: u32,
}

/// A place for a queue.
pub(crate) struct Queue {
    number: usize,
    tracer: &'static Tracer,
    active: &'static ActiveSet,
    launch_side: BiasedLock<LaunchSide>,
    completion: Mutex<Option<Completion>>,
    counters: Counters,
    unreported: Unreported,
    rounds: Mutex<Rounds>,
}

/// The outcome of collecting from a queue.
#[derive(Default)]
pub(crate) struct Collected {
    /// How many packets were found finished.
    pub(crate) packets: u64,
    pub(crate) kernels_in_flight: u64,
}

/// Opening and closing.
impl Queue {
    pub(crate) fn new(number: usize, tracer: &'static Tracer, active: &'static ActiveSet) -> Self {
        Self {
            number,
            tracer,
            active,
            launch_side: BiasedLock::default(),
            completion: Mutex::default(),
            counters: Counters::default(),
            unreported: Unreported::default(),
            rounds: Mutex::default(),
        }
    }

    pub(crate) fn number(&self) -> usize {
        self.number
    }

    pub(crate) fn counters(&self) -> &Counters {
        &self.counters
    }

    pub(crate) fn is_vacant(&self) -> bool {
        lock(&self.completion).is_none()
    }

    /// Puts a new queue's two sides into a vacant place.
    pub(crate) fn occupy(&self, submission: Submission, completion: Completion) {
        *lock(&self.completion) = Some(completion);
        self.visit().submission = Some(submission);
    }

    /// The runtime is about to destroy the queue, so neither side may touch it again.
    pub(crate) fn stop_using_queue(&self) -> Option<QueueInfo> {
        self.visit().submission.as_mut()?.stop_using_queue();
        let mut completion = lock(&self.completion);
        let completion = completion.as_mut()?;
        completion.stop_using_queue();
        Some(completion.info())
    }

    /// Gives the signals that are not lent back to the pool.
    pub(crate) fn release_signals(&self, runtime: &Runtime) {
        if let Some(submission) = &mut self.visit().submission {
            submission.release_signals();
        }
        runtime.while_up(|| lock(&self.completion).as_mut().map(Completion::release_resources));
    }

    /// The queue is gone. This reports what has finished, gives up on the rest, and frees the place.
    pub(crate) fn vacate(&self, runtime: &Runtime) {
        self.collect(runtime, Depth::Whole);
        runtime.while_up(|| lock(&self.completion).as_mut().map(Completion::release_resources));
        if let Some(completion) = lock(&self.completion).as_mut() {
            completion.abandon();
            self.counters.reset();
        }
        self.unreported.wait(Instant::now() + CLOSE_TIMEOUT);
        let mut launching = self.visit();
        *launching = LaunchSide::default();
        self.active.remove(self.number);
        drop(launching);
        // The finished mark goes last, or the launches on the board would seem to be unfinished.
        *lock(&self.completion) = None;
    }
}

/// The launching side.
impl Queue {
    /// Takes the lock when no other thread has a packet in the making. Whoever rings publishes and
    /// announces all packets that are ready, so this is what keeps a kernel's callbacks on its own thread.
    #[cold]
    pub(crate) fn lock_in_turn(&self, thread: LaunchThread) -> Launching<'_> {
        loop {
            let mut launching = self.lock(thread);
            if let Some(submission) = &mut launching.submission {
                submission.expect_turns();
            }
            let Some(index) = launching.turn_before(thread) else { return launching };
            drop(launching);
            if !wait_until(TURN_TIMEOUT, || self.lock(thread).turn_before(thread) != Some(index)) {
                self.lock(thread).overdue_turn = Some(index);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn lock(&self, thread: LaunchThread) -> Launching<'_> {
        self.launch_side.lock(thread.permit())
    }

    /// Takes the lock for something other than a launch, which leaves its bias as it is.
    pub(crate) fn visit(&self) -> Launching<'_> {
        self.launch_side.lock(self.tracer.bias().visitor())
    }

    /// Has waits and the collecting thread look at the queue, until it has been idle for a while.
    #[inline(always)]
    pub(crate) fn activate(&self, side: &mut LaunchSide) {
        if !side.is_active {
            self.enter_active_set(side);
        }
    }

    #[cold]
    fn enter_active_set(&self, side: &mut LaunchSide) {
        let Some(submission) = &side.submission else { return };
        side.is_active = true;
        self.active.insert(self.number);
        poller::wake(submission.runtime());
    }

    /// Releases the lock, and runs the enqueue callbacks of the kernels that have been published.
    #[inline(always)]
    pub(crate) fn unlock_and_announce(&self, launching: Launching<'_>) {
        if launching.submission.as_ref().is_some_and(Submission::has_kernels_to_announce) {
            self.announce(launching);
        }
    }

    #[cold]
    fn announce(&self, mut launching: Launching<'_>) {
        // Inside a plugin they would be callbacks within a callback, so the collecting thread runs them.
        let is_in_plugin = rocscope_core::is_hidden();
        self.counters.set_unannounced(is_in_plugin);
        let Some(submission) = launching.submission.as_mut().filter(|_| !is_in_plugin) else {
            return;
        };
        let mut kernels = submission.take_kernels_to_announce();
        let mut arguments = submission.take_arguments();
        let info = submission.info();
        drop(launching);
        for kernel in &mut kernels {
            kernel.announce(&info);
            if let Some(own) = arguments.pop_front_if(|it| it.dispatch_id == kernel.dispatch_id) {
                own.finish(self.tracer, kernel, &info);
            }
        }
        if let Some(completion) = lock(&self.completion).as_mut() {
            completion.end_announcing(&mut kernels);
        }
    }
}

/// The completion side.
impl Queue {
    /// Reports the kernels that have finished.
    #[inline]
    pub(crate) fn collect(&self, runtime: &Runtime, depth: Depth) -> Collected {
        match self.counters.outstanding() {
            0 => Collected::default(),
            kernels_in_flight if poller::is_reporting() => {
                Collected { packets: 0, kernels_in_flight }
            }
            _ => self.collect_batches(runtime, depth),
        }
    }

    /// Waits for other threads to record the kernels that they have taken. Returns how many are left.
    #[inline]
    pub(crate) fn wait_for_reports(&self, deadline: Instant) -> u64 {
        self.unreported.wait(deadline)
    }

    fn collect_batches(&self, runtime: &Runtime, depth: Depth) -> Collected {
        let mut collected = Collected::default();
        loop {
            let mut finished = Finished::new();
            let mut dependencies = Dependencies::new();
            let taken = runtime.while_up(|| {
                self.take_batch(depth, &mut finished, &mut dependencies, &mut collected)
            });
            let Some((batch, info)) = taken.flatten() else { return collected };
            self.unreported
                .report(finished.drain(..), |(kernel, span)| kernel.finish(runtime, &info, &span));
            if !dependencies.is_empty() {
                self.unreported.report(dependencies.drain(..), |each| each.finish(runtime, &info));
            }
            if finished.spilled()
                && let Some(completion) = lock(&self.completion).as_mut()
            {
                completion.recycle(finished);
            }
            if !batch.is_full {
                return collected;
            }
        }
    }

    fn take_batch(
        &self,
        depth: Depth,
        finished: &mut Finished,
        dependencies: &mut Dependencies,
        collected: &mut Collected,
    ) -> Option<(Batch, QueueInfo)> {
        let mut completion = lock(&self.completion);
        let completion = completion.as_mut()?;
        let batch = completion.take_finished(depth, finished, dependencies);
        // The kernels count as unreported before they stop counting as outstanding. So a thread that finds
        // nothing outstanding knows that it has to wait for them.
        self.unreported.add(finished.len() + dependencies.len());
        self.counters.add_finished(batch.packets);
        self.counters.set_finished_id(completion.finished_id());
        collected.packets += batch.packets;
        collected.kernels_in_flight = completion.kernels_in_flight();
        Some((batch, completion.info()))
    }
}

/// The collecting thread's rounds.
impl Queue {
    /// Rescues stranded packets, collects, and retires the queue if it is idle. Returns how many packets
    /// have finished.
    pub(crate) fn round(&self, runtime: &Runtime) -> u64 {
        let position = self.counters.position();
        let has_moved = std::mem::replace(&mut lock(&self.rounds).position, position) != position;
        if position.has_waiting_slots() && !has_moved {
            runtime.while_up(|| self.watch_over());
        }
        if self.counters.has_unannounced() {
            // This runs plugins, so it cannot be done while the runtime is kept up.
            self.announce(self.visit());
        }
        let packets = self.collect(runtime, Depth::Routine).packets;

        let is_idle = !has_moved && !position.has_waiting_slots() && self.is_drained();
        let mut rounds = lock(&self.rounds);
        rounds.idle = if is_idle { rounds.idle + 1 } else { 0 };
        if rounds.idle >= ROUNDS_TO_RETIRE {
            rounds.idle = 0;
            self.retire(runtime);
        }
        packets
    }

    fn watch_over(&self) {
        let Some(thread) = LaunchThread::current() else { return };
        if let Some(submission) = &mut self.visit().submission {
            submission.watch_over(thread);
            self.counters.set_unannounced(submission.has_kernels_to_announce());
        }
    }

    fn is_drained(&self) -> bool {
        self.counters.outstanding() == 0 && self.unreported.is_empty()
    }

    fn retire(&self, runtime: &Runtime) {
        let mut launching = self.visit();
        let Some(submission) = &mut launching.submission else { return };
        if submission.has_waiting_slots() || !self.is_drained() {
            return;
        }
        submission.release_slots();
        launching.is_active = false;
        self.active.remove(self.number);
        drop(launching);
        runtime.while_up(|| lock(&self.completion).as_mut().map(Completion::release_resources));
    }
}
