//! A process's steps, and its phases: start-up, warm-up, the steady state, and what comes after.
//!
//! Events wait in a journal. When that is full, or the process has ended, a rule for the steps' ends
//! is looked for in it. The older half is then dealt out: to a series of steps if there is a rule, and
//! else to what came before the steps.

mod analysis;
mod cycle;
mod journal;
mod rule;
mod series;
mod step_ranges;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::analysis::Analysis;
pub(super) use self::analysis::{Difference, Drift, Outlier, StepsDigest};
pub(super) use self::journal::{Border, Launch, WorkKind};
use self::journal::{Contents, IdlePiece, Journal, Parts, RangeEntry, Wait};
use self::rule::{Found, Rule, StepEnd};
use self::series::Series;
use self::step_ranges::Texts;
use super::amount::{Amount, Kind, Part};
use super::idle::Piece;
use super::kernels::Kernels;
use super::names::{Name, Names, Subject};
use crate::ranks::Pace;
use crate::report::{Cause, PhaseName};
use crate::window::{StepTimes, Window};

/// A step has to come five times within this many entries to be found.
const JOURNAL_ENTRIES: usize = 1 << 18;

/// All that one phase of a process holds.
#[derive(Serialize, Deserialize)]
pub(super) struct PhaseDigest {
    pub(super) name: PhaseName,
    pub(super) ns: u64,
    pub(super) contents: Vec<(Part, Amount)>,
}

/// What [`Steps::finish`] has to know of its process.
pub(super) struct Ending<'a> {
    pub(super) start: u64,
    pub(super) last_work_end: u64,
    pub(super) window: Option<&'a Window>,
    pub(super) has_untraced_work: bool,
    pub(super) names: &'a mut Names,
    pub(super) kernels: &'a Kernels,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) steps: Option<StepsDigest>,
    pub(super) pace: Option<Pace>,
    pub(super) phases: Vec<PhaseDigest>,
    pub(super) wanted_times: StepTimes,
}

#[derive(Default)]
pub(super) struct Steps {
    journal: Journal,
    entries: usize,
    parts: Parts,
    /// The launch and the start of the first kernel or copy, and of the program's first kernel.
    first_work: Option<Border>,
    first_kernel: Option<Border>,
    /// What is in no step: before the first work, before the first kernel, and after that.
    loose: [Contents; 3],
    series: Option<Series>,
    /// Whether it is known already what the steps are, or that there are none.
    is_decided: bool,
    wanted: Option<RangeInclusive<u64>>,
    /// By their ids, the names of the ranges that had not ended when idle time was charged to them.
    late_names: FxHashMap<u64, Subject>,
}

impl Steps {
    /// The times of the `wanted` steps are noted.
    pub(super) fn new(window: Option<&Window>, wanted: Option<RangeInclusive<u64>>) -> Self {
        let given = window.and_then(|window| window.steps.as_ref()).map(|steps| {
            let rule = Rule::Given(steps.cuts.clone());
            let start = Border { host: steps.launches.start, gpu: steps.time.start };
            Series::new(Found { rule, source: steps.source, start: start.host }, start, None)
        });
        let is_decided = window.is_some_and(|window| window.launches.is_some());
        Self { series: given, is_decided, wanted, ..Self::default() }
    }

    #[inline]
    pub(super) fn part_id(&mut self, part: Part) -> u32 {
        self.parts.id(part)
    }

    #[inline]
    pub(super) fn add_launch(&mut self, launch: Launch, start: u64) {
        let own = Border { host: launch.launched, gpu: start };
        self.first_work = Some(self.first_work.map_or(own, |first| first.min(own)));
        if launch.kind == WorkKind::Kernel {
            self.first_kernel = Some(self.first_kernel.map_or(own, |first| first.min(own)));
        }
        self.journal.launches.push(launch);
        self.entries += 1;
    }

    /// Adds the pieces of one gap, which this thread ended.
    #[inline]
    pub(super) fn add_gap(&mut self, pieces: &mut [Piece], thread: u32, agent_id: u32) {
        pieces.sort_by_key(|piece| piece.time.start);
        for piece in &*pieces {
            self.journal.idle.push(IdlePiece {
                start: piece.time.start,
                end: piece.time.end,
                ns: piece.ns,
                part: self.parts.id(piece.part),
                thread,
                agent_id,
                is_restart: piece.restart_ns > 0,
                opens_part: piece.opens_part,
                opens_cause: piece.opens_cause,
            });
        }
        self.entries += pieces.len();
    }

    pub(super) fn add_wait(&mut self, call: Subject, end: u64, ns: u64) {
        let part = self.parts.id(Part::new(Kind::Synchronize, call));
        self.journal.waits.push(Wait { end, ns, part });
        self.entries += 1;
    }

