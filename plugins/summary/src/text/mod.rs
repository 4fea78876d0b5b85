//! The report as text.

pub(crate) mod table;
pub(crate) mod units;

use std::cmp::Reverse;

use self::table::{Table, shown, wrapped};
use self::units::{bandwidth, counted, duration, percent, safe, share, size};
use crate::report::{Gpu, RangeNode, Ranks, Report, Row, Spread, Times, sum};

/// What counts as a screen.
const SCREEN_LINES: usize = 60;
const MOST_FITTED_ROWS: usize = 10;
const MOST_FAILED_CALLS: usize = 10;
const TIME_HEADERS: [&str; 6] = ["count", "total", "share", "median", "p99", "max"];

/// How much to show.
#[derive(Clone, Copy)]
pub(crate) struct Length {
    /// Rows in each table; as many as fit a screen, if none.
    pub(crate) top: Option<usize>,
    /// Leaves out the tables that explain idle time, memory and ranks.
    pub(crate) is_brief: bool,
}

pub(crate) fn render(report: &Report, Length { top, is_brief }: Length) -> String {
    let text =
        |top, main, is_dense, is_brief| Text { report, top, main, is_dense, is_brief }.render();
    if let Some(top) = top {
        return text(top, top, false, is_brief);
    }
    let roomy = (3..=MOST_FITTED_ROWS).rev().map(|top| (top, false));
    let shorter = roomy.chain([(3, true), (2, true)]);
    let mut lengths = shorter.map(|(top, is_dense)| text(top, top * 2, is_dense, is_brief));
    let fitting = lengths.find(|text| text.lines().count() <= SCREEN_LINES);
    fitting.unwrap_or_else(|| text(2, 4, true, true))
}

struct Text<'a> {
    report: &'a Report,
    /// Rows in a table.
    top: usize,
    /// Rows in those of GPUs, kernels and ranges, and in the lists.
    main: usize,
    /// Leaves no line between sections.
    is_dense: bool,
    is_brief: bool,
}

fn time_cells(times: &Times, whole_ns: u64) -> Vec<String> {
    let mut cells = sum_cells([times], whole_ns);
    cells.extend([times.median_ns, times.p99_ns, times.max_ns].map(duration));
    cells
}

fn sum_cells<'a>(all: impl IntoIterator<Item = &'a Times>, whole_ns: u64) -> Vec<String> {
    let add = |(count, ns), times: &Times| (count + times.count, sum([ns, times.total_ns]));
    let (count, ns) = all.into_iter().fold((0, 0), add);
    vec![count.to_string(), duration(ns), share(ns, whole_ns)]
}

/// Without the program's folder, if the whole is long.
fn short_command(command: &str) -> &str {
    let program = command.split(' ').next().filter(|_| command.len() > 60).unwrap_or_default();
    &command[program.rfind('/').map_or(0, |slash| slash + 1)..]
}

fn remarks(failed: u64, untimed: u64) -> String {
    let counts =
        [(failed, "failed"), (untimed, "untimed")].into_iter().filter(|(count, _)| *count > 0);
    Vec::from_iter(counts.map(|(count, what)| format!("{count} {what}"))).join(", ")
}

