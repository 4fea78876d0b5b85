//! The copies that have been submitted and have no records yet.
//!
//! They wait in one list for the process, in a line for each stream and route. The polling thread looks
//! through the list regularly, and so does any thread whose wait has returned. Such a thread takes the
//! finished copies out under the list's lock, and reports them after it has released the lock, because
//! reporting runs plugins' callbacks.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rocscope_core::Origin;
use rocscope_core::buffer::board::{Backlog, InFlightSlot, Role};
use rocscope_core::clock::now_ns;
use rocscope_core::graph_span::{self, FinishedNodes};
use rocscope_core::os::lock;
use rocscope_hsa_hooks::poller::{self, Polled, Unreported};
use rocscope_hsa_hooks::signals::{self, Progress, Ticket};
use rocscope_hsa_hooks::timing::{Enqueued, Measured, Span, Timeline};
use rocscope_hsa_hooks::{ProcessLocal, Runtime};
use rocscope_plugin::{Direction, MemoryCopy, Reason, Timing};
use smallvec::SmallVec;

use super::COPY;
use crate::DOMAIN;

/// A regular poll leaves a line after this many unfinished requests.
const POLL_DEPTH: usize = 1024;
/// A look after a wait leaves a line after this many, which is more than there are engines. With no such
/// limit, waiting for each of many copies in turn would take quadratic time.
const WAIT_DEPTH: usize = 32;
/// How long the runtime's shut-down waits for other threads to report the copies that they took.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// The copies that complete one signal together. Only an operation of a batch has more than one.
pub(super) type Entries = SmallVec<[MemoryCopy; 1]>;

/// The copies of one signal, with their origin and the watch on that signal.
pub(super) struct Request {
    pub(super) ticket: Ticket,
    pub(super) origin: Origin,
    /// There is at least one.
    pub(super) entries: Entries,
}

/// The copies between one pair of agents are all timed by the same GPU's clock.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Route {
    source_agent_id: u32,
    destination_agent_id: u32,
}

/// The copies of a line finish in nearly the order of their submission.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    route: Route,
    stream_id: u64,
}

impl Request {
    fn route(&self) -> Route {
        let MemoryCopy { source_agent_id, destination_agent_id, .. } = self.entries[0];
        Route { source_agent_id, destination_agent_id }
    }

    /// Runs the callbacks and writes the records. The caller holds no lock.
    fn finish(mut self, runtime: &Runtime, span: &Span) {
        let is_batch = self.entries.len() > 1;
        let nodes = FinishedNodes {
            node: self.entries[0].graph,
            count: self.entries.len() as u32,
            queue_id: 0,
            agent_id: gpu_of(&self.entries[0]),
            times_ns: span.times_ns(),
        };
        for mut copy in self.entries {
            let verdict = span.conclude(runtime, DOMAIN);
            copy.enqueue_ns = span.enqueue_ns();
            copy.timing = verdict.timing;
            let [raw_start_ns, raw_end_ns] = verdict.raw_ns;
            copy.raw_start_ns = raw_start_ns;
            copy.raw_end_ns = raw_end_ns;
            if is_batch && !copy.timing.contains(Timing::UNKNOWN) {
                copy.timing |= Timing::SHARED;
                runtime.tracer.note(DOMAIN, Reason::SHARED_TIMES, 1);
            }
            self.origin.finish(COPY, verdict.times_ns, &copy);
        }
        nodes.report();
    }
}

/// The id of the GPU whose stream a copy is on.
pub(super) fn gpu_of(copy: &MemoryCopy) -> u32 {
    if copy.direction == Direction::HOST_TO_DEVICE {
        copy.destination_agent_id
    } else {
        copy.source_agent_id
    }
}

/// The copies in flight of one process.
#[derive(Default)]
pub(crate) struct InFlight {
    list: Mutex<List>,
    /// The length of the list. A wait reads it without the lock.
    outstanding: AtomicUsize,
    /// The requests that some thread has taken from the list and is still reporting.
    unreported: Unreported,
    registered_with_poller: OnceLock<()>,
}

