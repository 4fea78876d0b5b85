//! The summary as text.

use std::collections::BTreeMap;

use rocscope_plugin::Reason;
use rocscope_plugin::prelude::*;

use crate::table::{align, counted, duration, name, size};
use crate::totals::{ByText, Samples, Sum, Totals};

type Rows = Vec<(String, Sum)>;

pub(crate) fn render(totals: &Totals, processes: &[Process], top: usize) -> String {
    let calls = |domain: Domain| {
        let of_domain = totals.calls.iter().filter(|(operation, _)| operation.domain() == domain);
        of_domain.map(|(operation, sum)| (operation.to_string(), *sum)).collect()
    };
    let sections = [
        heading(totals, processes),
        table(
            "Kernels",
            [kernels(totals, processes), texts(&totals.renamed_kernels)].concat(),
            top,
        ),
        table("Copies", named(&totals.copies), top),
        table("Memory", named(&totals.memory), top),
        table("HIP calls", calls(Domain::Hip), top),
        table("HSA calls", calls(Domain::Hsa), top),
        table("Ranges", texts(&totals.ranges), top),
        table("Marks", texts(&totals.marks), top),
        counters(totals, top),
        given_names(processes, top),
        unfinished(processes, top),
        ledger(processes),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<String>>().join("\n")
}

fn heading(totals: &Totals, processes: &[Process]) -> String {
    let command = processes.first().map(|first| first.command().join(" ")).unwrap_or_default();
    let longest =
        totals.spans.values().map(|(first, last)| last.saturating_sub(*first)).max().unwrap_or(0);
    let mut text = format!(
        "{}: {}, {}",
        name(&command),
        counted(processes.len() as u64, "process"),
        duration(longest)
    );
    let mut gpus = BTreeMap::<String, std::collections::BTreeSet<(String, u64)>>::new();
    for process in processes {
        for gpu in process.agents().iter().filter(|agent| agent.is_gpu()) {
            gpus.entry(name(&gpu.name())).or_default().insert((process.host_name(), gpu.id));
        }
    }
    text.extend(
        gpus.iter().map(|(architecture, each)| format!(", {} x {architecture}", each.len())),
    );
    text.push('\n');
    if processes.iter().any(|process| process.info().simulated_gpus > 0) {
        text.push_str(
            "The GPUs were simulated: kernels did not execute, and their times are made up.\n",
        );
    }
    if totals.spans.is_empty() {
        text.push_str("Nothing was traced: the program used ROCm, but made none of the events that were to be recorded,\nunless the ledger below gives another reason.\n");
    } else if gpus.is_empty()
        && totals.calls.keys().any(|operation| operation.domain() == Domain::Hip)
    {
        text.push_str("The runtime started no GPU. On a machine that has none, use `rocscope run --simulate`.\n");
    }
    text
}

/// Kernels of one name are one row, in whichever code object, GPU or process they were.
fn kernels(totals: &Totals, processes: &[Process]) -> Rows {
    let mut by_symbol = BTreeMap::<String, (String, String, Sum)>::new();
    for (&(process, id), sum) in &totals.kernels {
        let kernel = processes.get(process).and_then(|process| process.kernel(id));
        let symbol = kernel.map(|kernel| kernel.raw_name().into_owned()).unwrap_or_default();
        let names = || {
            kernel.map_or_else(Default::default, |kernel| {
                (kernel.short_name(), kernel.name(), Sum::default())
            })
        };
        by_symbol.entry(symbol).or_insert_with(names).2.merge(sum);
    }
    let mut uses = BTreeMap::<&str, usize>::new();
    by_symbol.values().for_each(|(short, ..)| *uses.entry(short).or_default() += 1);
    // Overloads have one short name, and only their parameters tell them apart.
    by_symbol
        .values()
        .map(|(short, full, sum)| (name(if uses[short.as_str()] > 1 { full } else { short }), *sum))
        .collect()
}

fn named<'a>(sums: impl IntoIterator<Item = (&'a (impl ToString + 'a), &'a Sum)>) -> Rows {
    sums.into_iter().map(|(what, sum)| (what.to_string(), *sum)).collect()
}

fn texts(sums: &ByText) -> Rows {
    sums.0.iter().map(|(text, sum)| (name(&String::from_utf8_lossy(text)), *sum)).collect()
}

