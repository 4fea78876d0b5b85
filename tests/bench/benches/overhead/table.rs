//! The closing table: each figure's best, median and worst, against its target.

/// One process's result for one row.
pub(crate) struct Figure {
    name: String,
    unit: &'static str,
    value: f64,
    target: Target,
    /// What it was worked out from.
    beside: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    None,
    AtMost(f64),
    AtLeast(f64),
}

impl Figure {
    pub(crate) fn new(
        name: impl Into<String>,
        value: f64,
        unit: &'static str,
        target: Target,
    ) -> Self {
        Self { name: name.into(), unit, value, target, beside: String::new() }
    }

    pub(crate) fn beside(self, beside: String) -> Self {
        Self { beside, ..self }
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
            row.sort_by(|one, other| one.value.total_cmp(&other.value));
            if matches!(row[0].target, Target::AtLeast(_)) {
                row.reverse();
            }
            let Figure { name, unit, value: best, target, beside } = &row[0];
            let verdict =
                |limit: &f64, is_met| format!("{limit} {}", if is_met { "met" } else { "MISSED" });
            let verdict = match target {
                Target::None => String::new(),
                Target::AtMost(limit) => verdict(limit, best <= limit),
                Target::AtLeast(limit) => verdict(limit, best >= limit),
            };
            let (median, worst) = (row[row.len() / 2].value, row[row.len() - 1].value);
            println!("{name:52}{best:8.2}{median:8.2}{worst:8.2}  {unit:8}{verdict:14}{beside}");
        }
    }
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
