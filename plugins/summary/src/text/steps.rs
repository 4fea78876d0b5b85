//! The steps as text.

use super::Text;
use super::table::shown;
use super::units::{counted, duration, over_gpus, quoted, share, size};
use crate::report::{PhaseName, Scope, StepSource, Steps};

impl Text<'_> {
    /// The answer to how fast the program goes, in one sentence.
    pub(super) fn pace(&self) -> String {
        let Some(steps) = &self.report.steps else { return String::new() };
        let source = match (steps.source, &steps.name) {
            (StepSource::Ranges, Some(name)) => format!("range {}", quoted(name)),
            (StepSource::Ranges, None) => "ranges".to_owned(),
            (StepSource::Graphs, _) => "graph launches".to_owned(),
            (StepSource::Kernels, _) => "repeating kernels".to_owned(),
        };
        let mut line = format!("A step takes {}", duration(steps.median_ns));
        if self.report.phase(PhaseName::Steady).is_some_and(|steady| steady.gpu_ns > 0) {
            let own_gpus = self.report.gpus_of(steps.process).count().max(1) as u64;
            let idle_ns = (steps.typical.idle_ns / own_gpus).min(steps.median_ns);
            let gpus = if self.report.gpus.len() > 1 { "GPUs" } else { "GPU" };
            line += &format!(", with the {gpus} {} idle", share(idle_ns, steps.median_ns));
        }
        line += &format!(": the median of {} by {source}", counted(steps.steady_count(), "step"));
        if steps.warm_up > 0 {
            line += &format!(", after {} of warm-up", steps.warm_up);
        }
        self.wrapped("", &(line + "."))
    }

    pub(super) fn steps(&self) -> String {
        let Some(steps) = &self.report.steps else { return String::new() };
        // What a finding that is shown says is not said again.
        let is_told = |scope: Scope| self.shown_findings().any(|finding| finding.scope == scope);
        let mut lines =
            vec![spread(steps), typical(steps, self.report.gpus_of(steps.process).count())];
        lines.extend(
            steps.drift.iter().filter(|_| !is_told(Scope::Drift)).map(|it| it.text.clone()),
        );
        let told = usize::from(is_told(Scope::Outliers));
        let outliers = &steps.outliers[told..];
        let outliers = &outliers[..shown(outliers.len(), self.top / 2).min(self.top)];
        lines.extend(outliers.iter().map(|outlier| outlier.text.clone()));
        let more = steps.outlier_count - (told + outliers.len()) as u64;
        if more > 0 {
            lines.push(format!("({})", counted(more, "more outlier")));
        }
        let lines = lines.iter().filter(|line| !line.is_empty());
        "Steps\n".to_owned() + &String::from_iter(lines.map(|line| self.wrapped("  ", line)))
    }
}

fn spread(steps: &Steps) -> String {
    let [min, p25, p75, max] =
        [steps.min_ns, steps.p25_ns, steps.p75_ns, steps.max_ns].map(duration);
    let mut text = match min == max {
        true => format!("Each takes {min}."),
        false => format!("Half take {p25} to {p75}, and all {min} to {max}."),
    };
    if steps.drift.is_none() && steps.outliers.is_empty() {
        text += " No drift or outliers.";
    }
    if steps.warm_up > 0 {
        text += &format!(" The warm-up took {}.", duration(steps.warm_up_ns));
    }
    text
}

fn typical(steps: &Steps, gpus: usize) -> String {
    let typical = &steps.typical;
    if typical.kernels + typical.copies == 0 {
        return String::new();
    }
    let copies = match typical.copies {
        0 => "no copies".to_owned(),
        count => format!(
            "{} ({}, {})",
            counted(count, "copy"),
            size(typical.bytes),
            duration(typical.copy_ns)
        ),
    };
    // A trace that lacks the calls has no synchronizes either, so none is not worth saying.
    let synchronizes = match typical.synchronizes {
        0 => String::new(),
        count => format!(", {}", counted(count, "synchronize")),
    };
    format!(
        "A typical one has {} ({}), {copies}{synchronizes} and {} of idle time{}.",
        counted(typical.kernels, "kernel"),
        duration(typical.kernel_ns),
        duration(typical.idle_ns),
        over_gpus(gpus),
    )
}
