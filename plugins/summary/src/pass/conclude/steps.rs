//! The report's steps, with what sets each outlier apart in words.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Conclusion;
use crate::pass::amount::{Amount, Kind, Part, sum_of};
use crate::pass::names::Subject;
use crate::pass::steps::{self, StepsDigest};
use crate::pass::waits::Wording;
use crate::report::{
    Cause, Difference, Drift, Outlier, PartKind, PartName, Report, SampledStep, StepPart, Steps,
    TypicalStep, sum,
};
use crate::text::units::{counted, duration, over_gpus, percent, quoted, size};

impl Conclusion {
    pub(super) fn steps(&self, report: &Report) -> Option<Steps> {
        let (process, steps) = self.merged.steps.as_ref()?;
        let name = steps.name.as_deref();
        let steady_from = steps.first_number + steps.warm_up;
        let of_steady = self.merged.outliers.range(steady_from..);
        let outlier = |(_, (process, outlier)): (_, &(usize, steps::Outlier))| {
            self.outlier(report, *process, outlier, name)
        };
        let mut outliers = Vec::from_iter(of_steady.map(outlier));
        outliers.sort_by_key(|outlier| Reverse(outlier.duration_ns));
        let (outlier_count, outlier_ns) =
            if outliers.is_empty() { (0, 0) } else { self.merged.most_outliers };

        let sample = steps.sample.iter().map(|step| SampledStep {
            number: step.number,
            start_ns: self.moment(*process, step.start),
            duration_ns: step.ns,
        });
        let times = &steps.times;
        Some(Steps {
            source: steps.source,
            name: steps.name.clone(),
            process: *process,
            first_number: steps.first_number,
            count: steps.count,
            warm_up: steps.warm_up,
            warm_up_ns: steps.warm_up_ns,
            start_ns: self.moment(*process, steps.start),
            end_ns: self.moment(*process, steps.end),
            total_ns: times.total_ns,
            min_ns: times.min_ns,
            p25_ns: times.p25_ns,
            median_ns: times.median_ns,
            p75_ns: times.p75_ns,
            p99_ns: times.p99_ns,
            max_ns: times.max_ns,
            typical: typical(steps),
            drift: steps.drift.as_ref().map(|drift| self.drift(drift, name)),
            outlier_count: outlier_count.max(outliers.len() as u64),
            outlier_ns,
            outliers,
            sample: sample.collect(),
            parts: self.step_parts(steps),
        })
    }

    fn drift(&self, drift: &steps::Drift, step_name: Option<&str>) -> Drift {
        let differences = self.differences(&drift.differences, step_name);
        let change = drift.last_ns as f64 / drift.first_ns.max(1) as f64 - 1.0;
        let (direction, who) = if change > 0.0 { ("slower", "Late") } else { ("faster", "Early") };
        let mut text = format!(
            "Steps get {} {direction} over the run, from {} to {}.",
            percent(change.abs()),
            duration(drift.first_ns),
            duration(drift.last_ns),
        );
        if !differences.is_empty() {
            text += &format!(" {who} ones have {}.", in_words(&differences, step_name));
        }
        Drift { change, first_ns: drift.first_ns, last_ns: drift.last_ns, text, differences }
    }

    fn part_name(&self, part: Part) -> PartName {
        let kind = match part.kind {
            Kind::Kernel => PartKind::Kernel,
            Kind::Copy => PartKind::Copy,
            Kind::Synchronize => PartKind::Synchronize,
            Kind::Range => PartKind::Range,
            Kind::Idle(_) => PartKind::Idle,
        };
        let kernel = match part.subject {
            Subject::Kernel(place) => self.kernel_table.row_index(place),
            _ => None,
        };
        PartName { kind, cause: part.cause(), name: self.name_of(part.subject), kernel }
    }

    fn step_parts(&self, steps: &StepsDigest) -> Vec<StepPart> {
        let mut by_part = BTreeMap::<Part, Vec<(usize, &Amount)>>::new();
        for (index, step) in steps.sample.iter().enumerate() {
            for (part, amount) in &step.contents {
                by_part.entry(*part).or_default().push((index, amount));
            }
        }
        let mut by_name = BTreeMap::<PartName, Vec<(usize, &Amount)>>::new();
        for (part, amounts) in by_part {
            by_name.entry(self.part_name(part)).or_default().extend(amounts);
        }
        let mut parts = Vec::from_iter(by_name.into_iter().map(|(part, amounts)| {
            let column = |applies: bool, field: fn(&Amount) -> u64| {
                let mut column = vec![0_u64; if applies { steps.sample.len() } else { 0 }];
                for (index, amount) in amounts.iter().filter(|_| applies) {
                    column[*index] = column[*index].saturating_add(field(amount));
                }
                column
            };
            StepPart {
                counts: column(true, |amount| amount.count),
                durations_ns: column(true, |amount| amount.ns),
                bytes: column(part.kind == PartKind::Copy, |amount| amount.bytes),
                gpu_ns: column(part.kind == PartKind::Range, |amount| amount.gpu_ns),
                part,
            }
        }));
        parts.sort_by_cached_key(|each| {
            (each.part.kind, Reverse(sum(each.durations_ns.iter().copied())))
        });
        parts
    }

