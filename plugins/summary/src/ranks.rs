//! How the ranks of a job differ, and which is the slowest.
//!
//! Ranks that wait for each other all end together, so the slowest is the one that computes longest
//! outside RCCL's kernels. Where they compute alike, it is the one that takes longest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::report::{Rank, Ranks, Report, Spread, sum};
use crate::text::units::{duration, percent};

/// A rank stands out if it is this far above the median.
const LEAST_EXCESS: f64 = 0.05;

pub(crate) struct ProcessTotals {
    pub(crate) compute_ns: u64,
    pub(crate) collective_ns: u64,
    pub(crate) kernels: BTreeMap<String, u64>,
    pub(crate) ranges: BTreeMap<String, u64>,
}

/// For each name, the time of each rank.
type ByName = BTreeMap<String, Vec<u64>>;

/// Where no process has a rank, those that used a GPU stand in for ranks.
pub(crate) fn compare(
    report: &Report,
    totals_of: impl Fn(usize) -> ProcessTotals,
) -> Option<Ranks> {
    let mut gpu_times = BTreeMap::<usize, (u64, u64)>::new();
    for gpu in &report.gpus {
        let (start, end) = gpu_times.entry(gpu.process).or_insert((gpu.start_ns, gpu.end_ns));
        (*start, *end) = (gpu.start_ns.min(*start), gpu.end_ns.max(*end));
    }
    let has_ranks = report.processes.iter().any(|process| process.rank.is_some());
    let mut members = BTreeMap::<usize, Vec<usize>>::new();
    for (index, process) in report.processes.iter().enumerate() {
        let stand_in = (!has_ranks && gpu_times.contains_key(&index)).then_some(index);
        if let Some(rank) = process.rank.map(|rank| rank as usize).or(stand_in) {
            members.entry(rank).or_default().push(index);
        }
    }
    let count = members.len();
    if count < 2 {
        return None;
    }

    let (mut kernels, mut ranges, mut each) = (ByName::new(), ByName::new(), Vec::new());
    for (place, processes) in members.into_values().enumerate() {
        let mut rank = Rank { name: report.processes[processes[0]].label(), ..Rank::default() };
        for &index in &processes {
            let (totals, process) = (totals_of(index), &report.processes[index]);
            rank.compute_ns = sum([rank.compute_ns, totals.compute_ns]);
            rank.collective_ns = sum([rank.collective_ns, totals.collective_ns]);
            let life = gpu_times.is_empty().then_some((process.start_ns, process.end_ns));
            let (start, end) = gpu_times.get(&index).copied().or(life).unwrap_or_default();
            rank.elapsed_ns = rank.elapsed_ns.max(end.saturating_sub(start));
            for (all, own) in [(&mut kernels, totals.kernels), (&mut ranges, totals.ranges)] {
                for (name, ns) in own.into_iter().filter(|(_, ns)| *ns > 0) {
                    let time = &mut all.entry(name).or_insert_with(|| vec![0; count])[place];
                    *time = time.saturating_add(ns);
                }
            }
        }
        each.push(Rank { processes, ..rank });
    }
    let (slowest, text) = slowest(&each);
    Some(Ranks { each, slowest, text, kernels: spreads(kernels), ranges: spreads(ranges) })
}

fn slowest(ranks: &[Rank]) -> (usize, String) {
    let computing = spread("in kernels", ranks.iter().map(|rank| rank.compute_ns).collect());
    let not_waiting = ranks.iter().map(|rank| rank.elapsed_ns.saturating_sub(rank.collective_ns));
    let taking = spread("from start to end", not_waiting.collect());
    let excess =
        |time: &Spread| (time.max_ns - time.median_ns) as f64 / time.median_ns.max(1) as f64;
    let Some(time) = [&computing, &taking].into_iter().find(|time| excess(time) >= LEAST_EXCESS)
    else {
        let slowest = if computing.max_ns > 0 { computing.slowest } else { taking.slowest };
        let (name, least) = (&ranks[slowest].name, percent(LEAST_EXCESS));
        return (slowest, format!("The slowest is {name}, which is within {least} of the median."));
    };
    let has_collectives = ranks.iter().any(|rank| rank.collective_ns > 0);
    let text = format!(
        "The slowest is {}: {} {}{}, against a median of {}.",
        ranks[time.slowest].name,
        duration(time.max_ns),
        time.name,
        if has_collectives { ", leaving out RCCL's kernels" } else { "" },
        duration(time.median_ns),
    );
    (time.slowest, text)
}

/// The widest first.
fn spreads(times: ByName) -> Vec<Spread> {
    let mut spreads = Vec::from_iter(times.into_iter().map(|(name, times)| spread(&name, times)));
    spreads.sort_by_key(|spread| Reverse(spread.max_ns - spread.min_ns));
    spreads
}

fn spread(name: &str, times: Vec<u64>) -> Spread {
    let mut order = Vec::from_iter(times.into_iter().zip(0..));
    order.sort_unstable();
    let ((min_ns, fastest), (max_ns, slowest)) = (order[0], order[order.len() - 1]);
    let median_ns = order[(order.len() - 1) / 2].0;
    Spread { name: name.to_owned(), min_ns, median_ns, max_ns, fastest, slowest }
}
