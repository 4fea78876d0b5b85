//! What one thread was calling, and when.
//!
//! A gap in a GPU's work is known only once the work after it has ended, when the thread may be far
//! ahead. So each thread's latest calls are kept one by one, and older ones as sums over spans that
//! grow with their age.

use std::collections::VecDeque;
use std::ops::Range;

use rocscope_plugin::{CallClass, Domain, Operation};

use super::{Finger, part_of};

/// How many stretches are kept one by one, and how many are summed up at once when that is reached.
const RECENT: usize = 1 << 15;
const AGED_AT_ONCE: usize = 256;
/// A sum spans at most this fraction of its age, so there are a few dozen for each doubling of that.
const SPANS_IN_AGE: u64 = 32;
const MAX_SUMS: usize = 4096;
/// Minor calls that follow each other this closely are kept as one stretch.
const JOINING_NS: u64 = 10_000;
/// An asynchronous copy that takes this long has blocked, as one from pageable memory does.
const BLOCKED_COPY_NS: u64 = 100_000;
/// A launch that takes this long has done more than launch, such as make a queue.
const SLOW_LAUNCH_NS: u64 = 1_000_000;

/// What a call does to the thread that feeds a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Activity {
    Synchronize,
    BlockingCopy,
    Allocation,
    CodeLoading,
    /// The runtime finding its GPUs, or compiling its own kernels for one.
    RuntimeStart,
    Launch,
    #[default]
    Other,
    /// Becomes a launch or a blocking copy, by its duration.
    AsynchronousCopy,
    /// Asks whether work is done. It counts as synchronizing, but does not wait.
    Query,
}

const ACTIVITIES: usize = Activity::Other as usize + 1;

impl Activity {
    /// What a call to this function does to its thread.
    pub(super) fn of(call: Operation) -> Self {
        match call.class() {
            Some(CallClass::Synchronize) => Self::Synchronize,
            Some(CallClass::Allocate | CallClass::Free) => Self::Allocation,
            Some(CallClass::Copy) if call.is_asynchronous() => Self::AsynchronousCopy,
            Some(CallClass::Copy) => Self::BlockingCopy,
            // HIP queues the filling of device memory, even in its functions that have no stream.
            Some(CallClass::Fill) if call.domain() == Domain::Hsa => Self::BlockingCopy,
            Some(CallClass::Fill | CallClass::Launch) => Self::Launch,
            Some(_) | None => Self::without_class(call.name()),
        }
    }

    /// The plugin API has no class for these functions. Their names also cover their variants.
    fn without_class(name: &str) -> Self {
        const BY_NAME: [(Activity, &[&str]); 4] = [
            (Activity::Query, &["hipStreamQuery", "hipEventQuery"]),
            (Activity::Allocation, &["hipMemSetAccess", "hipMemPoolTrim", "_vmem_set_access"]),
            (
                Activity::CodeLoading,
                &["ModuleLoad", "LibraryLoad", "Unload", "executable_load", "_freeze", "_reader_"],
            ),
            (
                Activity::Launch,
                &[
                    "CallConfiguration",
                    "hipLaunchHostFunc",
                    "hipEventRecord",
                    "hipStreamWait",
                    "_write_index",
                    "signal_store",
                ],
            ),
        ];
        let found = BY_NAME.iter().find(|(_, parts)| parts.iter().any(|part| name.contains(part)));
        found.map_or(Self::Other, |(activity, _)| *activity)
    }

    /// Whether the GPU has done the thread's earlier work by the time that such a call returns.
    #[inline]
    pub(super) fn waits(self) -> bool {
        matches!(self, Self::Synchronize | Self::BlockingCopy)
    }

    #[inline]
    fn taking(self, ns: u64) -> Self {
        match self {
            Self::Query => Self::Synchronize,
            Self::AsynchronousCopy if ns < BLOCKED_COPY_NS => Self::Launch,
            Self::AsynchronousCopy => Self::BlockingCopy,
            Self::Launch if ns >= SLOW_LAUNCH_NS => Self::Other,
            _ => self,
        }
    }
}

/// Whether a call usually gives the GPU a kernel or a copy that may end after the call does.
pub(super) fn queues_work(call: Operation) -> bool {
    match call.class() {
        Some(CallClass::Copy) => call.is_asynchronous(),
        Some(CallClass::Launch | CallClass::Fill) => call.domain() == Domain::Hip,
        Some(_) | None => false,
    }
}

