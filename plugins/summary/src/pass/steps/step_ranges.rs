//! Choosing the ranges that are a program's steps.
//!
//! A candidate is a text that is repeated, or a family of texts with a counter. It has to hold most
//! of the GPU's work, or to call itself a step. Of several, the outermost wins.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::journal::{Journal, RangeEntry, WorkKind};
use crate::pass::names::{FamilyId, Name, Names};

const MIN_NUMBERED: usize = 3;
const MIN_REPEATED: usize = 5;
/// Texts such as `step 1` to `step 3` that come again and again are the parts of a step. With this
/// many, they are steps whose counter restarts.
const MIN_RESTARTING_COUNTER: usize = 8;
const STEP_WORDS: [&str; 2] = ["step", "iter"];
/// Such ranges hold steps, so they are steps only if no other range is.
const OUTER_WORD: &str = "epoch";
/// Such ranges are inside steps: parts of a model, and the calls of libraries.
const INNER_WORDS: [&str; 7] = ["layer", "block", "blas", "aten::", "autograd::", "nccl", "rccl"];
/// The least share of the work that lies among ranges which call themselves steps.
const MIN_SHARE_OF_NAMED: f64 = 0.1;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Texts {
    Family(FamilyId),
    One(Name),
}

/// The ranges whose ends are the ends of steps.
#[derive(Clone, Copy)]
pub(super) struct StepRanges {
    pub(super) texts: Texts,
    /// If several threads have them, the one that counts.
    thread: Option<u32>,
}

impl StepRanges {
    /// Those among some ranges, which are in the order of their ends.
    pub(super) fn among(&self, ranges: &[RangeEntry], names: &Names) -> Vec<RangeEntry> {
        let has_text = |range: &&RangeEntry| match self.texts {
            Texts::Family(family) => names.family_of(range.name) == family,
            Texts::One(name) => range.name == name,
        };
        self.outermost(ranges.iter().filter(has_text))
    }

    fn outermost<'a>(&self, ranges: impl Iterator<Item = &'a RangeEntry>) -> Vec<RangeEntry> {
        let mut outermost = Vec::<RangeEntry>::new();
        for range in ranges.filter(|range| self.thread.is_none_or(|id| id == range.thread)) {
            while outermost.pop_if(|inner| inner.start >= range.start).is_some() {}
            outermost.push(*range);
        }
        outermost
    }
}

/// The program's kernels, or all work if it has none: each one's launch, and the time of those before.
struct Work {
    launched: Vec<u64>,
    ns_before: Vec<f64>,
}

impl Work {
    fn of(journal: &Journal) -> Self {
        let all = journal.launches.left();
        let has_kernels = all.iter().any(|launch| launch.kind == WorkKind::Kernel);
        let mut work = Self { launched: Vec::new(), ns_before: vec![0.0] };
        for launch in all.iter().filter(|it| !has_kernels || it.kind == WorkKind::Kernel) {
            work.ns_before.push(work.ns_before[work.launched.len()] + launch.ns as f64);
            work.launched.push(launch.launched);
        }
        work
    }

    /// The shares of the launches and of their time that lie between two times.
    fn shares(&self, start: u64, end: u64) -> [f64; 2] {
        let first = self.launched.partition_point(|time| *time < start);
        let last = self.launched.partition_point(|time| *time <= end).max(first);
        let count = self.launched.len();
        let ns = self.ns_before[last] - self.ns_before[first];
        [(last - first) as f64 / count as f64, ns / self.ns_before[count].max(1.0)]
    }
}

/// What makes one candidate better than another, in the order of its weight.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    holds_most_work: bool,
    is_named_step: bool,
    is_no_epoch: bool,
    fewer: Reverse<usize>,
    total_ns: u64,
}

