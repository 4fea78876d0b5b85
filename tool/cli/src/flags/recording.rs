//! The flags that say when and how to record, as opposed to what.

use std::time::Duration;

use clap::{Args, ValueEnum};
use regex_lite::Regex;
use rocscope_core::settings::{Period, Settings, Switches};
use rocscope_plugin::{Domain, OperationSet};

use crate::error::Misuse;
use crate::flags::switch::{Switch, is_on};

/// Opening and closing a period takes some tens of microseconds, on a thread that may be late.
const SHORTEST_PERIOD: Duration = Duration::from_micros(100);
/// The buffers of three threads fit into this, and leave room for events.
const LEAST_KEPT: u64 = 8 << 20;
const LONGEST_PERIOD: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Args)]
#[command(next_help_heading = "When and how to record")]
pub(crate) struct Recording {
    /// Keep each call's arguments, its result, and what it wrote through its pointers
    #[arg(long)]
    args: bool,
    /// Keep the bytes that each kernel is given, and its parameters
    #[arg(long)]
    kernel_args: bool,
    /// Keep a call stack for every launch; by default only first launches, allocations and slow calls do
    #[arg(long, value_name = "WHICH", default_value = "some", default_missing_value = "all")]
    #[arg(num_args = 0..=1, require_equals = true)]
    stacks: Stacks,
    /// Record only from roctxProfilerResume(0) to roctxProfilerPause(0)
    #[arg(long, switch())]
    selected_regions: Option<bool>,
    /// The same, but regions nest, and only the outermost pause ends one
    #[arg(long, switch())]
    selected_regions_ref_count: Option<bool>,
    /// Wait, record, and repeat; 0 repeats is for ever. Several run in turn
    #[arg(short = 'P', long, value_name = "DELAY:DURATION:REPEATS", num_args = 1..)]
    collection_period: Vec<String>,
    /// The unit of those delays and durations
    #[arg(long, value_name = "UNIT", default_value = "sec")]
    collection_period_unit: Unit,
    /// Name each kernel after the innermost pushed range that it was launched in
    #[arg(long, switch())]
    kernel_rename: Option<bool>,
    /// Also record Kokkos's regions and kernel labels as ranges, and name kernels after them
    #[arg(long, switch())]
    kokkos_trace: Option<bool>,
    /// Record only the kernels whose name or symbol has a match for this
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    kernel_include_regex: Option<Regex>,
    /// Leave out the kernels whose name or symbol has a match for this
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    kernel_exclude_regex: Option<Regex>,
    /// Record nothing until `rocscope ctl DIR resume`
    #[arg(long)]
    start_paused: bool,
    /// Keep each process's files within this size, such as 512M, by giving up its oldest events
    #[arg(long, value_name = "SIZE", value_parser = read_size)]
    keep_last: Option<u64>,
    /// What a thread does when the disk is too slow for its events
    #[arg(long, value_name = "POLICY", default_value = "wait")]
    on_full: OnFull,
    /// How to reach a queue's packets
    #[arg(long, value_name = "METHOD", default_value = "in-place")]
    queue_method: QueueMethod,
}

