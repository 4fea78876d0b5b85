//! The plugin behind `rocscope report`: where the time went, why the GPUs were idle, and the ledger.
//!
//! One pass over the records gives one result, from which come the text, the JSON and the page.
//! [`Diff`] compares two such results.
//!
//! | Option | Meaning |
//! |---|---|
//! | `top=N` | rows in each table; 0 shows all. Without it, as many as fit a screen |
//! | `brief` | leaves out the tables of idle time's causes and of ranks |
//! | `json` | gives JSON in place of the text |
//! | `html=FILE` | writes the page, in place of the text |
//! | `output=FILE` | writes the text or the JSON there, and prints nothing |
//! | `part-of=NS` | says that the records are a part of a run that began at this Unix time |

#![forbid(unsafe_code)]

mod diff;
mod findings;
mod html;
mod json;
mod pass;
mod ranks;
mod report;
#[cfg(test)]
mod tests;
mod text;
mod untraced;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rocscope_export_kit::Event;
use rocscope_plugin::description::Class;
use rocscope_plugin::prelude::*;

pub use crate::diff::{Diff, Kind, Saved};
use crate::pass::Pass;
use crate::text::Length;
pub use crate::text::units::{counted, duration, name};
pub use crate::untraced::UntracedWarning;

/// The plugin.
pub struct Summary {
    length: Length,
    as_json: bool,
    page: Option<PathBuf>,
    output: Option<PathBuf>,
    part_of: Option<u64>,
    pass: Mutex<Pass>,
}

impl Plugin for Summary {
    fn start(host: &Host) -> Result<Self> {
        let top = host.option("top")?.map(|rows| if rows == 0 { usize::MAX } else { rows });
        let length = Length { top, is_brief: host.switch("brief")? };
        let (as_json, output) = (host.switch("json")?, host.option("output")?);
        let page: Option<PathBuf> = host.option("html")?;
        host.context().records(Event::domains()).records(CodeObjectOp::Load).start()?;
        let pass = Mutex::new(Pass::new(page.is_some()));
        Ok(Self { length, as_json, page, output, part_of: host.option("part-of")?, pass })
    }

    fn on_records(&self, records: &Records) {
        self.pass.lock().unwrap_or_else(PoisonError::into_inner).add(records);
    }

    fn finish(&self, host: &Host) {
        if let Err(cause) = self.publish(host) {
            host.fail(cause);
        }
    }
}

impl Summary {
    fn publish(&self, host: &Host) -> Result<()> {
        let mut pass = self.pass.lock().unwrap_or_else(PoisonError::into_inner);
        let mut conclusion = pass.conclude(host, self.part_of);
        let report = conclusion.report();
        if let Some(path) = &self.page {
            write(path, &html::render(&report, &mut conclusion)?)?;
        }
        let result = match (self.as_json, &self.page, &self.output) {
            (true, ..) => json::to_line(&report)? + "\n",
            (false, Some(_), None) => return Ok(()),
            (false, ..) => text::render(&report, self.length),
        };
        match &self.output {
            Some(path) => write(path, &result)?,
            None => host.print(result.trim_end()),
        }
        Ok(())
    }
}

/// The domains of calls, HIP's first, each with its library's name. In lower case that is a row's `api`.
fn libraries() -> Vec<(Domain, &'static str)> {
    let of_calls = Domain::ALL.iter().filter(|domain| domain.description().class == Class::Calls);
    let mut libraries: Vec<(Domain, &str)> =
        of_calls.filter_map(|domain| Some((*domain, domain.library()?.label))).collect();
    libraries.sort_by_key(|(domain, _)| *domain != Domain::Hip);
    libraries
}

fn write(path: &Path, contents: &str) -> Result<()> {
    std::fs::write(path, contents)
        .map_err(|cause| format!("cannot write {}: {cause}", path.display()).into())
}
