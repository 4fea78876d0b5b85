//! How the ranks of a job differ, and which is the slowest.
//!
//! Ranks that wait for each other all end together, so the slowest is the one that computes longest
//! outside RCCL's kernels. Where they compute alike, it is the one that takes longest outside those.
//! Both are taken from the median steady step, so that neither start-up nor an early start counts.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::report::{Rank, Ranks, Report, Spread, sum};
use crate::text::units::{duration, percent};

/// A rank stands out if it is this far above the median in its kernels' time.
const KERNEL_MARGIN: Margin = Margin { share: 0.05, ns: 0 };
/// The host's times vary more. Where the scheduler puts a thread can alone cost it up to 200 µs
/// in every step.
const HOST_MARGIN: Margin = Margin { share: 0.1, ns: 200_000 };
/// An excess that is less than this much of the rank's whole time slows nobody down.
const LEAST_EFFECT: f64 = 0.01;
/// Times that differ by less than this are a tie.
const TIE: f64 = 0.01;
const MAX_NAMED_RANKS: usize = 4;

/// The quartiles of a process's steady steps.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Pace {
    /// Their time in the program's kernels other than RCCL's.
    pub(crate) compute_ns: [u64; 3],
    /// Their time outside RCCL's kernels.
    pub(crate) own_ns: [u64; 3],
}

#[derive(Default)]
pub(crate) struct ProcessTotals {
    pub(crate) compute_ns: u64,
    pub(crate) collective_ns: u64,
    pub(crate) first_kernel_ns: Option<u64>,
    pub(crate) pace: Option<Pace>,
}

/// One process's time in one kernel or range. There may be millions, so it is packed.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(crate) struct ProcessTime {
    pub(crate) process: u32,
    pub(crate) ns: u64,
}

/// For each name, the lists that together have the times of all processes.
pub(crate) type ProcessTimes<'a> = BTreeMap<String, Vec<&'a [ProcessTime]>>;

/// How far a rank must be above the median, both as a share of it and in time.
struct Margin {
    share: f64,
    ns: u64,
}

/// One way to compare the ranks.
struct Measure {
    words: &'static str,
    margin: Margin,
    /// For each rank: its lower quartile, its median and its upper quartile, or three times one figure.
    times: Vec<[u64; 3]>,
}

/// Where no process has a rank, those that used a GPU stand in for ranks.
pub(crate) fn compare(
    report: &Report,
    totals: &[ProcessTotals],
    kernels: &ProcessTimes<'_>,
    ranges: &ProcessTimes<'_>,
) -> Option<Ranks> {
    let mut gpu_times = BTreeMap::<usize, (u64, u64)>::new();
    for gpu in &report.gpus {
        let (start, end) = gpu_times.entry(gpu.process).or_insert((gpu.start_ns, gpu.end_ns));
        *start = gpu.start_ns.min(*start);
        *end = gpu.end_ns.max(*end);
    }
    let has_ranks = report.processes.iter().any(|process| process.rank.is_some());
    let mut members = BTreeMap::<usize, Vec<usize>>::new();
    for (index, process) in report.processes.iter().enumerate() {
        let stand_in = (!has_ranks && gpu_times.contains_key(&index)).then_some(index);
        if let Some(rank) = process.rank.map(|rank| rank as usize).or(stand_in) {
            members.entry(rank).or_default().push(index);
        }
    }
    if members.len() < 2 {
        return None;
    }

    let mut rank_of_process = vec![None; report.processes.len()];
    let mut each = Vec::new();
    let mut paces = Vec::new();
    let mut spans = Vec::new();
    for (place, processes) in members.into_values().enumerate() {
        processes.iter().for_each(|index| rank_of_process[*index] = Some(place));
        let span_of = |index: &usize| {
            let process = &report.processes[*index];
            let life = gpu_times.is_empty().then_some((process.start_ns, process.end_ns));
            (*index, gpu_times.get(index).copied().or(life).unwrap_or_default())
        };
        let all = processes.iter().map(span_of);
        let longest = all.max_by_key(|(_, (start, end))| end.saturating_sub(*start));
        let (main, (start, end)) = longest.unwrap_or_default();
        let pace = totals[main].pace;
        each.push(Rank {
            name: report.processes[processes[0]].label(),
            compute_ns: sum(processes.iter().map(|index| totals[*index].compute_ns)),
            collective_ns: sum(processes.iter().map(|index| totals[*index].collective_ns)),
            elapsed_ns: end.saturating_sub(start),
            step_ns: pace.map(|pace| pace.own_ns[1]),
            processes,
        });
        paces.push(pace);
        spans.push((totals[main].first_kernel_ns.unwrap_or(start), end));
    }
    let measures = match paces.into_iter().collect::<Option<Vec<Pace>>>() {
        Some(paces) => by_steps(&paces),
        None => by_totals(&each, &spans),
    };
    let (slowest, text) = slowest(&each, &measures);
    let [kernels, ranges] =
        [kernels, ranges].map(|times| spreads(times, &rank_of_process, each.len()));
    Some(Ranks { each, slowest, text, kernels, ranges })
}