/// The time spent on one activity, and the call that had most of it.
#[derive(Clone, Copy, Default)]
pub(super) struct Spent {
    pub(super) ns: u64,
    pub(super) call: Option<Operation>,
    /// By how much that call leads: a majority vote, weighted by time.
    lead_ns: u64,
}

impl Spent {
    fn add(&mut self, ns: u64, call: Option<Operation>) {
        self.ns += ns;
        if call == self.call {
            self.lead_ns += ns;
        } else if ns > self.lead_ns {
            (self.call, self.lead_ns) = (call, ns - self.lead_ns);
        } else {
            self.lead_ns -= ns;
        }
    }
}

/// The time spent in calls, by activity.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage([Spent; ACTIVITIES]);

impl Usage {
    pub(super) fn of(&self, activity: Activity) -> Spent {
        self.0[activity as usize]
    }

    pub(super) fn total_ns(&self) -> u64 {
        self.0.iter().map(|spent| spent.ns).sum()
    }
}

/// One call, or several of one activity in close succession.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    start: u64,
    end: u64,
    inside_ns: u64,
    call: Operation,
    activity: Activity,
}

impl Stretch {
    #[inline(always)]
    pub(super) fn of_call(time: Range<u64>, call: Operation, activity: Activity) -> Self {
        let (Range { start, end }, inside_ns) = (time.clone(), time.end - time.start);
        Self { start, end, inside_ns, call, activity: activity.taking(inside_ns) }
    }

    /// Takes in a call that began after its end, if that is minor and close enough.
    #[inline(always)]
    fn absorb(&mut self, next: &Self) -> bool {
        let is_minor = next.activity == Activity::Other || self.call == next.call;
        let joins = self.activity == next.activity && is_minor && next.end - self.end < JOINING_NS;
        if joins {
            // A call that is longer than all before it together names the stretch.
            self.call = if next.inside_ns > self.inside_ns { next.call } else { self.call };
            (self.end, self.inside_ns) = (next.end, self.inside_ns + next.inside_ns);
        }
        joins
    }
}

#[derive(Clone, Copy)]
struct Sum {
    start: u64,
    end: u64,
    usage: Usage,
}

#[derive(Default)]
pub(super) struct Calls {
    /// In order, and apart from each other, as are the sums before them.
    recent: VecDeque<Stretch>,
    sums: Vec<Sum>,
    finger: Finger,
}

impl Calls {
    /// Adds a call that has just ended. It takes the place of those that were made inside it.
    #[inline(always)]
    pub(super) fn add(&mut self, call: Stretch) {
        match self.recent.back_mut() {
            Some(last) if last.end <= call.start => {
                if last.absorb(&call) {
                    return;
                }
            }
            _ => self.forget_from(call.start),
        }
        self.recent.push_back(call);
    }

    /// Adds calls for as long as `next` has one that began after the time that it is given. It stops
    /// before it is due to age. Returns the last end.
    #[inline(always)]
    pub(super) fn add_while(&mut self, mut next: impl FnMut(u64) -> Option<Stretch>) -> u64 {
        let room = (RECENT - 1).saturating_sub(self.recent.len());
        let Some(mut kept) = self.recent.back_mut().filter(|_| room > 0) else { return 0 };
        let (mut last, mut room) = (*kept, room);
        while let Some(call) = next(last.end) {
            if !last.absorb(&call) {
                *kept = std::mem::replace(&mut last, call);
                kept = self.recent.push_back_mut(call);
                room -= 1;
                if room == 0 {
                    break;
                }
            }
        }
        *kept = last;
        last.end
    }

    fn forget_from(&mut self, time: u64) {
        while self.recent.pop_back_if(|last| last.start >= time).is_some() {}
        if let Some(last) = self.recent.back_mut() {
            last.inside_ns = part_of(last.inside_ns, last.start..last.end, 0..time);
            last.end = last.end.min(time);
            return;
        }
        while self.sums.pop_if(|last| last.start >= time).is_some() {}
        if let Some(last) = self.sums.last_mut() {
            for spent in &mut last.usage.0 {
                spent.ns = part_of(spent.ns, last.start..last.end, 0..time);
            }
            last.end = last.end.min(time);
        }
    }

