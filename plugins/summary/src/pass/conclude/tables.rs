//! The report's tables of sums by name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Conclusion;
use crate::pass::names::Name;
use crate::pass::totals::{KernelSum, Samples, Sum};
use crate::ranks::ProcessTotals;
use crate::report::{self, CounterRow, KernelRow, Report, Row};

impl Conclusion<'_> {
    pub(super) fn kernels(&self) -> Vec<KernelRow> {
        // Those that are named after ranges of one family come together here.
        let mut merged = BTreeMap::<(&str, &str), KernelSum>::new();
        for (kernel, name) in self.totals.kernels.iter().zip(&self.kernel_names) {
            let row = &kernel.row;
            let all = merged.entry((name, &row.symbol));
            let all = all.or_insert_with(|| KernelSum::new(row.clone(), kernel.kind, None));
            all.sum.merge(&kernel.sum);
            all.delays.merge(&kernel.delays);
            all.widen([row.vgprs, row.accum_vgprs, row.sgprs]);
            all.widen_segments(row.lds_bytes, row.scratch_bytes);
        }
        let row = |((name, _), kernel): ((&str, &str), KernelSum)| KernelRow {
            name: name.to_owned(),
            times: kernel.sum.row(String::new()).times,
            untimed: kernel.sum.untimed,
            launch_delay_median_ns: kernel.delays.percentile(50),
            launch_delay_p99_ns: kernel.delays.percentile(99),
            ..kernel.row
        };
        let mut rows =
            Vec::from_iter(merged.into_iter().map(row).filter(|row| row.times.count > 0));
        rows.sort_by_key(|row| Reverse((row.times.total_ns, row.times.count)));
        rows
    }

    pub(super) fn ranges(&self, report: &Report) -> Vec<Row> {
        let mut gpu_ns = BTreeMap::<&str, u64>::new();
        for node in &report.range_tree {
            let all = gpu_ns.entry(&node.name).or_default();
            *all = all.saturating_add(node.gpu_ns);
        }
        sorted(self.by_text(&self.totals.ranges, Sum::merge).into_iter().map(|(name, sum)| Row {
            gpu_ns: gpu_ns.get(name.as_str()).copied().unwrap_or(0),
            ..sum.row(name)
        }))
    }

    pub(super) fn marks(&self) -> Vec<Row> {
        let counts = self.by_text(&self.totals.marks, |all: &mut u64, count| *all += count);
        sorted(counts.into_iter().map(|(name, count)| Row {
            name,
            times: report::Times { count, ..Default::default() },
            ..Row::default()
        }))
    }

    pub(super) fn counters(&self) -> Vec<CounterRow> {
        let all = self.by_text(&self.totals.counters, Samples::merge).into_iter();
        let row = |(name, Samples { count, max, last }): (String, Samples)| {
            (count > 0).then_some(CounterRow { name, count, max, last: Some(last.1) })
        };
        all.filter_map(row).collect()
    }

    pub(super) fn totals_of(&self, index: usize) -> ProcessTotals {
        let state = self.processes[index].1;
        let add = |all: &mut u64, ns: &u64| *all = all.saturating_add(*ns);
        let mut kernels = BTreeMap::new();
        for (name, ns) in self.kernel_names.iter().zip(&state.kernel_ns).filter(|(_, ns)| **ns > 0)
        {
            add(kernels.entry(name.clone()).or_default(), ns);
        }
        let ranges = self.by_text(&state.range_ns, add);
        let (compute_ns, collective_ns) = (state.compute_ns, state.collective_ns);
        ProcessTotals { compute_ns, collective_ns, kernels, ranges }
    }

    /// A table that is kept by name, with each family that was folded as one entry.
    fn by_text<T, U: Default>(&self, table: &[T], add: impl Fn(&mut U, &T)) -> BTreeMap<String, U> {
        let mut merged = BTreeMap::<String, U>::new();
        for (index, entry) in table.iter().enumerate() {
            add(merged.entry(self.totals.names.text(Name::from_index(index))).or_default(), entry);
        }
        merged
    }
}

pub(super) fn sorted(rows: impl IntoIterator<Item = Row>) -> Vec<Row> {
    let mut rows = Vec::from_iter(rows.into_iter().filter(|row| row.times.count > 0));
    rows.sort_by(|one, other| {
        let size = |row: &Row| (row.times.total_ns, row.times.count);
        size(other).cmp(&size(one)).then_with(|| one.name.cmp(&other.name))
    });
    rows
}
