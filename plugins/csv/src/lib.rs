//! The plugin behind `-f csv`: rocprofv3's files and columns, a set for each process. Its options
//! are those of [`rocscope_export_kit`].

#![forbid(unsafe_code)]

mod agents;
mod file;
mod rows;
mod stats;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rocscope_export_kit::Options;
use rocscope_plugin::prelude::*;

use crate::rows::ProcessFiles;

/// The plugin.
pub struct Csv {
    options: Options,
    /// By the index of their process.
    processes: Mutex<BTreeMap<usize, ProcessFiles>>,
}

impl Csv {
    fn processes(&self) -> MutexGuard<'_, BTreeMap<usize, ProcessFiles>> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, records: &Records) -> Result<()> {
        let (mut processes, process) = (self.processes(), records.process());
        if self.options.in_turn && !processes.contains_key(&process.index()) {
            std::mem::take(&mut *processes).into_values().try_for_each(ProcessFiles::finish)?;
        }
        let files = processes.entry(process.index());
        files.or_insert_with(|| ProcessFiles::new(process, &self.options)).write(records)
    }
}

impl Plugin for Csv {
    fn start(host: &Host) -> Result<Self> {
        use Domain::{Hip, Hsa, KernelDispatch, Marker, Memory};
        let options = Options::read(host)?;
        host.context().records([Hip, Hsa, KernelDispatch, Marker, Memory]).start()?;
        Ok(Self { options, processes: Mutex::default() })
    }

    fn on_records(&self, records: &Records) {
        if let Err(error) = self.write(records) {
            self.processes().clear();
            records.host().fail(error);
        }
    }

    fn finish(&self, host: &Host) {
        let processes = std::mem::take(&mut *self.processes());
        if let Err(error) = processes.into_values().try_for_each(ProcessFiles::finish) {
            host.fail(error);
        }
    }
}
