//! rocprofv3's statistics: durations by domain and name, in memory that has a bound.

use std::cmp::Reverse;

use rocscope_plugin::prelude::*;
use rustc_hash::FxHashMap;

use crate::{CopyBatch, KernelNames, names, renamed};

/// The room for one domain's names. A program may give every range a text of its own.
const MAX_NAME_BYTES: usize = 16 << 20;
/// About what a row takes besides its name.
const ROW_BYTES: usize = 128;
/// The row that sums the names for which there was no room.
const OTHER_NAMES: &str = "(other names)";

/// What rocprofv3 keeps statistics by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum StatsDomain {
    HsaApi,
    HipApi,
    MarkerApi,
    KernelDispatch,
    MemoryCopy,
    MemoryAllocation,
    ScratchMemory,
}

impl StatsDomain {
    /// Every one.
    pub const ALL: [Self; 7] = [
        Self::HsaApi,
        Self::HipApi,
        Self::MarkerApi,
        Self::KernelDispatch,
        Self::MemoryCopy,
        Self::MemoryAllocation,
        Self::ScratchMemory,
    ];

    /// The one that an operation counts in, if any.
    pub fn of(operation: Operation) -> Option<Self> {
        use MemoryOp::{Copy, ScratchAllocate, ScratchFree, ScratchReclaim};
        Some(match operation.domain() {
            Domain::Hsa => Self::HsaApi,
            Domain::Hip => Self::HipApi,
            Domain::Marker => Self::MarkerApi,
            Domain::KernelDispatch => Self::KernelDispatch,
            _ => match MemoryOp::try_from(operation).ok()? {
                Copy => Self::MemoryCopy,
                ScratchAllocate | ScratchFree | ScratchReclaim => Self::ScratchMemory,
                _ => Self::MemoryAllocation,
            },
        })
    }

    /// Such as `HIP_API`.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// What its files' names have before `_trace` and `_stats`.
    pub fn file_stem(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::HsaApi => ("HSA_API", "hsa_api"),
            Self::HipApi => ("HIP_API", "hip_api"),
            Self::MarkerApi => ("MARKER_API", "marker_api"),
            Self::KernelDispatch => ("KERNEL_DISPATCH", "kernel"),
            Self::MemoryCopy => ("MEMORY_COPY", "memory_copy"),
            Self::MemoryAllocation => ("MEMORY_ALLOCATION", "memory_allocation"),
            Self::ScratchMemory => ("SCRATCH_MEMORY", "scratch_memory"),
        }
    }
}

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
    pub fn merge(&mut self, others: &Self) {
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
    pub domain: StatsDomain,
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
    domains: [Rows; StatsDomain::ALL.len()],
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
            domains: Default::default(),
            batch: CopyBatch::default(),
        }
    }

    /// Whose they are.
    pub fn process(&self) -> Process {
        self.process
    }

    /// Counts a record in, if it is of a domain that has statistics.
    pub fn add(&mut self, record: Record<'_>) {
        let Some(domain) = StatsDomain::of(record.operation()) else { return };
        if let Some(copy) = record.payload::<MemoryCopy>().filter(CopyBatch::shares_times) {
            if let Some(last) = self.batch.add(record, &copy) {
                self.add_batch(&last);
            }
            return;
        }
        let rows = &mut self.domains[domain as usize];
        let text = renamed(record).or_else(|| names::message(record));
        let place = match (text, record.payload::<Dispatch>()) {
            (Some(text), _) => rows.place(&text),
            (None, Some(dispatch)) => {
                *self.kernels.entry(dispatch.kernel_id).or_insert_with(|| {
                    let kernel = self.process.kernel(dispatch.kernel_id);
                    rows.place(
                        &kernel.map(|kernel| self.kernel_names.of(&kernel)).unwrap_or_default(),
                    )
                })
            }
            (None, None) => rows.place(names::operation(record)),
        };
        rows.durations[place].merge(&Durations::of(record.duration_ns()));
    }

    fn add_batch(&mut self, batch: &CopyBatch) {
        let rows = &mut self.domains[StatsDomain::MemoryCopy as usize];
        for (direction, ns) in batch.shares() {
            let place = rows.place(names::direction(direction));
            rows.durations[place].merge(&Durations::of(ns));
        }
    }

    /// The domains that had events, the longest total first.
    pub fn into_domains(mut self) -> Vec<DomainStatistics> {
        let last = std::mem::take(&mut self.batch);
        self.add_batch(&last);
        let summarise = |(domain, kept): (StatsDomain, &Rows)| {
            let named = kept.places.iter().map(|(name, at)| (name.clone(), kept.durations[*at]));
            let mut rows: Vec<(String, Durations)> = named.collect();
            rows.sort_by(|(a, one), (b, other)| other.total_ns.cmp(&one.total_ns).then(a.cmp(b)));
            let mut total = Durations::default();
            rows.iter().for_each(|(_, durations)| total.merge(durations));
            (total.calls > 0).then_some(DomainStatistics { domain, total, rows })
        };
        let mut domains: Vec<DomainStatistics> =
            StatsDomain::ALL.into_iter().zip(&self.domains).filter_map(summarise).collect();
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
