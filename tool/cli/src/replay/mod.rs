//! Running plugins over a stored trace, in one streaming pass. They get the records that they would
//! have got live, but every process's, one process after another, and its definitions first.

mod host;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use rocscope_core::catalog::Catalog;
use rocscope_core::os::{lock, print_line};
use rocscope_core::plugins::LoadedPlugin;
use rocscope_plugin::abi::Tally;
use rocscope_plugin::{Record, RecordIter};
use rocscope_store::{Batch, Reader, Run};

use self::host::ReplayedPlugin;

pub(crate) const FOLLOW_PERIOD: Duration = Duration::from_millis(100);

/// Where what plugins print goes.
#[derive(Clone, Copy)]
pub(crate) enum Results {
    StandardOutput,
    /// For `run`, whose standard output is the program's.
    StandardError,
}

pub(crate) struct Replay<'a> {
    pub(crate) run: &'a Run,
    pub(crate) output_folder: &'a Path,
    pub(crate) results: Results,
    pub(crate) follow: bool,
}

/// What plugins can look up.
struct Trace {
    output_folder: PathBuf,
    results: Results,
    processes: Mutex<Vec<KnownProcess>>,
}

#[derive(Default)]
struct KnownProcess {
    catalog: Catalog,
    /// In the order in which they were made.
    definitions: Vec<Record<'static>>,
    ledger: Vec<Tally>,
    unfinished: Vec<u64>,
}

impl Trace {
    fn add_definitions(&self, process: usize, words: &[u64]) {
        let known = &mut lock(&self.processes)[process];
        known
            .definitions
            .extend(RecordIter::new(words).map(|definition| known.catalog.insert(definition)));
    }
}

impl Replay<'_> {
    /// Returns whether every plugin ran to its end.
    pub(crate) fn run(&self, plugins: Vec<LoadedPlugin>) -> Result<bool> {
        let trace = Arc::new(Trace {
            output_folder: self.output_folder.to_owned(),
            results: self.results,
            processes: Mutex::default(),
        });
        let mut readers = Vec::new();
        self.find_processes(&trace, &mut readers)?;
        let plugins: Vec<ReplayedPlugin> =
            plugins.into_iter().map(|plugin| ReplayedPlugin::start(&trace, plugin)).collect();
        while plugins.iter().any(ReplayedPlugin::is_running) {
            let may_grow = self.run.is_launching();
            self.find_processes(&trace, &mut readers)?;
            for (index, (_, reader)) in
                readers.iter_mut().enumerate().filter(|(_, (_, reader))| !reader.is_complete())
            {
                read(&trace, index, reader, &plugins)?;
            }
            if !self.follow || !may_grow && readers.iter().all(|(_, reader)| reader.is_complete()) {
                break;
            }
            std::thread::sleep(FOLLOW_PERIOD);
        }
        for (path, offset) in readers.iter().flat_map(|(_, reader)| reader.damage()) {
            print_line(format_args!(
                "rocscope: {} is damaged at byte {offset}; the ledger counts the events that are missing",
                path.display()
            ));
        }
        plugins.iter().for_each(ReplayedPlugin::finish);
        Ok(plugins.iter().all(ReplayedPlugin::is_running))
    }

    /// Adds a reader for each process that is new, and learns who that is.
    fn find_processes(&self, trace: &Trace, readers: &mut Vec<(PathBuf, Reader)>) -> Result<()> {
        let known: std::collections::BTreeSet<PathBuf> =
            readers.iter().map(|(folder, _)| folder.clone()).collect();
        for folder in self.run.processes()?.into_iter().filter(|folder| !known.contains(folder)) {
            let (mut reader, mut words) = (Reader::new(&folder), Vec::new());
            reader.read_definitions(|batch| words.extend(batch))?;
            // A process defines itself first of all. One that has not is still making its files.
            if words.is_empty() && self.follow && (self.run.is_launching() || reader.is_alive()) {
                continue;
            }
            lock(&trace.processes).push(KnownProcess::default());
            trace.add_definitions(readers.len(), &words);
            readers.push((folder, reader));
        }
        Ok(())
    }
}

fn read(
    trace: &Trace,
    index: usize,
    reader: &mut Reader,
    plugins: &[ReplayedPlugin],
) -> Result<()> {
    reader.read(|batch| match batch {
        Batch::Definitions(words) => trace.add_definitions(index, words),
        Batch::Events(words) => plugins.iter().for_each(|plugin| plugin.deliver(index, words)),
    })?;
    plugins.iter().for_each(|plugin| plugin.deliver(index, &[]));
    let known = &mut lock(&trace.processes)[index];
    (known.ledger, known.unfinished) = (reader.ledger(), reader.unfinished());
    Ok(())
}
