//! One row of a comparison, and how its verdict follows from its estimates.

use serde::Serialize;

use super::kind::Kind;
use super::measures::Side;
use super::noise::{Basis, Estimate};

/// A change that is not sure is still pointed out if it is this large.
const WORTH_A_LOOK: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Slower,
    Faster,
    New,
    Gone,
    Unsure,
    Same,
}

impl Verdict {
    pub(super) const ALL: [Self; 6] =
        [Self::Slower, Self::Faster, Self::New, Self::Gone, Self::Unsure, Self::Same];

    pub(super) fn word(self) -> &'static str {
        ["slower", "faster", "new", "gone", "unsure", "same"][self as usize]
    }
}

/// What a row's times are the time of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Unit {
    /// One event.
    Each,
    /// All of a step's events.
    Step,
    /// All of the run's.
    Run,
}

/// One way to look at a row.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub(super) unit: Unit,
    pub(super) estimate: Estimate,
    /// Whether other programs on the machine cannot have caused a change beyond its noise.
    pub(super) is_reliable: bool,
    /// Whether it fails the gate if it is slower by more than the limit.
    pub(super) may_fail: bool,
    /// A change of less is not worth pointing out.
    pub(super) least_ns: f64,
}

impl View {
    pub(super) fn new(unit: Unit, estimate: Estimate) -> Self {
        Self { unit, estimate, is_reliable: true, may_fail: true, least_ns: 0.0 }
    }

    /// Load on the machine moves all but the quickest events, unless many runs show that it did not.
    pub(super) fn on_the_host(self, has_few_events: bool) -> Self {
        let is_quickest = self.estimate.basis == Basis::Quickest;
        let is_reliable = is_quickest || has_few_events || self.estimate.has_telling_runs();
        Self { is_reliable, ..self }
    }

    fn verdict(&self) -> Verdict {
        let estimate = &self.estimate;
        let is_large = estimate.change_ns().abs() > self.least_ns.max(WORTH_A_LOOK * estimate.a_ns);
        match (estimate.is_beyond_noise(), self.is_reliable) {
            (true, true) if estimate.change_ns() > 0.0 => Verdict::Slower,
            (true, true) => Verdict::Faster,
            (true, false) => Verdict::Unsure,
            (false, _) if is_large => Verdict::Unsure,
            (false, _) => Verdict::Same,
        }
    }
}

#[derive(Serialize)]
pub(super) struct Row {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) verdict: Verdict,
    pub(super) a: Option<Side>,
    pub(super) b: Option<Side>,
    /// What was compared, if both sides have it: A's and B's time for one unit, on one basis.
    pub(super) times_ns: Option<[u64; 2]>,
    pub(super) unit: Option<Unit>,
    pub(super) basis: Option<Basis>,
    /// As a fraction of A's time, as is the noise.
    pub(super) change: Option<f64>,
    pub(super) noise: Option<f64>,
    pub(super) over_limit: bool,
}

impl Row {
    /// It shows the first of the views that says most.
    pub(super) fn new(
        kind: Kind,
        name: &str,
        [a, b]: [Option<Side>; 2],
        views: &[View],
        limit: Option<f64>,
    ) -> Self {
        let is_over = |view: &View| {
            let is_beyond = limit.is_some_and(|limit| view.estimate.change() > limit);
            view.may_fail && is_beyond && view.verdict() == Verdict::Slower
        };
        let view = views.iter().min_by_key(|view| (!is_over(view), view.verdict()));
        let estimate = view.map(|view| view.estimate);
        let verdict = match (a, b) {
            (None, _) => Verdict::New,
            (_, None) => Verdict::Gone,
            _ => view.map_or(Verdict::Same, View::verdict),
        };
        Self {
            kind,
            name: name.to_owned(),
            verdict,
            a,
            b,
            times_ns: estimate.map(|it| [it.a_ns, it.b_ns].map(|ns| ns.round() as u64)),
            unit: view.map(|view| view.unit),
            basis: estimate.map(|it| it.basis),
            change: estimate.map(|it| it.change()),
            noise: estimate.map(|it| it.noise_ns / it.a_ns),
            over_limit: view.is_some_and(is_over),
        }
    }
}
