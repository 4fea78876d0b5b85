//! Asynchronous copies. Each keeps the program's own signal, so the program can still read the
//! copy's times, and never waits for us.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use rocscope_core::board::{Backlog, Notice};
use rocscope_core::clock::now_ns;
use rocscope_core::os::lock;
use rocscope_core::{GraphLaunch, Origin, guarded};
use rocscope_hsa_hooks::copies::{End, describe};
use rocscope_hsa_hooks::poller::{self, Polled, Unreported};
use rocscope_hsa_hooks::signals::{self, Progress, Ticket, Work};
use rocscope_hsa_hooks::{Runtime, check, runtime, timing};
use rocscope_hsa_sys::*;
use rocscope_plugin::{CopyPath, MemoryCopy, MemoryOp, Operation, Reason};

use crate::DOMAIN;

const COPY: Operation = MemoryOp::Copy.operation();
/// A routine round looks past this many unfinished copies, which is more than there are engines.
const ROUTINE_DEPTH: usize = 1024;
/// How long the runtime's shut-down waits for other threads to write copies down.
const CLOSE_PATIENCE: Duration = Duration::from_secs(10);

struct InFlight {
    /// Tells it from every other copy.
    number: u64,
    ticket: Ticket,
    origin: Origin,
    copy: MemoryCopy,
}

struct Copies {
    /// In the order in which they were asked for.
    in_flight: VecDeque<InFlight>,
    /// Shows the oldest to a post-mortem.
    notice: Option<Notice>,
    added: u64,
}

static COPIES: Mutex<Copies> =
    Mutex::new(Copies { in_flight: VecDeque::new(), notice: None, added: 0 });
/// The length of the list, which a wait can read without its lock.
static OUTSTANDING: AtomicUsize = AtomicUsize::new(0);
static UNREPORTED: Unreported = Unreported::new();

/// Watches a copy around the runtime's call that submits it.
///
/// # Safety
/// The signal is null or exists.
unsafe fn trace(
    signal: hsa_signal_t,
    destination: u64,
    copy: impl FnOnce(&Runtime) -> Option<MemoryCopy>,
    submit: impl FnOnce() -> hsa_status_t,
) -> hsa_status_t {
    let watched = runtime().filter(|_| signal.handle != 0).and_then(|runtime| {
        guarded(|| {
            // First, so that the nodes after it have the same numbers whatever is traced.
            let node = GraphLaunch::node_of_copy(destination, signal.handle);
            let origin = Origin::capture(&[COPY])?;
            // The runtime does nothing for an empty copy, and leaves its signal as it is.
            let mut copy = copy(runtime).filter(|copy| copy.bytes > 0)?;
            copy.graph = node;
            // SAFETY: the caller vouches for the signal.
            Some((unsafe { signals::watch(signal, Work::Copy) }, origin, copy))
        })?
    });
    let status = submit();
    if let Some((ticket, origin, copy)) = watched {
        guarded(|| match check(status) {
            Some(()) => add(ticket, origin, copy),
            None => signals::forget(ticket),
        });
    }
    status
}

fn add(ticket: Ticket, origin: Origin, mut copy: MemoryCopy) {
    static POLLED: Once = Once::new();
    POLLED.call_once(|| poller::add(&AllCopies));

    (copy.range_id, copy.stream_id) = (origin.range_id(), origin.stream_id());
    origin.begin(COPY);
    let mut copies = lock(&COPIES);
    copies.added += 1;
    let number = copies.added;
    copies.in_flight.push_back(InFlight { number, ticket, origin, copy });
    OUTSTANDING.store(copies.in_flight.len(), Release);
    drop(copies);
    poller::wake();
}

/// Reports the copies that have finished, looking past at most `depth` that have not. Returns how
/// many it found.
fn harvest(runtime: &Runtime, depth: usize) -> u64 {
    if OUTSTANDING.load(Acquire) == 0 || poller::is_reporting() {
        return 0;
    }
    let mut guard = lock(&COPIES);
    let (copies, checked_ns) = (&mut *guard, now_ns());
    let (mut finished, mut unfinished) = (Vec::new(), Vec::new());
    while let Some(next) = copies.in_flight.pop_front_if(|_| unfinished.len() < depth) {
        match signals::poll(next.ticket, false) {
            Progress::Running | Progress::Unclear => unfinished.push(next),
            Progress::Timed(times) => finished.push((next, Ok(times))),
            Progress::Untimed => finished.push((next, Err(Reason::SHARED_SIGNAL))),
        }
    }
    unfinished.into_iter().rev().for_each(|copy| copies.in_flight.push_front(copy));
    match copies.in_flight.front() {
        Some(oldest) => {
            copies.notice = copies.notice.take().or_else(|| runtime.tracer.notice());
            let behind = copies.in_flight.len() as u32 - 1;
            let backlog = Backlog { checked_ns, behind, ..Backlog::default() };
            if let Some(notice) = &mut copies.notice {
                oldest.origin.launcher().show(notice, oldest.number, COPY, &oldest.copy, backlog);
            }
        }
        None => copies.notice.iter_mut().for_each(Notice::clear),
    }
    UNREPORTED.add(finished.len());
    OUTSTANDING.store(copies.in_flight.len(), Release);
    drop(guard);

    let (found, seen_ns) = (finished.len() as u64, now_ns());
    UNREPORTED.report(finished.into_iter(), |(InFlight { mut origin, mut copy, .. }, raw)| {
        copy.enqueue_ns = origin.time_ns();
        let judged = timing::judge(runtime, DOMAIN, raw, copy.enqueue_ns, seen_ns);
        (copy.timing, [copy.raw_start_ns, copy.raw_end_ns]) = (judged.timing, judged.raw_ns);
        origin.finish(COPY, judged.times_ns, &copy);
    });
    found
}