    #[inline]
    pub(super) fn add_range(&mut self, name: Name, thread: u32, start: u64, end: u64) {
        self.journal.ranges.push(RangeEntry { start, end, name, thread });
        self.entries += 1;
    }

    pub(super) fn name_range(&mut self, id: u64, name: Subject) {
        self.late_names.insert(id, name);
    }

    /// If it is time to [`deal_out`](Self::deal_out), the time before which all gaps have to be charged.
    #[inline]
    pub(super) fn due_to_deal_out(&self) -> Option<u64> {
        (self.entries >= JOURNAL_ENTRIES).then(|| self.journal.middle())
    }

    /// Makes room in the journal.
    #[cold]
    pub(super) fn deal_out(&mut self, horizon: u64, names: &Names) {
        self.take_steps(horizon, names);
        // All entries may have one time, if the trace is damaged.
        for until in [horizon, u64::MAX].map(Border::at) {
            if self.journal.len() > JOURNAL_ENTRIES / 4 * 3 {
                self.take_rest(until);
            }
        }
        if self.journal.len() > JOURNAL_ENTRIES / 4 * 3 {
            self.journal = Journal::default();
        }
        self.entries = self.journal.len();
    }

    fn take_steps(&mut self, horizon: u64, names: &Names) {
        self.journal.tidy();
        let mut ends = self.ends(names);
        if ends.is_empty()
            && self.may_begin_series(horizon)
            && let Some(found) = rule::find(&self.journal, names, horizon == u64::MAX)
        {
            self.begin_series(found);
            ends = self.ends(names);
        }
        if let Some(series) = &mut self.series {
            series.take_steps(&ends, horizon, &mut self.journal, &mut self.parts);
        }
    }

    /// The ends of the series' steps that are in the journal.
    fn ends(&self, names: &Names) -> Vec<StepEnd> {
        let Some(series) = &self.series else { return Vec::new() };
        series.rule.ends(&self.journal, names, series.end.host)
    }

    /// A series gives way once the program has gone on without it for longer than it lasted. It was
    /// then a loop of the start-up, such as one that tunes a kernel.
    fn may_begin_series(&self, horizon: u64) -> bool {
        let now = if horizon == u64::MAX { self.journal.middle() } else { horizon };
        let is_over = |series: &Series| {
            now.saturating_sub(series.end.gpu) > series.end.gpu - series.start.gpu
        };
        !self.is_decided && self.series.as_ref().is_none_or(is_over)
    }

    fn begin_series(&mut self, found: Found) {
        if let Some(earlier) = self.series.take() {
            earlier.add_contents_to(&mut self.loose[2]);
        }
        let gpu = self.journal.end_of_work_before(found.start).max(found.start);
        let start = Border { host: found.start, gpu };
        self.take_loose(start);
        self.series = Some(Series::new(found, start, self.wanted.clone()));
    }

    /// Takes what lies before a border into the step that has not ended, if there are steps.
    fn take_rest(&mut self, until: Border) {
        match &mut self.series {
            Some(series) => series.take_open(until, &mut self.journal, &mut self.parts),
            None => self.take_loose(until),
        }
    }

    fn take_loose(&mut self, until: Border) {
        let borders = [self.first_work, self.first_kernel, None];
        for (border, contents) in borders.into_iter().zip(&mut self.loose) {
            let until = border.map_or(until, |border| border.min(until));
            self.journal.take(until, |part, amount| contents.add(part, amount));
        }
    }

    /// Every gap has been charged.
    pub(super) fn finish(mut self, mut ending: Ending<'_>) -> Outcome {
        self.take_steps(u64::MAX, ending.names);
        let gpu = if ending.window.is_some() { u64::MAX } else { ending.last_work_end };
        let until = Border { host: u64::MAX, gpu };
        self.take_rest(until);
        if let Some(empty) = self.series.take_if(|series| series.count == 0) {
            empty.add_contents_to(&mut self.loose[2]);
        }

        let given = ending.window.and_then(|window| window.steps.as_ref());
        let name = self.range_name(ending.names).or_else(|| given?.name.clone());
        let parts = self.final_parts(&mut ending);
        let mut outcome = Outcome::default();
        let mut warm_up = 0;
        if let Some(series) = &self.series {
            let analysis =
                Analysis { series, parts: &parts, names: ending.names, kernels: ending.kernels };
            warm_up = match given {
                Some(given) if given.warm_up < series.count => given.warm_up as usize,
                None if ending.window.is_none() => analysis.warm_up(),
                _ => 0,
            };
            let first_number = given.map_or(0, |given| given.first_number);
            outcome.pace = Some(analysis.pace(warm_up));
            outcome.steps = Some(analysis.digest(warm_up, name.clone(), first_number));
            let wanted = series.wanted_times.clone();
            outcome.wanted_times = StepTimes {
                count: series.count,
                source: series.source,
                name,
                warm_up: (warm_up as u64).saturating_sub(wanted.first_number),
                ..wanted
            };
        }
        outcome.phases = self.phases(&ending, warm_up, &parts);
        outcome
    }

