//! The settings that the command passes to the injected library, through the environment.

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use rocscope_plugin::abi::MAX_OPERATIONS;
use rocscope_plugin::{Domain, Operation, OperationSet};

const RUN_FOLDER: &str = "ROCSCOPE_RUN_FOLDER";
const OUTPUT_FOLDER: &str = "ROCSCOPE_OUTPUT_FOLDER";
/// Runs of operations by id, such as `hip-api:0-505,marker:0-11`.
const STORED: &str = "ROCSCOPE_STORED";
/// Each plugin's path and options, all separated by tabs. A file of variables cannot hold a line break.
const PLUGINS: &str = "ROCSCOPE_PLUGINS";
/// The names of [`Switches`], with `|` between them.
const SWITCHES: &str = "ROCSCOPE_SWITCHES";
/// `DELAY:DURATION:REPEATS` in nanoseconds, with commas between them.
const PERIODS: &str = "ROCSCOPE_PERIODS";
const KEEP_LAST: &str = "ROCSCOPE_KEEP_LAST";
const VERDICT_FILE: &str = "ROCSCOPE_VERDICT_FILE";
const KERNEL_INCLUDE: &str = "ROCSCOPE_KERNEL_INCLUDE";
const KERNEL_EXCLUDE: &str = "ROCSCOPE_KERNEL_EXCLUDE";

bitflags::bitflags! {
    /// The settings that are either on or off.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Switches: u16 {
        /// Calls are stored with their arguments and results.
        const ARGUMENTS = 1;
        /// Nothing is stored until the program resumes.
        const SELECTED_REGIONS = 2;
        /// Kernels are stored with the text of the range that they were launched in.
        const RENAME_KERNELS = 4;
        /// Kernels are traced through the runtime's intercept queue.
        const INTERCEPT_QUEUES = 8;
        /// Nothing is stored until someone resumes from outside.
        const START_PAUSED = 16;
        /// An event is dropped rather than wait for the trace's writer.
        const DROP_WHEN_FULL = 32;
        /// The program's resumes and pauses nest, and only the outermost pair has an effect.
        const NESTED_REGIONS = 64;
        /// A queue's ring stays in device memory if the program asks for that, and is edited there.
        const KEEP_DEVICE_RINGS = 128;
        /// No event is stored with its call stack.
        const NO_STACKS = 1 << 12;
        /// Every launch, copy, fill, free and synchronize is stored with its call stack.
        const ALL_STACKS = 1 << 13;
        /// The library becomes a tool of Kokkos, whose regions and kernel labels then are ranges.
        const KOKKOS = 1 << 15;
    }
}

/// A plugin's file, and the options that the user gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PluginSpec {
    /// The plugin's library.
    pub path: PathBuf,
    /// The options, as `KEY=VALUE,...`.
    pub options: String,
}

/// A collection period: a delay and then a stretch of recording, which may be repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    /// How long nothing is stored.
    pub delay: Duration,
    /// How long events are stored after the delay.
    pub duration: Duration,
    /// How many times the period runs in all, or 0 if it never stops.
    pub repeats: u64,
}

/// How to trace a process and its children.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// The folder of the run that the trace is part of. With none, no trace is stored.
    pub run_folder: Option<PathBuf>,
    /// The folder for plugins' files.
    pub output_folder: PathBuf,
    /// The events to store.
    pub stored: OperationSet,
    /// The plugins, in order.
    pub plugins: Vec<PluginSpec>,
    /// The file that a plugin's finding or failure is noted in, for `--error-exitcode`.
    pub verdict_file: Option<PathBuf>,
    /// The switches that are on.
    pub switches: Switches,
    /// When to store events, from the start of tracing in each process. With none, always.
    pub periods: Vec<Period>,
    /// If not empty, only kernels whose names match this regular expression are stored.
    pub kernel_include: String,
    /// Kernels whose names match this regular expression are not stored.
    pub kernel_exclude: String,
    /// The most bytes that a process's files may take. Its oldest events make way for new ones.
    pub keep_last: Option<u64>,
}