/// Reports every copy that has finished. Returns how many are not reported yet.
pub(crate) fn collect(runtime: &Runtime, deadline: Instant) -> u64 {
    harvest(runtime, usize::MAX);
    OUTSTANDING.load(Acquire) as u64 + UNREPORTED.wait(deadline)
}

/// The runtime is shutting down. What has not finished stays unfinished for good, and on show.
pub(crate) fn abandon_all(runtime: &Runtime) {
    collect(runtime, Instant::now() + CLOSE_PATIENCE);
    let mut copies = lock(&COPIES);
    if !copies.in_flight.is_empty() {
        std::mem::forget(copies.notice.take());
    }
    copies.in_flight.drain(..).for_each(|copy| signals::forget(copy.ticket));
    OUTSTANDING.store(0, Release);
}

struct AllCopies;

impl Polled for AllCopies {
    fn round(&self, runtime: &Runtime) -> u64 {
        harvest(runtime, ROUTINE_DEPTH)
    }

    fn has_work(&self) -> bool {
        !lock(&COPIES).in_flight.is_empty()
    }
}

fn end(address: *const c_void, agent: hsa_agent_t) -> End {
    End { address: address as u64, named: Some(agent) }
}

/// Where a box begins in pitched memory.
fn corner(memory: &hsa_pitched_ptr_t, offset: &hsa_dim3_t) -> u64 {
    let steps = [(offset.x, 1), (offset.y, memory.pitch), (offset.z, memory.slice)];
    steps.into_iter().fold(memory.base as u64, |at, (count, step)| {
        at.wrapping_add(u64::from(count).wrapping_mul(step as u64))
    })
}

rocscope_hsa_hooks::hooks! { fn install;
    amd[hsa_amd_memory_async_copy_fn] (
        next; to: *mut c_void, to_agent: hsa_agent_t, from: *const c_void, from_agent: hsa_agent_t,
        bytes: usize, count: u32, after: *const hsa_signal_t, signal: hsa_signal_t
    ) -> hsa_status_t {
        let (source, destination) = (end(from, from_agent), end(to, to_agent));
        let copy = |runtime: &Runtime| {
            Some(describe(runtime, CopyPath::ASYNC, source, destination, bytes as u64))
        };
        // SAFETY: the arguments are the program's own.
        unsafe { trace(signal, to as u64, copy, || next(to, to_agent, from, from_agent, bytes, count, after, signal)) }
    }

    amd[hsa_amd_memory_async_copy_on_engine_fn] (
        next; to: *mut c_void, to_agent: hsa_agent_t, from: *const c_void, from_agent: hsa_agent_t,
        bytes: usize, count: u32, after: *const hsa_signal_t, signal: hsa_signal_t,
        engine: hsa_amd_sdma_engine_id_t, force: bool
    ) -> hsa_status_t {
        let (source, destination) = (end(from, from_agent), end(to, to_agent));
        let copy = |runtime: &Runtime| {
            Some(describe(runtime, CopyPath::ON_ENGINE, source, destination, bytes as u64))
        };
        // SAFETY: the arguments are the program's own.
        unsafe {
            let submit = || next(to, to_agent, from, from_agent, bytes, count, after, signal, engine, force);
            trace(signal, to as u64, copy, submit)
        }
    }

    amd[hsa_amd_memory_async_copy_rect_fn] (
        next; to: *const hsa_pitched_ptr_t, to_offset: *const hsa_dim3_t,
        from: *const hsa_pitched_ptr_t, from_offset: *const hsa_dim3_t, size: *const hsa_dim3_t,
        agent: hsa_agent_t, direction: hsa_amd_copy_direction_t,
        count: u32, after: *const hsa_signal_t, signal: hsa_signal_t
    ) -> hsa_status_t {
        // SAFETY: the arguments are the program's own, and the runtime too follows those that are not null.
        unsafe {
            let copy = |runtime: &Runtime| {
                let source = End {
                    address: corner(from.as_ref()?, from_offset.as_ref()?),
                    named: [hsaDeviceToHost, hsaDeviceToDevice].contains(&direction).then_some(agent),
                };
                let destination = End {
                    address: corner(to.as_ref()?, to_offset.as_ref()?),
                    named: [hsaHostToDevice, hsaDeviceToDevice].contains(&direction).then_some(agent),
                };
                let size = size.as_ref()?;
                let rows = u64::from(size.y) * u64::from(size.z);
                let bytes = rows.saturating_mul(size.x.into());
                let mut copy = describe(runtime, CopyPath::RECTANGLE, source, destination, bytes);
                copy.rows = rows;
                Some(copy)
            };
            let submit = || next(to, to_offset, from, from_offset, size, agent, direction, count, after, signal);
            trace(signal, to.as_ref().map_or(0, |to| to.base as u64), copy, submit)
        }
    }
}
