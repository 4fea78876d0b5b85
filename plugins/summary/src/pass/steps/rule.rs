//! What says where a process's steps end: its ranges, else its graphs, else the order of its kernels.

use rustc_hash::FxHashMap;

use super::cycle::{self, Cycle, Item};
use super::journal::{Journal, WorkKind};
use super::step_ranges::{self, StepRanges};
use crate::pass::names::{Name, Names};
use crate::report::StepSource;

const MIN_GRAPH_LAUNCHES: usize = 5;
/// A program may run this many steps directly before it has a graph of them.
const MAX_STEPS_BEFORE_GRAPH: usize = 10;
/// Stands for any kernel that the host then waits for.
const AWAITED: u64 = u64::MAX;

/// The sequence in which a cycle is looked for.
#[derive(Clone, Copy)]
pub(super) enum Sequence {
    Kernels,
    /// For a program that repeats one kernel, whose steps only its waits can mark.
    KernelsAndWaits,
    Graphs,
}

pub(super) enum Rule {
    Ranges(StepRanges),
    Cycle {
        sequence: Sequence,
        cycle: Cycle,
        /// That of the last [`StepEnd`].
        distance: usize,
    },
    /// Each launch of a graph is a step.
    EveryGraph,
    /// An earlier pass found the ends.
    Given(Vec<u64>),
}

/// Where the host is done with a step.
#[derive(Clone, Copy)]
pub(super) struct StepEnd {
    /// The first time that is not the step's.
    pub(super) time: u64,
    /// The text of its range.
    pub(super) label: Option<Name>,
    /// What a cycle needs to go on from here.
    distance: usize,
}

pub(super) struct Found {
    pub(super) rule: Rule,
    pub(super) source: StepSource,
    /// When the host began the first step.
    pub(super) start: u64,
}

impl Rule {
    /// The ends that the journal has after a time, in order.
    pub(super) fn ends(&self, journal: &Journal, names: &Names, after: u64) -> Vec<StepEnd> {
        let plain = |last: u64| StepEnd { time: last.saturating_add(1), label: None, distance: 0 };
        let mut ends: Vec<StepEnd> = match self {
            Self::Ranges(ranges) => {
                let steps = ranges.among(journal.ranges.left(), names).into_iter();
                steps.map(|step| StepEnd { label: Some(step.name), ..plain(step.end) }).collect()
            }
            Self::Cycle { sequence, cycle, distance } => {
                let items = sequence.items(journal);
                let ends = cycle.ends(&items, *distance).into_iter();
                ends.map(|end| StepEnd {
                    distance: end.distance,
                    ..plain(items[end.index].last_launched)
                })
                .collect()
            }
            Self::EveryGraph => {
                let items = Sequence::Graphs.items(journal);
                items.iter().map(|item| plain(item.last_launched)).collect()
            }
            Self::Given(times) => times.iter().map(|time| plain(time.saturating_sub(1))).collect(),
        };
        let mut last = after;
        ends.retain(|end| {
            let is_later = end.time > last;
            last = last.max(end.time);
            is_later
        });
        ends
    }

    /// Tells it that the journal now begins after this end.
    pub(super) fn go_on_from(&mut self, end: &StepEnd) {
        if let Self::Cycle { distance, .. } = self {
            *distance = end.distance;
        }
    }
}

/// `is_whole` says that the journal ends where the process did.
pub(super) fn find(journal: &Journal, names: &Names, is_whole: bool) -> Option<Found> {
    if let Some(ranges) = step_ranges::find(journal, names) {
        let start = ranges.among(journal.ranges.left(), names).first()?.start;
        return Some(Found { rule: Rule::Ranges(ranges), source: StepSource::Ranges, start });
    }
    let by_kernels = by_kernels(journal, is_whole);
    let Some(by_graphs) = by_graphs(journal, is_whole) else { return by_kernels };
    // If the two agree, the kernels also have the first steps, which ran without a graph.
    let count = |found: &Found| found.rule.ends(journal, names, found.start).len();
    let agrees = |by_kernels: &Found| {
        let (more, least) = (count(by_kernels), count(&by_graphs));
        (least..=least + MAX_STEPS_BEFORE_GRAPH.min(least / 2)).contains(&more)
    };
    match by_kernels.filter(agrees) {
        Some(found) => Some(Found { source: StepSource::Graphs, ..found }),
        None => Some(by_graphs),
    }
}