pub(super) fn find(journal: &Journal, names: &Names) -> Option<StepRanges> {
    let ranges = journal.ranges.left();
    let mut by_family = BTreeMap::<FamilyId, Vec<&RangeEntry>>::new();
    for range in ranges.iter().filter(|range| range.name != Name::FURTHER) {
        by_family.entry(names.family_of(range.name)).or_default().push(range);
    }
    let work = Work::of(journal);
    let first_start = ranges.iter().map(|range| range.start).min()?;
    let whole_ns = ranges.last()?.end - first_start;

    let mut candidates = Vec::new();
    for (family, members) in by_family.into_iter().filter(|(_, all)| all.len() >= MIN_NUMBERED) {
        let text = names.text(members[0].name).to_lowercase();
        let is_named_step = STEP_WORDS.iter().any(|word| text.contains(word));
        if INNER_WORDS.iter().any(|word| text.contains(word)) && !text.contains(STEP_WORDS[0]) {
            continue;
        }
        let restarts = is_named_step && names.family_size(family) >= MIN_RESTARTING_COUNTER;
        let is_numbered = names.is_counter(family) || restarts;
        let mut by_texts = BTreeMap::<Texts, Vec<&RangeEntry>>::new();
        for range in members {
            let texts = if is_numbered { Texts::Family(family) } else { Texts::One(range.name) };
            by_texts.entry(texts).or_default().push(range);
        }
        for (texts, all) in by_texts {
            let least = if is_numbered { MIN_NUMBERED } else { MIN_REPEATED };
            let candidate = StepRanges { texts, thread: leading_thread(&all, least) };
            let steps = candidate.outermost(all.into_iter());
            if steps.len() < least {
                continue;
            }
            let total_ns = crate::report::sum(steps.iter().map(|step| step.end - step.start));
            let share = if work.launched.is_empty() {
                total_ns as f64 / whole_ns.max(1) as f64
            } else {
                share_of_work(&steps, is_named_step, &work)
            };
            let holds_most_work = share >= 0.5;
            if holds_most_work || is_named_step && share >= MIN_SHARE_OF_NAMED {
                let is_no_epoch = is_named_step || !text.contains(OUTER_WORD);
                let fewer = Reverse(steps.len());
                let merit = Merit { holds_most_work, is_named_step, is_no_epoch, fewer, total_ns };
                candidates.push((merit, candidate));
            }
        }
    }
    candidates.into_iter().max_by(|(one, _), (other, _)| one.cmp(other)).map(|(_, best)| best)
}

/// If threads run such ranges side by side, the one that has most. If they take turns, none.
fn leading_thread(ranges: &[&RangeEntry], least: usize) -> Option<u32> {
    let overlaps =
        |two: &&[&RangeEntry]| two[0].thread != two[1].thread && two[1].start < two[0].end;
    if ranges.windows(2).filter(overlaps).count() * 4 < ranges.len() {
        return None;
    }
    let mut counts = BTreeMap::<u32, usize>::new();
    ranges.iter().for_each(|range| *counts.entry(range.thread).or_default() += 1);
    let (thread, count) = counts.into_iter().rev().max_by_key(|(_, count)| *count)?;
    (count >= least).then_some(thread)
}

/// The share of the work that is launched in the ranges, or with `counts_between` among them. It is 0
/// if most of them would be steps with no work.
fn share_of_work(steps: &[RangeEntry], counts_between: bool, work: &Work) -> f64 {
    let has_work = |two: &&[RangeEntry]| work.shares(two[0].end, two[1].end)[0] > 0.0;
    if 2 * steps.windows(2).filter(has_work).count() < steps.len() - 1 {
        return 0.0;
    }
    let [of_count, of_time] = if counts_between {
        work.shares(steps[0].start, steps[steps.len() - 1].end)
    } else {
        let each = steps.iter().map(|step| work.shares(step.start, step.end));
        each.fold([0.0; 2], |sum, more| [sum[0] + more[0], sum[1] + more[1]])
    };
    of_count.max(of_time)
}
