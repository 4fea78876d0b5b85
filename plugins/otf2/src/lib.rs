//! The plugin behind `-f otf2`: an archive for each process, laid out as rocprofv3's is. Its options
//! are those of [`rocscope_export_kit`].
//!
//! OTF2 wants each location's events in the order of time, and records come in the order of their
//! ends. So they wait on disk until the process is over, and the system's libotf2 then writes them.

mod archive;
mod files;
mod libotf2;
mod nesting;
mod process;
mod regions;
mod rows;
mod spool;

use rocscope_export_kit::{Event, Exporter, Format, Options};
use rocscope_plugin::prelude::*;

use crate::libotf2::Functions;
use crate::process::ProcessArchive;

/// The plugin.
pub type Otf2 = Exporter<Archives>;

/// Fails, and says what to install, unless the system has libotf2.
pub fn find_library() -> Result<()> {
    Functions::get().map(drop)
}

/// What the processes' archives share.
pub struct Archives(Options);

impl Format for Archives {
    type Part = ProcessArchive;

    fn new(options: Options) -> Self {
        Self(options)
    }

    fn configure(&mut self, _host: &Host) -> Result<()> {
        find_library()
    }

    fn endings(&self) -> Vec<String> {
        files::ENDINGS.map(str::to_owned).into()
    }

    fn begin(&mut self, process: Process) -> Result<ProcessArchive> {
        ProcessArchive::new(process, &self.0)
    }

    fn write(
        &mut self,
        part: &mut ProcessArchive,
        record: Record<'_>,
        event: &Event,
    ) -> Result<()> {
        part.write(record, event)
    }

    fn end(&mut self, part: ProcessArchive) -> Result<()> {
        part.finish()
    }
}
