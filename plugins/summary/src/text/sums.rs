//! The tables of GPUs, idle time, copies, calls, ranges, memory, ranks, marks and counters.

use std::cmp::Reverse;

use super::distinct::shortened_apart;
use super::table::{Table, shown};
use super::units::{bandwidth, counted, duration, safe, share, size};
use super::{TIME_HEADERS, Text, remarks, sum_cells, time_cells};
use crate::report::{Gpu, RangeNode, Ranks, Row, Spread, sum};

const MOST_FAILED_CALLS: usize = 10;

impl Text<'_> {
    pub(super) fn gpus(&self) -> String {
        let headers = ["first work", "elapsed", "busy", "", "copying", "", "idle", ""];
        let mut table = Table::new("GPUs", &headers);
        table.optional(&["first work", "elapsed"]);
        let mut gpus = Vec::from_iter(&self.report.gpus);
        let count = shown(gpus.len(), self.main);
        if count < gpus.len() {
            gpus.sort_by_key(|gpu| Reverse(gpu.idle_ns));
        }
        let cells = |gpus: &[&Gpu]| {
            let total = |part: fn(&Gpu) -> u64| sum(gpus.iter().map(|gpu| part(gpu)));
            let first = gpus.iter().map(|gpu| gpu.start_ns).min().unwrap_or(0);
            let elapsed_ns = total(Gpu::elapsed_ns);
            let parts =
                [total(|gpu| gpu.busy_ns), total(|gpu| gpu.copying_ns), total(|gpu| gpu.idle_ns)];
            let parts = parts.into_iter().flat_map(move |ns| [duration(ns), share(ns, elapsed_ns)]);
            [format!("at {}", duration(first)), duration(elapsed_ns)].into_iter().chain(parts)
        };
        for gpu in &gpus[..count] {
            table.row(&self.report.qualified(gpu.process, &gpu.name), cells(&[gpu]));
            if gpu.has_untraced_work {
                table.remark("not all traced".to_owned());
            }
        }
        table.more(gpus.len() - count, cells(&gpus[count..]));
        table.render_in(self.columns)
    }

    pub(super) fn idle(&self) -> String {
        let idle = &self.report.idle;
        let whole_ns = sum(idle.iter().map(|cause| cause.total_ns));
        let cells = |ns| [duration(ns), share(ns, whole_ns)];
        let mut table = Table::new("Why idle", &["total", "share", "restarting"]);
        let (top, rest) = idle.split_at(shown(idle.len(), self.top));
        for cause in top {
            let named = cause
                .parts
                .iter()
                .take(2)
                .filter_map(|it| Some((it.name.as_deref()?, it.total_ns)));
            let names = shortened_apart(&Vec::from_iter(named.clone().map(|(name, _)| (name, 22))));
            let names =
                names.iter().zip(named).map(|(name, (_, ns))| format!("`{name}` {}", duration(ns)));
            let restart = Some(cause.restart_ns).filter(|ns| *ns > 0).map(duration);
            table.row(cause.cause.label(), cells(cause.total_ns).into_iter().chain(restart));
            table.remark(Vec::from_iter(names).join(", "));
        }
        table.more(rest.len(), cells(sum(rest.iter().map(|cause| cause.total_ns))));
        table.render_in(self.columns)
    }

    pub(super) fn copies(&self) -> String {
        let copies = &self.report.copies;
        let whole_ns = sum(copies.iter().map(|copy| copy.times.total_ns));
        let mut table =
            Table::new("Copies", &[&TIME_HEADERS[..], &["bandwidth", "bytes"]].concat());
        table.optional(&["p99", "max", "share", "median"]);
        for copy in copies {
            let speed = copy.bytes_per_second.map_or_else(|| "-".to_owned(), bandwidth);
            let cells =
                time_cells(&copy.times, whole_ns).into_iter().chain([speed, size(copy.bytes)]);
            let mut remarks = remarks(&[], copy.untimed);
            let least = share(copy.pageable_bytes, copy.bytes);
            let most =
                share(copy.pageable_bytes.saturating_add(copy.maybe_pageable_bytes), copy.bytes);
            if copy.maybe_pageable_bytes > copy.bytes / 100 && remarks.is_empty() {
                remarks = format!("{least} to {most} pageable");
            } else if copy.pageable_bytes > 0 && remarks.is_empty() {
                remarks = format!("{least} pageable");
            }
            table.row(&copy.name, cells).remark(remarks);
        }
        table.render_in(self.columns)
    }

    /// A table for each library that has calls.
    pub(super) fn all_calls(&self) -> String {
        let table = |label: &str| self.calls(&format!("{label} calls"), &label.to_lowercase());
        let tables = crate::libraries().into_iter().map(table).filter(|table| !table.is_empty());
        Vec::from_iter(tables).join(if self.is_dense { "" } else { "\n" })
    }

    fn calls(&self, title: &str, api: &str) -> String {
        let calls = Vec::from_iter(self.report.calls.iter().filter(|call| call.api == api));
        let whole_ns = sum(calls.iter().map(|call| call.times.total_ns));
        let mut table = Table::new(title, &TIME_HEADERS);
        table.optional(&["p99", "max", "share"]);
        let (mut rest, mut failing) = (Vec::<&Row>::new(), 0);
        for (place, call) in calls.iter().enumerate() {
            // A call that failed is worth a line however little time it took.
            failing += usize::from(call.failed > 0);
            if place < shown(calls.len(), self.top)
                || call.failed > 0 && failing <= MOST_FAILED_CALLS.min(self.top.saturating_mul(3))
            {
                table.row(&call.name, time_cells(&call.times, whole_ns));
                table.remark(remarks(&call.errors, 0));
            } else {
                rest.push(call);
            }
        }
        table.more(rest.len(), sum_cells(rest.iter().map(|call| &call.times), whole_ns));
        table.render_in(self.columns)
    }

    /// The heaviest nodes of the tree, each under its parent.
    pub(super) fn ranges(&self) -> String {
        let nodes = &self.report.range_tree;
        // A node never counts for more than its parent.
        let mut above = Vec::<u64>::new();
        let weighted = nodes.iter().zip(RangeNode::weights(nodes)).enumerate();
        let mut order = Vec::from_iter(weighted.map(|(place, (node, weight))| {
            above.truncate(node.depth);
            let weight = weight.min(above.last().copied().unwrap_or(u64::MAX));
            above.push(weight);
            (Reverse(weight), place)
        }));
        order.sort_unstable();
        order.truncate(shown(nodes.len(), self.main));
        order.sort_unstable_by_key(|(_, place)| *place);

        let has_work = nodes.iter().any(|node| node.launches > 0);
        let headers = ["count", "host time", "median", "max", "GPU time", "launches"];
        let mut table = Table::new("Ranges", &headers[..if has_work { 6 } else { 4 }]);
        table.optional(&["launches"]);
        for node in order.iter().map(|(_, place)| &nodes[*place]) {
            let times = [node.host_ns, node.median_ns, node.max_ns, node.gpu_ns].map(duration);
            let cells = [node.count.to_string()].into_iter().chain(times);
            table.row(&node.name, cells.chain([node.launches.to_string()])).indented(node.depth);
            table.remark(if node.open > 0 { format!("{} open", node.open) } else { String::new() });
        }
        table.more(nodes.len() - order.len(), []);
        table.render_in(self.columns)
    }

    pub(super) fn memory(&self) -> String {
        let report = self.report;
        let mut operations = Table::new("Memory", &["count", "total", "bytes"]);
        for row in &report.memory_operations {
            let cells =
                [row.times.count.to_string(), duration(row.times.total_ns), size(row.bytes)];
            operations.row(&row.name, cells);
        }
        let mut peaks = Table::new("Peak memory", &["peak", "never freed"]);
        let count = shown(report.memory.len(), self.top);
        for memory in &report.memory[..count] {
            let cells = [size(memory.peak_bytes), size(memory.never_freed_bytes)];
            peaks.row(&report.qualified(memory.process, &memory.name), cells);
            let own = memory.never_freed.iter().filter(|group| !group.by_runtime);
            let origin = own.clone().next().map(|group| {
                let call = group.call.as_ref().map(|call| format!(" from `{call}`"));
                let range = group.range.as_ref().map(|name| format!(" in `{}`", safe(name, 24)));
                let others = if own.count() > 1 { ", and others" } else { "" };
                let origin = [call, range].map(Option::unwrap_or_default).concat();
                format!(
                    "{} in {}{origin}{others}",
                    size(group.bytes),
                    counted(group.count, "block")
                )
            });
            let runtime =
                (memory.never_freed_bytes > 0).then(|| "all of it the runtime's own".to_owned());
            peaks.remark(origin.or(runtime).unwrap_or_default());
        }
        peaks.more(report.memory.len() - count, []);
        operations.render_in(self.columns) + &peaks.render_in(self.columns)
    }

    pub(super) fn ranks(&self, ranks: &Ranks) -> String {
        let table = |title: &str, spreads: &[Spread]| {
            let mut table = Table::new(title, &["min", "median", "max", "slowest"]);
            let count = shown(spreads.len(), self.top);
            for spread in &spreads[..count] {
                let times = [spread.min_ns, spread.median_ns, spread.max_ns].map(duration);
                let slowest = spread.slowest.map_or("-", |it| &ranks.each[it].name).to_owned();
                table.row(&spread.name, times.into_iter().chain([slowest]));
            }
            table.more(spreads.len() - count, []);
            if self.is_brief { String::new() } else { table.render_in(self.columns) }
        };
        let tables = [("Kernels by rank", &ranks.kernels), ("Ranges by rank", &ranks.ranges)];
        let lead = format!("{} ranks. ", ranks.each.len());
        tables.iter().fold(self.wrapped(&lead, &ranks.text), |text, (title, rows)| {
            text + &table(title, rows)
        })
    }

    pub(super) fn marks(&self) -> String {
        let marks = &self.report.marks;
        let mut table = Table::new("Marks", &["count"]);
        let (top, rest) = marks.split_at(shown(marks.len(), self.top));
        top.iter().for_each(|mark| _ = table.row(&mark.name, [mark.times.count.to_string()]));
        table.more(rest.len(), [sum(rest.iter().map(|mark| mark.times.count)).to_string()]);
        table.render_in(self.columns)
    }

    pub(super) fn counters(&self) -> String {
        let counters = &self.report.counters;
        let mut table = Table::new("Counters", &["count", "max", "last"]);
        let (top, rest) = counters.split_at(shown(counters.len(), self.top));
        for counter in top {
            let values =
                [counter.max, counter.last].map(|value| value.unwrap_or(f64::NAN).to_string());
            table.row(&counter.name, [counter.count.to_string()].into_iter().chain(values));
        }
        table.more(rest.len(), []);
        table.render_in(self.columns)
    }
}
