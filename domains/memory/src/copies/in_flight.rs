//! The copies that have been asked for and have no records yet.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rocscope_core::Origin;
use rocscope_core::buffer::board::{Backlog, InFlightSlot, Role};
use rocscope_core::clock::now_ns;
use rocscope_core::os::lock;
use rocscope_hsa_hooks::poller::{self, Polled, Unreported};
use rocscope_hsa_hooks::signals::{self, Progress, Ticket};
use rocscope_hsa_hooks::timing::{Enqueued, Measured, Span, Timeline};
use rocscope_hsa_hooks::{ProcessLocal, Runtime};
use rocscope_plugin::{MemoryCopy, Reason, Timing};
use smallvec::SmallVec;

use super::COPY;
use crate::DOMAIN;

/// A routine round looks past this many unfinished requests, which is more than there are engines.
const ROUTINE_DEPTH: usize = 1024;
/// How long the runtime's shut-down waits for other threads to write copies down.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);

/// The copies that complete one signal together. Only an operation of a batch has more than one.
pub(super) type Entries = SmallVec<[MemoryCopy; 1]>;

/// Some copies, with their origin and the watch on their signal.
pub(super) struct Request {
    pub(super) ticket: Ticket,
    pub(super) origin: Origin,
    /// It is never empty.
    pub(super) entries: Entries,
}

/// The source's and the destination's agent. Copies on one route are timed by one GPU's clock.
type Route = (u32, u32);

impl Request {
    fn route(&self) -> Route {
        (self.entries[0].source_agent_id, self.entries[0].destination_agent_id)
    }

    /// Runs the callbacks and writes the records. The caller holds no lock.
    fn finish(mut self, runtime: &Runtime, span: &Span) {
        let is_batch = self.entries.len() > 1;
        for mut copy in self.entries {
            let verdict = span.conclude(runtime, DOMAIN);
            copy.enqueue_ns = span.enqueue_ns();
            copy.timing = verdict.timing;
            [copy.raw_start_ns, copy.raw_end_ns] = verdict.raw_ns;
            if is_batch && !copy.timing.contains(Timing::UNKNOWN) {
                copy.timing |= Timing::SHARED;
                runtime.tracer.note(DOMAIN, Reason::SHARED_TIMES, 1);
            }
            self.origin.finish(COPY, verdict.times_ns, &copy);
        }
    }
}

/// The copies of one process.
#[derive(Default)]
pub(crate) struct InFlight {
    list: Mutex<List>,
    /// The length of the list, which a wait can read without its lock.
    outstanding: AtomicUsize,
    unreported: Unreported,
    polling: OnceLock<()>,
}

#[derive(Default)]
struct List {
    /// In the order in which they were made, each with its number.
    requests: VecDeque<(u64, Request)>,
    added: u64,
    timelines: BTreeMap<Route, Timeline>,
    /// For a post-mortem: the oldest request as of the last look, and the newest.
    oldest: Option<InFlightSlot>,
    newest: Option<InFlightSlot>,
}

