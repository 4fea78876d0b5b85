//! `rocscope export`, and the pass over a trace that it shares with `run`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, bail};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use rocscope_core::plugins::LoadedPlugin;
use rocscope_plugin::Record;
use rocscope_store::{EventFilter, JobRank};

use super::exit_code;
use crate::error::Misuse;
use crate::flags::cluster::Ranks;
use crate::flags::exports::{Exports, untraced_warning};
use crate::flags::placeholders::{Destination, Launch};
use crate::flags::window::Window;
use crate::replay::filter::{self, Source};
use crate::replay::open::{NOTHING_TRACED, newest_run};
use crate::replay::{Candidate, Part, Replay, Results, helpers, interrupt};
use crate::terminal::print_line;

const PROGRESS_LAYOUT: &str = "reading {wide_bar} {percent:>3}%  {eta} left";

/// Write a trace in other tools' formats
#[derive(Args)]
#[command(
    args_override_self = true,
    after_help = "\
Examples:
  rocscope export rocscope-out -f csv --stats -d tables -o run1
  rocscope export rocscope-out -f pftrace --rank 0-3 --range 'step 100'
  mpirun -n 16 rocscope export rocscope-out -f parquet"
)]
pub(crate) struct Export {
    /// The trace's folder
    #[arg(value_name = "DIR")]
    trace: PathBuf,
    /// The folder to write to [default: the trace's]
    #[arg(short = 'd', long = "output-directory", value_name = "OUT")]
    folder: Option<PathBuf>,
    #[command(flatten)]
    window: Window,
    /// Only these ranks, such as 0-3,8 [default: all, or under a job's launcher this task's share]
    #[arg(long, value_name = "RANKS")]
    rank: Option<Ranks>,
    #[command(flatten)]
    exports: Exports,
}

impl Export {
    pub(crate) fn run(self) -> Result<ExitCode> {
        if !self.exports.names_an_output() {
            bail!(Misuse("there is nothing to write; add -f FORMAT, --stats or -S".to_owned()));
        }
        self.exports.check()?;
        if let Some(note) = self.exports.note() {
            print_line(format_args!("rocscope: {note}"));
        }
        let run = newest_run(&self.trace)?;
        let launch = Launch::new(UNIX_EPOCH + Duration::from_nanos(run.began_ns()), false)?;
        let destination = match &self.folder {
            Some(folder) => self.exports.destination(&launch, folder)?,
            None => Destination {
                // In a run's own folder, a folder of exports would pass for a process.
                folder: if run.folder() == self.trace {
                    self.trace.join("..")
                } else {
                    self.trace.clone()
                },
                ..self.exports.destination(&launch, Path::new(""))?
            },
        };
        let results = Results::StandardOutput;
        let replay =
            Replay { run: &run, output_folder: &destination.folder, results, follow: false };
        let sources = filter::sources(&replay)?;
        let run_start = filter::first_start(&sources);
        let mut sources = helpers::leave_out(sources)?;
        let processes = sources.len();
        let mut options = vec![("run", run.id())];
        options.extend(destination.name_if_empty(&[], None));
        if processes == 0 {
            print_line(format_args!("rocscope: {NOTHING_TRACED}."));
            let options = self.exports.options(&destination, options);
            let outcome = write(&replay, self.exports.plugins(&launch, &options), sources)?;
            return Ok(exit_code(outcome.is_whole));
        }
        let share = JobRank::of_this_process().and_then(|place| Some((place.rank, place.size?)));
        let share = share.filter(|(_, tasks)| *tasks > 1 && self.rank.is_none());
        let part = self.choose_ranks(&mut sources, share)?;
        if self.window.is_given() {
            let missing = super::window::narrow(&replay, &self.window, &mut sources, run_start)?;
            // In a job, the range or the step may be in the other tasks' shares.
            if let Some(missing) = missing.filter(|_| share.is_none()) {
                bail!(Misuse(missing));
            }
        }
        if sources.len() < processes {
            options.push(("name-is-shared", "yes".to_owned()));
            options.extend(part.map(|part| ("part", part)));
            options.extend(share.map(|_| ("claims", run.folder().display().to_string())));
        }
        let options = self.exports.options(&destination, options);
        let mut plugins = self.exports.plugins(&launch, &options);
        plugins.push(untraced_warning());
        let outcome = write(&replay, plugins, self.exports.large_enough(sources)?)?;
        if self.window.is_given() && outcome.events == Some(0) {
            print_line(
                "rocscope: no event is in that time; --from and --to count from the run's start, in seconds unless a unit follows",
            );
        }
        Ok(exit_code(outcome.is_whole))
    }

    /// Leaves the wanted ranks, and returns a label for them. A process with no rank counts as 0.
    fn choose_ranks(
        &self,
        sources: &mut Vec<Source>,
        share: Option<(u32, u32)>,
    ) -> Result<Option<String>> {
        let rank = |source: &Source| source.rank().unwrap_or(0);
        let span =
            |sources: &[Source]| sources.iter().map(rank).min().zip(sources.iter().map(rank).max());
        if let Some((task, tasks)) = share {
            if task == 0 {
                print_line(format_args!(
                    "rocscope: this is task 0 of {tasks}, and each exports its share of the ranks; `--rank all` exports them all here"
                ));
            }
            sources.retain(|source| rank(source) % tasks == task);
            return Ok(Some(task.to_string()));
        }
        let Some(wanted) = &self.rank else { return Ok(None) };
        let (lowest, highest) = span(sources).unwrap_or_default();
        sources.retain(|source| wanted.contains(rank(source)));
        match span(sources) {
            Some((first, last)) if first == last => Ok(Some(first.to_string())),
            Some((first, last)) => Ok(Some(format!("{first}-{last}"))),
            None => Err(Misuse(format!(
                "no process has such a --rank; the run's are from {lowest} to {highest}"
            ))
            .into()),
        }
    }
}

pub(crate) struct Outcome {
    /// Whether every plugin ran to its end.
    pub(crate) is_whole: bool,
    /// How many events the plugins were given, if the events were filtered.
    events: Option<u64>,
}

/// Runs exporters over these sources, with a progress bar if standard error is a terminal. With no
/// source they write nothing, and only remove an earlier export's files.
pub(crate) fn write(
    replay: &Replay<'_>,
    plugins: Vec<LoadedPlugin>,
    sources: Vec<Source>,
) -> Result<Outcome> {
    let filters: BTreeMap<&Path, &EventFilter> =
        sources.iter().map(|source| (&*source.folder, &source.filter)).collect();
    let is_filtered = sources.iter().any(Source::is_narrowed);
    let events = Cell::new(0);
    let keep = |process: usize, record: Record<'_>| {
        let is_kept = sources[process].keeps(record);
        events.set(events.get() + u64::from(is_kept));
        is_kept
    };
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(PROGRESS_LAYOUT)?);
    let progress = |done, total| {
        bar.set_length(total);
        bar.set_position(done);
        // What the plugins print at their end needs the line.
        if done == total {
            bar.finish_and_clear();
        }
    };
    let part = Part {
        filter: &|candidate: &Candidate<'_>| {
            filters.get(candidate.folder).map(|filter| (*filter).clone())
        },
        keep: if is_filtered { Some(&keep) } else { None },
        progress: &progress,
    };
    let ending = interrupt::with_cleanup_on_signal(|| replay.run_part(plugins, &part));
    bar.finish_and_clear();
    Ok(Outcome { is_whole: !ending?.has_failures, events: is_filtered.then(|| events.get()) })
}
