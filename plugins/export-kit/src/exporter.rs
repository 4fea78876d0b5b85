//! The plugin around a format: it subscribes, keeps each process's part, and ends a part as soon as
//! its process is over, so that memory does not grow with the number of ranks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rocscope_plugin::prelude::*;

use crate::{Naming, Options};

/// A way to write a trace down.
pub trait Format: Sized + Send + 'static {
    /// What it keeps of one process.
    type Part: Send;

    /// Makes no file yet, as the run may have no process.
    fn new(options: Options) -> Self;

    /// Reads the options that are its own.
    fn configure(&mut self, _host: &Host) -> Result<()> {
        Ok(())
    }

    /// The ending of each file that it may write under a [`Prefix`](crate::Prefix). An earlier
    /// export's file with such an ending is removed if this export has none in its place.
    fn endings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Begins a process's part.
    fn begin(&mut self, process: Process) -> Result<Self::Part>;

    /// Writes some of that process's records.
    fn write(&mut self, part: &mut Self::Part, records: &Records) -> Result<()>;

    /// The process has no more records, and its ledger and unfinished work are final.
    fn end(&mut self, part: Self::Part) -> Result<()>;

    /// Every part has ended.
    fn finish(self) -> Result<()> {
        Ok(())
    }
}

/// A [`Format`] as a plugin. After an error it drops the format, and so every unfinished file.
pub struct Exporter<F: Format>(Mutex<Option<Export<F>>>);

struct Export<F: Format> {
    format: F,
    naming: Arc<Naming>,
    in_turn: bool,
    /// By the index of their process.
    parts: BTreeMap<usize, F::Part>,
    begun: Vec<bool>,
}

impl<F: Format> Export<F> {
    fn write(&mut self, records: &Records) -> Result<()> {
        let index = records.process().index();
        self.begin(records.process())?;
        let part = self.parts.get_mut(&index);
        self.format
            .write(part.ok_or("processes' records came mixed: leave `in-turn` out")?, records)
    }

    fn begin(&mut self, process: Process) -> Result<()> {
        self.begun.resize(self.begun.len().max(process.index() + 1), false);
        if !std::mem::replace(&mut self.begun[process.index()], true) {
            if self.in_turn {
                self.end_parts()?;
            }
            self.parts.insert(process.index(), self.format.begin(process)?);
        }
        Ok(())
    }

    fn end_parts(&mut self) -> Result<()> {
        std::mem::take(&mut self.parts).into_values().try_for_each(|part| self.format.end(part))
    }

    fn finish(mut self, host: &Host) -> Result<()> {
        host.processes().try_for_each(|process| self.begin(process))?;
        self.end_parts()?;
        let endings = self.format.endings();
        self.format.finish()?;
        self.naming.replace_earlier_files(&endings)
    }
}

impl<F: Format> Exporter<F> {
    fn export(&self) -> MutexGuard<'_, Option<Export<F>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<F: Format> Plugin for Exporter<F> {
    fn start(host: &Host) -> Result<Self> {
        use Domain::{Hip, Hsa, KernelDispatch, Marker, Memory, Plugin, System};
        let options = Options::read(host)?;
        host.context()
            .records([System, Hip, Hsa, KernelDispatch, Marker, Memory, Plugin])
            .start()?;
        let (in_turn, parts, begun) = (options.in_turn, BTreeMap::new(), Vec::new());
        let naming = options.naming.clone();
        let mut format = F::new(options);
        format.configure(host)?;
        Ok(Self(Mutex::new(Some(Export { format, naming, in_turn, parts, begun }))))
    }

    fn on_records(&self, records: &Records) {
        let mut export = self.export();
        if let Some(Err(error)) = export.as_mut().map(|export| export.write(records)) {
            *export = None;
            records.host().fail(error);
        }
    }

    fn finish(&self, host: &Host) {
        if let Some(Err(error)) = self.export().take().map(|export| export.finish(host)) {
            host.fail(error);
        }
    }
}
