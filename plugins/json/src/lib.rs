//! The plugin behind `-f json`: a file for each process, in rocprofv3's shape. Its options are those
//! of [`rocscope_export_kit`].

#![forbid(unsafe_code)]

mod document;
mod records;
mod spool;

use std::path::PathBuf;

use rocscope_export_kit::{Event, Exporter, Format, Kinds, Options, Statistics, WholeFile};
use rocscope_plugin::prelude::*;

use crate::document::Facts;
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
    path: PathBuf,
    file: WholeFile,
    lists: Lists,
    statistics: Option<Statistics>,
    last_ns: u64,
}

impl Format for Documents {
    type Part = Document;

    fn new(options: Options) -> Self {
        Self { options, kinds: Kinds::default() }
    }

    fn endings(&self) -> Vec<String> {
        vec![ENDING.to_owned()]
    }

    fn begin(&mut self, process: Process) -> Result<Document> {
        let path = self.options.naming.process_prefix(process).file(ENDING);
        let Options { stats, kernel_names, .. } = self.options;
        Ok(Document {
            process,
            lists: Lists::new(process, &path),
            file: WholeFile::create(path.clone())?,
            path,
            statistics: stats.then(|| Statistics::new(process, kernel_names)),
            last_ns: process.start_ns(),
        })
    }

    fn write(&mut self, document: &mut Document, record: Record<'_>, event: &Event) -> Result<()> {
        document.last_ns = document.last_ns.max(record.end_ns());
        if let Some(statistics) = &mut document.statistics {
            statistics.add(record, event);
        }
        document.lists.write(&mut self.kinds, record, event)
    }

    fn end(&mut self, part: Document) -> Result<()> {
        let Document { process, path, file, mut lists, statistics, last_ns } = part;
        lists.drain(&mut self.kinds)?;
        let summary = statistics.map(Statistics::into_domains).unwrap_or_default();
        let facts = Facts { options: &self.options, process, path: &path, last_ns };
        let document = facts.document(&self.kinds, lists, &summary)?;
        document.write_file(file.open()?).map_err(|error| file.explain(error))?;
        file.finish()
    }
}
