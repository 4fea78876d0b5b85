//! `rocscope report`, and the summary that follows a run. Both come from the summary plugin.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Args;
use console::Term;
use rocscope_core::plugins::LoadedPlugin;
use rocscope_store::Run;

use super::export;
use super::shared_report::{Job, Processes};
use super::window::{self, json_file, option_for, temporary_file};
use crate::error::Misuse;
use crate::flags::cluster::Ranks;
use crate::flags::exports::{Options, summary_plugin};
use crate::flags::window::Window;
use crate::replay::filter::{self, Source};
use crate::replay::open::{NOTHING_TRACED, newest_run};
use crate::replay::{Replay, Results};
use crate::terminal::{self, print_line};

/// Say where a traced program's time went, and why its GPUs were idle
#[derive(Args)]
#[command(after_help = "\
Examples:
  rocscope report rocscope-out
  rocscope report rocscope-out --step 13
  rocscope report rocscope-out --html report.html
  rocscope report rocscope-out --rank 3 --from 10s --to 10.5s --html closer.html
  rocscope report rocscope-out --json > baseline.json
  srun -n 64 rocscope report rocscope-out")]
#[command(mut_args(|flag| match flag.get_help_heading() {
    Some(_) => flag.help_heading("What to report on"),
    None => flag,
}))]
pub(crate) struct Report {
    /// The trace's folder
    #[arg(value_name = "DIR")]
    trace: PathBuf,
    /// Rows in each table of the text; 0 shows all [default: as many as fit a screen]
    #[arg(long, value_name = "ROWS")]
    top: Option<usize>,
    /// Print all of the result as JSON
    #[arg(long, conflicts_with = "top")]
    json: bool,
    /// Write a page with a timeline, which needs no network
    #[arg(long, value_name = "FILE", conflicts_with = "top")]
    html: Option<String>,
    #[command(flatten)]
    part: Part,
}

#[derive(Args)]
struct Part {
    #[command(flatten)]
    window: Window,
    /// Only these ranks, such as 0-3,8 [default: all, which a job's tasks share out]
    #[arg(long, value_name = "RANKS")]
    rank: Option<Ranks>,
}