#[derive(Default)]
struct List {
    /// Each line has at least one request, and is in the order of their submission.
    lines: BTreeMap<Line, VecDeque<Numbered>>,
    /// How many requests there are in all the lines.
    length: usize,
    last_number: u64,
    timelines: BTreeMap<Route, Timeline>,
    /// For a post-mortem, the board shows the oldest request as of the last poll, and the newest.
    oldest_slot: Option<InFlightSlot>,
    newest_slot: Option<InFlightSlot>,
}

struct Numbered {
    number: u64,
    request: Request,
}

impl InFlight {
    pub(crate) fn of(runtime: &Runtime) -> &'static Self {
        static IN_FLIGHT: ProcessLocal<InFlight> = ProcessLocal::new();
        IN_FLIGHT.of(runtime.tracer)
    }

    /// Takes a request that the runtime has accepted.
    pub(super) fn add(&'static self, runtime: &Runtime, request: Request) {
        self.registered_with_poller.get_or_init(|| poller::add(runtime, self));
        for _ in &request.entries {
            request.origin.begin(COPY);
        }
        graph_span::expect_copies(request.entries[0].graph, request.entries.len() as u32);
        let mut list = lock(&self.list);
        list.last_number += 1;
        let numbered = Numbered { number: list.last_number, request };
        let backlog = Backlog { role: Role::LATEST, ..Backlog::default() };
        numbered.show(runtime, &mut list.newest_slot, backlog);
        let line = Line {
            route: numbered.request.route(),
            stream_id: numbered.request.origin.stream_id(),
        };
        list.lines.entry(line).or_default().push_back(numbered);
        list.length += 1;
        self.outstanding.store(list.length, Release);
        drop(list);
        poller::wake(runtime);
    }

    /// Reports every copy that has finished. Returns how many requests are still not reported.
    pub(crate) fn collect(&self, runtime: &Runtime, deadline: Instant) -> u64 {
        let is_runtime_up = self.report_finished(runtime, usize::MAX).is_some();
        let running = if is_runtime_up { self.outstanding.load(Acquire) as u64 } else { 0 };
        running + self.unreported.wait(deadline)
    }

    /// Reports the copies that the calling thread's wait may have been for.
    pub(crate) fn collect_after_wait(&self, runtime: &Runtime, deadline: Instant) {
        self.report_finished(runtime, WAIT_DEPTH);
        // The copy that the thread has waited for may have overtaken many others of its line.
        if self.outstanding.load(Acquire) > WAIT_DEPTH && signals::is_awaited_copy_unclaimed() {
            self.report_finished(runtime, usize::MAX);
        }
        self.unreported.wait(deadline);
    }

    /// The runtime is shutting down. A copy that has not finished stays unfinished in the ledger, and
    /// the oldest of them stays on the board.
    pub(crate) fn abandon_all(&self, runtime: &Runtime) {
        self.collect(runtime, Instant::now() + SHUTDOWN_TIMEOUT);
        let abandoned = std::mem::take(&mut *lock(&self.list));
        self.outstanding.store(0, Release);
        if abandoned.length > 0 {
            std::mem::forget(abandoned.oldest_slot);
        }
        for numbered in abandoned.lines.values().flatten() {
            signals::forget(numbered.request.ticket);
        }
    }

    /// Reports the requests that have finished, and leaves a line after `depth` that have not. Returns
    /// how many it reported, or `None` if the runtime has shut down.
    fn report_finished(&self, runtime: &Runtime, depth: usize) -> Option<u64> {
        if self.outstanding.load(Acquire) == 0 || poller::is_reporting() {
            return Some(0);
        }
        let finished = runtime.while_up(|| {
            let mut list = lock(&self.list);
            let finished = list.take_finished(runtime, depth);
            // We raise `unreported`, then lower `outstanding`. `collect` reads `outstanding`, then
            // `unreported`. So it finds these requests in one count or the other.
            self.unreported.add(finished.len());
            self.outstanding.store(list.length, Release);
            finished
        })?;
        let count = finished.len() as u64;
        self.unreported
            .report(finished.into_iter(), |(request, span)| request.finish(runtime, &span));
        Some(count)
    }
}

