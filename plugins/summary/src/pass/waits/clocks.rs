//! How far the machines' clocks are apart, as their collectives show.
//!
//! No rank can finish an all-reduce before every other has started it. So if one machine ran its kernel
//! from `a0` to `a1`, and another from `b0` to `b1`, the second's clock is ahead of the first's by at
//! least `b0 - a1` and at most `b1 - a0`. Within those bounds, the best guess is that the kernels ended
//! together. Clocks drift, so the offset is found anew for each short run of collectives.

use std::collections::BTreeMap;
use std::ops::Range;

/// One offset holds for at most so many collectives, and for so long.
const RUN_LENGTH: usize = 64;
const RUN_NS: u64 = 200_000_000;
/// Processes on one machine find the same distance between its two clocks, to within this.
const SAME_BOOT_NS: u64 = 1_000_000;

/// By how much one clock is ahead of another, and the most by which that can be wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Offset {
    pub(super) ns: i64,
    pub(super) error_ns: u64,
}

impl Offset {
    /// A time of the clock that is ahead, on the other clock.
    pub(super) fn remove_from(self, time: u64) -> u64 {
        time.saturating_add_signed(self.ns.saturating_neg())
    }
}

/// One collective's kernel on the reference machine, and on another.
pub(super) struct Sample {
    pub(super) reference: Range<u64>,
    pub(super) own: Range<u64>,
}

/// A clock's offset over time: from each of its own times on, in order. It is never empty.
pub(super) struct Track(Vec<(u64, Offset)>);

impl Track {
    pub(super) fn constant(offset: Offset) -> Self {
        Self(vec![(0, offset)])
    }

    /// There is none without samples.
    pub(super) fn estimate(mut samples: Vec<Sample>) -> Option<Self> {
        samples.sort_by_key(|sample| sample.own.end);
        let mut offsets = Vec::new();
        let mut rest = samples.as_slice();
        while let Some(first) = rest.first() {
            let near =
                rest.iter().take(RUN_LENGTH).take_while(|it| it.own.end - first.own.end <= RUN_NS);
            let (run, later) = rest.split_at(near.count());
            offsets.push((first.own.end, offset_of(run)));
            rest = later;
        }
        (!offsets.is_empty()).then_some(Self(offsets))
    }

    pub(super) fn at(&self, time: u64) -> Offset {
        self.0[self.0.partition_point(|(from, _)| *from <= time).saturating_sub(1)].1
    }

    fn tightest(&self) -> Offset {
        let offsets = self.0.iter().map(|(_, offset)| *offset);
        offsets.min_by_key(|offset| offset.error_ns).unwrap_or_default()
    }

    /// How far the offset is sure to have moved over the run.
    fn drift_ns(&self) -> u64 {
        let offsets = self.0.iter().map(|(_, offset)| offset);
        let highest = offsets.clone().map(|it| it.ns.saturating_sub_unsigned(it.error_ns)).max();
        let lowest = offsets.map(|it| it.ns.saturating_add_unsigned(it.error_ns)).min();
        highest.unwrap_or(0).saturating_sub(lowest.unwrap_or(0)).max(0).unsigned_abs()
    }
}

fn offset_of(run: &[Sample]) -> Offset {
    let ahead = |own: u64, reference: u64| own.wrapping_sub(reference).cast_signed();
    let lowest = run.iter().map(|it| ahead(it.own.start, it.reference.end)).max().unwrap_or(0);
    let highest = run.iter().map(|it| ahead(it.own.end, it.reference.start)).min().unwrap_or(0);
    let mut guesses = Vec::from_iter(run.iter().map(|it| ahead(it.own.end, it.reference.end)));
    let median = *guesses.select_nth_unstable(run.len() / 2).1;
    // Drift, or times that are wrong, can make the bounds cross. The error then spans both.
    let ns = median.clamp(lowest.min(highest), lowest.max(highest));
    Offset { ns, error_ns: ns.abs_diff(lowest).max(ns.abs_diff(highest)) }
}