impl InFlight {
    pub(crate) fn of(runtime: &Runtime) -> &'static Self {
        static IN_FLIGHT: ProcessLocal<InFlight> = ProcessLocal::new();
        IN_FLIGHT.of(runtime)
    }

    /// Takes a request that the runtime has accepted.
    pub(super) fn add(&'static self, runtime: &Runtime, request: Request) {
        self.polling.get_or_init(|| poller::add(runtime, self));
        request.entries.iter().for_each(|_| request.origin.begin(COPY));
        let mut list = lock(&self.list);
        list.added += 1;
        let numbered = (list.added, request);
        let backlog = Backlog { role: Role::LATEST, ..Backlog::default() };
        show(runtime, &mut list.newest, Some(&numbered), backlog);
        list.requests.push_back(numbered);
        self.outstanding.store(list.requests.len(), Release);
        drop(list);
        poller::wake(runtime);
    }

    /// Reports every copy that has finished. Returns how many requests are not reported yet.
    pub(crate) fn collect(&self, runtime: &Runtime, deadline: Instant) -> u64 {
        let running = match self.harvest(runtime, usize::MAX) {
            Some(_) => self.outstanding.load(Acquire) as u64,
            None => 0,
        };
        running + self.unreported.wait(deadline)
    }

    /// The runtime is shutting down. What has not finished stays unfinished for good, and on show.
    pub(crate) fn abandon_all(&self, runtime: &Runtime) {
        self.collect(runtime, Instant::now() + CLOSE_TIMEOUT);
        let abandoned = std::mem::take(&mut *lock(&self.list));
        self.outstanding.store(0, Release);
        if !abandoned.requests.is_empty() {
            std::mem::forget(abandoned.oldest);
        }
        abandoned.requests.iter().for_each(|(_, request)| signals::forget(request.ticket));
    }

    /// Reports the requests that have finished, looking past at most `depth` that have not. Returns how
    /// many it found, or `None` if the runtime is gone.
    fn harvest(&self, runtime: &Runtime, depth: usize) -> Option<u64> {
        if self.outstanding.load(Acquire) == 0 || poller::is_reporting() {
            return Some(0);
        }
        let finished = runtime.while_up(|| {
            let mut list = lock(&self.list);
            let finished = list.take_finished(runtime, depth);
            // In this order, so that whoever finds nothing outstanding finds these instead.
            self.unreported.add(finished.len());
            self.outstanding.store(list.requests.len(), Release);
            finished
        })?;
        let found = finished.len() as u64;
        self.unreported
            .report(finished.into_iter(), |(request, span)| request.finish(runtime, &span));
        Some(found)
    }
}

impl List {
    fn take_finished(&mut self, runtime: &Runtime, depth: usize) -> Vec<(Request, Span)> {
        let checked_ns = now_ns();
        let clock_offset_ns = runtime.clock_offset_ns();
        let mut finished = Vec::new();
        let mut unfinished = Vec::new();
        while let Some((number, request)) = self.requests.pop_front_if(|_| unfinished.len() < depth)
        {
            let measured = match signals::poll(request.ticket, false) {
                Progress::Running | Progress::Unclear => {
                    unfinished.push((number, request));
                    continue;
                }
                Progress::Timed(times) if times.contains(&0) => Err(Reason::NO_TIMES),
                Progress::Timed(times) => Ok(Measured {
                    ticks: times,
                    ns: times.map(|time| time.saturating_add_signed(clock_offset_ns)),
                }),
                Progress::Untimed => Err(Reason::SHARED_SIGNAL),
            };
            // Engines work side by side, so only the GPU's own times can put copies in an order.
            let time_ns = request.origin.time_ns();
            let enqueued = Enqueued { position: number, time_ns, waits_for_earlier: false };
            finished.push((request, Span::new(enqueued, measured).unless_stale()));
        }
        unfinished.into_iter().rev().for_each(|numbered| self.requests.push_front(numbered));
        self.place(&mut finished);
        self.show_oldest(runtime, checked_ns);
        finished
    }

    fn place(&mut self, finished: &mut [(Request, Span)]) {
        let seen_ns = now_ns();
        for run in finished.chunk_by_mut(|(one, _), (next, _)| one.route() == next.route()) {
            self.timelines.entry(run[0].0.route()).or_default().place(run, seen_ns);
        }
    }

    fn show_oldest(&mut self, runtime: &Runtime, checked_ns: u64) {
        let behind = self.requests.len().saturating_sub(1) as u32;
        let backlog = Backlog { checked_ns, behind, ..Backlog::default() };
        show(runtime, &mut self.oldest, self.requests.front(), backlog);
        if self.requests.back().is_none_or(|(number, _)| *number != self.added) {
            show(runtime, &mut self.newest, None, Backlog::default());
        }
    }
}

fn show(
    runtime: &Runtime,
    notice: &mut Option<InFlightSlot>,
    numbered: Option<&(u64, Request)>,
    backlog: Backlog,
) {
    if notice.is_none() && numbered.is_some() {
        *notice = runtime.tracer.in_flight_slot();
    }
    match (notice, numbered) {
        (Some(notice), Some((number, request))) => {
            request.origin.launch_site().show(notice, *number, COPY, &request.entries[0], backlog);
        }
        (Some(notice), None) => notice.clear(),
        (None, _) => {}
    }
}

impl Polled for InFlight {
    fn round(&self, runtime: &Runtime) -> u64 {
        self.harvest(runtime, ROUTINE_DEPTH).unwrap_or(0)
    }

    fn has_work(&self) -> bool {
        self.outstanding.load(Acquire) > 0
    }
}