impl Settings {
    /// Reads the settings of this process.
    pub fn from_environment() -> Result<Self, SettingsError> {
        Self::from_variables(|name| std::env::var_os(name).unwrap_or_default())
    }

    /// The variables that give a process these settings.
    pub fn to_variables(&self) -> [(&'static str, OsString); 10] {
        let mut switches = String::new();
        // Writing to a string cannot fail.
        let _ = bitflags::parser::to_writer(&self.switches, &mut switches);
        let period = |period: &Period| {
            format!("{}:{}:{}", period.delay.as_nanos(), period.duration.as_nanos(), period.repeats)
        };
        let parts = self.plugins.iter().flat_map(|it| [it.path.as_os_str(), it.options.as_ref()]);
        let plugins = parts.collect::<Vec<&OsStr>>().join("\t".as_ref());
        [
            (RUN_FOLDER, self.run_folder.clone().unwrap_or_default().into()),
            (OUTPUT_FOLDER, self.output_folder.clone().into()),
            (STORED, write_operations(&self.stored).into()),
            (PLUGINS, plugins),
            (VERDICT_FILE, self.verdict_file.clone().unwrap_or_default().into()),
            (SWITCHES, switches.into()),
            (PERIODS, self.periods.iter().map(period).collect::<Vec<String>>().join(",").into()),
            (KERNEL_INCLUDE, self.kernel_include.clone().into()),
            (KERNEL_EXCLUDE, self.kernel_exclude.clone().into()),
            (KEEP_LAST, self.keep_last.map(|bytes| bytes.to_string()).unwrap_or_default().into()),
        ]
    }

    fn from_variables(variable: impl Fn(&str) -> OsString) -> Result<Self, SettingsError> {
        let variables = Variables(variable);
        Ok(Self {
            run_folder: variables.parse(RUN_FOLDER, |folder| Some(Some(folder.into())))?,
            output_folder: variables.parse(OUTPUT_FOLDER, |folder| Some(folder.into()))?,
            stored: variables
                .parse_text(STORED, |runs| runs.split(',').map(parse_run).collect())?,
            plugins: variables.parse(PLUGINS, parse_plugins)?,
            verdict_file: variables.parse(VERDICT_FILE, |file| Some(Some(file.into())))?,
            switches: variables
                .parse_text(SWITCHES, |names| bitflags::parser::from_str_strict(names).ok())?,
            periods: variables
                .parse_text(PERIODS, |list| list.split(',').map(parse_period).collect())?,
            kernel_include: variables
                .parse_text(KERNEL_INCLUDE, |pattern| Some(pattern.to_owned()))?,
            kernel_exclude: variables
                .parse_text(KERNEL_EXCLUDE, |pattern| Some(pattern.to_owned()))?,
            keep_last: variables.parse_text(KEEP_LAST, |bytes| bytes.parse().ok().map(Some))?,
        })
    }
}

/// A variable whose value cannot be understood.
#[derive(Debug, thiserror::Error)]
#[error("{variable} has the invalid value {value:?}; set it as `rocscope env` prints it")]
pub struct SettingsError {
    variable: &'static str,
    value: OsString,
}

/// A function that reads a variable. An unset variable is the same as an empty one.
struct Variables<F>(F);

impl<F: Fn(&str) -> OsString> Variables<F> {
    /// An empty variable gives the default, and any other value has to parse.
    fn parse<T: Default>(
        &self,
        variable: &'static str,
        parse: impl Fn(&OsStr) -> Option<T>,
    ) -> Result<T, SettingsError> {
        let value = self.0(variable);
        if value.is_empty() {
            return Ok(T::default());
        }
        parse(&value).ok_or(SettingsError { variable, value })
    }

