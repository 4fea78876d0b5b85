//! The plugin behind `rocscope report`: where the time went, why the GPUs were idle, and the ledger.
//!
//! One pass over the records gives one result, from which come the text, the JSON and the page.
//! [`Diff`] compares such results.
//!
//! | Option | Meaning |
//! |---|---|
//! | `top=N` | rows in each table; 0 shows all. Without it, as many as fit a screen |
//! | `brief` | leaves out the tables of idle time's causes and of ranks |
//! | `json` | gives JSON in place of the text |
//! | `html=FILE` | writes the page, in place of the text |
//! | `folder=WORD` | the trace's folder as a shell needs it, for the commands that the page suggests |
//! | `serve` | prints a line with the [`Legend`] and one with the page's data, for `rocscope view` |
//! | `output=FILE` | writes the text or the JSON there, and prints nothing |
//! | `columns=N` | the width of the text; 120 unless given |
//! | `in-turn` | says that a process is over once a later one's records come, which saves memory |
//! | `part-of=NS` | says that the records are a part of a run that began at this Unix time |
//! | `ending=JSON` | how the run ended, as an [`Ending`] |
//! | `windows=FILE` | a JSON list with each process's [`Window`] |
//! | `steps=A-B` | gives, in place of the report, a JSON list with each process's [`StepTimes`] |
//! | `digests=FILE` | writes there, in place of the report, what it needs of each process |
//! | `merge=FILE` | reports on such digests. It is a JSON list with, for each process, the file that has its digest |

#![forbid(unsafe_code)]

mod diff;
mod findings;
mod html;
mod json;
mod occupancy;
mod pass;
mod range_names;
mod ranks;
mod report;
mod shares;
#[cfg(test)]
mod tests;
mod text;
mod untraced;
mod window;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rocscope_export_kit::Event;
use rocscope_plugin::description::Class;
use rocscope_plugin::prelude::*;
use serde::de::DeserializeOwned;

pub use crate::diff::{Diff, Kind, Saved};
pub use crate::html::served_page;
use crate::pass::{Conclusion, Digest, Merged, Pass, Timeline};
pub use crate::pass::{Excerpt, Legend, Query};
pub use crate::range_names::range_has_name;
pub use crate::report::Ending;
use crate::shares::{DigestFile, explain};
use crate::text::Length;
use crate::text::table::{COLUMNS, MIN_COLUMNS};
pub use crate::text::units::{counted, duration, name};
pub use crate::untraced::UntracedWarning;
pub use crate::window::{StepTimes, Window};

/// The plugin.
pub struct Summary {
    length: Length,
    as_json: bool,
    page: Option<PathBuf>,
    folder: Option<String>,
    is_served: bool,
    output: Option<PathBuf>,
    part_of: Option<u64>,
    ending: Option<Ending>,
    state: Mutex<(Pass, Destination)>,
}

/// Where the processes' digests go.
enum Destination {
    Report(Box<Merged>),
    StepTimes(Vec<StepTimes>),
    File(DigestFile),
}

impl Destination {
    fn add(&mut self, digest: Digest) {
        match self {
            Self::Report(merged) => merged.add(digest),
            Self::StepTimes(all) => all.push(digest.wanted_steps),
            Self::File(file) => file.add(&digest),
        }
    }
}

impl Plugin for Summary {
    fn start(host: &Host) -> Result<Self> {
        let top = host.option("top")?.map(|rows| if rows == 0 { usize::MAX } else { rows });
        let columns = host.option("columns")?.unwrap_or(COLUMNS).max(MIN_COLUMNS);
        let length = Length { top, is_brief: host.switch("brief")?, columns };
        let page: Option<PathBuf> = host.option("html")?;
        let is_served = host.switch("serve")?;
        let ending: Option<String> = host.option("ending")?;

        let mut pass = Pass::default();
        pass.is_in_turn = host.switch("in-turn")?;
        pass.windows = read_list(host.option("windows")?)?;
        pass.wanted_steps = host.option::<String>("steps")?.as_deref().map(steps).transpose()?;
        pass.timeline = (page.is_some() || is_served).then(Timeline::default);
        let merged = shares::merge(&read_list(host.option("merge")?)?)?;
        let destination = match host.option("digests")? {
            Some(path) => Destination::File(DigestFile::create(path)?),
            None if pass.wanted_steps.is_some() => Destination::StepTimes(Vec::new()),
            None => Destination::Report(Box::new(merged)),
        };

        let context = host.context().records(Event::domains());
        context.records([CodeObjectOp::Load, CodeObjectOp::KernelRegister]).start()?;
        Ok(Self {
            length,
            as_json: host.switch("json")?,
            page,
            folder: host.option("folder")?,
            is_served,
            output: host.option("output")?,
            part_of: host.option("part-of")?,
            ending: ending.as_deref().map(serde_json::from_str).transpose()?,
            state: Mutex::new((pass, destination)),
        })
    }

    fn on_records(&self, records: &Records) {
        let (pass, destination) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        pass.add(records, |digest| destination.add(digest));
    }

    fn finish(&self, host: &Host) {
        if let Err(cause) = self.publish(host) {
            host.fail(cause);
        }
    }
}

impl Summary {
    fn publish(&self, host: &Host) -> Result<()> {
        let (pass, destination) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        pass.finish(host, |digest| destination.add(digest));
        let result = match destination {
            Destination::File(file) => return file.finish(),
            Destination::StepTimes(all) => json::to_line(all)?,
            Destination::Report(merged) => {
                let merged = std::mem::take(&mut **merged);
                let mut conclusion = Conclusion::new(merged, pass.timeline.take(), self.part_of);
                let report = conclusion.report(self.ending.clone());
                if let Some(path) = &self.page {
                    let data = html::data(&report, &mut conclusion, host, self.folder.as_deref())?;
                    write(path, &html::report_page(&data))?;
                }
                if self.is_served {
                    let data = html::data(&report, &mut conclusion, host, self.folder.as_deref())?;
                    host.print(serde_json::to_string(&conclusion.legend(&report))?);
                    host.print(data);
                    return Ok(());
                }
                match (self.as_json, &self.page, &self.output) {
                    (true, ..) => json::to_line(&report)? + "\n",
                    (false, Some(_), None) => return Ok(()),
                    (false, ..) => text::render(&report, self.length),
                }
            }
        };
        match &self.output {
            Some(path) => write(path, &result)?,
            None => host.print(result.trim_end()),
        }
        Ok(())
    }
}

/// The names of the libraries whose calls are traced, HIP's first. In lower case each is a row's `api`.
fn libraries() -> Vec<&'static str> {
    let mut domains = Domain::ALL.to_vec();
    domains.retain(|domain| domain.description().class == Class::Calls);
    domains.sort_by_key(|domain| *domain != Domain::Hip);
    domains.iter().filter_map(|domain| Some(domain.library()?.label)).collect()
}

fn steps(text: &str) -> Result<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-').ok_or("give `steps` as FIRST-LAST")?;
    Ok(first.parse()?..=last.parse()?)
}

/// The JSON list in a file, or with no file an empty one.
fn read_list<T: DeserializeOwned>(path: Option<PathBuf>) -> Result<Vec<T>> {
    let Some(path) = path else { return Ok(Vec::new()) };
    let read = || -> Result<Vec<T>> { Ok(serde_json::from_slice(&std::fs::read(&path)?)?) };
    read().map_err(|cause| explain("read", &path, &*cause))
}

fn write(path: &Path, contents: &str) -> Result<()> {
    std::fs::write(path, contents).map_err(|cause| explain("write", path, &cause))
}
