//! The flags that choose a part of a run: `--from`, `--to`, `--range` and `--step`.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;

use crate::error::Misuse;
use crate::replay::filter::{Source, Time};

const UNITS: [(&str, f64); 6] =
    [("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3), ("s", 1.0), ("min", 60.0), ("h", 3600.0)];

#[derive(Args)]
#[command(next_help_heading = "What to export")]
pub(crate) struct Window {
    /// Leave out what ended before this time since the run began, such as 1.5s or 200ms; or before
    /// @NS, a timestamp as the CSV files have them
    #[arg(long, value_name = "TIME", value_parser = read_time)]
    from: Option<Time>,
    /// Leave out what began after this time
    #[arg(long, value_name = "TIME", value_parser = read_time)]
    to: Option<Time>,
    /// Only what happened during the ROCTx ranges with this text, and the GPU work launched then.
    /// It may be any name that the report prints, such as 'step #'
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    range: Option<String>,
    /// Only each process's Nth such range, from 1
    #[arg(long, value_name = "N", requires = "range", value_parser = clap::value_parser!(u64).range(1..))]
    occurrence: Option<u64>,
    /// Only this step or these steps, by the report's numbers, which begin at 0
    #[arg(long, value_name = "N|A-B", conflicts_with_all = ["from", "to", "range"])]
    pub(crate) step: Option<StepSpan>,
}

/// Some consecutive steps.
#[derive(Clone, Copy)]
pub(crate) struct StepSpan {
    pub(crate) first: u64,
    pub(crate) last: u64,
}

impl FromStr for StepSpan {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let numbers = first.trim().parse().ok().zip(last.trim().parse().ok());
        let span = numbers.map(|(first, last)| Self { first, last });
        span.filter(|span| span.first <= span.last)
            .ok_or("give a step's number, or the first and the last as in 10-19")
    }
}

impl Window {
    pub(crate) fn is_given(&self) -> bool {
        self.from.is_some() || self.to.is_some() || self.range.is_some() || self.step.is_some()
    }

    /// Narrows the sources to the times and the range. Those that do not have the range are left out.
    pub(crate) fn apply(&self, sources: &mut Vec<Source>, run_start: u64) -> Result<()> {
        if let (Some(Time::SinceStart(from)), Some(Time::SinceStart(to)))
        | (Some(Time::Stamp(from)), Some(Time::Stamp(to))) = (self.from, self.to)
            && from > to
        {
            bail!(Misuse("--from is later than --to; swap them".to_owned()));
        }
        for source in sources.iter_mut() {
            let from = self.from.map_or(0, |time| source.own_time(time, run_start));
            let to = self.to.map_or(u64::MAX, |time| source.own_time(time, run_start));
            source.filter.window = from..to.saturating_add(1);
            if let Some(name) = &self.range {
                source.narrow_to_ranges(name, self.occurrence)?;
            }
        }
        sources.retain(|source| !source.lacks_ranges());
        Ok(())
    }

    /// Why [`apply`](Self::apply) left no source.
    pub(crate) fn missing_range(&self) -> String {
        let count = self.occurrence.map_or("a range".to_owned(), |nth| format!("{nth} ranges"));
        let when = if self.from.is_some() || self.to.is_some() { " in that time" } else { "" };
        format!(
            "no process has {count} with the text {:?}{when}; `rocscope report --top 0` lists the texts",
            self.range.as_deref().unwrap_or_default()
        )
    }
}

/// A time since the run began, in nanoseconds.
pub(crate) fn read_moment(text: &str) -> Result<u64, &'static str> {
    match read_time(text) {
        Ok(Time::SinceStart(ns)) => Ok(ns),
        _ => Err("give a time since the run began in ns, us, ms, s, min or h"),
    }
}

fn read_time(text: &str) -> Result<Time, &'static str> {
    let text = text.trim();
    let since_start = || {
        let with_unit =
            UNITS.iter().find_map(|(unit, size)| Some((text.strip_suffix(unit)?, *size)));
        let (number, seconds) = with_unit.unwrap_or((text, 1.0));
        let length = Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * seconds);
        u64::try_from(length.ok()?.as_nanos()).ok().map(Time::SinceStart)
    };
    let time =
        text.strip_prefix('@').map_or_else(since_start, |ns| ns.parse().ok().map(Time::Stamp));
    time.ok_or("give a time since the run began in ns, us, ms, s, min or h, or @ and a timestamp")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_have_units_or_are_stamps() {
        let read = |text| match read_time(text) {
            Ok(Time::SinceStart(ns)) => Some(ns.to_string()),
            Ok(Time::Stamp(ns)) => Some(format!("@{ns}")),
            Err(_) => None,
        };
        let times = ["1.5", "200ms", "3 us", "2min", "@77"].map(|text| read(text).unwrap());
        assert_eq!(times, ["1500000000", "200000000", "3000", "120000000000", "@77"]);
        assert!(
            ["", "-1", "nan", "1e30", "@1.5", "5 days"].iter().all(|text| read(text).is_none())
        );
    }
}
