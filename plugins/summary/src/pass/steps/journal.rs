//! A process's latest launches, waits, ranges and idle time, until they are dealt out to steps.
//!
//! What makes a step is known only once it has repeated, and a step is whole only when its work has
//! ended and its gaps have been charged. So each of those events waits here as a small entry.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::pass::amount::{Amount, GapShare, Kind, Part};
use crate::pass::names::{Name, Subject, entry};
use crate::pass::scale;

/// Numbers for parts, by which their amounts are kept in plain tables.
#[derive(Default)]
pub(super) struct Parts {
    pub(super) all: Vec<Part>,
    ids: FxHashMap<Part, u32>,
    /// By a kernel's place.
    of_kernels: Vec<Option<u32>>,
}

impl Parts {
    #[inline]
    pub(super) fn id(&mut self, part: Part) -> u32 {
        if let Part { kind: Kind::Kernel, subject: Subject::Kernel(place), .. } = part {
            if let Some(id) = *entry(&mut self.of_kernels, place as usize) {
                return id;
            }
            self.of_kernels[place as usize] = Some(self.all.len() as u32);
        }
        *self.ids.entry(part).or_insert_with(|| {
            self.all.push(part);
            self.all.len() as u32 - 1
        })
    }
}

/// Amounts by their parts' ids.
#[derive(Default)]
pub(super) struct Contents(pub(super) Vec<Amount>);

impl Contents {
    #[inline(always)]
    pub(super) fn add(&mut self, part: u32, amount: &Amount) {
        entry(&mut self.0, part as usize).add(amount);
    }

    pub(super) fn add_all<'a>(&mut self, more: impl IntoIterator<Item = (u32, &'a Amount)>) {
        more.into_iter().for_each(|(part, amount)| self.add(part, amount));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, &Amount)> {
        (0..).zip(&self.0).filter(|(_, amount)| amount.count > 0 || amount.ns > 0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::pass) enum WorkKind {
    /// A kernel of the program or of one of its libraries.
    Kernel,
    /// A copy from a GPU to the host.
    Download,
    Other,
}

/// A kernel or a copy.
#[derive(Clone, Copy)]
pub(in crate::pass) struct Launch {
    pub(in crate::pass) launched: u64,
    pub(in crate::pass) end: u64,
    pub(in crate::pass) ns: u64,
    pub(in crate::pass) bytes: u64,
    pub(in crate::pass) part: u32,
    pub(in crate::pass) thread: u32,
    /// Its graph's id or 0, and the number of that graph's launch.
    pub(in crate::pass) graph: (u32, u32),
    pub(in crate::pass) agent_id: u32,
    pub(in crate::pass) kind: WorkKind,
    pub(in crate::pass) is_pageable: bool,
}

/// A piece of a gap. It has `ns` of the time from `start` to `end`.
#[derive(Clone, Copy)]
pub(super) struct IdlePiece {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) ns: u64,
    pub(super) part: u32,
    pub(super) thread: u32,
    pub(super) agent_id: u32,
    pub(super) is_restart: bool,
    pub(super) opens_part: bool,
    pub(super) opens_cause: bool,
}

impl IdlePiece {
    /// Takes off what lies before a time.
    #[inline(always)]
    fn take_before(&mut self, time: u64) -> Amount {
        let ns = scale(self.ns, time - self.start, self.end - self.start);
        let Self { start, thread, agent_id, .. } = *self;
        self.ns -= ns;
        self.start = time;
        Amount {
            count: std::mem::take(&mut self.opens_part).into(),
            ns,
            restart_ns: if self.is_restart { ns } else { 0 },
            cause_gaps: std::mem::take(&mut self.opens_cause).into(),
            largest: GapShare { start, ns, thread, agent_id, process: 0 },
            ..Amount::default()
        }
    }
}

/// A call that waited for a GPU.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub(super) end: u64,
    pub(super) ns: u64,
    pub(super) part: u32,
}

#[derive(Clone, Copy)]
pub(super) struct RangeEntry {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) name: Name,
    pub(super) thread: u32,
}

/// The border between two steps. The host may cross it long before the GPU does.
#[derive(Clone, Copy, Default)]
pub(in crate::pass) struct Border {
    /// Launches, waits and ranges before this time belong to the earlier step.
    pub(in crate::pass) host: u64,
    /// So does idle time before this one, at which that step ends.
    pub(in crate::pass) gpu: u64,
}

impl Border {
    pub(super) fn at(time: u64) -> Self {
        Self { host: time, gpu: time }
    }

    pub(super) fn min(self, other: Self) -> Self {
        Self { host: self.host.min(other.host), gpu: self.gpu.min(other.gpu) }
    }
}

/// Entries in order, of which the first may have been taken.
pub(super) struct List<T> {
    entries: Vec<T>,
    taken: usize,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), taken: 0 }
    }
}

impl<T> List<T> {
    #[inline]
    pub(super) fn push(&mut self, entry: T) {
        self.entries.push(entry);
    }

    #[inline]
    pub(super) fn left(&self) -> &[T] {
        &self.entries[self.taken..]
    }

    #[inline]
    fn take_while(&mut self, is_taken: impl Fn(&T) -> bool) -> Range<usize> {
        let first = self.taken;
        self.taken += self.left().iter().take_while(|entry| is_taken(entry)).count();
        first..self.taken
    }