    /// The name of the steps' ranges. Their family is folded, if it is large.
    fn range_name(&self, names: &mut Names) -> Option<String> {
        let Rule::Ranges(ranges) = self.series.as_ref()?.rule else { return None };
        let name = match ranges.texts {
            Texts::One(name) => name,
            Texts::Family(family) => {
                names.fold_if_large(family);
                names.name_of_family(family)
            }
        };
        Some(names.text(name))
    }

    /// By id, each part under its final name. In steps, texts with a counter go by their family's
    /// name, or no step could be compared with another.
    fn final_parts(&self, ending: &mut Ending<'_>) -> Vec<Part> {
        let step_texts = self.series.as_ref().and_then(|series| match series.rule {
            Rule::Ranges(ranges) => Some(ranges.texts),
            Rule::Cycle { .. } | Rule::EveryGraph | Rule::Given(_) => None,
        });
        let has_steps = self.series.as_ref().is_some_and(|series| series.count > 1);
        let finish = |part: &Part| {
            if ending.has_untraced_work && part.cause().is_some() {
                return Part::nameless(Cause::UntracedWork);
            }
            let subject = self.late_names.get(&part.open_range).copied().unwrap_or(part.subject);
            let Subject::Text(name) = subject else { return Part::new(part.kind, subject) };
            let family = ending.names.family_of(name);
            let is_counter =
                step_texts == Some(Texts::Family(family)) || ending.names.is_counter(family);
            let name =
                if has_steps && is_counter { ending.names.name_of_family(family) } else { name };
            Part::new(part.kind, Subject::Text(ending.names.current(name)))
        };
        self.parts.all.iter().map(finish).collect()
    }

    fn phases(&self, ending: &Ending<'_>, warm_up: usize, parts: &[Part]) -> Vec<PhaseDigest> {
        let first_work = match ending.window {
            Some(window) => window.times.first().map(|time| Border::at(time.start)),
            None => self.first_work,
        };
        let Some(first_work) = first_work else { return Vec::new() };
        let [before_work, before_kernel, before_steps] = &self.loose;
        let [mut start_up, mut warming, mut steady, mut after] =
            [(); 4].map(|()| Contents::default());
        start_up.add_all(before_work.iter());
        let has_kernels = self.first_kernel.is_some();
        let middle = if self.series.is_some() { &mut warming } else { &mut steady };
        middle.add_all(before_steps.iter());
        let holder = if has_kernels { &mut start_up } else { middle };
        holder.add_all(before_kernel.iter());

        let begun = self.first_kernel.unwrap_or(first_work).gpu;
        let mut times = [ending.start, begun, begun, ending.last_work_end, ending.last_work_end];
        if let Some(series) = &self.series {
            let (warm_steps, steady_steps) = series.first.split_at(warm_up);
            warm_steps.iter().for_each(|step| warming.add_all(step.amounts()));
            steady_steps.iter().for_each(|step| steady.add_all(step.amounts()));
            steady.add_all(series.later_contents.iter());
            after.add_all(series.open.iter());
            times[1] = begun.min(series.start.gpu);
            times[2] = warm_steps.last().map_or(series.start.gpu, |step| step.start + step.ns);
            times[3] = series.end.gpu;
        }
        let digest = |name: PhaseName, ns: u64, contents: &[&Contents]| {
            let mut by_part = BTreeMap::<Part, Amount>::new();
            for (id, amount) in contents.iter().flat_map(|contents| contents.iter()) {
                by_part.entry(parts[id as usize]).or_default().add(amount);
            }
            by_part.retain(|part, _| part.kind != Kind::Range);
            PhaseDigest { name, ns, contents: by_part.into_iter().collect() }
        };
        let all = [&start_up, &warming, &steady, &after];
        // The user chose that time, and wants the findings of all of it.
        if let Some(window) = ending.window {
            return vec![digest(PhaseName::Steady, window.duration_ns(), &all)];
        }
        let lengths = times.windows(2).map(|two| two[1].saturating_sub(two[0]));
        let phases = PhaseName::ALL.into_iter().zip(lengths).zip(all);
        phases.map(|((name, ns), contents)| digest(name, ns, &[contents])).collect()
    }
}
