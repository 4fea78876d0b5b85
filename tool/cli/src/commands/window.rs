//! Narrowing a run to the part that `--from`, `--to`, `--range` and `--step` choose.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rocscope_summary::{StepTimes, counted};
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::flags::exports::summary_plugin;
use crate::flags::window::{StepSpan, Window};
use crate::replay::filter::Source;
use crate::replay::{Candidate, Part, Replay};

/// Narrows the sources to the window, and leaves out those that have nothing of it. If none is left,
/// it returns why.
pub(super) fn narrow(
    replay: &Replay<'_>,
    window: &Window,
    sources: &mut Vec<Source>,
    run_start: u64,
) -> Result<Option<String>> {
    window.apply(sources, run_start)?;
    let Some(wanted) = window.step else {
        return Ok(sources.is_empty().then(|| window.missing_range()));
    };
    let found = find_steps(replay, sources, wanted)?;
    let most = found.iter().map(|steps| steps.count).max().unwrap_or(0);
    let mut narrowed = Vec::new();
    for (mut source, steps) in sources.drain(..).zip(found) {
        if !steps.launches.is_empty() {
            source.narrow_to_steps(steps)?;
            narrowed.push(source);
        }
    }
    *sources = narrowed;
    Ok(sources.is_empty().then(|| match most {
        0 => "the run has no steps that can be found; choose a part with --range, --from or --to"
            .to_owned(),
        _ => format!(
            "there is no such --step; the run has {}, from 0 to {}",
            counted(most, "step"),
            most - 1
        ),
    }))
}

/// The steps are those of the report, so this takes its pass over the whole of each process.
fn find_steps(replay: &Replay<'_>, sources: &[Source], wanted: StepSpan) -> Result<Vec<StepTimes>> {
    let file = temporary_file()?;
    let steps = format!("{}-{}", wanted.first, wanted.last);
    let plugin = summary_plugin(vec![("steps", steps), ("output", option_for(file.path())?)]);
    let folders = BTreeSet::from_iter(sources.iter().map(|it| it.folder.as_path()));
    let filter =
        |candidate: &Candidate<'_>| folders.contains(candidate.folder).then(Default::default);
    let ending = replay.run_part(vec![plugin], &Part::chosen_by(&filter))?;
    ensure!(!ending.has_failures, "the steps could not be found");
    Ok(serde_json::from_slice(&std::fs::read(file.path())?)?)
}

pub(super) fn temporary_file() -> Result<NamedTempFile> {
    NamedTempFile::new().context("cannot make a temporary file; set TMPDIR to a folder with room")
}

/// A file with this value, by which to give a plugin more than an option can hold.
pub(super) fn json_file(value: &impl Serialize) -> Result<NamedTempFile> {
    let file = temporary_file()?;
    std::fs::write(file.path(), serde_json::to_vec(value)?)
        .with_context(|| format!("cannot write {:?}", file.path()))?;
    Ok(file)
}

/// A path as the value of a plugin's option.
pub(super) fn option_for(path: &Path) -> Result<String> {
    Ok(path.to_str().with_context(|| format!("the name {path:?} is not UTF-8"))?.to_owned())
}
