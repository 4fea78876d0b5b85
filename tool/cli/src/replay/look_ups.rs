//! Processes that can be asked for their definitions while no replay is going on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rocscope_core::os::lock;
use rocscope_plugin::{Host, Process, Record};

use super::Trace;
use super::definitions::ReplayedProcess;
use super::host::{host_without_plugin, join};

/// A process that can be asked for these definitions, and for nothing else.
pub(crate) fn process_defined_by<'a>(definitions: impl Iterator<Item = Record<'a>>) -> Process {
    let trace = Arc::<Trace>::default();
    let mut processes = lock(&trace.processes);
    processes.list.push(ReplayedProcess::default());
    processes.define(0, &join(definitions));
    drop(processes);
    host_without_plugin(&trace).process()
}

/// The processes of a run, to be asked for their definitions while no replay is going on.
pub(crate) struct LookUps {
    trace: Arc<Trace>,
    host: Host,
    /// By its folder, each process's index, and how many words of definitions it had.
    known: Mutex<BTreeMap<PathBuf, (usize, usize)>>,
}

impl LookUps {
    pub(crate) fn new() -> Self {
        let trace = Arc::default();
        Self { host: host_without_plugin(&trace), trace, known: Mutex::default() }
    }

    /// The process in a folder, which has made these definitions so far.
    pub(crate) fn process(&self, folder: &Path, definitions: &[u64]) -> Option<Process> {
        let mut known = lock(&self.known);
        let mut processes = lock(&self.trace.processes);
        let (index, words) = known.entry(folder.to_owned()).or_insert_with(|| {
            processes.add(folder, definitions);
            (processes.list.len() - 1, definitions.len())
        });
        if std::mem::replace(words, definitions.len()) != definitions.len() {
            processes.renew(*index, definitions);
        }
        drop(processes);
        self.host.processes().nth(*index)
    }
}