    /// If it is time to [`age`](Self::age), the end of what will then lose its detail.
    #[inline]
    pub(super) fn due_to_age(&self) -> Option<u64> {
        (self.recent.len() >= RECENT).then(|| self.recent[AGED_AT_ONCE - 1].end)
    }

    pub(super) fn age(&mut self) {
        let now = self.recent[RECENT - 1].end;
        let may_join = |earlier: &Sum, end: u64| {
            end.saturating_sub(earlier.start) <= now.saturating_sub(end) / SPANS_IN_AGE
        };
        for Stretch { start, end, inside_ns, call, activity } in self.recent.drain(..AGED_AT_ONCE) {
            let sum = match self.sums.last_mut() {
                Some(last) if may_join(last, end) => last,
                _ => self.sums.push_mut(Sum { start, end, usage: Usage::default() }),
            };
            sum.end = end;
            sum.usage.0[activity as usize].add(inside_ns, Some(call));
        }
        if self.sums.len() >= MAX_SUMS {
            self.sums.dedup_by(|later, earlier| {
                let joins = may_join(earlier, later.end);
                if joins {
                    earlier.end = later.end;
                    for (spent, more) in earlier.usage.0.iter_mut().zip(later.usage.0) {
                        spent.add(more.ns, more.call);
                    }
                }
                joins
            });
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.recent.capacity() * size_of::<Stretch>() + self.sums.capacity() * size_of::<Sum>()
    }

    /// Within a time, from the first start to the last end of an activity.
    pub(super) fn extent_of(&self, activity: Activity, time: Range<u64>) -> Range<u64> {
        if self
            .recent
            .front()
            .is_none_or(|oldest| time.start < oldest.start && !self.sums.is_empty())
        {
            return time;
        }
        let first = self.finger.partition_point(&self.recent, |stretch| stretch.end <= time.start);
        let inside = self.recent.range(first..).take_while(|stretch| stretch.start < time.end);
        let mut of_activity = inside.filter(|stretch| stretch.activity == activity);
        let Some(first) = of_activity.next() else { return time };
        let last = of_activity.last().unwrap_or(first);
        first.start.max(time.start)..last.end.min(time.end)
    }

    /// What the thread was calling between two times.
    pub(super) fn between(&self, from: u64, to: u64) -> Usage {
        let mut usage = Usage::default();
        if self.recent.front().is_none_or(|oldest| from < oldest.start) {
            let sums = &self.sums[self.sums.partition_point(|sum| sum.end <= from)..];
            for sum in sums.iter().take_while(|sum| sum.start < to) {
                for (spent, more) in usage.0.iter_mut().zip(sum.usage.0) {
                    spent.add(part_of(more.ns, sum.start..sum.end, from..to), more.call);
                }
            }
        }
        let first = self.finger.partition_point(&self.recent, |stretch| stretch.end <= from);
        for stretch in self.recent.range(first..).take_while(|stretch| stretch.start < to) {
            let ns = part_of(stretch.inside_ns, stretch.start..stretch.end, from..to);
            usage.0[stretch.activity as usize].add(ns, Some(stretch.call));
        }
        usage
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_told_apart_by_what_they_do_to_their_thread() {
        let expected = [
            (Activity::Synchronize, "hipStreamSynchronize_spt hsa_signal_wait_relaxed"),
            (Activity::Query, "hipEventQuery hipStreamQuery"),
            (Activity::BlockingCopy, "hipMemcpy hipMemcpyWithStream hipMemcpyDtoH hsa_memory_copy"),
            (Activity::AsynchronousCopy, "hipMemcpy2DAsync hsa_amd_memory_async_copy_on_engine"),
            (Activity::Allocation, "hipMalloc hipHostFree hipMemMap hsa_amd_memory_pool_allocate"),
            (Activity::CodeLoading, "hipModuleLoadData hsa_executable_freeze"),
            (Activity::Launch, "hipGraphLaunch hipExtModuleLaunchKernel hipMemsetAsync"),
            (Activity::Other, "hipGraphAddMemcpyNode hipGraphAddMemFreeNode hipGetDevice hsa_init"),
        ];
        for (activity, names) in expected {
            for name in names.split(' ') {
                assert_eq!(Activity::of(name.parse().unwrap()), activity, "{name}");
            }
        }
    }
}
