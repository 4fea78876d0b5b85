//! The report as text.

pub(crate) mod distinct;
mod kernels;
pub(crate) mod sites;
mod steps;
pub(crate) mod table;
pub(crate) mod units;
mod waits;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use self::distinct::shortened_apart;
use self::table::{Table, shown, wrapped};
use self::units::{bandwidth, counted, duration, percent, quoted, safe, share, size};
use crate::report::{
    Failure, Finding, Gpu, RangeNode, Ranks, Report, Row, Scope, Spread, Times, sum,
};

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
    pub(crate) columns: usize,
}

pub(crate) fn render(report: &Report, Length { top, is_brief, columns }: Length) -> String {
    let is_detailed = top.is_some() && !is_brief;
    let layout = |top, main, is_dense, is_brief| Text {
        report,
        columns,
        top,
        main,
        is_dense,
        is_brief,
        is_detailed,
        has_extras: true,
    };
    let text = |top, main, is_dense, is_brief| layout(top, main, is_dense, is_brief).render();
    if let Some(top) = top {
        return text(top, top, false, is_brief);
    }
    let roomy = (3..=MOST_FITTED_ROWS).rev().map(|top| (top, false));
    let shorter = roomy.chain([(3, true), (2, true)]);
    let lengths = shorter.map(|(top, is_dense)| text(top, top * 2, is_dense, is_brief));
    let brief = [(2, 4), (1, 2)].into_iter().map(|(top, main)| text(top, main, true, true));
    let mut lengths = lengths.chain(brief);
    let fitting = lengths.find(|text| text.lines().count() <= SCREEN_LINES);
    fitting.unwrap_or_else(|| Text { has_extras: false, ..layout(1, 2, true, true) }.render())
}

struct Text<'a> {
    report: &'a Report,
    columns: usize,
    /// Rows in a table.
    top: usize,
    /// Rows in those of GPUs, kernels and ranges, and in the lists.
    main: usize,
    /// Leaves no line between sections.
    is_dense: bool,
    is_brief: bool,
    /// Adds what a screen has no room for.
    is_detailed: bool,
    /// Has the sections that go last when a screen is too short.
    has_extras: bool,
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

fn remarks(errors: &[Failure], untimed: u64) -> String {
    let names = Vec::from_iter(errors.iter().map(|error| error.name.as_str())).join(", ");
    let count = sum(errors.iter().map(|error| error.count));
    let failed = (count > 0).then(|| format!("{count} failed: {names}")).into_iter();
    let untimed = (untimed > 0).then(|| format!("{untimed} untimed"));
    Vec::from_iter(failed.chain(untimed)).join(", ")
}

impl Text<'_> {
    fn render(&self) -> String {
        let detail = |section: String| if self.is_brief { String::new() } else { section };
        let extra = |section: String| if self.has_extras { section } else { String::new() };
        let sections = [
            self.heading() + &self.pace() + &self.findings(),
            self.notes(),
            self.steps(),
            self.gpus(),
            detail(self.idle()),
            self.critical_path(),
            self.kernels(),
            self.shapes(),
            extra(self.graphs()),
            self.collectives(),
            self.copies(),
            self.all_calls(),
            self.sites(),
            self.ranges(),
            extra(self.memory()),
            self.report.ranks.as_ref().map(|ranks| self.ranks(ranks)).unwrap_or_default(),
            extra(self.marks()),
            extra(self.counters()),
            extra(self.given_names()),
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
        let untraced = &report.notes[..report.untraced.len()];
        let mut text = String::from_iter(untraced.iter().map(|line| format!("{line}\n")));
        let facts = facts.join(", ");
        let room = self.columns.saturating_sub(facts.len() + 2).clamp(20, 60);
        text += &format!("{}: {facts}\n", safe(short_command(&report.command), room));
        if report.simulated {
            let line =
                "The GPUs were simulated: kernels did not execute, and their times are made up.";
            text += &self.wrapped("", line);
        }
        text
    }

    fn wrapped(&self, lead: &str, prose: &str) -> String {
        wrapped(lead, prose, self.columns)
    }

    fn notes(&self) -> String {
        let notes = &self.report.notes[self.report.untraced.len()..];
        notes.iter().map(|note| self.wrapped("", note)).collect()
    }

    /// The first of the steady state, and the largest of what is paid once.
    fn shown_findings(&self) -> impl Iterator<Item = &Finding> {
        let mut room = [self.top.max(3), self.top.div_ceil(3)];
        self.report.findings.iter().filter(move |finding| {
            let is_once = matches!(finding.scope, Scope::StartUp | Scope::WarmUp | Scope::After);
            let room = &mut room[usize::from(is_once)];
            std::mem::replace(room, room.saturating_sub(1)) > 0
        })
    }

    fn findings(&self) -> String {
        if self.report.findings.is_empty() {
            let mut line = "No findings: no one cause kept a GPU idle for long.".to_owned();
            if let Some(kernel) = self.report.kernels.first() {
                let whole_ns = sum(self.report.kernels.iter().map(|kernel| kernel.times.total_ns));
                let share = share(kernel.times.total_ns, whole_ns);
                line += &format!(" {} has {share} of the kernels' time.", quoted(&kernel.label));
            }
            let is_known = !self.report.gpus.is_empty() && self.report.untraced.is_empty();
            return if is_known { self.wrapped("", &line) } else { String::new() };
        }
        let mut text = "Findings\n".to_owned();
        let mut remedies = BTreeSet::new();
        for (number, finding) in (1..).zip(self.shown_findings()) {
            text += &self.wrapped(&format!("  {number}. "), &finding.text);
            if remedies.insert(&finding.remedy) {
                text += &self.wrapped("     ", &finding.remedy);
            }
        }
        text
    }

    fn gpus(&self) -> String {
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

    fn idle(&self) -> String {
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

    fn copies(&self) -> String {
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
    fn ranges(&self) -> String {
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
        operations.render_in(self.columns) + &peaks.render_in(self.columns)
    }

    fn ranks(&self, ranks: &Ranks) -> String {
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

    fn marks(&self) -> String {
        let marks = &self.report.marks;
        let mut table = Table::new("Marks", &["count"]);
        let (top, rest) = marks.split_at(shown(marks.len(), self.top));
        top.iter().for_each(|mark| _ = table.row(&mark.name, [mark.times.count.to_string()]));
        table.more(rest.len(), [sum(rest.iter().map(|mark| mark.times.count)).to_string()]);
        table.render_in(self.columns)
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
        table.render_in(self.columns)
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
            text = self.wrapped("", &format!("Medians and p99 are within {error}.{delay}"));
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
            text += &table.render_in(self.columns);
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
