//! The plugin behind `-f csv`: rocprofv3's files and columns, a set for each process. Its options
//! are those of [`rocscope_export_kit`], and `stats-only` for nothing but the `_stats` files.

#![forbid(unsafe_code)]

mod agents;
mod decimal;
mod file;
mod rows;
mod stats;

use rocscope_export_kit::{Exporter, Format, Options};
use rocscope_plugin::prelude::*;

use crate::rows::ProcessFiles;

/// The plugin.
pub type Csv = Exporter<CsvFormat>;

/// The format.
pub struct CsvFormat {
    options: Options,
    has_rows: bool,
}

impl Format for CsvFormat {
    type Part = ProcessFiles;

    fn new(options: Options) -> Self {
        Self { options, has_rows: true }
    }

    fn configure(&mut self, host: &Host) -> Result<()> {
        self.has_rows = !host.switch("stats-only")?;
        self.options.stats |= !self.has_rows;
        Ok(())
    }

    fn begin(&mut self, process: Process) -> Result<ProcessFiles> {
        Ok(ProcessFiles::new(process, &self.options, self.has_rows))
    }

    fn write(&mut self, files: &mut ProcessFiles, records: &Records) -> Result<()> {
        files.write(records)
    }

    fn end(&mut self, files: ProcessFiles) -> Result<()> {
        files.finish()
    }
}