impl Report {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let mut options = vec![("json", self.json.to_string())];
        options.extend(self.top.map(|rows| ("top", rows.to_string())));
        options.extend(terminal::columns(&Term::stdout()).map(|it| ("columns", it.to_string())));
        if let Some(page) = &self.html {
            refuse_if_misplaced(Path::new(page))?;
            options.push(("html", page.clone()));
        }
        let run = newest_run(&self.trace)?;
        if self.html.is_some() {
            options.push(folder(&run)?);
        }
        let job = Job::of_this_process(&run).filter(|_| self.part.rank.is_none());
        let is_empty = run.processes()?.is_empty();
        // A page's timeline is made by one task, as it has one budget for all ranks.
        let is_shared = self.html.is_none() && !is_empty;
        if job.as_ref().is_some_and(|job| job.task != 0 && !is_shared) {
            return Ok(ExitCode::SUCCESS);
        }
        if is_empty {
            print_line(format_args!("rocscope: {NOTHING_TRACED}."));
            // A script still gets its JSON or its page.
            if !self.json && self.html.is_none() {
                return Ok(ExitCode::SUCCESS);
            }
        }
        if job.as_ref().is_none_or(|job| job.task == 0) {
            options.push(ending(&run)?);
        }
        let is_whole = match job.filter(|_| is_shared) {
            Some(job) => analyse_in_job(&run, &job, &self.part.window, options)?,
            None => analyse(&run, Some(&self.part), options)?,
        };
        if !is_whole {
            return Ok(ExitCode::FAILURE);
        }
        if let Some(page) = self.html {
            print_line(format_args!("rocscope: wrote {page}; open it in a browser"));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The short summary that follows a run, with this many rows in each table.
pub(crate) fn summary(rows: usize) -> LoadedPlugin {
    let mut options = vec![("top", rows.to_string()), ("brief", "yes".to_owned())];
    options.extend(terminal::columns(&Term::stderr()).map(|it| ("columns", it.to_string())));
    summary_plugin(options)
}

fn replay(run: &Run) -> Replay<'_> {
    Replay { run, output_folder: run.folder(), results: Results::StandardOutput, follow: false }
}

/// Returns whether the plugin ran to its end.
fn analyse(run: &Run, part: Option<&Part>, mut options: Options) -> Result<bool> {
    let replay = replay(run);
    let mut sources = filter::sources(&replay)?;
    if sources.is_empty() {
        return Ok(!replay.run(vec![summary_plugin(options)])?.has_failures);
    }
    let Some(Part { window, rank }) = part else {
        return run_plugin(&replay, sources, false, options);
    };
    let run_start = filter::first_start(&sources);
    if let Some(wanted) = rank {
        sources.retain(|source| wanted.contains(source.rank().unwrap_or(0)));
        if sources.is_empty() {
            let hint = "`rocscope report` without it lists them";
            bail!(Misuse(format!("no process has such a --rank; {hint}")));
        }
    }
    if let Some(missing) = window::narrow(&replay, window, &mut sources, run_start)? {
        bail!(Misuse(missing));
    }
    if window.is_given() || rank.as_ref().is_some_and(|ranks| !ranks.are_all()) {
        options.push(("part-of", run_start.to_string()));
    }
    run_plugin(&replay, sources, window.is_given(), options)
}

fn run_plugin(
    replay: &Replay<'_>,
    mut sources: Vec<Source>,
    is_window: bool,
    mut options: Options,
) -> Result<bool> {
    let windows = sources.iter_mut().filter(|_| is_window).map(Source::open_report_window);
    let windows = windows.collect::<Result<Vec<_>>>()?;
    let file = is_window.then(|| json_file(&windows)).transpose()?;
    if let Some(file) = &file {
        options.push(("windows", option_for(file.path())?));
    }
    Ok(export::write(replay, vec![summary_plugin(options)], sources)?.is_whole)
}

/// As [`analyse`], for one of a job's tasks. Only task 0 prints.
fn analyse_in_job(run: &Run, job: &Job, window: &Window, mut options: Options) -> Result<bool> {
    let replay = replay(run);
    let sources = filter::sources(&replay)?;
    let run_start = filter::first_start(&sources);
    let task_of = |source: &Source| source.rank().unwrap_or(0) % job.tasks;
    let name_of =
        |source: &Source| source.folder.file_name().unwrap_or_default().display().to_string();
    let missing = Cell::new(None);
    let digest = |task: u32, path: &Path| -> Result<Processes> {
        let mut share = Vec::from_iter(sources.iter().filter(|it| task_of(it) == task).cloned());
        missing.set(window::narrow(&replay, window, &mut share, run_start)?);
        let processes = share.iter().map(name_of).collect();
        let options = vec![("digests", option_for(path)?)];
        ensure!(
            run_plugin(&replay, share, window.is_given(), options)?,
            "the share of task {task} could not be analysed"
        );
        Ok(processes)
    };
    let busy_tasks = BTreeSet::from_iter(sources.iter().map(task_of));
    if job.task != 0 {
        if busy_tasks.contains(&job.task) {
            job.contribute(&digest)?;
        }
        return Ok(true);
    }

    let gathered = job.gather(busy_tasks.into_iter(), &digest)?;
    let files = Vec::from_iter(sources.iter().filter_map(|it| gathered.files.get(&name_of(it))));
    if files.is_empty() {
        let missing =
            missing.take().unwrap_or_else(|| "no process has that part of the run".to_owned());
        bail!(Misuse(missing));
    }
    let list = json_file(&files)?;
    options.push(("merge", option_for(list.path())?));
    options.extend(window.is_given().then(|| ("part-of", run_start.to_string())));
    Ok(export::write(&replay, vec![summary_plugin(options)], Vec::new())?.is_whole)
}

/// What `report --json` prints for the whole run.
pub(super) fn json_of(run: &Run) -> Result<Vec<u8>> {
    let file = temporary_file()?;
    let options =
        vec![("json", "yes".to_owned()), ("output", option_for(file.path())?), ending(run)?];
    ensure!(analyse(run, None, options)?, "it could not be analysed");
    Ok(std::fs::read(file.path())?)
}

/// Prints what `view` needs of the first `share` of each process's time, a line each: the folders of
/// the processes, and then what the plugin has for a served page. Returns whether that ran to its end.
pub(super) fn print_for_view(run: &Run, share: f64) -> Result<bool> {
    let replay = replay(run);
    let options = vec![("serve", "yes".to_owned()), folder(run)?, ending(run)?];
    let mut sources = filter::sources(&replay)?;
    if share < 1.0 {
        sources.iter_mut().try_for_each(|source| source.narrow_to_beginning(share))?;
    }
    let folders = Vec::from_iter(sources.iter().map(|source| source.folder.as_os_str()));
    terminal::print_result(serde_json::to_string(&folders)? + "\n")?;
    run_plugin(&replay, sources, false, options)
}

/// The run's own folder, so that a page's commands still mean this run after later ones.
fn folder(run: &Run) -> Result<(&'static str, String)> {
    let folder = std::path::absolute(run.folder())?;
    Ok(("folder", shlex::try_quote(&folder.to_string_lossy())?.into_owned()))
}

fn ending(run: &Run) -> Result<(&'static str, String)> {
    Ok(("ending", serde_json::to_string(&super::ending::of_run(run)?)?))
}

/// A long trace takes a while to read, so this is found out first.
pub(super) fn refuse_if_misplaced(page: &Path) -> Result<(), Misuse> {
    let folder = page.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir());
    match folder {
        Some(folder) => {
            Err(Misuse(format!("there is no folder {folder:?} for the page; make it first")))
        }
        None if page.is_dir() => {
            Err(Misuse(format!("{page:?} is a folder; give --html a file's name")))
        }
        None => Ok(()),
    }
}