    fn parse_text<T: Default>(
        &self,
        variable: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<T, SettingsError> {
        self.parse(variable, |value| parse(value.to_str()?))
    }
}

fn write_operations(set: &OperationSet) -> String {
    let operations: Vec<Operation> = set.iter().collect();
    let runs = operations.chunk_by(|one, next| one.code() + 1 == next.code());
    let write = |run: &[Operation]| {
        let first = run.first()?;
        Some(format!("{}:{}-{}", first.domain(), first.id(), run.last()?.id()))
    };
    runs.filter_map(write).collect::<Vec<String>>().join(",")
}

fn parse_run(run: &str) -> Option<OperationSet> {
    let (domain, ids) = run.trim().split_once(':')?;
    let domain = Domain::from_name(domain)?;
    let (first, last) = ids.split_once('-')?;
    let ids: RangeInclusive<u16> = first.parse().ok()?..=last.parse().ok()?;
    let is_valid = !ids.is_empty() && usize::from(*ids.end()) < MAX_OPERATIONS;
    is_valid.then(|| ids.map(|id| Operation::new(domain, id)).collect())
}

fn parse_period(period: &str) -> Option<Period> {
    let numbers: Option<Vec<u64>> =
        period.trim().split(':').map(|number| number.parse().ok()).collect();
    let [delay, duration, repeats] = numbers?.try_into().ok()?;
    Some(Period {
        delay: Duration::from_nanos(delay),
        duration: Duration::from_nanos(duration),
        repeats,
    })
}

fn parse_plugins(list: &OsStr) -> Option<Vec<PluginSpec>> {
    let mut parts = list.as_bytes().split(|byte| *byte == b'\t');
    let mut plugins = Vec::new();
    while let Some(path) = parts.next() {
        // The last plugin's tab is missing if it has no options and the value has been trimmed.
        let options = str::from_utf8(parts.next().unwrap_or_default()).ok()?;
        if path.is_empty() {
            return None;
        }
        plugins
            .push(PluginSpec { path: OsStr::from_bytes(path).into(), options: options.to_owned() });
    }
    Some(plugins)
}

#[cfg(test)]
mod tests {
    use rocscope_plugin::{KernelDispatchOp, Table};

    use super::*;

    #[test]
    fn settings_survive_the_environment() {
        let settings = Settings {
            run_folder: Some("/a b/run".into()),
            output_folder: "/a b".into(),
            verdict_file: Some("/a b/verdict".into()),
            switches: Switches::ARGUMENTS | Switches::INTERCEPT_QUEUES,
            periods: vec![
                Period {
                    delay: Duration::from_secs(1),
                    duration: Duration::from_nanos(5),
                    repeats: 0
                };
                2
            ],
            kernel_include: "gemm|a,b".into(),
            kernel_exclude: "^x".into(),
            keep_last: Some(1 << 30),
            stored: OperationSet::from([Table::HsaAmd, Table::HipRuntime])
                .with(KernelDispatchOp::Complete),
            plugins: vec![
                PluginSpec {
                    path: OsStr::from_bytes(b"/odd:\xff,name.so").into(),
                    options: "a=1,b".into(),
                },
                PluginSpec { path: "/plain.so".into(), options: String::new() },
            ],
        };
        for settings in [settings, Settings::default()] {
            let variables = settings.to_variables();
            let variable =
                |name: &str| variables.iter().find(|(known, _)| *known == name).unwrap().1.clone();
            assert_eq!(Settings::from_variables(variable).unwrap(), settings);
        }
    }

    #[test]
    fn a_value_that_does_not_parse_is_an_error_that_names_its_variable() {
        let cases: [(&str, &[u8]); 12] = [
            (STORED, b"hip-api"),
            (STORED, b"hip-api:0-5,nothing:0-1"),
            (STORED, b"hip-api:5-0"),
            (STORED, b"hip-api:0-1024"),
            (SWITCHES, b"ARGUMENT"),
            (SWITCHES, b"0x100"),
            (PERIODS, b"1:2"),
            (PERIODS, b"1:2:3:4"),
            (PERIODS, b"1s:2s:1"),
            (KEEP_LAST, b"16M"),
            (KERNEL_INCLUDE, b"\xff"),
            (PLUGINS, b"\ta=1"),
        ];
        for (wrong, value) in cases {
            let variable =
                |name: &str| OsStr::from_bytes(if name == wrong { value } else { b"" }).into();
            assert!(Settings::from_variables(variable).unwrap_err().to_string().starts_with(wrong));
        }
    }
}
