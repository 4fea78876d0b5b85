//! The steps that one rule has found, in memory that does not grow with their number.
//!
//! A step lasts from the end of the one before it to its own end. It ends when the host has left it
//! and its last kernel has finished. So the steps add up to the run, also where the host is far ahead
//! of the GPU, and a stall before a step's first kernel is that step's.
//!
//! Every step counts in the sums. Kept with their contents are the first, the slowest, and an even
//! sample of all.

use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::journal::{Border, Contents, Journal, Parts};
use super::rule::{Found, Rule, StepEnd};
use crate::pass::amount::Amount;
use crate::pass::durations::Durations;
use crate::pass::names::Name;
use crate::report::StepSource;
use crate::window::StepTimes;

/// No warm-up is longer.
pub(super) const FIRST_STEPS: usize = 50;
pub(super) const SLOWEST_STEPS: usize = 50;
/// The sample is halved when it has more steps, or more amounts in more than a few steps.
const MAX_SAMPLE: usize = 400;
const MAX_SAMPLED_AMOUNTS: usize = 1 << 17;
const MIN_SAMPLE: usize = 40;
/// Of more wanted steps than this, only the first start and the last end are kept.
const MAX_WANTED_CUTS: usize = 1 << 20;

pub(super) struct Step {
    pub(super) number: u64,
    pub(super) start: u64,
    pub(super) ns: u64,
    pub(super) label: Option<Name>,
    pub(super) contents: Vec<(u32, Amount)>,
}

pub(super) struct Series {
    pub(super) rule: Rule,
    pub(super) source: StepSource,
    pub(super) start: Border,
    pub(super) end: Border,
    pub(super) count: u64,
    /// What has been taken of a step that is too long for the journal.
    pub(super) open: Contents,
    pub(super) first: Vec<Arc<Step>>,
    /// Of the steps after those. The contents lack their ranges.
    pub(super) later_durations: Durations,
    pub(super) later_contents: Contents,
    /// Of the later steps, the slowest first.
    pub(super) slowest: Vec<Arc<Step>>,
    pub(super) sample: Vec<Arc<Step>>,
    /// The sample has one step in two to the power of this.
    halvings: u32,
    sampled_amounts: usize,
    wanted: Option<RangeInclusive<u64>>,
    pub(super) wanted_times: StepTimes,
}

/// Multiples of the golden ratio are spread evenly, and keep time with no period of the program's.
#[inline]
fn is_sampled(number: u64, halvings: u32) -> bool {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15).leading_zeros() >= halvings
}

impl Series {
    pub(super) fn new(found: Found, start: Border, wanted: Option<RangeInclusive<u64>>) -> Self {
        Self {
            rule: found.rule,
            source: found.source,
            start,
            end: start,
            count: 0,
            open: Contents::default(),
            first: Vec::new(),
            later_durations: Durations::default(),
            later_contents: Contents::default(),
            slowest: Vec::new(),
            sample: Vec::new(),
            halvings: 0,
            sampled_amounts: 0,
            wanted,
            wanted_times: StepTimes::default(),
        }
    }

    /// Takes the steps out of the journal that end by the horizon.
    pub(super) fn take_steps(
        &mut self,
        ends: &[StepEnd],
        horizon: u64,
        journal: &mut Journal,
        parts: &mut Parts,
    ) {
        for end in ends {
            let gpu = journal.end_of_work_before(end.time).max(end.time).max(self.end.gpu);
            if gpu > horizon {
                return;
            }
            let border = Border { host: end.time, gpu };
            self.take_step(border, end.label, journal, parts);
            if self.wanted.as_ref().is_some_and(|wanted| wanted.contains(&self.count)) {
                self.note_wanted(border);
            }
            self.rule.go_on_from(end);
            self.end = border;
            self.count += 1;
        }
    }

    /// Takes what lies before a time into the step that has not ended.
    pub(super) fn take_open(&mut self, until: Border, journal: &mut Journal, parts: &mut Parts) {
        let taken = journal.take(until, |part, amount| self.open.add(part, amount));
        journal.add_ranges(taken, self.end.host, parts, |part, amount| self.open.add(part, amount));
    }

    #[inline]
    fn take_step(
        &mut self,
        end: Border,
        label: Option<Name>,
        journal: &mut Journal,
        parts: &mut Parts,
    ) {
        let ns = end.gpu - self.end.gpu;
        let is_first = self.first.len() < FIRST_STEPS;
        let is_slow =
            !is_first && self.slowest.get(SLOWEST_STEPS - 1).is_none_or(|least| ns > least.ns);
        let is_in_sample = is_sampled(self.count, self.halvings);
        if !is_first {
            self.later_durations.add(ns);
        }
        if !is_first && !is_slow && !is_in_sample && self.open.0.is_empty() {
            journal.take(end, |part, amount| self.later_contents.add(part, amount));
            return;
        }
        let contents = self.take_contents(end, journal, parts);
        let step = Arc::new(Step { number: self.count, start: self.end.gpu, ns, label, contents });
        if is_first {
            self.first.push(step.clone());
        } else {
            self.later_contents.add_all(step.amounts());
        }
        if is_slow {
            let place = self.slowest.partition_point(|slower| slower.ns >= ns);
            self.slowest.insert(place, step.clone());
            self.slowest.truncate(SLOWEST_STEPS);
        }
        if is_in_sample {
            self.add_to_sample(step);
        }
    }

    #[cold]
    fn take_contents(
        &mut self,
        end: Border,
        journal: &mut Journal,
        parts: &mut Parts,
    ) -> Vec<(u32, Amount)> {
        let open = std::mem::take(&mut self.open);
        let mut contents = FxHashMap::from_iter(open.iter().map(|(part, amount)| (part, *amount)));
        let mut add = |part: u32, amount: &Amount| contents.entry(part).or_default().add(amount);
        let taken = journal.take(end, &mut add);
        journal.add_ranges(taken, self.end.host, parts, &mut add);
        contents.into_iter().collect()
    }

    fn add_to_sample(&mut self, step: Arc<Step>) {
        self.sampled_amounts += step.contents.len();
        self.sample.push(step);
        let is_heavy = self.sampled_amounts > MAX_SAMPLED_AMOUNTS && self.sample.len() > MIN_SAMPLE;
        if is_heavy || self.sample.len() > MAX_SAMPLE {
            self.halvings += 1;
            self.sample.retain(|step| is_sampled(step.number, self.halvings));
            self.sampled_amounts = self.sample.iter().map(|step| step.contents.len()).sum();
        }
    }

    fn note_wanted(&mut self, end: Border) {
        let times = &mut self.wanted_times;
        if times.launches.is_empty() {
            times.first_number = self.count;
            times.launches.start = self.end.host;
            times.time.start = self.end.gpu;
        }
        times.launches.end = end.host;
        times.time.end = end.gpu;
        if self.count - times.first_number < MAX_WANTED_CUTS as u64 {
            times.cuts.push(end.host);
        } else {
            times.cuts = Vec::new();
        }
    }

    /// All that it has taken out of the journal.
    pub(super) fn add_contents_to(&self, contents: &mut Contents) {
        self.first.iter().for_each(|step| contents.add_all(step.amounts()));
        contents.add_all(self.later_contents.iter().chain(self.open.iter()));
    }
}

impl Step {
    pub(super) fn amounts(&self) -> impl Iterator<Item = (u32, &Amount)> {
        self.contents.iter().map(|(part, amount)| (*part, amount))
    }
}
