//! How long kernels take, written `gemm=20us+150ns/workgroup~10%,spin=forever,*=2us`.

use std::str::FromStr;

/// About 30 years, which keeps every sum of times far from overflow.
const LONGEST_NS: f64 = 1e18;

/// The time of a kernel that ends: a fixed part, a part that grows with the grid, and a spread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    fixed_ns: f64,
    ns_per_workgroup: f64,
    ns_per_work_item: f64,
    /// The fraction by which one launch may be shorter or longer.
    spread: f64,
}

impl Cost {
    const fn fixed(fixed_ns: f64) -> Self {
        Self { fixed_ns, ns_per_workgroup: 0.0, ns_per_work_item: 0.0, spread: 0.0 }
    }

    /// The time of one launch, whose sizes are in work-items. `draw` gives a uniform number from 0
    /// to 1, and is called only if the time varies.
    pub fn nanoseconds(
        &self,
        grid: [u32; 3],
        workgroup: [u32; 3],
        draw: impl FnOnce() -> f64,
    ) -> u64 {
        let work_items: f64 = grid.into_iter().map(f64::from).product();
        let along = |axis: usize| f64::from(grid[axis].div_ceil(workgroup[axis].max(1)));
        let workgroups: f64 = (0..3).map(along).product();
        let mean =
            self.fixed_ns + self.ns_per_workgroup * workgroups + self.ns_per_work_item * work_items;
        let deviation = if self.spread > 0.0 { self.spread * (2.0 * draw() - 1.0) } else { 0.0 };
        (mean * (1.0 + deviation)).min(LONGEST_NS).round() as u64
    }
}

impl FromStr for Cost {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut cost = Self::fixed(0.0);
        let mut sum = text;
        if let Some((terms, spread)) = text.split_once('~') {
            cost.spread = parse_spread(spread.trim())?;
            sum = terms;
        }
        for term in sum.split('+') {
            match term.split_once('/').map(|(time, unit)| (time, unit.trim())) {
                None => cost.fixed_ns += parse_time(term)?,
                Some((time, "workgroup")) => cost.ns_per_workgroup += parse_time(time)?,
                Some((time, "item")) => cost.ns_per_work_item += parse_time(time)?,
                Some((_, unit)) => {
                    return Err(format!("a time cannot be per {unit:?}; give /workgroup or /item"));
                }
            }
        }
        Ok(cost)
    }
}

fn parse_time(text: &str) -> Result<f64, String> {
    const UNITS: [(&str, f64); 4] = [("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9)];

    let text = text.trim();
    UNITS
        .iter()
        .find_map(|(unit, ns)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * ns))
        .filter(|ns| (0.0..=LONGEST_NS).contains(ns))
        .ok_or_else(|| {
            format!("{text:?} is not a time; give a number with ns, us, ms or s, or `forever`")
        })
}

fn parse_spread(text: &str) -> Result<f64, String> {
    let percent = text.strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
    match percent {
        Some(percent) if (0.0..=100.0).contains(&percent) => Ok(percent / 100.0),
        _ => Err(format!("{text:?} is not a spread; give one from 0% to 100%")),
    }
}

/// How long one kernel runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KernelTime {
    /// It ends after this time.
    Finite(Cost),
    /// It never ends.
    Forever,
}

impl KernelTime {
    /// The time of a kernel that no pattern matches.
    pub const DEFAULT: Self = Self::Finite(Cost::fixed(2000.0));
}

impl FromStr for KernelTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "forever" { Ok(Self::Forever) } else { text.parse().map(Self::Finite) }
    }
}

/// Times by kernel name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KernelTimes(Vec<(String, KernelTime)>);

impl KernelTimes {
    /// The time of the first pattern that is `*` or a substring of `symbol`.
    pub fn of(&self, symbol: &str) -> KernelTime {
        let rule = self.0.iter().find(|(pattern, _)| pattern == "*" || symbol.contains(pattern));
        rule.map_or(KernelTime::DEFAULT, |&(_, time)| time)
    }
}

impl FromStr for KernelTimes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split(',').map(parse_rule).collect::<Result<_, _>>().map(Self)
    }
}

fn parse_rule(rule: &str) -> Result<(String, KernelTime), String> {
    match rule.split_once('=').map(|(pattern, time)| (pattern.trim(), time.trim())) {
        None | Some(("", _)) => Err(format!("{rule:?} is not PATTERN=TIME, such as gemm=400us")),
        Some((pattern, _)) if pattern != "*" && pattern.contains('*') => {
            Err(format!("{pattern:?} would match nothing; give a part of the name, or `*` alone"))
        }
        Some((pattern, time)) => Ok((pattern.to_owned(), time.parse()?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fixed(nanoseconds: f64) -> KernelTime {
        KernelTime::Finite(Cost::fixed(nanoseconds))
    }

    #[test]
    fn the_first_matching_pattern_wins() {
        let times: KernelTimes = "gemm=1.5ms, mm=7ns,spin=forever,*=3s,relu=1us".parse().unwrap();
        assert_eq!(times.of("_Z5sgemmPf"), fixed(1.5e6));
        assert_eq!(times.of("summary"), fixed(7.0));
        assert_eq!(times.of("spin"), KernelTime::Forever);
        assert_eq!(times.of("relu"), fixed(3e9));
        assert_eq!(KernelTimes::default().of("relu"), fixed(2000.0));
    }

    #[test]
    fn a_time_grows_with_the_grid_and_varies_within_its_spread() {
        let cost: Cost = "1us + 100ns/workgroup + 0.5ns/item ~ 10%".parse().unwrap();
        // The last workgroup along x is partial, and counts as one.
        let time = |draw| cost.nanoseconds([100, 4, 1], [64, 1, 1], || draw);
        assert_eq!([0.0, 0.5, 1.0].map(time), [1800, 2000, 2200]);
    }

    #[test]
    fn the_largest_grid_does_not_overflow() {
        let cost: Cost = "1s/item".parse().unwrap();
        let time = cost.nanoseconds([u32::MAX; 3], [0; 3], || unreachable!("it has no spread"));
        assert_eq!(time, LONGEST_NS as u64);
    }

    #[test]
    fn a_bad_term_or_spread_is_refused() {
        for text in ["1us+", "1us/wave", "1us~10", "1us~101%", "1us~-1%", "~5%", "forever~5%"] {
            assert!(text.parse::<KernelTime>().is_err(), "{text}");
        }
    }
}
