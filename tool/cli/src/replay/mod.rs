//! Running plugins over a stored trace, in one streaming pass. They get the records that they would
//! have got live, but every process's, one process after another: its definitions first, and then
//! its events in the order of their ends.

mod ahead;
mod host;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use rocscope_core::catalog::Catalog;
use rocscope_core::os::{lock, print_line};
use rocscope_core::plugins::LoadedPlugin;
use rocscope_plugin::abi::Tally;
use rocscope_plugin::{ProcessInfo, Record, RecordIter};
use rocscope_store::{Batch, Cut, Damage, Reader, Run};

use self::ahead::read_ahead;
use self::host::ReplayedPlugin;
pub(crate) use self::host::process_defined_by;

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

/// Which part of a run to replay.
pub(crate) struct Part<'a> {
    /// Which events of a process. With none, the plugins do not hear of the process at all.
    pub(crate) cut: &'a dyn Fn(&Candidate<'_>) -> Option<Cut>,
    /// Which of those events, given the index of their process among those that are not left out.
    pub(crate) keep: Option<&'a Keep<'a>>,
    /// Is told how many bytes of the trace are done with, and of how many.
    pub(crate) progress: &'a dyn Fn(u64, u64),
}

type Keep<'a> = dyn Fn(usize, Record<'_>) -> bool + 'a;

/// A process, before any of its events is read.
pub(crate) struct Candidate<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) info: ProcessInfo,
    pub(crate) start_ns: u64,
}

/// The processes that have been found.
#[derive(Default)]
struct Sources {
    /// Those that are left out too.
    folders: BTreeSet<PathBuf>,
    readers: Vec<(Reader, Cut)>,
    bytes: u64,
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
        self.run_part(
            plugins,
            &Part { cut: &|_| Some(Cut::default()), keep: None, progress: &|_, _| () },
        )
    }

    /// As [`run`](Self::run), over a part. The ledger is still that of each whole process.
    pub(crate) fn run_part(&self, plugins: Vec<LoadedPlugin>, part: &Part<'_>) -> Result<bool> {
        let trace = Arc::new(Trace {
            output_folder: self.output_folder.to_owned(),
            results: self.results,
            processes: Mutex::default(),
        });
        let (mut sources, mut done) = (Sources::default(), 0);
        self.find_processes(&trace, part, &mut sources)?;
        let plugins: Vec<ReplayedPlugin> =
            plugins.into_iter().map(|plugin| ReplayedPlugin::start(&trace, plugin)).collect();
        while plugins.iter().any(ReplayedPlugin::is_running) {
            let may_grow = self.run.is_launching();
            self.find_processes(&trace, part, &mut sources)?;
            let Sources { readers, bytes, .. } = &mut sources;
            for (index, (reader, cut)) in readers.iter_mut().enumerate() {
                let progress = |more| {
                    done += more;
                    (part.progress)(done, done.max(*bytes));
                };
                if !reader.is_complete() {
                    read(&trace, index, reader, (cut, part.keep), &plugins, progress)?;
                }
            }
            if !self.follow || !may_grow && readers.iter().all(|(reader, _)| reader.is_complete()) {
                break;
            }
            std::thread::sleep(FOLLOW_PERIOD);
        }
        sources.readers.iter().for_each(|(reader, _)| tell_of_damage(&reader.damage()));
        plugins.iter().for_each(ReplayedPlugin::finish);
        Ok(plugins.iter().all(ReplayedPlugin::is_running))
    }

    /// Adds a reader for each process that is new, and learns who that is.
    fn find_processes(&self, trace: &Trace, part: &Part<'_>, sources: &mut Sources) -> Result<()> {
        for folder in self.run.processes()? {
            if sources.folders.contains(&folder) {
                continue;
            }
            let (mut reader, mut words) = (Reader::new(&folder), Vec::new());
            reader.read_definitions(|batch| words.extend(batch))?;
            // A process defines itself first of all. One that has not is still making its files.
            if words.is_empty() && self.follow && (self.run.is_launching() || reader.is_alive()) {
                continue;
            }
            let own = RecordIter::new(&words)
                .find_map(|record| Some((record.payload::<ProcessInfo>()?, record.start_ns())));
            let (info, start_ns) = own.unwrap_or_default();
            if let Some(cut) = (part.cut)(&Candidate { folder: &folder, info, start_ns }) {
                lock(&trace.processes).push(KnownProcess::default());
                trace.add_definitions(sources.readers.len(), &words);
                sources.bytes += reader.log_bytes()?;
                sources.readers.push((reader, cut));
            }
            sources.folders.insert(folder);
        }
        Ok(())
    }
}

pub(crate) fn tell_of_damage(damage: &[Damage]) {
    for damage in damage {
        print_line(format_args!(
            "rocscope: {damage}; all that could be saved was read, and the ledger counts the rest where it can"
        ));
    }
}

fn read(
    trace: &Trace,
    index: usize,
    reader: &mut Reader,
    (cut, keep): (&Cut, Option<&Keep<'_>>),
    plugins: &[ReplayedPlugin],
    progress: impl FnMut(u64),
) -> Result<()> {
    let take = |batch: Batch<'_>| match batch {
        Batch::Definitions(words) => trace.add_definitions(index, words),
        Batch::Events(words) => {
            let kept = keep
                .map(|keep| host::join(RecordIter::new(words).filter(|event| keep(index, *event))));
            plugins
                .iter()
                .for_each(|plugin| plugin.deliver(index, kept.as_deref().unwrap_or(words)));
        }
    };
    read_ahead(reader, cut, take, progress)?;
    plugins.iter().for_each(|plugin| plugin.deliver(index, &[]));
    let unfinished = reader.unfinished();
    let is_wanted = |open: &Record<'_>| {
        open.start_ns() < cut.window.end && keep.is_none_or(|keep| keep(index, *open))
    };
    let known = &mut lock(&trace.processes)[index];
    known.unfinished = host::join(RecordIter::new(&unfinished).filter(is_wanted));
    known.ledger = reader.ledger();
    Ok(())
}
