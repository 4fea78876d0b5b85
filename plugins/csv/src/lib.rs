//! The plugin behind `-f csv`: rocprofv3's files and columns, a set for each process.
//!
//! | Option | Meaning |
//! |---|---|
//! | `name=PREFIX` | how file names begin; `%hostname%/%pid%` unless given |
//! | `mangled` | kernels' symbols in place of their demangled names |

#![forbid(unsafe_code)]

mod agents;
mod file;
mod memory;
mod naming;
mod rows;

use std::sync::{Mutex, MutexGuard, PoisonError};

use rocscope_plugin::prelude::*;

use crate::naming::Naming;
use crate::rows::ProcessFiles;

/// The plugin.
pub struct Csv {
    is_mangled: bool,
    state: Mutex<State>,
}

struct State {
    naming: Naming,
    /// By the index of their process.
    processes: std::collections::BTreeMap<usize, ProcessFiles>,
}

impl Csv {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, records: &Records) -> Result<()> {
        let (State { naming, processes }, process) = (&mut *self.state(), records.process());
        let files = processes
            .entry(process.index())
            .or_insert_with(|| ProcessFiles::new(process, naming.prefix(process), self.is_mangled));
        files.write(records)
    }
}

impl Plugin for Csv {
    fn start(host: &Host) -> Result<Self> {
        let naming = Naming::new(host.output_folder()?, host.option("name")?);
        let is_mangled = host.switch("mangled")?;
        host.context()
            .records([
                Domain::Hip,
                Domain::Hsa,
                Domain::KernelDispatch,
                Domain::Marker,
                Domain::Memory,
            ])
            .start()?;
        Ok(Self { is_mangled, state: Mutex::new(State { naming, processes: Default::default() }) })
    }

    fn on_records(&self, records: &Records) {
        if let Err(error) = self.write(records) {
            self.state().processes.clear();
            records.host().fail(error);
        }
    }

    fn finish(&self, host: &Host) {
        let processes = std::mem::take(&mut self.state().processes);
        if let Err(error) = processes.into_values().try_for_each(ProcessFiles::finish) {
            host.fail(error);
        }
    }
}
