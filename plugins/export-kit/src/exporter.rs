//! The plugin around a format: it subscribes, keeps each process's part, and ends a part as soon as
//! its process is over, so that memory does not grow with the number of ranks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rocscope_plugin::prelude::*;

use crate::{Event, Naming, Options, warn_of_unknown_records};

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

    /// A batch of this part's records comes next.
    fn resume(&mut self, _part: &mut Self::Part) {}

    /// Writes one of that process's records. Match on the event without a catch-all arm.
    fn write(&mut self, part: &mut Self::Part, record: Record<'_>, event: &Event) -> Result<()>;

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
    unknown_records: u64,
}

impl<F: Format> Export<F> {
    fn write(&mut self, records: &Records) -> Result<()> {
        let index = records.process().index();
        self.begin(records.process())?;
        let part = self.parts.get_mut(&index);
        let part = part.ok_or("processes' records came mixed: leave `in-turn` out")?;
        self.format.resume(part);
        for record in records {
            match Event::of(record) {
                Some(event) => self.format.write(part, record, &event)?,
                None => self.unknown_records += 1,
            }
        }
        Ok(())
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
        warn_of_unknown_records(host, self.unknown_records);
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
        let options = Options::read(host)?;
        host.context().records(Event::domains()).start()?;
        let mut export = Export {
            naming: options.naming.clone(),
            in_turn: options.in_turn,
            format: F::new(options),
            parts: BTreeMap::new(),
            begun: Vec::new(),
            unknown_records: 0,
        };
        export.format.configure(host)?;
        Ok(Self(Mutex::new(Some(export))))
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
