//! What one thread was calling, and when.
//!
//! A gap in a GPU's work is known only once the work after it has ended, when the thread may be far
//! ahead. So each thread's latest calls are kept one by one, and older ones as sums over spans that
//! grow with their age.

use std::collections::VecDeque;
use std::ops::Range;

use rocscope_plugin::{Domain, Operation};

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
    Launch,
    #[default]
    Other,
    /// Becomes a launch or a blocking copy, by its duration.
    AsynchronousCopy,
}

const ACTIVITIES: usize = Activity::Other as usize + 1;

impl Activity {
    /// It goes by the name, so that it also holds for functions that are newer than this code.
    pub(super) fn of(operation: Operation) -> Self {
        let name = operation.name().trim_end_matches("_spt");
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        if operation.domain() == Domain::Hsa {
            match () {
                _ if has(&["_wait_"]) => Self::Synchronize,
                _ if has(&["memory_async_copy"]) => Self::AsynchronousCopy,
                _ if name == "hsa_memory_copy" || has(&["memory_fill"]) => Self::BlockingCopy,
                _ if has(&["_allocate", "y_free", "pool_free", "lock", "_vmem_"]) => {
                    Self::Allocation
                }
                _ if has(&["executable_load", "executable_freeze", "_reader_"]) => {
                    Self::CodeLoading
                }
                _ if has(&["_write_index", "signal_store"]) => Self::Launch,
                _ => Self::Other,
            }
        } else {
            const MEMORY: [&str; 12] = [
                "Malloc",
                "Alloc",
                "Free",
                "HostRegister",
                "HostUnregister",
                "MemCreate",
                "MemRelease",
                "MemMap",
                "MemUnmap",
                "MemSetAccess",
                "MemAddress",
                "PoolTrim",
            ];
            match () {
                _ if has(&["Launch", "CallConfiguration"]) => Self::Launch,
                _ if has(&["Graph", "Granularity", "Properties"]) => Self::Other,
                _ if has(&["Synchronize", "StreamQuery", "EventQuery"]) => Self::Synchronize,
                _ if has(&["Memcpy"]) && has(&["Async"]) => Self::AsynchronousCopy,
                _ if has(&["Memcpy"]) => Self::BlockingCopy,
                _ if has(&["Memset", "EventRecord", "StreamWait"]) => Self::Launch,
                _ if has(&MEMORY) => Self::Allocation,
                _ if has(&["ModuleLoad", "ModuleUnload", "LibraryLoad", "LibraryUnload"]) => {
                    Self::CodeLoading
                }
                _ => Self::Other,
            }
        }
    }

    #[inline]
    fn taking(self, ns: u64) -> Self {
        match self {
            Self::AsynchronousCopy if ns < BLOCKED_COPY_NS => Self::Launch,
            Self::AsynchronousCopy => Self::BlockingCopy,
            Self::Launch if ns >= SLOW_LAUNCH_NS => Self::Other,
            _ => self,
        }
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
            (
                Activity::Synchronize,
                "hipStreamSynchronize_spt hipEventQuery hsa_signal_wait_relaxed",
            ),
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
