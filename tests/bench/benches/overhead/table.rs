//! The closing table: each figure's median, best and worst over the processes. The verdict goes by the
//! median.

/// One process's result for one row.
pub(crate) struct Figure {
    name: String,
    value: f64,
    unit: &'static str,
    target: Target,
    /// What the value was worked out from.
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
        Self { name: name.into(), value, unit, target, beside: String::new() }
    }

    pub(crate) fn beside(self, beside: String) -> Self {
        Self { beside, ..self }
    }

    fn verdict(&self) -> String {
        let (limit, is_met) = match self.target {
            Target::None => return String::new(),
            Target::AtMost(limit) => (limit, self.value <= limit),
            Target::AtLeast(limit) => (limit, self.value >= limit),
        };
        format!("{limit} {}", if is_met { "met" } else { "MISSED" })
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

    pub(crate) fn print(self) {
        if !self.0.is_empty() {
            let columns =
                format!("{:>8}{:>8}{:>8}  {:8}{:14}", "median", "best", "worst", "", "target");
            println!("{:64}{columns}the median, beside", "");
        }
        for mut row in self.0 {
            row.sort_by(|one, other| one.value.total_cmp(&other.value));
            if matches!(row[0].target, Target::AtLeast(_)) {
                row.reverse();
            }
            let median = &row[row.len() / 2];
            let Figure { name, value, unit, beside, .. } = median;
            let best = row[0].value;
            let worst = row[row.len() - 1].value;
            let verdict = median.verdict();
            println!("{name:64}{value:8.2}{best:8.2}{worst:8.2}  {unit:8}{verdict:14}{beside}");
        }
    }
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