impl List {
    fn take_finished(&mut self, runtime: &Runtime, depth: usize) -> Vec<(Request, Span)> {
        let checked_ns = now_ns();
        let mut finished = Vec::new();
        self.lines.retain(|_, line| {
            take_finished_of_line(runtime, line, depth, &mut finished);
            !line.is_empty()
        });
        self.length -= finished.len();
        // A route's timeline takes its copies in the order of their submission.
        finished.sort_by_key(|(numbered, _)| numbered.number);
        let has_newest_finished =
            finished.last().is_some_and(|(numbered, _)| numbered.number == self.last_number);
        if has_newest_finished && let Some(slot) = &mut self.newest_slot {
            slot.clear();
        }
        self.show_oldest(runtime, checked_ns);

        let without_numbers = finished.into_iter().map(|(numbered, span)| (numbered.request, span));
        let mut finished = Vec::from_iter(without_numbers);
        self.repair_times(&mut finished);
        finished
    }

    fn repair_times(&mut self, finished: &mut [(Request, Span)]) {
        let seen_ns = now_ns();
        for run in finished.chunk_by_mut(|(one, _), (next, _)| one.route() == next.route()) {
            let (first, _) = &run[0];
            self.timelines.entry(first.route()).or_default().place(run, seen_ns);
        }
    }

    fn show_oldest(&mut self, runtime: &Runtime, checked_ns: u64) {
        let fronts = self.lines.values().filter_map(VecDeque::front);
        if let Some(oldest) = fronts.min_by_key(|numbered| numbered.number) {
            let backlog =
                Backlog { checked_ns, behind: self.length as u32 - 1, ..Backlog::default() };
            oldest.show(runtime, &mut self.oldest_slot, backlog);
        } else if let Some(slot) = &mut self.oldest_slot {
            slot.clear();
        }
    }
}

/// Moves a line's finished requests to `finished`, until it has met `depth` that have not finished.
fn take_finished_of_line(
    runtime: &Runtime,
    line: &mut VecDeque<Numbered>,
    depth: usize,
    finished: &mut Vec<(Numbered, Span)>,
) {
    let mut unfinished = Vec::new();
    while let Some(numbered) = line.pop_front_if(|_| unfinished.len() < depth) {
        match numbered.span_if_finished(runtime) {
            Some(span) => finished.push((numbered, span)),
            None => unfinished.push(numbered),
        }
    }
    for numbered in unfinished.into_iter().rev() {
        line.push_front(numbered);
    }
}

impl Numbered {
    /// Looks at the request's signal. Once this has returned a span, the request's ticket is used up.
    fn span_if_finished(&self, runtime: &Runtime) -> Option<Span> {
        let measured = match signals::poll(self.request.ticket, false) {
            Progress::Running | Progress::Unclear => return None,
            Progress::Timed(times) if times.contains(&0) => Err(Reason::NO_TIMES),
            Progress::Timed(times) => {
                let clock_offset_ns = runtime.clock_offset_ns();
                let ns = times.map(|time| time.saturating_add_signed(clock_offset_ns));
                Ok(Measured { ticks: times, ns })
            }
            Progress::Untimed => Err(Reason::SHARED_SIGNAL),
        };
        // Copy engines work in parallel, so a copy need not wait for an earlier one.
        let time_ns = self.request.origin.time_ns();
        let enqueued = Enqueued { position: self.number, time_ns, waits_for_earlier: false };
        Some(Span::new(enqueued, measured).unless_stale())
    }

    /// Shows the request's first copy on the board. The slot is taken on first use.
    fn show(&self, runtime: &Runtime, slot: &mut Option<InFlightSlot>, backlog: Backlog) {
        if slot.is_none() {
            *slot = runtime.tracer.in_flight_slot();
        }
        if let Some(slot) = slot {
            let Request { origin, entries, .. } = &self.request;
            origin.launch_site().show(slot, self.number, COPY, &entries[0], backlog);
        }
    }
}

impl Polled for InFlight {
    fn round(&self, runtime: &Runtime) -> u64 {
        self.report_finished(runtime, POLL_DEPTH).unwrap_or(0)
    }

    fn has_work(&self) -> bool {
        self.outstanding.load(Acquire) > 0
    }
}