#[derive(Clone, Copy, ValueEnum)]
enum Unit {
    Hour,
    Min,
    Sec,
    Msec,
    Usec,
    Nsec,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Stacks {
    /// Each kernel's first launch, each allocation, and each call of 1 ms or more
    Some,
    /// Those, and every launch, copy, fill, free and synchronize
    #[value(aliases = ["yes", "true"])]
    All,
    /// None
    #[value(aliases = ["none", "false"])]
    No,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum OnFull {
    /// Wait for room, and lose nothing
    Wait,
    /// Never wait: drop events, and count them
    Drop,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum QueueMethod {
    /// Hold the write index back, and edit packets in the program's own ring
    InPlace,
    /// The same, but leave a ring in device memory there, and edit it across the bus
    InDeviceMemory,
    /// Use the runtime's intercept queue: slower, for hardware on which the default fails
    Intercept,
}

impl QueueMethod {
    pub(crate) fn switches(self) -> Switches {
        match self {
            Self::InPlace => Switches::empty(),
            Self::Intercept => Switches::INTERCEPT_QUEUES,
            Self::InDeviceMemory => Switches::KEEP_DEVICE_RINGS,
        }
    }
}

impl Recording {
    pub(crate) fn traces_kokkos(&self) -> bool {
        is_on(self.kokkos_trace)
    }

    /// Settings with these flags' part filled in.
    pub(crate) fn settings(&self) -> Result<Settings, Misuse> {
        let mut switches = self.queue_method.switches();
        switches.set(Switches::ARGUMENTS, self.args);
        switches.set(Switches::NO_STACKS, self.stacks == Stacks::No);
        switches.set(Switches::ALL_STACKS, self.stacks == Stacks::All);
        let regions_nest = is_on(self.selected_regions_ref_count);
        switches.set(Switches::SELECTED_REGIONS, is_on(self.selected_regions) || regions_nest);
        switches.set(Switches::NESTED_REGIONS, regions_nest);
        switches.set(Switches::START_PAUSED, self.start_paused);
        switches.set(Switches::DROP_WHEN_FULL, self.on_full == OnFull::Drop);
        let traces_kokkos = self.traces_kokkos();
        switches.set(Switches::KOKKOS, traces_kokkos);
        switches.set(Switches::RENAME_KERNELS, self.kernel_rename.unwrap_or(traces_kokkos));
        let mut stored = OperationSet::new();
        if self.kernel_args {
            stored = stored.with(Domain::KernelArguments);
        }
        if traces_kokkos {
            stored = stored.with(Domain::Marker);
        }
        let pattern =
            |regex: &Option<Regex>| regex.as_ref().map(Regex::to_string).unwrap_or_default();
        let periods = self.collection_period.iter().flat_map(|given| given.split_whitespace());
        let periods = periods.map(|period| read_period(period, self.collection_period_unit));
        Ok(Settings {
            stored,
            switches,
            periods: periods.collect::<Result<_, _>>()?,
            kernel_include: pattern(&self.kernel_include_regex),
            kernel_exclude: pattern(&self.kernel_exclude_regex),
            keep_last: self.keep_last,
            ..Settings::default()
        })
    }
}

fn read_size(text: &str) -> Result<u64, String> {
    match parse_size::Config::new().with_binary().parse_size(text.trim()) {
        Ok(bytes) if bytes >= LEAST_KEPT => Ok(bytes),
        Ok(_) => Err("a process's buffers alone need more; give 8M at the least".to_owned()),
        Err(_) => Err("that is no size; write it as 512M or 2G".to_owned()),
    }
}

fn read_period(text: &str, unit: Unit) -> Result<Period, Misuse> {
    let seconds = match unit {
        Unit::Hour => 3600.0,
        Unit::Min => 60.0,
        Unit::Sec => 1.0,
        Unit::Msec => 1e-3,
        Unit::Usec => 1e-6,
        Unit::Nsec => 1e-9,
    };
    let length = |number: &str| {
        let length = Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()?;
        (length <= LONGEST_PERIOD).then_some(length)
    };
    let period = match text.split(':').collect::<Vec<&str>>()[..] {
        [delay, duration, repeats] => length(delay).zip(length(duration)).zip(repeats.parse().ok()),
        _ => None,
    };
    match period {
        Some(((delay, duration), repeats)) if duration >= SHORTEST_PERIOD => {
            Ok(Period { delay, duration, repeats })
        }
        Some(_) => Err(Misuse(format!(
            "the collection period {text} records for less than {SHORTEST_PERIOD:?}; check --collection-period-unit"
        ))),
        None => Err(Misuse(format!(
            "the collection period {text:?} is not DELAY:DURATION:REPEATS, each under a year; write it as 10:0.5:3"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_take_decimals_and_refuse_nonsense() {
        let period = read_period("0.5:2:0", Unit::Min).unwrap();
        assert_eq!(
            (period.delay.as_secs(), period.duration.as_secs(), period.repeats),
            (30, 120, 0)
        );
        for nonsense in ["1:2", "1:2:3:4", "-1:2:3", "1:0:1", "1:nan:1", "1:1e30:1", "1:2:0.5"] {
            assert!(read_period(nonsense, Unit::Sec).is_err(), "{nonsense}");
        }
    }
}
