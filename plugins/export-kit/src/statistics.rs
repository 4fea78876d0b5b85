//! rocprofv3's statistics: durations by domain and name, in memory that has a bound.

use std::cmp::Reverse;

use rocscope_plugin::description::{MAX_SECTIONS, Section};
use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;

use crate::{CopyBatch, Event, KernelNames, names, renamed};

/// The room for one domain's names. A program may give every range a text of its own.
const MAX_NAME_BYTES: usize = 16 << 20;
/// About what a row takes besides its name.
const ROW_BYTES: usize = 128;
/// The row that sums the names for which there was no room.
const OTHER_NAMES: &str = "(other names)";

/// What is known of some durations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Durations {
    /// How many there are.
    pub calls: u64,
    /// Their sum.
    pub total_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// The sum of their squares. It is exact, so long durations that differ little keep their spread.
    pub squares: u128,
}

impl Durations {
    fn of(ns: u64) -> Self {
        Self { calls: 1, total_ns: ns, min_ns: ns, max_ns: ns, squares: u128::from(ns).pow(2) }
    }

    /// Counts these others in.
    fn merge(&mut self, others: &Self) {
        self.min_ns = if self.calls == 0 { others.min_ns } else { self.min_ns.min(others.min_ns) };
        self.max_ns = self.max_ns.max(others.max_ns);
        self.calls += others.calls;
        self.total_ns = self.total_ns.saturating_add(others.total_ns);
        self.squares = self.squares.saturating_add(others.squares);
    }

    /// Their mean.
    pub fn mean_ns(&self) -> f64 {
        self.total_ns as f64 / self.calls.max(1) as f64
    }

    /// The variance of a sample, in square nanoseconds; 0 for one call.
    pub fn variance(&self) -> f64 {
        if self.calls < 2 {
            return 0.0;
        }
        let (square, calls) = (u128::from(self.total_ns).pow(2), u128::from(self.calls));
        let fraction = (square % calls) as f64 / calls as f64;
        let spread = self.squares.saturating_sub(square / calls) as f64 - fraction;
        spread.max(0.0) / (self.calls - 1) as f64
    }

    /// The root of the variance.
    pub fn deviation_ns(&self) -> f64 {
        self.variance().sqrt()
    }

    /// Their share of a total, in percent; 0 of nothing.
    pub fn percent_of(&self, total_ns: u64) -> f64 {
        self.total_ns as f64 / total_ns.max(1) as f64 * 100.0
    }
}

/// A number as C's `%e` writes it, such as `7.075e-03`.
pub fn scientific(value: f64, decimals: usize) -> String {
    let written = format!("{value:.decimals$e}");
    match written.split_once('e').and_then(|(digits, power)| Some((digits, power.parse().ok()?))) {
        Some::<(&str, i32)>((digits, power)) => format!("{digits}e{power:+03}"),
        None => written,
    }
}

/// One domain's statistics.
pub struct DomainStatistics {
    /// Which.
    pub domain: Section,
    /// All of its events.
    pub total: Durations,
    /// Its events by name, the longest total first.
    pub rows: Vec<(String, Durations)>,
}

/// One process's statistics.
pub struct Statistics {
    process: Process,
    kernel_names: KernelNames,
    /// By id, each kernel's row.
    kernels: FxHashMap<u64, usize>,
    /// By the index of their section.
    domains: [Rows; MAX_SECTIONS],
    /// Its copies are not in `domains` yet.
    batch: CopyBatch,
}

#[derive(Default)]
struct Rows {
    places: FxHashMap<String, usize>,
    durations: Vec<Durations>,
    bytes: usize,
}

impl Rows {
    fn place(&mut self, name: &str) -> usize {
        if let Some(place) = self.places.get(name) {
            return *place;
        }
        if self.bytes > MAX_NAME_BYTES && name != OTHER_NAMES {
            return self.place(OTHER_NAMES);
        }
        self.bytes += name.len() + ROW_BYTES;
        self.places.insert(name.to_owned(), self.durations.len());
        self.durations.push(Durations::default());
        self.durations.len() - 1
    }
}

