//! The times that go into signals. They are the true ones, unless a fault was asked for.

#![forbid(unsafe_code)]

use rocscope_gpu_sim_interface::journal::{Kind, Row};
use rocscope_gpu_sim_interface::{DRIFT_LAG_NS, Fault, Faults, OFFSET_LAG_NS};

use crate::clock;

const KERNELS_PER_REVERSAL: u64 = 5;
const KERNELS_PER_OVERLAP: u64 = 3;
const LAGS_NS: [(Fault, u64); 2] = [(Fault::Drift, DRIFT_LAG_NS), (Fault::Offset, OFFSET_LAG_NS)];

/// A start and an end, as a signal is to have them.
pub(super) struct Report {
    /// In ticks of the GPU's counter.
    pub(super) timestamps: [u64; 2],
    /// What a runtime will make of those.
    times: [u64; 2],
    falsified: Faults,
}

impl Report {
    pub(super) fn mark(&self, row: Row) -> Row {
        let [reported_start, reported_end] = self.times.map(Some);
        Row { timed: true, falsified: self.falsified, reported_start, reported_end, ..row }
    }
}

/// Decides what one queue reports.
pub(super) struct Stamper {
    faults: Faults,
    kernels_timed: u64,
    /// The true start and end of the last of those.
    previous_kernel: [u64; 2],
}

impl Stamper {
    pub(super) fn new(faults: Faults) -> Self {
        Self { faults, kernels_timed: 0, previous_kernel: [0; 2] }
    }

    /// The timestamp for a true time.
    pub(super) fn timestamp(&self, time: u64) -> u64 {
        clock::counter(self.lagged(time), self.faults)
    }

    /// What to report of work that has ended.
    pub(super) fn report(&mut self, kind: Kind, start: u64, end: u64) -> Report {
        let (mut times, mut falsified) = ([start, end], Faults::default());
        if kind == Kind::Kernel {
            times = self.falsify_kernel(times, &mut falsified);
        }
        self.lags().for_each(|(fault, _)| falsified.insert(fault));
        Report {
            timestamps: times.map(|time| self.timestamp(time)),
            times: times.map(|time| self.lagged(time)),
            falsified,
        }
    }

    fn falsify_kernel(&mut self, times: [u64; 2], falsified: &mut Faults) -> [u64; 2] {
        let [previous_start, previous_end] = std::mem::replace(&mut self.previous_kernel, times);
        self.kernels_timed += 1;
        let every = |count| self.kernels_timed.is_multiple_of(count);

        let [mut start, mut end] = times;
        if self.faults.contains(Fault::Overlapping) && every(KERNELS_PER_OVERLAP) {
            let is_tie = every(2 * KERNELS_PER_OVERLAP);
            let middle = clock::latest_tick(previous_start.midpoint(previous_end));
            let early = if is_tie { previous_start } else { middle };
            // A kernel without the barrier bit may truly have started as early.
            if early < start {
                start = early;
                falsified.insert(Fault::Overlapping);
            }
        }
        if self.faults.contains(Fault::Reversed) && every(KERNELS_PER_REVERSAL) {
            (start, end) = (end, start);
            falsified.insert(Fault::Reversed);
        }
        [start, end]
    }

    fn lags(&self) -> impl Iterator<Item = (Fault, u64)> {
        LAGS_NS.into_iter().filter(|(fault, _)| self.faults.contains(*fault))
    }

    fn lagged(&self, time: u64) -> u64 {
        self.lags().fold(time, |time, (_, lag)| time - lag)
    }
}