fn by_steps(paces: &[Pace]) -> [Measure; 2] {
    let computing = paces.iter().map(|pace| pace.compute_ns).collect();
    let taking = paces.iter().map(|pace| pace.own_ns).collect();
    [
        Measure { words: "a step in kernels", margin: KERNEL_MARGIN, times: computing },
        Measure { words: "a step", margin: HOST_MARGIN, times: taking },
    ]
}

/// `spans` are from each rank's first kernel to its last work.
fn by_totals(ranks: &[Rank], spans: &[(u64, u64)]) -> [Measure; 2] {
    // Ranks that run together are timed from when the last of them began, as the others wait for it.
    let last_start = spans.iter().map(|(start, _)| *start).max().unwrap_or(0);
    let run_together = spans.iter().all(|(_, end)| *end > last_start);
    let own_ns = |(rank, (start, end)): (&Rank, &(u64, u64))| {
        let start = if run_together { last_start } else { *start };
        [end.saturating_sub(start).saturating_sub(rank.collective_ns); 3]
    };
    let computing = ranks.iter().map(|rank| [rank.compute_ns; 3]).collect();
    let taking = ranks.iter().zip(spans).map(own_ns).collect();
    [
        Measure { words: "in kernels", margin: KERNEL_MARGIN, times: computing },
        Measure { words: "from start to end", margin: HOST_MARGIN, times: taking },
    ]
}

/// The second measure is of the ranks' whole time.
fn slowest(ranks: &[Rank], measures: &[Measure; 2]) -> (Option<usize>, String) {
    let has_collectives = ranks.iter().any(|rank| rank.collective_ns > 0);
    for Measure { words, margin, times } in measures {
        let mut order = Vec::from_iter(0..ranks.len());
        order.sort_by_key(|place| times[*place][1]);
        let [_, median_ns, usual_most_ns] = times[order[(order.len() - 1) / 2]];
        let last = order[order.len() - 1];
        let [least_ns, most_ns, _] = times[last];
        let excess_ns = (most_ns - median_ns) as f64;
        let stands_out = least_ns > usual_most_ns
            && excess_ns >= margin.share * median_ns as f64
            && excess_ns >= margin.ns as f64
            && excess_ns >= LEAST_EFFECT * measures[1].times[last][1] as f64;
        if !stands_out {
            continue;
        }
        let tied =
            Vec::from_iter((0..ranks.len()).filter(|place| is_tie(times[*place][1], most_ns)));
        let mut names =
            Vec::from_iter(tied.iter().take(MAX_NAMED_RANKS).map(|it| ranks[*it].name.clone()));
        names.extend(
            (tied.len() > names.len()).then(|| format!("{} more", tied.len() - names.len())),
        );
        let text = format!(
            "The slowest {} {}: {} {words}{}, against a median of {}.",
            if tied.len() == 1 { "is" } else { "are" },
            names.join(" and "),
            duration(most_ns),
            if has_collectives { ", leaving out RCCL's kernels" } else { "" },
            duration(median_ns),
        );
        return ((tied.len() == 1).then_some(last), text);
    }
    let least = percent(KERNEL_MARGIN.share);
    (None, format!("No rank is steadily slower than the median one by {least} or more."))
}

fn is_tie(ns: u64, most_ns: u64) -> bool {
    (most_ns - ns) as f64 <= TIE * most_ns as f64
}

/// The widest first.
fn spreads(
    by_name: &ProcessTimes<'_>,
    rank_of_process: &[Option<usize>],
    count: usize,
) -> Vec<Spread> {
    let spread = |(name, lists): (&String, &Vec<&[ProcessTime]>)| {
        let mut order = Vec::from_iter((0..count).map(|place| (0_u64, place)));
        for &ProcessTime { process, ns } in lists.iter().copied().flatten() {
            if let Some(place) = rank_of_process[process as usize] {
                order[place].0 = order[place].0.saturating_add(ns);
            }
        }
        order.sort_unstable();
        let ((min_ns, fastest), (max_ns, slowest)) = (order[0], order[count - 1]);
        let slowest = (!is_tie(order[count - 2].0, max_ns)).then_some(slowest);
        let median_ns = order[(count - 1) / 2].0;
        (max_ns > 0).then(|| Spread {
            name: name.clone(),
            min_ns,
            median_ns,
            max_ns,
            fastest,
            slowest,
        })
    };
    let mut spreads = Vec::from_iter(by_name.iter().filter_map(spread));
    spreads.sort_by_key(|spread| Reverse(spread.max_ns - spread.min_ns));
    spreads
}
