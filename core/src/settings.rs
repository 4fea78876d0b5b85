//! What the launcher tells the injected library, through the environment.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rocscope_plugin::{Domain, Operation, OperationSet};

use crate::plugins::PluginSpec;

const RUN_FOLDER: &str = "ROCSCOPE_RUN_FOLDER";
const OUTPUT_FOLDER: &str = "ROCSCOPE_OUTPUT_FOLDER";
/// Runs of operations by id, such as `hip-api:0-505,marker:0-11`.
const STORED: &str = "ROCSCOPE_STORED";
/// A line for each plugin: its path, a tab, and its options.
const PLUGINS: &str = "ROCSCOPE_PLUGINS";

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
}

impl Settings {
    /// The settings of this process.
    pub fn from_environment() -> Self {
        Self::from_variables(|name| std::env::var_os(name).unwrap_or_default())
    }

    /// The variables that give a process these settings.
    pub fn to_variables(&self) -> [(&'static str, OsString); 4] {
        let mut plugins = OsString::new();
        for plugin in &self.plugins {
            plugins.extend([
                plugin.path.as_os_str(),
                "\t".as_ref(),
                plugin.options.as_ref(),
                "\n".as_ref(),
            ]);
        }
        [
            (RUN_FOLDER, self.run_folder.clone().unwrap_or_default().into()),
            (OUTPUT_FOLDER, self.output_folder.clone().into()),
            (STORED, write_operations(&self.stored).into()),
            (PLUGINS, plugins),
        ]
    }

    fn from_variables(variable: impl Fn(&str) -> OsString) -> Self {
        let plugin = |line: &[u8]| {
            let (path, options) = line.split_at(line.iter().position(|byte| *byte == b'\t')?);
            let options = String::from_utf8_lossy(&options[1..]).into_owned();
            Some(PluginSpec { path: OsStr::from_bytes(path).into(), options })
        };
        Self {
            run_folder: Some(variable(RUN_FOLDER))
                .filter(|folder| !folder.is_empty())
                .map(PathBuf::from),
            output_folder: variable(OUTPUT_FOLDER).into(),
            stored: variable(STORED).to_string_lossy().split(',').filter_map(read_run).collect(),
            plugins: variable(PLUGINS)
                .as_bytes()
                .split(|byte| *byte == b'\n')
                .filter_map(plugin)
                .collect(),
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

#[cfg(test)]
mod tests {
    use rocscope_plugin::{KernelDispatchOp, Table};

    use super::*;

    #[test]
    fn settings_survive_the_environment() {
        let settings = Settings {
            run_folder: Some("/a b/run".into()),
            output_folder: "/a b".into(),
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
