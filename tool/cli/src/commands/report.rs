//! The commands that analyse a trace, through the summary plugin.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use rocscope_core::plugins::LoadedPlugin;
use rocscope_store::Run;
use rocscope_summary::{Kind, Saved, Summary};

use crate::commands::export;
use crate::error::Misuse;
use crate::flags::cluster::Ranks;
use crate::flags::exports::linked;
use crate::replay::filter::{self, Window};
use crate::replay::open::{NOTHING_TRACED, newest_run};
use crate::replay::{Replay, Results};
use crate::terminal::{print_line, print_result};

/// No saved report comes near this, and a file that does is not read into memory.
const MAX_SAVED_BYTES: u64 = 1 << 30;

/// Say where a traced program's time went, and why its GPUs were idle
#[derive(Args)]
#[command(after_help = "\
Examples:
  rocscope report rocscope-out
  rocscope report rocscope-out --html report.html
  rocscope report rocscope-out --rank 3 --from 10s --to 10.5s --html closer.html
  rocscope report rocscope-out --json > baseline.json")]
// Between two occurrences of a range, what is left out would pass for idle time.
#[command(mut_arg("range", |range| range.requires("occurrence")))]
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
    /// Only these ranks, such as 0-3,8
    #[arg(long, value_name = "RANKS")]
    rank: Option<Ranks>,
}

/// Compare two runs' kernels, copies, ranges and calls
#[derive(Args)]
#[command(after_help = "\
Examples:
  rocscope diff before after
  rocscope diff baseline.json rocscope-out --fail-over 10% --only kernel,total")]
pub(crate) struct Diff {
    /// The earlier run: a trace's folder, or a file with the output of `report --json`
    a: PathBuf,
    /// The later run
    b: PathBuf,
    /// Exit with 1 if something got slower by more than this, and by more than its noise
    #[arg(long, value_name = "PERCENT", value_parser = fraction, allow_hyphen_values = true)]
    fail_over: Option<f64>,
    /// Compare only some of: total, kernel, copy, range, range-gpu, call
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    only: Vec<Kind>,
    /// Rows in each table of the text; 0 shows all, also those that did not change
    #[arg(long, value_name = "ROWS", default_value_t = 10)]
    top: usize,
    /// Print every row as JSON
    #[arg(long, conflicts_with = "top")]
    json: bool,
}

impl Report {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let mut options = vec![("json", self.json.to_string())];
        options.extend(self.top.map(|rows| ("top", rows.to_string())));
        if let Some(page) = &self.html {
            refuse_if_misplaced(Path::new(page))?;
            options.push(("html", page.clone()));
        }
        let run = newest_run(&self.trace)?;
        if run.processes()?.is_empty() {
            print_line(format_args!("rocscope: {NOTHING_TRACED}."));
            // A script still gets its JSON or its page.
            if !self.json && self.html.is_none() {
                return Ok(ExitCode::SUCCESS);
            }
        }
        if !analyse(&run, Some(&self.part), options)? {
            return Ok(ExitCode::FAILURE);
        }
        if let Some(page) = self.html {
            print_line(format_args!("rocscope: wrote {page}; open it in a browser"));
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Diff {
    pub(crate) fn run(self) -> Result<ExitCode> {
        // A slip in B's name should not cost the time that it takes to read A.
        if let Some(missing) = [&self.a, &self.b].into_iter().find(|path| !path.exists()) {
            let hint =
                "give a trace's folder, or a file with the output of `rocscope report --json`";
            bail!(Misuse(format!("there is no {missing:?}; {hint}")));
        }
        // Status 1 is for a run that got slower, and for nothing else.
        let read = |path| saved(path).map_err(|cause| Misuse(format!("{path:?}: {cause:#}")));
        let a = read(&self.a)?;
        let b = read(&self.b)?;
        let diff = rocscope_summary::Diff::new(&a, &b, &self.only, self.fail_over);
        let text = if self.json {
            diff.json().map_err(|cause| anyhow!(cause))?
        } else {
            diff.text(Some(self.top).filter(|rows| *rows > 0))
        };
        print_result(format!("{}\n", text.trim_end()))?;
        Ok(if diff.has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// The short summary that follows a run, with this many rows in each table.
pub(crate) fn summary(rows: usize) -> LoadedPlugin {
    linked::<Summary>("summary", &[("top", rows.to_string()), ("brief", "yes".to_owned())])
}

/// Returns whether the plugin ran to its end.
fn analyse(run: &Run, part: Option<&Part>, mut options: Vec<(&str, String)>) -> Result<bool> {
    let replay = Replay {
        run,
        output_folder: run.folder(),
        results: Results::StandardOutput,
        follow: false,
    };
    let mut sources = filter::sources(&replay)?;
    if sources.is_empty() {
        return replay.run(vec![linked::<Summary>("summary", &options)]);
    }
    if let Some(Part { window, rank }) = part {
        let run_start = filter::first_start(&sources);
        if let Some(wanted) = rank {
            sources.retain(|source| wanted.contains(source.rank().unwrap_or(0)));
            if sources.is_empty() {
                let hint = "`rocscope report` without it lists them";
                bail!(Misuse(format!("no process has such a --rank; {hint}")));
            }
        }
        window.apply(&mut sources, run_start)?;
        if sources.is_empty() {
            bail!(Misuse(window.missing_range()));
        }
        options.extend(
            (rank.is_some() || window.is_given()).then(|| ("part-of", run_start.to_string())),
        );
    }
    Ok(export::write(&replay, vec![linked::<Summary>("summary", &options)], sources)?.is_whole)
}

fn saved(path: &Path) -> Result<Saved> {
    let bytes = if path.is_dir() {
        let run = newest_run(path)?;
        ensure!(!run.processes()?.is_empty(), NOTHING_TRACED);
        let file = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
        let output = file.path().to_str().context("the name of TMPDIR is not UTF-8")?.to_owned();
        let options = vec![("json", "yes".to_owned()), ("output", output)];
        ensure!(analyse(&run, None, options)?, "it could not be analysed");
        std::fs::read(file.path())?
    } else {
        ensure!(path.metadata()?.len() <= MAX_SAVED_BYTES, "it is too large to be a saved report");
        std::fs::read(path)?
    };
    Saved::parse(&bytes).map_err(|cause| anyhow!(cause))
}

/// A long trace takes a while to read, so this is found out first.
fn refuse_if_misplaced(page: &Path) -> Result<(), Misuse> {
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

/// `10%` or `10` is a tenth.
fn fraction(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    let percent = number.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent
        .map(|percent| percent / 100.0)
        .ok_or_else(|| "give a percentage, such as 10%".to_owned())
}