fn by_kernels(journal: &Journal, is_whole: bool) -> Option<Found> {
    let is_of_one =
        |found: &Found| matches!(found.rule, Rule::Cycle { cycle, .. } if cycle.period == 1);
    let plain = Sequence::Kernels.find(journal, is_whole)?;
    if !is_of_one(&plain) {
        return Some(plain);
    }
    let with_waits = Sequence::KernelsAndWaits.find(journal, is_whole);
    with_waits.filter(|found| !is_of_one(found)).or(Some(plain))
}

fn by_graphs(journal: &Journal, is_whole: bool) -> Option<Found> {
    let kernels = journal.launches.left().iter().filter(|launch| launch.kind == WorkKind::Kernel);
    let in_graphs = kernels.clone().filter(|launch| launch.graph.0 != 0).count();
    if in_graphs == 0 || 2 * in_graphs < kernels.count() {
        return None;
    }
    Sequence::Graphs.find(journal, is_whole).or_else(|| {
        let items = Sequence::Graphs.items(journal);
        let start = items.first().filter(|_| items.len() >= MIN_GRAPH_LAUNCHES)?.first_launched;
        Some(Found { rule: Rule::EveryGraph, source: StepSource::Graphs, start })
    })
}

impl Sequence {
    fn find(self, journal: &Journal, is_whole: bool) -> Option<Found> {
        let items = self.items(journal);
        let are_graphs = matches!(self, Self::Graphs);
        let (cycle, first, distance) = cycle::find(&items, are_graphs, is_whole)?;
        Some(Found {
            rule: Rule::Cycle { sequence: self, cycle, distance },
            source: if are_graphs { StepSource::Graphs } else { StepSource::Kernels },
            start: items[first].first_launched,
        })
    }

    fn items(self, journal: &Journal) -> Vec<Item> {
        let mut items = Vec::<Item>::new();
        let mut waits = journal.waits.left().iter().peekable();
        // By a graph's id, the number of its latest launch.
        let mut graphs = FxHashMap::<u32, u32>::default();
        for launch in journal.launches.left() {
            let mut has_waited = launch.kind == WorkKind::Download && launch.graph.0 == 0;
            while waits.next_if(|wait| wait.end <= launch.launched).is_some() {
                has_waited = true;
            }
            if let Some(last) = items.last_mut() {
                last.is_awaited |= has_waited;
            }
            let symbol = match (self, launch.graph) {
                (Self::Graphs, (0, _)) => continue,
                (Self::Graphs, (id, number)) => {
                    let latest = graphs.entry(id).or_default();
                    if let Some(last) = items.last_mut().filter(|_| number <= *latest) {
                        last.last_launched = launch.launched;
                        last.ns = last.ns.saturating_add(launch.ns);
                        continue;
                    }
                    *latest = number;
                    u64::from(id)
                }
                _ if launch.kind != WorkKind::Kernel => continue,
                _ => u64::from(launch.agent_id) << 32 | u64::from(launch.part),
            };
            items.push(Item {
                symbol,
                first_launched: launch.launched,
                last_launched: launch.launched,
                ns: launch.ns,
                is_awaited: false,
            });
        }
        if let Some(last) = items.last_mut() {
            last.is_awaited |= waits.next().is_some();
        }
        if let Self::KernelsAndWaits = self {
            items.iter_mut().filter(|item| item.is_awaited).for_each(|item| item.symbol = AWAITED);
        }
        items
    }
}
