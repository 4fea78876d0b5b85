//! Running plugins over a stored trace, in one streaming pass. They get the records that they would
//! have got live, but every process's, one process after another: its definitions first, and then
//! its events in the order of their ends.

mod definitions;
pub(crate) mod filter;
pub(crate) mod helpers;
mod host;
pub(crate) mod interrupt;
mod look_ups;
pub(crate) mod open;
mod read_ahead;
mod spill;
pub(crate) mod stacks;
mod ticks;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use rocscope_core::os::lock;
use rocscope_core::plugins::LoadedPlugin;
use rocscope_plugin::{ProcessInfo, Record, RecordIter, printable};
use rocscope_store::{Damage, EventFilter, Events, Reader, Run, Step};

use self::definitions::Processes;
use self::host::ReplayedPlugin;
pub(crate) use self::look_ups::{LookUps, process_defined_by};
pub(crate) use self::read_ahead::read_ahead;
use crate::terminal::print_line;

pub(crate) const FOLLOW_PERIOD: Duration = Duration::from_millis(100);

/// Where what plugins print goes.
#[derive(Clone, Copy, Default)]
pub(crate) enum Results {
    StandardOutput,
    /// For `run`, whose standard output is the program's.
    #[default]
    StandardError,
}

pub(crate) struct Replay<'a> {
    pub(crate) run: &'a Run,
    pub(crate) output_folder: &'a Path,
    pub(crate) results: Results,
    pub(crate) follow: bool,
}

/// How a replay's plugins have ended.
#[derive(Default)]
pub(crate) struct Ending {
    pub(crate) has_failures: bool,
    pub(crate) has_findings: bool,
}

/// Which part of a run to replay.
pub(crate) struct Part<'a> {
    /// Chooses the events of a process. If it returns `None`, the plugins do not hear of the
    /// process.
    pub(crate) filter: &'a dyn Fn(&Candidate<'_>) -> Option<EventFilter>,
    /// Narrows those events down. It gets the index of their process among the chosen ones.
    pub(crate) keep: Option<&'a Keep<'a>>,
    /// Gets the bytes of the trace that have been read, and the total.
    pub(crate) progress: &'a dyn Fn(u64, u64),
}

impl<'a> Part<'a> {
    /// The part that a filter alone chooses, with no report of its progress.
    pub(crate) fn chosen_by(filter: &'a dyn Fn(&Candidate<'_>) -> Option<EventFilter>) -> Self {
        Self { filter, keep: None, progress: &|_, _| () }
    }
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
    /// The folder of every process, including those that are left out.
    folders: BTreeSet<PathBuf>,
    /// The processes that have more to read, each with its index.
    unread: Vec<(usize, Reader, EventFilter)>,
    bytes: u64,
}

/// What all plugins' hosts share.
#[derive(Default)]
struct Trace {
    output_folder: PathBuf,
    results: Results,
    processes: Mutex<Processes>,
}

