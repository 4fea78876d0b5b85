//! `rocscope diff`. Its status is 1 for a run that got slower, and 2 for one that cannot be judged.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use console::Term;
use rocscope_summary::{Kind, Saved};

use super::{exit_code, report};
use crate::error::Misuse;
use crate::replay::open::{NOTHING_TRACED, newest_run};
use crate::terminal::{self, print_line, print_result};

/// No saved report comes near this, and a file that does is not read into memory.
const MAX_SAVED_BYTES: u64 = 1 << 30;

/// Say whether a change made a program slower, and why
#[derive(Args)]
#[command(
    override_usage = "rocscope diff [OPTIONS] A B\n       rocscope diff [OPTIONS] A... --vs B...",
    after_help = "\
Examples:
  rocscope diff before after
  rocscope diff before after --html diff.html
  rocscope diff baseline.json rocscope-out --fail-over 10%
  rocscope diff main-1 main-2 main-3 --vs new-1 new-2 new-3 --fail-over 5% --markdown"
)]
pub(crate) struct Diff {
    /// The earlier run and the later one; with --vs, the earlier runs. Each is a trace's folder,
    /// or a file with the output of `report --json`
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// The later runs. Several on each side show how much whole runs vary
    #[arg(long, value_name = "RUN", num_args = 1..)]
    vs: Vec<PathBuf>,
    /// Exit with 1 if something got slower by more than this and by more than its noise, and with
    /// 2 if a run crashed or used no GPU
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
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Also write a page that sets the runs side by side, and needs no network
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Diff {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let (a, b) = self.sides()?;
        // A slip in B's name should not cost the time that it takes to read A.
        if let Some(missing) = a.iter().chain(b).find(|path| !path.exists()) {
            let hint =
                "give a trace's folder, or a file with the output of `rocscope report --json`";
            bail!(Misuse(format!("there is no {missing:?}; {hint}")));
        }
        if let Some(page) = &self.html {
            report::refuse_if_misplaced(page)?;
        }
        let read =
            |path: &PathBuf| saved(path).map_err(|cause| Misuse(format!("{path:?}: {cause:#}")));
        let a = a.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        let b = b.iter().map(read).collect::<Result<Vec<_>, _>>()?;

        let diff = rocscope_summary::Diff::new(&a, &b, &self.only, self.fail_over);
        let top = Some(self.top).filter(|rows| *rows > 0);
        let text = if self.json {
            diff.json().map_err(|cause| anyhow!(cause))?
        } else if self.markdown {
            diff.markdown(top)
        } else {
            diff.text(top, terminal::columns(&Term::stdout()).map(usize::from))
        };
        print_result(format!("{}\n", text.trim_end()))?;
        if let Some(page) = &self.html {
            let html = diff.html([&a[0], &b[0]]).map_err(|cause| anyhow!(cause))?;
            std::fs::write(page, html).with_context(|| format!("cannot write {page:?}"))?;
            print_line(format_args!("rocscope: wrote {}; open it in a browser", page.display()));
        }
        if !diff.refusal().is_empty() {
            bail!(Misuse(format!("{} Trace that run again.", diff.refusal().join(" "))));
        }
        Ok(exit_code(!diff.has_failed()))
    }

    fn sides(&self) -> Result<(&[PathBuf], &[PathBuf]), Misuse> {
        if !self.vs.is_empty() {
            Ok((&self.runs, &self.vs))
        } else if self.runs.len() == 2 {
            Ok(self.runs.split_at(1))
        } else {
            Err(Misuse(
                "give two runs, or several on each side as in `A1 A2 --vs B1 B2`".to_owned(),
            ))
        }
    }
}

fn saved(path: &Path) -> Result<Saved> {
    let bytes = if path.is_dir() {
        let run = newest_run(path)?;
        ensure!(!run.processes()?.is_empty(), NOTHING_TRACED);
        report::json_of(&run)?
    } else {
        ensure!(path.metadata()?.len() <= MAX_SAVED_BYTES, "it is too large to be a saved report");
        std::fs::read(path)?
    };
    Saved::parse(&bytes).map_err(|cause| anyhow!(cause))
}

/// `10%` or `10` is a tenth.
fn fraction(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    let percent = number.filter(|percent| percent.is_finite() && *percent >= 0.0);
    Ok(percent.ok_or("give a percentage, such as 10%")? / 100.0)
}
