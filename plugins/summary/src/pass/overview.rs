//! What the page draws beside the report: the timeline with its index, the flame graph and the memory
//! curves.

use std::collections::BTreeMap;

use rocscope_plugin::Domain;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::conclude::Conclusion;
use super::drawing::{Drawing, Placement, tally};
use super::kernels::Identity;
use super::names::Subject;
use super::timeline::{FlameNode, Kind, Timeline, kernel_key};
use super::waits::Wording;
use crate::report::Report;

/// For all curves together.
const MAX_POINTS: usize = 40_000;

#[derive(Serialize)]
pub(crate) struct Overview {
    #[serde(flatten)]
    drawing: Drawing,
    processes: Vec<ProcessFacts>,
    /// Each is a label's index and a [`tally`], and then for each slice the time since the last
    /// start, its duration, its count and its events' time. It is empty if no slice is summarised.
    index: Vec<Vec<u64>>,
    is_index_whole: bool,
    flame: Vec<FlameNode>,
    curves: Vec<Curve>,
}

#[derive(Serialize)]
struct ProcessFacts {
    /// What turns the report's moments into the timeline's, where the hosts' clocks are aligned.
    shift_ns: i64,
    has_hip: bool,
    has_exited: bool,
    longest_lead_ns: u64,
}

#[derive(Serialize)]
struct Curve {
    process: usize,
    name: String,
    is_gpu: bool,
    /// Each is a moment, the most bytes in use from then to the next, and the bytes at the end.
    points: Vec<[u64; 3]>,
}

/// What an excerpt needs in order to have the times and the names of the page that asks for it.
#[derive(Default, Serialize, Deserialize)]
pub struct Legend {
    /// For each process, what turns its times into the timeline's.
    pub(super) offsets_ns: Vec<i64>,
    /// By the kernels' keys.
    pub(super) kernel_names: FxHashMap<u64, String>,
    pub(super) grain_ns: u64,
}

impl Conclusion {
    /// Makes the next overview smaller.
    pub(crate) fn coarsen(&mut self) {
        self.timeline.iter_mut().for_each(Timeline::coarsen);
    }

    pub(crate) fn legend(&self, report: &Report) -> Legend {
        let kernels = (0..).zip(&self.merged.kernels.rows);
        let kernel_names = kernels.filter_map(|(place, (identity, _))| {
            let Identity::Code { .. } = identity else { return None };
            Some((kernel_key(identity), self.name_of(Subject::Kernel(place))?))
        });
        let offset = |(process, shift_ns): (usize, i64)| {
            let began = self.merged.processes[process].began;
            self.moment(process, began).wrapping_sub(began).cast_signed().wrapping_add(shift_ns)
        };
        Legend {
            offsets_ns: shifts_ns(report).into_iter().enumerate().map(offset).collect(),
            kernel_names: kernel_names.collect(),
            grain_ns: self.timeline.as_ref().map_or(0, |timeline| timeline.picture.grain_ns),
        }
    }

    /// The index has at most `most_series` series. `has_exited` is asked of each process.
    pub(crate) fn overview(
        &self,
        report: &Report,
        most_series: usize,
        has_exited: &[bool],
    ) -> Overview {
        let empty = Timeline::default();
        let timeline = self.timeline.as_ref().unwrap_or(&empty);
        let legend = self.legend(report);
        let placement =
            |process: usize| Placement { process, offset_ns: legend.offsets_ns[process] };
        let mut drawing = Drawing::of(timeline, &legend.kernel_names, &placement);
        let mut gpus = BTreeMap::new();
        for lane in &mut drawing.lanes {
            let Some(agent) = lane.heading.agent else { continue };
            let look_up = || self.gpu_index(lane.process, agent);
            lane.gpu = *gpus.entry((lane.process, agent)).or_insert_with(look_up);
        }

        let processes = self.merged.processes.iter().zip(shifts_ns(report)).zip(has_exited);
        let processes = processes.enumerate().map(|(index, ((facts, shift_ns), &has_exited))| {
            let mut accounts = facts.ledger.iter();
            let has_hip = accounts.any(|it| it.domain == Domain::Hip.id() && it.seen > 0);
            let longest_lead_ns = timeline.longest_leads_ns.get(&index).copied().unwrap_or(0);
            ProcessFacts { shift_ns, has_hip, has_exited, longest_lead_ns }
        });
        let is_summarised = drawing.grain_ns > 0;
        Overview {
            drawing,
            processes: processes.collect(),
            index: index(timeline, if is_summarised { most_series } else { 0 }, &placement),
            is_index_whole: !is_summarised
                || timeline.is_index_whole && timeline.series.len() <= most_series,
            flame: timeline.flame.widest(),
            curves: self.curves(),
        }
    }

    fn curves(&self) -> Vec<Curve> {
        let processes = self.merged.processes.iter().enumerate();
        let pools =
            processes.flat_map(|(index, facts)| facts.memory.iter().map(move |pool| (index, pool)));
        let allowed = (MAX_POINTS / pools.clone().count().max(1)).max(1);
        let curves = pools.map(|(process, pool)| {
            let points =
                pool.curve.chunks(pool.curve.len().div_ceil(allowed).max(1)).map(|points| {
                    let highest = points.iter().map(|point| point.highest).max().unwrap_or(0);
                    [self.moment(process, points[0].time), highest, points[points.len() - 1].last]
                });
            let (name, is_gpu) = (pool.row.name.clone(), pool.row.is_gpu);
            Curve { process, name, is_gpu, points: points.collect() }
        });
        curves.collect()
    }
}

/// Each host is moved forward to the clock that is furthest ahead, so no time falls before the start.
fn shifts_ns(report: &Report) -> Vec<i64> {
    let ahead_ns = BTreeMap::from_iter(report.clocks.iter().map(|it| (&it.host, it.offset_ns)));
    let most_ns = ahead_ns.values().copied().fold(0, i64::max);
    let shift = |host| most_ns.saturating_sub(ahead_ns.get(host).copied().unwrap_or(0));
    report.processes.iter().map(|process| shift(&process.host)).collect()
}

/// If it cannot have all series, it keeps those of kernels, copies and calls first.
fn index(
    timeline: &Timeline,
    most: usize,
    placement: &dyn Fn(usize) -> Placement,
) -> Vec<Vec<u64>> {
    let mut all = Vec::from_iter(timeline.series.iter().zip(&timeline.index.lists));
    all.sort_by_key(|(series, _)| {
        matches!(timeline.labels.all[series.label as usize].kind, Kind::Range | Kind::Mark)
    });
    let encoded = all.into_iter().take(most).map(|(series, slices)| {
        let lane = &timeline.lanes[series.tally.longest_lane as usize];
        let offset_ns = placement(lane.process).offset_ns;
        let mut numbers = vec![series.label.into()];
        numbers.extend(tally(timeline, &series.tally, placement));
        // The tally says all that there is to say of a lone event.
        let mut slices = Vec::from_iter(slices.iter().filter(|_| series.tally.count > 1));
        slices.sort_by_key(|slice| slice.start);
        let mut last_start = 0;
        for slice in slices {
            let start = slice.start.saturating_add_signed(offset_ns);
            numbers.extend([start - last_start, slice.end - slice.start]);
            numbers.extend([slice.count, slice.inside_ns]);
            last_start = start;
        }
        numbers
    });
    encoded.collect()
}
