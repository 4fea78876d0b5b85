//! Reading the events that a page asks for. Each request reads the files anew, so it sees a growing
//! trace as that is now, and nothing is held between requests but the definitions that were looked up.

use anyhow::{Context, Result, anyhow};
use rocscope_store::{EventFilter, Reader, Step};
use rocscope_summary::{Excerpt, Query};

use super::analysis::Analysis;
use crate::error::Misuse;
use crate::replay::{LookUps, read_ahead};

/// The answer to a query, as JSON.
pub(super) fn read(analysis: &Analysis, look_ups: &LookUps, query: &Query) -> Result<Vec<u8>> {
    let mut excerpt = Excerpt::new(&analysis.legend, query);
    let processes = std::collections::BTreeSet::from_iter(query.processes.iter().copied());
    for index in processes {
        let folder = analysis.folders.get(index);
        let folder = folder.ok_or_else(|| Misuse(format!("the run has no process {index}")))?;
        let mut reader = Reader::new(folder);
        let mut definitions = Vec::new();
        reader.read_definitions(|words| definitions.extend_from_slice(words))?;
        let process = look_ups.process(folder, &definitions).context("a process has gone")?;

        let window = excerpt.begin(index, process);
        excerpt.add(&definitions);
        let filter = EventFilter { window, domains: Vec::new() };
        read_ahead(&mut reader, &filter, &mut |step| match step {
            Step::Definitions(words) => {
                definitions.extend_from_slice(words);
                look_ups.process(folder, &definitions);
                excerpt.add(words);
            }
            Step::Events(events) => excerpt.add(events.words()),
            Step::Progress(_) => {}
        })?;
    }
    excerpt.finish().map_err(|cause| anyhow!(cause))
}
