//! The report's tables of sums by name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Conclusion;
use crate::pass::durations::Durations;
use crate::pass::kernels::GraphSum;
use crate::pass::names::{Name, Subject};
use crate::pass::sum::Sum;
use crate::pass::totals::Samples;
use crate::pass::waits::Wording;
use crate::ranks::{self, ProcessTimes, ProcessTotals};
use crate::report::{self, CounterRow, GraphRow, Ranks, Report, Row};

impl Conclusion {
    /// A table of calls, of copies or of memory operations.
    pub(super) fn rows(&self, sums: &BTreeMap<Subject, Sum>) -> Vec<Row> {
        sorted(sums.iter().map(|(subject, sum)| {
            let library = match subject {
                Subject::Call(call) => call.domain().library(),
                _ => None,
            };
            let api = library.map(|library| library.label.to_lowercase()).unwrap_or_default();
            let sites = self.merged.sites.get(subject).cloned().unwrap_or_default();
            Row { api, sites, ..sum.row(self.name_of(*subject).unwrap_or_default()) }
        }))
    }

    pub(super) fn graphs(&self) -> Vec<GraphRow> {
        let row = |(id, graph): (&u32, &GraphSum)| GraphRow {
            id: *id,
            times: graph.spans.times(),
            nodes: graph.nodes,
            kernels: graph.kernels,
            copies: graph.copies,
            gpu_ns: graph.gpu_ns,
        };
        let mut rows = Vec::from_iter(self.merged.graphs.iter().map(row));
        rows.sort_by_key(|row| Reverse(row.times.total_ns));
        rows
    }

    pub(super) fn ranges(&self) -> Vec<Row> {
        let names = &self.merged.names;
        let by_name = self.merged.tree.by_name().into_iter();
        let in_tree = BTreeMap::from_iter(by_name.map(|(name, sum)| (names.text(name), sum)));
        let all = self.by_text(&self.merged.ranges, Durations::merge).into_iter();
        sorted(all.map(|(name, durations)| {
            let of_name = in_tree.get(&name).copied().unwrap_or_default();
            let mut times = durations.times();
            times.total_ns = times.total_ns.saturating_sub(of_name.recursive_ns);
            Row { name, times, gpu_ns: of_name.gpu_ns, ..Row::default() }
        }))
    }

    pub(super) fn marks(&self) -> Vec<Row> {
        let counts = self.by_text(&self.merged.marks, |all: &mut u64, count| *all += count);
        sorted(counts.into_iter().map(|(name, count)| Row {
            name,
            times: report::Times { count, ..Default::default() },
            ..Row::default()
        }))
    }

    pub(super) fn counters(&self) -> Vec<CounterRow> {
        let all = self.by_text(&self.merged.counters, Samples::merge).into_iter();
        let row = |(name, Samples { count, max, last }): (String, Samples)| {
            (count > 0).then_some(CounterRow { name, count, max, last: Some(last.1) })
        };
        all.filter_map(row).collect()
    }

    pub(super) fn ranks(&self, report: &Report) -> Option<Ranks> {
        let totals = self.merged.processes.iter().enumerate().map(|(index, facts)| ProcessTotals {
            compute_ns: facts.compute_ns,
            collective_ns: facts.collective_ns,
            first_kernel_ns: facts.first_kernel.map(|time| self.moment(index, time)),
            pace: facts.pace,
        });
        let mut kernels = ProcessTimes::new();
        for (place, times) in (0..).zip(&self.merged.kernel_times) {
            kernels.entry(self.kernel_table.label(place).to_owned()).or_default().push(times);
        }
        let mut ranges = ProcessTimes::new();
        for (index, times) in self.merged.range_times.iter().enumerate() {
            ranges.entry(self.merged.names.text(Name::from_index(index))).or_default().push(times);
        }
        ranks::compare(report, &Vec::from_iter(totals), &kernels, &ranges)
    }

    /// A table that is kept by name, with each family that was folded as one entry.
    fn by_text<T, U: Default>(&self, table: &[T], add: impl Fn(&mut U, &T)) -> BTreeMap<String, U> {
        let mut merged = BTreeMap::<String, U>::new();
        for (index, entry) in table.iter().enumerate() {
            add(merged.entry(self.merged.names.text(Name::from_index(index))).or_default(), entry);
        }
        merged
    }
}

fn sorted(rows: impl IntoIterator<Item = Row>) -> Vec<Row> {
    let mut rows = Vec::from_iter(rows.into_iter().filter(|row| row.times.count > 0));
    rows.sort_by(|one, other| {
        let size = |row: &Row| (row.times.total_ns, row.times.count);
        size(other).cmp(&size(one)).then_with(|| one.name.cmp(&other.name))
    });
    rows
}
