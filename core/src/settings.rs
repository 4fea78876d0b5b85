//! What the launcher tells the injected library, through the environment.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use rocscope_plugin::{Domain, Operation, OperationSet};

use crate::plugins::PluginSpec;

const RUN_FOLDER: &str = "ROCSCOPE_RUN_FOLDER";
const OUTPUT_FOLDER: &str = "ROCSCOPE_OUTPUT_FOLDER";
/// Runs of operations by id, such as `hip-api:0-505,marker:0-11`.
const STORED: &str = "ROCSCOPE_STORED";
/// Each plugin's path and its options, with tabs between all: a file of variables takes no line break.
const PLUGINS: &str = "ROCSCOPE_PLUGINS";
/// The names of [`Switches`], with `|` between them.
const SWITCHES: &str = "ROCSCOPE_SWITCHES";
/// `DELAY:DURATION:REPEATS` in nanoseconds, with commas between them.
const PERIODS: &str = "ROCSCOPE_PERIODS";
const KEEP_LAST: &str = "ROCSCOPE_KEEP_LAST";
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
    }
}

/// Wait, store, and do so again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    /// How long nothing is stored.
    pub delay: Duration,
    /// How long events then are.
    pub duration: Duration,
    /// How many times in all; 0 is for ever.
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
    /// What is on.
    pub switches: Switches,
    /// When to store events, from the start of tracing in each process. With none, always.
    pub periods: Vec<Period>,
    /// If not empty, only kernels whose names match this regular expression are stored.
    pub kernel_include: String,
    /// Kernels whose names match this one are not.
    pub kernel_exclude: String,
    /// The most bytes that a process's files may take. Its oldest events make way for new ones.
    pub keep_last: Option<u64>,
}

impl Settings {
    /// The settings of this process.
    pub fn from_environment() -> Self {
        Self::from_variables(|name| std::env::var_os(name).unwrap_or_default())
    }

    /// The variables that give a process these settings.
    pub fn to_variables(&self) -> [(&'static str, OsString); 9] {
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
            (SWITCHES, switches.into()),
            (PERIODS, self.periods.iter().map(period).collect::<Vec<String>>().join(",").into()),
            (KERNEL_INCLUDE, self.kernel_include.clone().into()),
            (KERNEL_EXCLUDE, self.kernel_exclude.clone().into()),
            (KEEP_LAST, self.keep_last.map(|bytes| bytes.to_string()).unwrap_or_default().into()),
        ]
    }

    fn from_variables(variable: impl Fn(&str) -> OsString) -> Self {
        let plugins = variable(PLUGINS);
        let parts: Vec<&[u8]> = plugins.as_bytes().split(|byte| *byte == b'\t').collect();
        // The last tab may have been trimmed off.
        let plugin = |pair: &[&[u8]]| {
            let options = String::from_utf8_lossy(pair.get(1).copied().unwrap_or_default()).into();
            let path = OsStr::from_bytes(pair[0]);
            (!path.is_empty()).then(|| PluginSpec { path: path.into(), options })
        };
        Self {
            run_folder: Some(variable(RUN_FOLDER))
                .filter(|folder| !folder.is_empty())
                .map(PathBuf::from),
            switches: bitflags::parser::from_str(&variable(SWITCHES).to_string_lossy())
                .unwrap_or_default(),
            periods: variable(PERIODS)
                .to_string_lossy()
                .split(',')
                .filter_map(read_period)
                .collect(),
            kernel_include: variable(KERNEL_INCLUDE).to_string_lossy().into_owned(),
            kernel_exclude: variable(KERNEL_EXCLUDE).to_string_lossy().into_owned(),
            keep_last: variable(KEEP_LAST).to_string_lossy().parse().ok(),
            output_folder: variable(OUTPUT_FOLDER).into(),
            stored: variable(STORED).to_string_lossy().split(',').filter_map(read_run).collect(),
            plugins: parts.chunks(2).filter_map(plugin).collect(),
        }
    }
}

fn write_operations(set: &OperationSet) -> String {
    let operations: Vec<Operation> = set.iter().collect();
    let runs = operations.chunk_by(|one, next| one.code() + 1 == next.code());
    let write = |run: &[Operation]| {
        format!("{}:{}-{}", run[0].domain(), run[0].id(), run[run.len() - 1].id())
    };
    runs.map(write).collect::<Vec<String>>().join(",")
}

fn read_run(run: &str) -> Option<OperationSet> {
    let (domain, ids) = run.split_once(':')?;
    let (domain, (first, last)) = (Domain::from_name(domain)?, ids.split_once('-')?);
    Some((first.parse().ok()?..=last.parse().ok()?).map(|id| Operation::new(domain, id)).collect())
}

fn read_period(period: &str) -> Option<Period> {
    let mut numbers = period.split(':').map(|number| number.parse().ok());
    let (delay, duration) =
        (Duration::from_nanos(numbers.next()??), Duration::from_nanos(numbers.next()??));
    Some(Period { delay, duration, repeats: numbers.next()?? })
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
            assert_eq!(Settings::from_variables(variable), settings);
        }
    }
}
