//! The plugin behind `-f json`: a file for each process, in rocprofv3's shape. Its options are those
//! of [`rocscope_export_kit`].

#![forbid(unsafe_code)]

mod document;
mod kinds;
mod records;
mod spool;

use rocscope_export_kit::{Exporter, Format, Options, Statistics, WholeFile};
use rocscope_plugin::prelude::*;

use crate::kinds::Kinds;
use crate::records::Lists;

const ENDING: &str = "results.json";

/// The plugin.
pub type Json = Exporter<Documents>;

/// What the processes' files share.
pub struct Documents {
    options: Options,
    kinds: Kinds,
}

/// One process's file.
pub struct Document {
    process: Process,
    file: WholeFile,
    lists: Lists,
    statistics: Option<Statistics>,
    last_ns: u64,
}

impl Format for Documents {
    type Part = Document;

    fn new(options: Options) -> Self {
        Self { options, kinds: Kinds::new() }
    }

    fn endings(&self) -> Vec<String> {
        vec![ENDING.to_owned()]
    }

    fn begin(&mut self, process: Process) -> Result<Document> {
        let path = self.options.naming.process_prefix(process).file(ENDING);
        Ok(Document {
            process,
            lists: Lists::new(&path),
            file: WholeFile::create(path)?,
            statistics: self
                .options
                .stats
                .then(|| Statistics::new(process, self.options.kernel_names)),
            last_ns: process.start_ns(),
        })
    }

    fn write(&mut self, document: &mut Document, records: &Records) -> Result<()> {
        records.iter().try_for_each(|record| {
            document.last_ns = document.last_ns.max(record.end_ns());
            document.statistics.iter_mut().for_each(|statistics| statistics.add(record));
            document.lists.write(&mut self.kinds, record)
        })
    }

    fn end(&mut self, document: Document) -> Result<()> {
        document.finish(self)
    }
}