    /// Forgets what has been taken, and orders the rest.
    fn tidy(&mut self, time: impl Fn(&T) -> u64) {
        self.entries.drain(..std::mem::take(&mut self.taken));
        if !self.entries.is_sorted_by_key(&time) {
            self.entries.sort_by_key(&time);
        }
    }

    fn middle(&self, time: impl Fn(&T) -> u64) -> (usize, Option<u64>) {
        (self.left().len(), self.left().get(self.left().len() / 2).map(time))
    }
}

/// The launches and ranges that were taken together.
pub(super) struct Taken {
    launches: Range<usize>,
    ranges: Range<usize>,
}

#[derive(Default)]
pub(super) struct Journal {
    pub(super) launches: List<Launch>,
    pub(super) idle: List<IdlePiece>,
    pub(super) waits: List<Wait>,
    pub(super) ranges: List<RangeEntry>,
    /// What is left of the pieces that reach across the last border.
    carried: Vec<IdlePiece>,
}

impl Journal {
    pub(super) fn len(&self) -> usize {
        let (launches, idle) = (self.launches.left().len(), self.idle.left().len());
        launches + idle + self.waits.left().len() + self.ranges.left().len()
    }

    /// A time that about half of the longest list lies before.
    pub(super) fn middle(&self) -> u64 {
        let middles = [
            self.launches.middle(|launch| launch.launched),
            self.idle.middle(|piece| piece.start),
            self.waits.middle(|wait| wait.end),
            self.ranges.middle(|range| range.end),
        ];
        middles.into_iter().max().and_then(|(_, time)| time).unwrap_or(0)
    }

    pub(super) fn tidy(&mut self) {
        self.launches.tidy(|launch| launch.launched);
        self.idle.tidy(|piece| piece.start);
        self.waits.tidy(|wait| wait.end);
        self.ranges.tidy(|range| range.end);
    }

    /// When the last kernel ends of those that are launched before a time, or else the last copy.
    /// The last to end will not do: that may be one which runs in the background of many steps.
    #[inline]
    pub(super) fn end_of_work_before(&self, time: u64) -> u64 {
        let (mut of_kernel, mut of_other) = (None, 0);
        for launch in self.launches.left().iter().take_while(|launch| launch.launched < time) {
            if launch.kind == WorkKind::Kernel {
                of_kernel = Some(launch.end);
            } else {
                of_other = launch.end;
            }
        }
        of_kernel.unwrap_or(of_other)
    }

    /// Takes all that lies before a border, and hands over its amounts, except those of ranges.
    #[inline(always)]
    pub(super) fn take(&mut self, until: Border, mut add: impl FnMut(u32, &Amount)) -> Taken {
        let launches = self.launches.take_while(|launch| launch.launched < until.host);
        for &Launch { part, ns, bytes, is_pageable, .. } in &self.launches.entries[launches.clone()]
        {
            let pageable_ns = if is_pageable { ns } else { 0 };
            add(part, &Amount { count: 1, ns, bytes, pageable_ns, ..Amount::default() });
        }
        let waits = self.waits.take_while(|wait| wait.end < until.host);
        for &Wait { part, ns, .. } in &self.waits.entries[waits] {
            add(part, &Amount { count: 1, ns, ..Amount::default() });
        }
        self.carried.retain_mut(|piece| {
            if piece.start < until.gpu {
                add(piece.part, &piece.take_before(until.gpu));
            }
            piece.ns > 0
        });
        let idle = self.idle.take_while(|piece| piece.start < until.gpu);
        for piece in &mut self.idle.entries[idle] {
            add(piece.part, &piece.take_before(until.gpu));
            if piece.ns > 0 {
                self.carried.push(*piece);
            }
        }
        Taken { launches, ranges: self.ranges.take_while(|range| range.end < until.host) }
    }

    /// Hands over the taken ranges that began at or after a time, each with the work that its thread
    /// launched meanwhile. The time of one that lies inside another of its name is not counted again.
    pub(super) fn add_ranges(
        &self,
        taken: Taken,
        since: u64,
        parts: &mut Parts,
        mut add: impl FnMut(u32, &Amount),
    ) {
        if taken.ranges.is_empty() {
            return;
        }
        let launches = self.launches.entries[taken.launches].iter();
        let mut work = Vec::from_iter(launches.map(|it| ((it.thread, it.launched), it.ns)));
        work.sort_unstable();
        let mut total_ns = 0_u64;
        for (_, ns) in &mut work {
            total_ns = total_ns.saturating_add(*ns);
            *ns = total_ns;
        }
        let work_until = |limit: (u32, u64)| {
            let count = work.partition_point(|(launch, _)| *launch <= limit);
            count.checked_sub(1).map_or(0, |last| work[last].1)
        };

        let mut outermost_starts = FxHashMap::default();
        for &RangeEntry { start, end, name, thread } in
            self.ranges.entries[taken.ranges].iter().rev()
        {
            // A step's border lies just after its end, at which the next range may begin.
            if start.saturating_add(1) < since {
                continue;
            }
            let mut amount = Amount { count: 1, ..Amount::default() };
            let outermost_start = outermost_starts.entry((name, thread)).or_insert(u64::MAX);
            if start < *outermost_start {
                *outermost_start = start;
                amount.ns = end - start;
                amount.gpu_ns = work_until((thread, end)) - work_until((thread, start));
            }
            add(parts.id(Part::new(Kind::Range, Subject::Text(name))), &amount);
        }
    }
}
