//! The environment variables that switch the simulator on and shape it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::Faults;

/// The number of GPUs. Without it the simulator does nothing.
pub const GPUS_VARIABLE: &str = "ROCSCOPE_SIM_GPUS";
/// The GPUs' architecture: see [`Gfx`].
pub const GFX_VARIABLE: &str = "ROCSCOPE_SIM_GFX";
/// How long kernels take: see [`KernelTimes`].
pub const KERNEL_TIMES_VARIABLE: &str = "ROCSCOPE_SIM_KERNEL_TIMES";
/// The folder for the [journal](crate::journal).
pub const JOURNAL_VARIABLE: &str = "ROCSCOPE_SIM_JOURNAL";
/// The faults to inject: see [`Faults`].
pub const FAULTS_VARIABLE: &str = "ROCSCOPE_SIM_FAULTS";
/// Every variable that the simulator reads.
pub const VARIABLES: [&str; 5] =
    [GPUS_VARIABLE, GFX_VARIABLE, KERNEL_TIMES_VARIABLE, JOURNAL_VARIABLE, FAULTS_VARIABLE];

/// The most GPUs that can be simulated.
pub const MAX_GPUS: u32 = 8;

/// Everything that can be set. An empty variable counts as unset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// The number of GPUs, or 0 when the simulator is off.
    pub gpus: u32,
    /// Their architecture.
    pub gfx: Gfx,
    /// How long kernels take.
    pub kernel_times: KernelTimes,
    /// Where each process writes its journal, if anywhere.
    pub journal: Option<PathBuf>,
    /// How the hardware misbehaves.
    pub faults: Faults,
}

/// A variable holds a value that makes no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable}={value:?} is not valid: {reason}")]
pub struct SettingsError {
    /// The variable's name.
    pub variable: &'static str,
    /// What it holds.
    pub value: String,
    /// What is wrong, and what would do.
    pub reason: String,
}

impl Settings {
    /// Reads this process's environment. The other variables are checked even when
    /// [`GPUS_VARIABLE`] is unset, so that a launcher can check them before it sets that one.
    pub fn from_env() -> Result<Self, SettingsError> {
        Self::from_lookup(|variable| std::env::var_os(variable))
    }

    /// Reads any environment, such as the one that a child is about to get.
    fn from_lookup(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self, SettingsError> {
        let lookup = |variable| lookup(variable).filter(|value| !value.is_empty());
        Ok(Self {
            gpus: parse(GPUS_VARIABLE, lookup, parse_gpus)?,
            gfx: parse(GFX_VARIABLE, lookup, str::parse)?,
            kernel_times: parse(KERNEL_TIMES_VARIABLE, lookup, str::parse)?,
            journal: lookup(JOURNAL_VARIABLE).map(PathBuf::from),
            faults: parse(FAULTS_VARIABLE, lookup, str::parse)?,
        })
    }
}

fn parse<T: Default>(
    variable: &'static str,
    lookup: impl Fn(&'static str) -> Option<OsString>,
    parser: impl Fn(&str) -> Result<T, String>,
) -> Result<T, SettingsError> {
    let Some(value) = lookup(variable) else { return Ok(T::default()) };
    let value = value.to_string_lossy().into_owned();
    parser(&value).map_err(|reason| SettingsError { variable, value, reason })
}

fn parse_gpus(text: &str) -> Result<u32, String> {
    let gpus = text.parse().ok().filter(|gpus| (1..=MAX_GPUS).contains(gpus));
    gpus.ok_or_else(|| format!("give a number of GPUs from 1 to {MAX_GPUS}"))
}

/// A GPU architecture that can be simulated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gfx {
    /// As in the MI200 series.
    #[default]
    Gfx90a,
    /// As in the MI300 series.
    Gfx942,
}

impl Gfx {
    /// The name that compilers and `rocminfo` use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx90a => "gfx90a",
            Self::Gfx942 => "gfx942",
        }
    }
}

impl FromStr for Gfx {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = [Self::Gfx90a, Self::Gfx942].into_iter().find(|gfx| gfx.name() == text);
        known.ok_or_else(|| "give gfx90a or gfx942".to_owned())
    }
}

/// How long one kernel runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelTime {
    /// It ends after this time.
    Finite(Duration),
    /// It never ends.
    Forever,
}

impl KernelTime {
    /// The time of a kernel that no pattern matches.
    pub const DEFAULT: Self = Self::Finite(Duration::from_micros(2));
}

impl FromStr for KernelTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const UNITS: [(&str, f64); 4] = [("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9)];
        /// About 30 years, which keeps every sum of times far from overflow.
        const LONGEST_NS: f64 = 1e18;

        if text == "forever" {
            return Ok(Self::Forever);
        }
        UNITS
            .iter()
            .find_map(|(unit, ns)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * ns))
            .filter(|ns| (0.0..=LONGEST_NS).contains(ns))
            .map(|ns| Self::Finite(Duration::from_nanos(ns.round() as u64)))
            .ok_or_else(|| {
                format!("{text:?} is not a time; give a number with ns, us, ms or s, or `forever`")
            })
    }
}

/// Times by kernel name, written `gemm=400us,relu=20us,*=2us`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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

    fn with(variable: &str, value: &str) -> Result<Settings, SettingsError> {
        Settings::from_lookup(|name| (name == variable).then(|| value.into()))
    }

    fn nanoseconds(count: u64) -> KernelTime {
        KernelTime::Finite(Duration::from_nanos(count))
    }

    #[test]
    fn an_empty_variable_is_unset() {
        for variable in VARIABLES {
            assert_eq!(with(variable, ""), Ok(Settings::default()));
        }
        assert_eq!(Settings::default().gpus, 0);
    }

    #[test]
    fn the_first_matching_pattern_wins() {
        let times: KernelTimes = "gemm=1.5ms, mm=7ns,spin=forever,*=3s,relu=1us".parse().unwrap();
        assert_eq!(times.of("_Z5sgemmPf"), nanoseconds(1_500_000));
        assert_eq!(times.of("summary"), nanoseconds(7));
        assert_eq!(times.of("spin"), KernelTime::Forever);
        assert_eq!(times.of("relu"), nanoseconds(3_000_000_000));
        assert_eq!(KernelTimes::default().of("relu"), nanoseconds(2000));
    }

    #[test]
    fn a_bad_value_is_named() {
        let times = ["gemm", "=1us", "a=5", "a=-1us", "a=nans", "a=1e30s", "a*=1us", "a=1us,"];
        let cases = (["0", "9", "-1", "two"].map(|value| (GPUS_VARIABLE, value)).into_iter())
            .chain([
                (GFX_VARIABLE, "gfx1100"),
                (FAULTS_VARIABLE, "remap,late"),
                (FAULTS_VARIABLE, ","),
            ])
            .chain(times.map(|value| (KERNEL_TIMES_VARIABLE, value)));
        for (variable, value) in cases {
            let error = with(variable, value).unwrap_err();
            assert_eq!((error.variable, error.value.as_str()), (variable, value));
        }
    }
}
