//! The plugin behind `-f parquet`: a folder of typed tables, partitioned by rank. Each process has
//! files of its own in it, so any number of exporters can fill one folder at once. Its options are
//! those of [`rocscope_export_kit`].

#![forbid(unsafe_code)]

mod events;
mod facts;
mod files;
mod folder;
mod group;
mod schema;
mod table;

use std::collections::BTreeSet;

use rocscope_export_kit::{Event, Exporter, Format, Options};
use rocscope_plugin::prelude::*;

use crate::events::EventTables;
use crate::files::Closed;
use crate::folder::{Folder, Owner};

/// The plugin.
pub type Parquet = Exporter<Dataset>;

/// The folder. It names no `endings`, as it removes other runs' files itself.
pub struct Dataset {
    options: Options,
    /// The keys of the processes that it has.
    keys: BTreeSet<String>,
}

/// One process's files.
pub struct ProcessTables {
    process: Process,
    owner: Owner,
    events: EventTables,
}

impl Format for Dataset {
    type Part = ProcessTables;

    fn new(options: Options) -> Self {
        Self { options, keys: BTreeSet::new() }
    }

    fn begin(&mut self, process: Process) -> Result<ProcessTables> {
        let owner = Owner::new(&self.options.naming, process);
        self.keys.insert(owner.key.clone());
        let events = EventTables::new(process, &owner, self.options.kernel_names);
        Ok(ProcessTables { process, owner, events })
    }

    fn resume(&mut self, part: &mut ProcessTables) {
        part.events.refresh_names();
    }

    #[inline]
    fn write(&mut self, part: &mut ProcessTables, record: Record<'_>, event: &Event) -> Result<()> {
        part.events.write(record, event)
    }

    fn end(&mut self, mut part: ProcessTables) -> Result<()> {
        let stacks = part.events.take_stacks();
        let mut tables = part.events.close()?;
        tables.extend(facts::write(part.process, &part.owner, &self.options, stacks)?);
        part.owner.folder.replace_other_runs()?;
        tables.into_iter().try_for_each(Closed::finish)
    }

    fn finish(self) -> Result<()> {
        let folder = Folder::new(&self.options.naming);
        if self.keys.is_empty() && folder.exists() {
            folder.replace_other_runs()?;
        }
        if self.options.naming.is_whole_run() {
            folder.remove_other_processes(&self.keys)?;
        }
        Ok(())
    }
}