impl Replay<'_> {
    /// Replays all of the run.
    pub(crate) fn run(&self, plugins: Vec<LoadedPlugin>) -> Result<Ending> {
        self.run_part(plugins, &Part::chosen_by(&|_| Some(EventFilter::default())))
    }

    /// Replays a part of the run. The ledger is still that of each whole process.
    pub(crate) fn run_part(&self, plugins: Vec<LoadedPlugin>, part: &Part<'_>) -> Result<Ending> {
        stacks::load_names(self.run);
        let trace = Arc::new(Trace {
            output_folder: self.output_folder.to_owned(),
            results: self.results,
            processes: Mutex::default(),
        });
        let mut sources = Sources::default();
        let mut done = 0;
        let mut damage = Vec::new();
        self.find_processes(&trace, part, &mut sources)?;
        let plugins: Vec<ReplayedPlugin> =
            plugins.into_iter().map(|plugin| ReplayedPlugin::start(&trace, plugin)).collect();
        while plugins.iter().any(ReplayedPlugin::is_running) {
            let may_grow = self.run.is_launching();
            self.find_processes(&trace, part, &mut sources)?;
            for (index, mut reader, filter) in std::mem::take(&mut sources.unread) {
                let progress = |more| {
                    done += more;
                    (part.progress)(done, done.max(sources.bytes));
                };
                read(&trace, index, &mut reader, (&filter, part.keep), &plugins, progress)?;
                if self.follow && !reader.is_complete() {
                    sources.unread.push((index, reader, filter));
                } else {
                    damage.extend(reader.damage());
                    if !reader.may_lose_definitions() {
                        lock(&trace.processes).finish_reading(index);
                    }
                }
            }
            if !self.follow || !may_grow && sources.unread.is_empty() {
                break;
            }
            std::thread::sleep(FOLLOW_PERIOD);
        }
        damage.extend(sources.unread.iter().flat_map(|(_, reader, _)| reader.damage()));
        print_damage(&damage);
        plugins.iter().for_each(ReplayedPlugin::finish);
        Ok(Ending {
            has_failures: !plugins.iter().all(ReplayedPlugin::is_running),
            has_findings: plugins.iter().any(ReplayedPlugin::has_findings),
        })
    }

    /// Adds a reader for each process that is new, and learns who that is.
    fn find_processes(&self, trace: &Trace, part: &Part<'_>, sources: &mut Sources) -> Result<()> {
        for folder in self.run.processes()? {
            if sources.folders.contains(&folder) {
                continue;
            }
            let mut reader = Reader::new(&folder);
            let mut words = Vec::new();
            reader.read_definitions(|batch| words.extend(batch))?;
            // A process defines itself first of all. One that has not is still making its files.
            if words.is_empty() && self.follow && (self.run.is_launching() || reader.is_alive()) {
                continue;
            }
            let own = RecordIter::new(&words)
                .find_map(|record| Some((record.payload::<ProcessInfo>()?, record.start_ns())));
            let (info, start_ns) = own.unwrap_or_default();
            if let Some(filter) = (part.filter)(&Candidate { folder: &folder, info, start_ns }) {
                let mut processes = lock(&trace.processes);
                sources.bytes += reader.log_bytes()?;
                sources.unread.push((processes.list.len(), Reader::new(&folder), filter));
                processes.add(&folder, &words);
            }
            sources.folders.insert(folder);
        }
        Ok(())
    }
}

pub(crate) fn print_damage(damage: &[Damage]) {
    for damage in damage {
        // A folder's name may have a line break too.
        let damage = printable(&damage.to_string()).into_owned();
        print_line(format_args!(
            "rocscope: {damage}; all that could be saved was read, and the ledger counts the rest where it can"
        ));
    }
}

fn read(
    trace: &Trace,
    index: usize,
    reader: &mut Reader,
    (filter, keep): (&EventFilter, Option<&Keep<'_>>),
    plugins: &[ReplayedPlugin],
    mut progress: impl FnMut(u64),
) -> Result<()> {
    read_ahead(reader, filter, &mut |step| match step {
        Step::Definitions(words) => lock(&trace.processes).define(index, words),
        Step::Events(batch) => {
            let kept = keep.map(|keep| {
                host::join(RecordIter::new(batch.words()).filter(|event| keep(index, *event)))
            });
            let events = kept.as_deref().unwrap_or(batch.words());
            for plugin in plugins {
                plugin.deliver(index, events, batch);
            }
        }
        Step::Progress(bytes) => progress(bytes),
    })?;
    // This delivers the definitions that came after the last event.
    for plugin in plugins {
        plugin.deliver(index, &[], &Events::default());
    }
    let unfinished = reader.unfinished();
    let is_wanted = |open: &Record<'_>| {
        open.start_ns() < filter.window.end && keep.is_none_or(|keep| keep(index, *open))
    };
    let process = &mut lock(&trace.processes).list[index];
    process.unfinished = host::join(RecordIter::new(&unfinished).filter(is_wanted));
    process.ledger = reader.ledger();
    process.has_exited = reader.has_exited();
    Ok(())
}