impl Text<'_> {
    fn render(&self) -> String {
        let detail = |section: String| if self.is_brief { String::new() } else { section };
        let sections = [
            self.heading(),
            self.findings(),
            self.gpus(),
            detail(self.idle()),
            self.kernels(),
            self.copies(),
            self.all_calls(),
            self.ranges(),
            self.memory(),
            self.report.ranks.as_ref().map(|ranks| self.ranks(ranks)).unwrap_or_default(),
            self.marks(),
            self.counters(),
            self.given_names(),
            self.still_open(),
            self.ledger(),
        ];
        let sections = Vec::from_iter(sections.into_iter().filter(|section| !section.is_empty()));
        sections.join(if self.is_dense { "" } else { "\n" })
    }

    fn heading(&self) -> String {
        let report = self.report;
        let mut facts =
            vec![counted(report.processes.len() as u64, "process"), duration(report.duration_ns)];
        facts.extend(report.hardware.iter().map(|gpus| units::name(gpus)));
        // These lines are not wrapped, so that the first has both the cause and the next step.
        let (untraced, notes) = report.notes.split_at(report.untraced.len());
        let mut text = String::from_iter(untraced.iter().map(|line| format!("{line}\n")));
        text += &format!("{}: {}\n", units::name(short_command(&report.command)), facts.join(", "));
        if report.simulated {
            text +=
                "The GPUs were simulated: kernels did not execute, and their times are made up.\n";
        }
        text.extend(notes.iter().map(|note| wrapped("", note)));
        text
    }

    fn findings(&self) -> String {
        let findings = &self.report.findings;
        if findings.is_empty() {
            let line = "No findings: no one cause kept a GPU idle for long.\n";
            let is_known = !self.report.gpus.is_empty() && self.report.untraced.is_empty();
            return if is_known { line.to_owned() } else { String::new() };
        }
        let mut text = "Findings\n".to_owned();
        for (number, finding) in (1..).zip(findings.iter().take(self.top.max(3))) {
            text += &wrapped(&format!("  {number}. "), &finding.text);
            text += &wrapped("     ", &finding.remedy);
        }
        text
    }

    fn gpus(&self) -> String {
        let headers = ["first work", "elapsed", "busy", "", "copying", "", "idle", ""];
        let mut table = Table::new("GPUs", &headers);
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
        table.render()
    }

    fn idle(&self) -> String {
        let idle = &self.report.idle;
        let whole_ns = sum(idle.iter().map(|cause| cause.total_ns));
        let cells = |ns| [duration(ns), share(ns, whole_ns)];
        let mut table = Table::new("Why idle", &["total", "share"]);
        let (top, rest) = idle.split_at(shown(idle.len(), self.top));
        for cause in top {
            let names = cause.parts.iter().take(2).filter_map(|part| {
                let name = safe(part.name.as_ref()?, 28);
                Some(format!("`{name}` {}", duration(part.total_ns)))
            });
            table.row(cause.cause.label(), cells(cause.total_ns));
            table.remark(Vec::from_iter(names).join(", "));
        }
        table.more(rest.len(), cells(sum(rest.iter().map(|cause| cause.total_ns))));
        table.render()
    }

    fn kernels(&self) -> String {
        let kernels = &self.report.kernels;
        let whole_ns = sum(kernels.iter().map(|kernel| kernel.times.total_ns));
        let resources = ["delay", "V/A/SGPRs", "LDS", "scratch"];
        let mut table = Table::new("Kernels", &[&TIME_HEADERS[..], &resources].concat());
        let (top, rest) = kernels.split_at(shown(kernels.len(), self.main));
        for kernel in top {
            let resources = [
                duration(kernel.launch_delay_median_ns),
                format!("{}/{}/{}", kernel.vgprs, kernel.accum_vgprs, kernel.sgprs),
                size(kernel.lds_bytes.into()),
                size(kernel.scratch_bytes.into()),
            ];
            table.row(
                &kernel.name,
                time_cells(&kernel.times, whole_ns).into_iter().chain(resources),
            );
            table.remark(remarks(0, kernel.untimed));
        }
        table.more(rest.len(), sum_cells(rest.iter().map(|kernel| &kernel.times), whole_ns));
        table.render()
    }

    fn copies(&self) -> String {
        let copies = &self.report.copies;
        let whole_ns = sum(copies.iter().map(|copy| copy.times.total_ns));
        let mut table =
            Table::new("Copies", &[&TIME_HEADERS[..], &["bandwidth", "bytes"]].concat());
        for copy in copies {
            let speed = copy.bytes_per_second.map_or_else(|| "-".to_owned(), bandwidth);
            let cells =
                time_cells(&copy.times, whole_ns).into_iter().chain([speed, size(copy.bytes)]);
            table.row(&copy.name, cells).remark(remarks(0, copy.untimed));
        }
        table.render()
    }

    /// A table for each library that has calls.
    fn all_calls(&self) -> String {
        let table =
            |(_, label): (_, &str)| self.calls(&format!("{label} calls"), &label.to_lowercase());
        let tables = crate::libraries().into_iter().map(table).filter(|table| !table.is_empty());
        Vec::from_iter(tables).join(if self.is_dense { "" } else { "\n" })
    }

    fn calls(&self, title: &str, api: &str) -> String {
        let calls = Vec::from_iter(self.report.calls.iter().filter(|call| call.api == api));
        let whole_ns = sum(calls.iter().map(|call| call.times.total_ns));
        let mut table = Table::new(title, &TIME_HEADERS);
        let (mut rest, mut failing) = (Vec::<&Row>::new(), 0);
        for (place, call) in calls.iter().enumerate() {
            // A call that failed is worth a line however little time it took.
            failing += usize::from(call.failed > 0);
            if place < shown(calls.len(), self.top)
                || call.failed > 0 && failing <= MOST_FAILED_CALLS
            {
                table.row(&call.name, time_cells(&call.times, whole_ns));
                table.remark(remarks(call.failed, 0));
            } else {
                rest.push(call);
            }
        }
        table.more(rest.len(), sum_cells(rest.iter().map(|call| &call.times), whole_ns));
        table.render()
    }

    /// The heaviest nodes of the tree, each under its parent.
    fn ranges(&self) -> String {
        let nodes = &self.report.range_tree;
        // A node counts by its share of the host's time or of the GPU's, and never above its parent.
        let most = |time: fn(&RangeNode) -> u64| nodes.iter().map(time).max().unwrap_or(0).max(1);
        let (most_host_ns, most_gpu_ns) = (most(|node| node.host_ns), most(|node| node.gpu_ns));
        let mut above = Vec::<u128>::new();
        let mut order = Vec::from_iter(nodes.iter().enumerate().map(|(place, node)| {
            above.truncate(node.depth);
            let shares = [(node.host_ns, most_gpu_ns), (node.gpu_ns, most_host_ns)];
            let [host, gpu] = shares.map(|(ns, scale)| u128::from(ns) * u128::from(scale));
            let weight = host.max(gpu).min(above.last().copied().unwrap_or(u128::MAX));
            above.push(weight);
            (Reverse(weight), place)
        }));
        order.sort_unstable();
        order.truncate(shown(nodes.len(), self.main));
        order.sort_unstable_by_key(|(_, place)| *place);

        let has_work = nodes.iter().any(|node| node.launches > 0);
        let headers = ["count", "host time", "mean", "GPU time", "launches"];
        let mut table = Table::new("Ranges", &headers[..if has_work { 5 } else { 3 }]);
        for node in order.iter().map(|(_, place)| &nodes[*place]) {
            let times = [node.host_ns, node.host_ns / node.count.max(1), node.gpu_ns].map(duration);
            let cells = [node.count.to_string()].into_iter().chain(times);
            table.row(&node.name, cells.chain([node.launches.to_string()])).indented(node.depth);
            table.remark(if node.open > 0 { format!("{} open", node.open) } else { String::new() });
        }
        table.more(nodes.len() - order.len(), []);
        table.render()
    }

    fn memory(&self) -> String {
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
        operations.render() + &peaks.render()
    }

    fn ranks(&self, ranks: &Ranks) -> String {
        let table = |title: &str, spreads: &[Spread]| {
            let mut table = Table::new(title, &["min", "median", "max", "slowest"]);
            let count = shown(spreads.len(), self.top);
            for spread in &spreads[..count] {
                let times = [spread.min_ns, spread.median_ns, spread.max_ns].map(duration);
                let slowest = ranks.each[spread.slowest].name.clone();
                table.row(&spread.name, times.into_iter().chain([slowest]));
            }
            table.more(spreads.len() - count, []);
            if self.is_brief { String::new() } else { table.render() }
        };
        let tables = [("Kernels by rank", &ranks.kernels), ("Ranges by rank", &ranks.ranges)];
        let lead = format!("{} ranks. ", ranks.each.len());
        tables
            .iter()
            .fold(wrapped(&lead, &ranks.text), |text, (title, rows)| text + &table(title, rows))
    }

    fn marks(&self) -> String {
        let marks = &self.report.marks;
        let mut table = Table::new("Marks", &["count"]);
        let (top, rest) = marks.split_at(shown(marks.len(), self.top));
        top.iter().for_each(|mark| _ = table.row(&mark.name, [mark.times.count.to_string()]));
        table.more(rest.len(), [sum(rest.iter().map(|mark| mark.times.count)).to_string()]);
        table.render()
    }

    fn counters(&self) -> String {
        let counters = &self.report.counters;
        let mut table = Table::new("Counters", &["count", "max", "last"]);
        let (top, rest) = counters.split_at(shown(counters.len(), self.top));
        for counter in top {
            let values =
                [counter.max, counter.last].map(|value| value.unwrap_or(f64::NAN).to_string());
            table.row(&counter.name, [counter.count.to_string()].into_iter().chain(values));
        }
        table.more(rest.len(), []);
        table.render()
    }

    fn given_names(&self) -> String {
        let lines = self.report.given_names.iter().map(|given| {
            let (pid, name) = (self.report.processes[given.process].pid, units::name(&given.name));
            format!("  {} of process {pid} is {name}\n", given.what)
        });
        self.list("Names", lines.collect())
    }

    fn still_open(&self) -> String {
        let lines = self.report.still_open.iter().map(|open| {
            let name = units::name(&open.name);
            let what = match (open.queue, open.kind.as_str()) {
                (Some(queue), _) => format!("kernel {name}, the oldest on queue {queue}"),
                (_, "copy") => "the oldest copy".to_owned(),
                (_, kind) => format!("{kind} {name}"),
            };
            let pid = self.report.processes[open.process].pid;
            format!("  {what} (process {pid}, thread {})\n", open.thread)
        });
        self.list("Still open", lines.collect())
    }

    fn list(&self, title: &str, mut lines: Vec<String>) -> String {
        let more = lines.split_off(shown(lines.len(), self.main)).len();
        lines.extend((more > 0).then(|| format!("  ({more} more)\n")));
        if lines.is_empty() { String::new() } else { format!("{title}\n{}", lines.concat()) }
    }

    fn ledger(&self) -> String {
        let Report { ledger, kernels, copies, calls, .. } = self.report;
        let mut text = String::new();
        if kernels.len() + copies.len() + calls.len() > 0 {
            let error = percent(self.report.percentile_error);
            let delay = " A kernel's delay is the median time from its launch to its start.";
            let delay = if kernels.is_empty() { "" } else { delay };
            text = format!("Medians and p99 are within {error}.{delay}\n");
        }
        if ledger.iter().all(|account| account.seen == account.recorded) {
            let events = counted(sum(ledger.iter().map(|account| account.recorded)), "event");
            text +=
                &format!("Ledger: {events} seen and recorded, none dropped, none unfinished.\n");
        } else {
            let mut table = Table::new("Ledger", &["seen", "recorded", "dropped", "unfinished"]);
            for each in ledger {
                let counts = [each.seen, each.recorded, each.dropped, each.unfinished];
                table.row(&each.domain, counts.map(|count| count.to_string()));
            }
            text += &table.render();
        }
        for account in ledger {
            let line = |(reason, count): &(String, u64)| {
                format!("  {}: {reason}: {count}\n", account.domain)
            };
            text.extend(account.reasons.iter().map(line));
        }
        text
    }
}
