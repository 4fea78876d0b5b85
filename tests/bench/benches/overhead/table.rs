//! The closing table: each figure's best, median and worst, against its target.
//!
//! A baseline or a floor that met with noise would make tracing look cheap. So every process's result
//! is set against the least that those were in any process of the run.

/// One process's result for one row.
pub(crate) struct Figure {
    name: String,
    target: Target,
    own: f64,
    against: Against,
}

/// What a result is set against, and so how it reads. Times are in nanoseconds unless named.
#[derive(Clone, Copy)]
pub(crate) enum Against {
    Nothing {
        unit: &'static str,
    },
    /// What it adds to this.
    Baseline {
        baseline: f64,
        unit: &'static str,
    },
    /// The same, in floors.
    Floor {
        baseline: f64,
        floor: f64,
    },
    /// How many times this it is.
    Ratio {
        baseline: f64,
    },
    /// How many times more than it a peer adds.
    Peer {
        baseline: f64,
        peer: f64,
    },
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    None,
    AtMost(f64),
    AtLeast(f64),
}

impl Figure {
    pub(crate) fn new(name: impl Into<String>, own: f64, against: Against, target: Target) -> Self {
        Self { name: name.into(), target, own, against }
    }
}

impl Against {
    fn references(&mut self) -> Vec<&mut f64> {
        match self {
            Self::Nothing { .. } => vec![],
            Self::Baseline { baseline, .. } | Self::Ratio { baseline } => vec![baseline],
            Self::Floor { baseline, floor: other } | Self::Peer { baseline, peer: other } => {
                vec![baseline, other]
            }
        }
    }

    fn least(mut self, mut other: Self) -> Self {
        let pairs = self.references().into_iter().zip(other.references());
        pairs.for_each(|(own, other)| *own = own.min(*other));
        self
    }

    /// A result's value and its unit, and what that was worked out from.
    fn read(self, own: f64) -> (f64, &'static str, String) {
        match self {
            Self::Nothing { unit } => (own, unit, String::new()),
            Self::Baseline { baseline, unit } => {
                (own - baseline, unit, format!("on {baseline:.1}"))
            }
            Self::Floor { baseline, floor } => {
                let added = own - baseline;
                let beside = format!("{added:.1} ns on {baseline:.1}; the floor is {floor:.1}");
                (added / floor, "floors", beside)
            }
            Self::Ratio { baseline } => {
                (own / baseline, "times", format!("{own:.0} ns against {baseline:.0}"))
            }
            Self::Peer { baseline, peer } => {
                let (ours, theirs) = (own - baseline, peer - baseline);
                (theirs / ours, "times", format!("{theirs:.0} ns against {ours:.0}"))
            }
        }
    }
}

/// Each row's figures, in the order in which the rows first came.
#[derive(Default)]
pub(crate) struct Table(Vec<Vec<Figure>>);

impl Table {
    pub(crate) fn add(&mut self, figures: Vec<Figure>) {
        for figure in figures {
            match self.0.iter_mut().find(|row| row[0].name == figure.name) {
                Some(row) => row.push(figure),
                None => self.0.push(vec![figure]),
            }
        }
    }

    /// Noise only ever makes a figure worse, so the verdict goes by the best.
    pub(crate) fn print(self) {
        if !self.0.is_empty() {
            println!(
                "{:52}{:>8}{:>8}{:>8}  {:8}{:14}the best, beside",
                "", "best", "median", "worst", "", "target"
            );
        }
        for mut row in self.0 {
            row.sort_by(|one, other| one.own.total_cmp(&other.own));
            let Figure { name, target, own, against } = &row[0];
            let against = row.iter().map(|figure| figure.against).fold(*against, Against::least);
            let (best, unit, beside) = &against.read(*own);
            let verdict =
                |limit: &f64, is_met| format!("{limit} {}", if is_met { "met" } else { "MISSED" });
            let verdict = match target {
                Target::None => String::new(),
                Target::AtMost(limit) => verdict(limit, best <= limit),
                Target::AtLeast(limit) => verdict(limit, best >= limit),
            };
            let [median, worst] =
                [row.len() / 2, row.len() - 1].map(|at| against.read(row[at].own).0);
            println!("{name:52}{best:8.2}{median:8.2}{worst:8.2}  {unit:8}{verdict:14}{beside}");
        }
    }
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