/// The processes that share a clock.
pub(super) struct Machine {
    pub(super) host: String,
    /// Added to a time of its clock, this gives Unix time.
    wall_offset: i64,
}

/// How one machine's wall clock stands to that of the first machine that collectives connect it with.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    pub(super) reference: usize,
    pub(super) offset: Offset,
    pub(super) drift_ns: u64,
}

#[derive(Default)]
pub(super) struct Machines {
    pub(super) all: Vec<Machine>,
    by_host: BTreeMap<String, Vec<usize>>,
    /// By two machines, how far the second's wall clock is ahead of the first's, and its drift.
    links: BTreeMap<(usize, usize), (Offset, u64)>,
}

impl Machines {
    /// Containers on different machines may share a name, so the time of booting must agree too.
    pub(super) fn index_of(&mut self, host: &str, wall_offset: i64) -> usize {
        let namesakes = self.by_host.entry(host.to_owned()).or_default();
        let is_same =
            |index: &&usize| self.all[**index].wall_offset.abs_diff(wall_offset) < SAME_BOOT_NS;
        if let Some(index) = namesakes.iter().find(is_same) {
            return *index;
        }
        namesakes.push(self.all.len());
        self.all.push(Machine { host: host.to_owned(), wall_offset });
        self.all.len() - 1
    }

    /// How far `machine`'s clock would be ahead of `reference`'s if their wall clocks agreed.
    fn boot_distance(&self, reference: usize, machine: usize) -> i64 {
        self.all[reference].wall_offset.wrapping_sub(self.all[machine].wall_offset)
    }

    pub(super) fn link(&mut self, reference: usize, machine: usize, track: &Track) {
        let tightest = track.tightest();
        let ns = tightest.ns.wrapping_sub(self.boot_distance(reference, machine));
        let link = (Offset { ns, ..tightest }, track.drift_ns());
        let known = self.links.entry((reference, machine)).or_insert(link);
        if tightest.error_ns < known.0.error_ns {
            *known = link;
        }
    }

    /// How far `machine`'s clock is ahead of `reference`'s by all links so far. With no link between
    /// them, the error has what their wall clocks say.
    pub(super) fn offset(&self, reference: usize, machine: usize) -> Result<Offset, Offset> {
        let standings = self.standings();
        let (from, to) = (standings[reference], standings[machine]);
        let by_wall_clocks = self.boot_distance(reference, machine);
        if from.reference != to.reference {
            return Err(Offset { ns: by_wall_clocks, error_ns: 0 });
        }
        let errors = [from.offset.error_ns, to.offset.error_ns, from.drift_ns, to.drift_ns];
        let ns = by_wall_clocks.wrapping_add(to.offset.ns).wrapping_sub(from.offset.ns);
        Ok(Offset { ns, error_ns: crate::report::sum(errors) })
    }

    /// For each machine, the path of links with the least error to the first that it has any path to.
    pub(super) fn standings(&self) -> Vec<Standing> {
        let alone = |reference| Standing { reference, offset: Offset::default(), drift_ns: 0 };
        let mut standings = Vec::from_iter((0..self.all.len()).map(alone));
        let mut has_improved = true;
        while std::mem::take(&mut has_improved) {
            for (&(first, second), &(offset, drift_ns)) in &self.links {
                for (from, to, ns) in
                    [(first, second, offset.ns), (second, first, offset.ns.wrapping_neg())]
                {
                    let (start, known) = (standings[from], standings[to]);
                    let error_ns = start.offset.error_ns.saturating_add(offset.error_ns);
                    if (start.reference, error_ns) < (known.reference, known.offset.error_ns) {
                        let offset = Offset { ns: start.offset.ns.wrapping_add(ns), error_ns };
                        let drift_ns = start.drift_ns.saturating_add(drift_ns);
                        standings[to] = Standing { reference: start.reference, offset, drift_ns };
                        has_improved = true;
                    }
                }
            }
        }
        standings
    }
}
