//! Judging a step, which is its own work and its waits.
//!
//! The *own work* is the GPU's work, and the program's own code while the GPU is idle. The *waits* are
//! all other idle time. They last until a thread wakes, so on a busy machine they are long in nearly
//! every step, and a run seldom shows how short they could be. Own work does reach its least time.
//! So each is judged by its own noise, and only what they surely gained may fail the gate.

use super::measures::Side;
use super::noise::{
    Basis, Estimate, HOST_ALLOWANCE, HOST_BASES, LEAST_CHANGE, OWN_CODE_ALLOWANCE, Sample,
    estimates,
};
use super::row::{Unit, View};
use super::runs::{Run, Runs};
use super::why::{Breakdown, Key};
use crate::pass::KernelKind;
use crate::report::{Cause, PartKind, sum};

/// A whole follows a change if it surely got slower by this share of it.
pub(super) const FOLLOWING_SHARE: f64 = 0.5;

pub(super) struct Step {
    pub(super) views: Vec<View>,
    /// Its time in A.
    pub(super) ns: f64,
    /// The changes of its own work and of its waits that the machine does not explain, as a fraction.
    pub(super) sure_change: f64,
}

impl Step {
    /// Nothing, if the runs have no steps in common.
    pub(super) fn new(runs: &Runs<'_>) -> Option<Self> {
        let estimates_of = |values: fn(&Run<'_>) -> Option<Vec<f64>>| {
            estimates(&runs.sides, HOST_BASES, |run| values(run).map(Sample::of_values))
        };
        let [whole, own_work, waits] = [durations_ns, own_work_ns, waits_ns].map(estimates_of);
        let usual = Makeup::new(&Breakdown::of_steps(&runs.sides[0], Basis::Quickest));
        let with_kernels = |estimate: &Estimate| {
            estimate.on_host((estimate.a_ns - usual.kernels_ns).max(0.0), runs.host_slowness)
        };

        let ns = whole.first()?.a_ns;
        let own_work = with_kernels(own_work.first()?);
        let waits = waits.first().map(|it| it.on_host(it.a_ns, runs.host_slowness).waiting())?;
        let sure_ns = own_work.sure_change_ns() + waits.sure_change_ns();

        let view = |estimate: &Estimate| {
            let estimate = with_kernels(estimate).allowing(usual.allowance_ns);
            let is_sure = sure_ns >= FOLLOWING_SHARE * estimate.change_ns();
            // The other bases are judged only where there are enough runs to show their noise.
            let may_fail = is_sure || estimate.basis != Basis::Quickest;
            View { may_fail, ..View::new(Unit::Each, estimate).on_the_host(false) }
        };
        Some(Self { views: whole.iter().map(view).collect(), ns, sure_change: sure_ns / ns })
    }
}

/// The steady steps of one run.
pub(super) fn side(run: &Run<'_>) -> Option<Side> {
    let steps = run.steps?;
    Some(Side::of_sum(run.steady_steps(), steps.total_ns).with_median(steps.median_ns))
}

fn is_wait(cause: Cause) -> bool {
    !matches!(cause, Cause::OwnCode | Cause::Untraced)
}

fn durations_ns(run: &Run<'_>) -> Option<Vec<f64>> {
    Some(run.steps?.sample.iter().map(|step| step.duration_ns as f64).collect())
}

/// For each sampled step, the mean over its GPUs. None is 0, since an estimate divides by it.
fn waits_ns(run: &Run<'_>) -> Option<Vec<f64>> {
    let steps = run.steps?;
    let gpus = run.report.gpus_of(steps.process).count().max(1) as f64;
    let waits = Vec::from_iter(steps.parts.iter().filter(|each| {
        each.part.kind == PartKind::Idle && is_wait(each.part.cause.unwrap_or_default())
    }));
    let of_step = |index: usize| sum(waits.iter().map(|wait| wait.durations_ns[index])) as f64;
    Some((0..steps.sample.len()).map(|index| (of_step(index) / gpus).max(1.0)).collect())
}

fn own_work_ns(run: &Run<'_>) -> Option<Vec<f64>> {
    let steps = durations_ns(run)?.into_iter().zip(waits_ns(run)?);
    Some(steps.map(|(step_ns, waits_ns)| (step_ns - waits_ns).max(1.0)).collect())
}

/// What a step consists of, as far as that says how it varies between runs.
struct Makeup {
    /// The time of the program's kernels.
    kernels_ns: f64,
    allowance_ns: f64,
}

impl Makeup {
    fn new(step: &Breakdown<'_>) -> Self {
        let (mut kernels_ns, mut own_code_ns, mut rest_ns) = (0.0, 0.0, 0.0);
        for (key, share) in &step.parts {
            match key {
                Key::Kernel(_) if share.kernel_kind == Some(KernelKind::Program) => {
                    kernels_ns += share.ns;
                }
                Key::Idle(cause, _) if !is_wait(*cause) => own_code_ns += share.ns,
                Key::Kernel(_) | Key::Copy(_) | Key::Idle(..) | Key::Outside => rest_ns += share.ns,
            }
        }
        let parts_ns = kernels_ns + own_code_ns + rest_ns;
        // Parts that overlap add up to more than the step. Time that no part has is its own code.
        let scale = (step.ns / parts_ns.max(1.0)).min(1.0);
        own_code_ns += (step.ns - parts_ns).max(0.0);
        let allowance_ns =
            LEAST_CHANGE * kernels_ns + OWN_CODE_ALLOWANCE * own_code_ns + HOST_ALLOWANCE * rest_ns;
        Self { kernels_ns: scale * kernels_ns, allowance_ns: scale * allowance_ns }
    }
}