impl Statistics {
    /// Statistics of nothing yet. Kernels whose names are equal in this form share a row.
    pub fn new(process: Process, kernel_names: KernelNames) -> Self {
        Self {
            process,
            kernel_names,
            kernels: FxHashMap::default(),
            domains: std::array::from_fn(|_| Rows::default()),
            batch: CopyBatch::default(),
        }
    }

    /// Whose they are.
    pub fn process(&self) -> Process {
        self.process
    }

    /// Counts a record in, if it is of a domain that has statistics.
    pub fn add(&mut self, record: Record<'_>, event: &Event) {
        let section = Section::of(record.operation()).filter(|section| section.has_statistics);
        let Some(section) = section else { return };
        let rows = &mut self.domains[section.index];
        let place = match event {
            Event::Copy(copy) if CopyBatch::shares_times(copy) => {
                if let Some(last) = self.batch.add(record, copy) {
                    self.add_batch(&last);
                }
                return;
            }
            Event::Kernel(dispatch) => match renamed(record) {
                Some(name) => rows.place(&name),
                None => *self.kernels.entry(dispatch.kernel_id).or_insert_with(|| {
                    let kernel = self.process.kernel(dispatch.kernel_id);
                    let name = kernel.map(|kernel| self.kernel_names.of(&kernel));
                    rows.place(&name.unwrap_or_default())
                }),
            },
            Event::Marker(marker) => {
                rows.place(&marker.message(record).unwrap_or(record.operation().name().into()))
            }
            Event::Call
            | Event::Copy(_)
            | Event::Allocation(_)
            | Event::Scratch(_)
            | Event::Barrier(_)
            | Event::GraphLaunch(_)
            | Event::Collective(_)
            | Event::KernelArguments(_)
            | Event::Fault
            | Event::Plugin(_)
            | Event::Recording
            | Event::Definition => rows.place(names::operation(record)),
        };
        rows.durations[place].merge(&Durations::of(record.duration_ns()));
    }

    fn add_batch(&mut self, batch: &CopyBatch) {
        let Some(copies) = Section::of(MemoryOp::Copy.into()) else { return };
        let rows = &mut self.domains[copies.index];
        for (direction, ns) in batch.shares() {
            let place = rows.place(names::direction(direction));
            rows.durations[place].merge(&Durations::of(ns));
        }
    }

    /// The domains that had events, the longest total first.
    pub fn into_domains(mut self) -> Vec<DomainStatistics> {
        let last = std::mem::take(&mut self.batch);
        self.add_batch(&last);
        let summarise = |domain: Section| {
            let kept = &self.domains[domain.index];
            let named = kept.places.iter().map(|(name, at)| (name.clone(), kept.durations[*at]));
            let mut rows: Vec<(String, Durations)> = named.collect();
            rows.sort_by(|(a, one), (b, other)| other.total_ns.cmp(&one.total_ns).then(a.cmp(b)));
            let mut total = Durations::default();
            rows.iter().for_each(|(_, durations)| total.merge(durations));
            (total.calls > 0).then_some(DomainStatistics { domain, total, rows })
        };
        let mut domains: Vec<DomainStatistics> =
            Section::with_statistics().into_iter().filter_map(summarise).collect();
        domains.sort_by_key(|statistics| Reverse(statistics.total.total_ns));
        domains
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_durations_keep_a_small_spread() {
        let mut durations = Durations::default();
        for extra in [1, 2, 4] {
            durations.merge(&Durations::of(3_600_000_000_000 + extra));
        }
        assert_eq!((durations.min_ns % 10, durations.max_ns % 10), (1, 4));
        assert!((durations.variance() - 7.0 / 3.0).abs() < 1e-12);
    }

    #[test]
    fn names_beyond_the_room_share_one_row() {
        let mut rows = Rows::default();
        let name = |index: usize| index.to_string() + &"x".repeat(60_000);
        let places: Vec<usize> = (0..400).map(|index| rows.place(&name(index))).collect();
        assert!(rows.bytes < MAX_NAME_BYTES + 70_000);
        assert_eq!(places[399], rows.place(OTHER_NAMES));
        assert_eq!(rows.place(&name(7)), 7);
    }
}