fn table(title: &str, mut rows: Rows, top: usize) -> String {
    if rows.is_empty() {
        return String::new();
    }
    rows.sort_by(|(one_name, one), (other_name, other)| {
        (other.total_ns, other.count, one_name).cmp(&(one.total_ns, one.count, other_name))
    });
    if rows.len() > top.saturating_add(1) {
        let (more, mut rest) = (rows.len() - top, Sum::default());
        rows.drain(top..).for_each(|(_, sum)| rest.merge(&sum));
        rows.push((format!("({more} more)"), rest));
    }
    let all_ns: f64 = rows.iter().map(|(_, sum)| sum.total_ns as f64).sum();
    let line = |(name, sum): &(String, Sum)| {
        let remarks = [
            (sum.bytes, size(sum.bytes)),
            (sum.failed, format!("{} failed", sum.failed)),
            (sum.untimed, format!("{} untimed", sum.untimed)),
        ];
        let remark = remarks
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(_, remark)| remark)
            .collect::<Vec<String>>()
            .join(", ");
        let share = format!("{:.1}%", 100.0 * sum.total_ns as f64 / all_ns);
        let mean = sum.total_ns / (sum.count - sum.untimed).max(1);
        vec![
            format!("  {name}"),
            sum.count.to_string(),
            duration(sum.total_ns),
            share,
            duration(mean),
            duration(sum.max_ns),
            remark,
        ]
    };
    let header = [title, "count", "total", "share", "mean", "max"].map(str::to_owned).to_vec();
    let mut lines: Vec<Vec<String>> =
        std::iter::once(header).chain(rows.iter().map(line)).collect();
    if all_ns == 0.0 {
        lines.iter_mut().for_each(|line| line.truncate(2));
    }
    align(&lines)
}

fn counters(totals: &Totals, top: usize) -> String {
    if totals.counters.is_empty() {
        return String::new();
    }
    let line = |(counter, samples): (&String, &Samples)| {
        vec![
            format!("  {}", name(counter)),
            samples.count.to_string(),
            samples.max.to_string(),
            samples.last.1.to_string(),
        ]
    };
    let header = ["Counters", "count", "max", "last"].map(str::to_owned).to_vec();
    let more = (totals.counters.len() > top)
        .then(|| vec![format!("  ({} more)", totals.counters.len() - top)]);
    align(
        &std::iter::once(header)
            .chain(totals.counters.iter().take(top).map(line))
            .chain(more)
            .collect::<Vec<Vec<String>>>(),
    )
}

/// What the program has named through ROCTx.
fn given_names(processes: &[Process], top: usize) -> String {
    let line = |process: &Process, (what, given): (String, String)| {
        format!("  {what} of process {} is {}\n", process.pid(), name(&given))
    };
    let lines = processes.iter().flat_map(|process| {
        process.given_names().into_iter().map(move |named| line(process, named))
    });
    list("Names", lines.collect(), top)
}

fn list(title: &str, mut lines: Vec<String>, top: usize) -> String {
    if lines.len() > top {
        let more = lines.split_off(top).len();
        lines.push(format!("  ({more} more)\n"));
    }
    if lines.is_empty() { String::new() } else { format!("{title}\n{}", lines.concat()) }
}

fn unfinished(processes: &[Process], top: usize) -> String {
    let mut lines = Vec::new();
    for process in processes {
        for open in process.unfinished() {
            let record = open.as_record();
            let what = match record.payload::<Dispatch>() {
                Some(dispatch) => {
                    let kernel =
                        process.kernel(dispatch.kernel_id).map(|kernel| kernel.short_name());
                    format!(
                        "kernel {}, the oldest on queue {}",
                        name(&kernel.unwrap_or_default()),
                        dispatch.queue_id
                    )
                }
                None if record.domain() == Domain::Marker => {
                    format!("range {}", name(&record.text()))
                }
                None if record.domain() == Domain::Memory => "the oldest copy".to_owned(),
                None => format!("call {}", record.operation()),
            };
            lines.push(format!(
                "  {what} (process {}, thread {})\n",
                process.pid(),
                record.thread()
            ));
        }
    }
    list("Still open", lines, top)
}

fn ledger(processes: &[Process]) -> String {
    let mut counts = BTreeMap::<Domain, [u64; 4]>::new();
    let mut reasons = BTreeMap::<(Domain, Reason), u64>::new();
    for account in processes.iter().flat_map(|process| process.ledger().accounts) {
        let each = [account.seen, account.recorded, account.dropped(), account.unfinished];
        counts
            .entry(account.domain)
            .or_default()
            .iter_mut()
            .zip(each)
            .for_each(|(sum, count)| *sum = sum.saturating_add(count));
        for (reason, count) in account.reasons {
            let sum = reasons.entry((account.domain, reason)).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    let mut text = if counts.values().all(|[seen, recorded, ..]| seen == recorded) {
        let recorded =
            counts.values().fold(0, |sum: u64, [_, recorded, ..]| sum.saturating_add(*recorded));
        format!(
            "Ledger: {} seen and recorded, none dropped, none unfinished.\n",
            counted(recorded, "event")
        )
    } else {
        let header =
            ["Ledger", "seen", "recorded", "dropped", "unfinished"].map(str::to_owned).to_vec();
        let line = |(domain, counts): (&Domain, &[u64; 4])| {
            std::iter::once(format!("  {domain}"))
                .chain(counts.iter().map(u64::to_string))
                .collect()
        };
        align(&std::iter::once(header).chain(counts.iter().map(line)).collect::<Vec<Vec<String>>>())
    };
    text.extend(
        reasons.iter().map(|((domain, reason), count)| format!("  {domain}: {reason}: {count}\n")),
    );
    text
}