    /// The steps' own range says nothing of where in a step the time went.
    fn differences(
        &self,
        differences: &[steps::Difference],
        step_name: Option<&str>,
    ) -> Vec<Difference> {
        let all = differences.iter().map(|each| Difference {
            part: self.part_name(each.part),
            extra_ns: each.extra_ns(),
            count: each.amount.count,
            usual_count: each.usual.count,
            extra_bytes: each.amount.bytes.saturating_sub(each.usual.bytes),
        });
        all.filter(|each| {
            each.part.kind != PartKind::Range || each.part.name.as_deref() != step_name
        })
        .collect()
    }

    fn outlier(
        &self,
        report: &Report,
        process: usize,
        outlier: &steps::Outlier,
        step_name: Option<&str>,
    ) -> Outlier {
        let differences = self.differences(&outlier.differences, step_name);
        let mut text = format!("Step {}", outlier.number);
        // A program may count its steps from 1, or from a checkpoint.
        let number = outlier.number.to_string();
        let has_other_number = |label: &&String| {
            let mut numbers =
                label.split(|it: char| !it.is_ascii_digit()).filter(|it| !it.is_empty());
            numbers.clone().next().is_some() && numbers.all(|own| own != number)
        };
        if let Some(label) = outlier.label.as_ref().filter(has_other_number) {
            text += &format!(" ({})", quoted(label));
        }
        if report.processes.len() > 1 {
            text += &format!(" of {}", report.processes[process].label());
        }
        text += &format!(
            " took {}, against a median of {}",
            duration(outlier.ns),
            duration(outlier.median_ns)
        );
        if !differences.is_empty() {
            text += &format!(": {}", in_words(&differences, step_name));
            text += &over_gpus(report.gpus_of(process).count());
        }
        Outlier {
            number: outlier.number,
            process,
            start_ns: self.moment(process, outlier.start),
            duration_ns: outlier.ns,
            excess_ns: outlier.ns.saturating_sub(outlier.median_ns),
            text: text + ".",
            differences,
        }
    }
}

/// The medians of the sample's sums.
fn typical(steps: &StepsDigest) -> TypicalStep {
    let median = |is_counted: fn(Kind) -> bool, field: fn(&Amount) -> u64| {
        let mut sums = Vec::from_iter(
            steps.sample.iter().map(|step| sum_of(&step.contents, is_counted, field)),
        );
        sums.sort_unstable();
        sums.get(sums.len().saturating_sub(1) / 2).copied().unwrap_or(0)
    };
    TypicalStep {
        kernels: median(|kind| kind == Kind::Kernel, |amount| amount.count),
        kernel_ns: median(|kind| kind == Kind::Kernel, |amount| amount.ns),
        copies: median(|kind| kind == Kind::Copy, |amount| amount.count),
        copy_ns: median(|kind| kind == Kind::Copy, |amount| amount.ns),
        bytes: median(|kind| kind == Kind::Copy, |amount| amount.bytes),
        synchronizes: median(|kind| kind == Kind::Synchronize, |amount| amount.count),
        idle_ns: median(Kind::is_idle, |amount| amount.ns),
    }
}

fn in_words(differences: &[Difference], step_name: Option<&str>) -> String {
    let mut phrases = Vec::new();
    for (index, difference) in differences.iter().enumerate() {
        let Difference { part, extra_ns, count, usual_count, extra_bytes } = difference;
        let own_name = part.name.as_deref().filter(|name| Some(*name) != step_name);
        let name = own_name.map(quoted).unwrap_or_default();
        let more = format!("{} more", duration(*extra_ns));
        phrases.push(match part.kind {
            PartKind::Kernel if count != usual_count => {
                format!("{more} in {name} ({}, not {usual_count})", counted(*count, "launch"))
            }
            PartKind::Kernel | PartKind::Synchronize => format!("{more} in {name}"),
            PartKind::Copy => {
                let direction = part.name.as_deref().unwrap_or_default();
                match *extra_bytes {
                    0 => format!("{more} copying {direction}"),
                    bytes => format!("{more} copying {direction} ({} more)", size(bytes)),
                }
            }
            PartKind::Idle => {
                let cause = part.cause.unwrap_or(Cause::Untraced).phrase();
                let place = if own_name.is_some() { format!(" ({name})") } else { String::new() };
                format!("{more} idle {cause}{place}")
            }
            PartKind::Range if differences[..index].iter().any(|it| it.part.name == part.name) => {
                continue;
            }
            PartKind::Range if index == 0 => format!("{more} in the range {name}"),
            PartKind::Range => format!("within the range {name}"),
        });
    }
    phrases.join(", ")
}
