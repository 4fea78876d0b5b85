//! The closing table: each row's ratio against its target.
//!
//! *Best* compares each worker's fastest turn, which noise has touched least. *Median* is that of
//! the ratios within each round, and is what the verdict goes by.

/// Nanoseconds per operation in one turn of each worker.
#[derive(Clone, Copy)]
pub(crate) struct Round {
    pub(crate) floor: f64,
    pub(crate) untraced: f64,
    pub(crate) traced: f64,
}

/// A ratio, and the most that it should be.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// What tracing adds, over the floor.
    AddedFloors(f64),
    /// Traced over untraced.
    TimesUntraced(f64),
}

impl Target {
    fn ratio(self, round: Round) -> f64 {
        match self {
            Self::AddedFloors(_) => (round.traced - round.untraced) / round.floor,
            Self::TimesUntraced(_) => round.traced / round.untraced,
        }
    }
}

/// A row's line of the table, if it was measured.
pub(crate) fn line(name: &str, target: Target, rounds: &[Round]) -> Option<String> {
    if rounds.is_empty() {
        return None;
    }
    let quantile = |fraction: f64, of: &dyn Fn(Round) -> f64| {
        let mut values: Vec<_> = rounds.iter().copied().map(of).collect();
        values.sort_by(f64::total_cmp);
        values[(values.len() as f64 * fraction) as usize]
    };
    let round_at = |fraction| Round {
        floor: quantile(fraction, &|round| round.floor),
        untraced: quantile(fraction, &|round| round.untraced),
        traced: quantile(fraction, &|round| round.traced),
    };

    let Round { floor, untraced, traced } = round_at(0.5);
    let added = traced - untraced;
    let best = target.ratio(round_at(0.0));
    let median = quantile(0.5, &|round| target.ratio(round));
    let (limit, unit) = match target {
        Target::AddedFloors(limit) => (limit, "floors"),
        Target::TimesUntraced(limit) => (limit, "times"),
    };
    let verdict = if median <= limit { "met" } else { "MISSED" };
    Some(format!(
        "{name:28}{untraced:9.1}{traced:9.1}{added:9.1}{floor:9.1}{best:9.2}{median:9.2}   \
         {limit} {unit}: {verdict}"
    ))
}

pub(crate) fn print(lines: &[String]) {
    let headings = ["untraced", "traced", "added", "floor", "best", "median"];
    println!("{:28}{:^36}{:^18}", "", "median ns of thread CPU time", "ratio");
    println!("{:28}{}   target", "", headings.map(|heading| format!("{heading:>9}")).concat());
    for line in lines {
        println!("{line}");
    }
    println!("\nThe floor is two reads of the TSC and a 32-byte store into a reused ring.");
}
