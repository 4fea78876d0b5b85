//! The plugin behind `-f parquet`: a folder of typed tables, partitioned by rank. Each process has
//! files of its own in it, so any number of exporters can fill one folder at once. Its options are
//! those of [`rocscope_export_kit`].

#![forbid(unsafe_code)]

mod events;
mod facts;
mod files;
mod folder;
mod schema;
mod table;
mod texts;

use rocscope_export_kit::{Exporter, Format, Options};
use rocscope_plugin::prelude::*;

use crate::events::EventTables;
use crate::files::Closed;
use crate::folder::Owner;

/// The plugin.
pub type Parquet = Exporter<Dataset>;

/// The folder.
pub struct Dataset(Options);

/// One process's files.
pub struct ProcessTables {
    process: Process,
    owner: Owner,
    events: EventTables,
}

impl Format for Dataset {
    type Part = ProcessTables;

    fn new(options: Options) -> Self {
        Self(options)
    }

    fn begin(&mut self, process: Process) -> Result<ProcessTables> {
        let owner = Owner::new(&self.0.naming, process);
        let events = EventTables::new(process, &owner, self.0.kernel_names);
        Ok(ProcessTables { process, owner, events })
    }

    fn write(&mut self, part: &mut ProcessTables, records: &Records) -> Result<()> {
        part.events.write(records)
    }

    fn end(&mut self, part: ProcessTables) -> Result<()> {
        let mut tables = part.events.close()?;
        tables.extend(facts::write(part.process, &part.owner, &self.0)?);
        part.owner.replace_other_runs()?;
        tables.into_iter().try_for_each(Closed::finish)
    }
}
