//! The environment variables that switch the simulator on and shape it.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::{Crash, Faults, Gfx, KernelTimes};

/// The number of GPUs. Without it the simulator does nothing.
pub const GPUS_VARIABLE: &str = "ROCSCOPE_SIM_GPUS";
/// The GPUs' architecture: see [`Gfx`].
pub const GFX_VARIABLE: &str = "ROCSCOPE_SIM_GFX";
/// How long kernels take: see [`KernelTimes`].
pub const KERNEL_TIMES_VARIABLE: &str = "ROCSCOPE_SIM_KERNEL_TIMES";
/// The seed of the kernel times that vary.
pub const SEED_VARIABLE: &str = "ROCSCOPE_SIM_SEED";
/// The folder for the [journal](crate::journal).
pub const JOURNAL_VARIABLE: &str = "ROCSCOPE_SIM_JOURNAL";
/// The faults to inject: see [`Faults`].
pub const FAULTS_VARIABLE: &str = "ROCSCOPE_SIM_FAULTS";
/// The kernel that is to crash: see [`Crash`].
pub const CRASH_VARIABLE: &str = "ROCSCOPE_SIM_CRASH";
/// Every variable that the simulator reads.
pub const VARIABLES: [&str; 7] = [
    GPUS_VARIABLE,
    GFX_VARIABLE,
    KERNEL_TIMES_VARIABLE,
    SEED_VARIABLE,
    JOURNAL_VARIABLE,
    FAULTS_VARIABLE,
    CRASH_VARIABLE,
];

/// The most GPUs that can be simulated.
pub const MAX_GPUS: u32 = 64;

/// Everything that can be set. An empty variable counts as unset.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// The number of GPUs, or 0 when the simulator is off.
    pub gpus: u32,
    /// Their architecture.
    pub gfx: Gfx,
    /// How long kernels take.
    pub kernel_times: KernelTimes,
    /// The seed of the kernel times that vary.
    pub seed: u64,
    /// Where each process writes its journal, if anywhere.
    pub journal: Option<PathBuf>,
    /// How the hardware misbehaves.
    pub faults: Faults,
    /// The kernel that crashes, if one does.
    pub crash: Option<Crash>,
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
            seed: parse(SEED_VARIABLE, lookup, parse_seed)?,
            journal: lookup(JOURNAL_VARIABLE).map(PathBuf::from),
            faults: parse(FAULTS_VARIABLE, lookup, str::parse)?,
            crash: parse(CRASH_VARIABLE, lookup, |text| text.parse().map(Some))?,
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

fn parse_seed(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| "give a whole number that is not negative".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(variable: &str, value: &str) -> Result<Settings, SettingsError> {
        Settings::from_lookup(|name| (name == variable).then(|| value.into()))
    }

    #[test]
    fn an_empty_variable_is_unset() {
        for variable in VARIABLES {
            assert_eq!(with(variable, ""), Ok(Settings::default()));
        }
        assert_eq!(Settings::default().gpus, 0);
    }

    #[test]
    fn a_bad_value_is_named() {
        let times = ["gemm", "=1us", "a=5", "a=-1us", "a=nans", "a=1e30s", "a*=1us", "a=1us,"];
        let cases = (["0", "65", "-1", "two"].map(|value| (GPUS_VARIABLE, value)).into_iter())
            .chain([
                (GFX_VARIABLE, "gfx803"),
                (SEED_VARIABLE, "-1"),
                (FAULTS_VARIABLE, "remap,late"),
                (FAULTS_VARIABLE, ","),
                (CRASH_VARIABLE, "=trap"),
                (CRASH_VARIABLE, "gemm=fault+x"),
            ])
            .chain(times.map(|value| (KERNEL_TIMES_VARIABLE, value)));
        for (variable, value) in cases {
            let error = with(variable, value).unwrap_err();
            assert_eq!((error.variable, error.value.as_str()), (variable, value));
        }
    }
}
