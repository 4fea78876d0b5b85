//! The plugin behind `-f csv`: rocprofv3's files and columns, a set for each process. Its options
//! are those of [`rocscope_export_kit`], and `stats-only` for nothing but the `_stats` files.

#![forbid(unsafe_code)]

mod agents;
mod file;
mod rows;
mod stats;

use rocscope_export_kit::{Event, Exporter, Format, Options};
use rocscope_plugin::description::Section;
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

    fn endings(&self) -> Vec<String> {
        let file = |section: Section, what: &str| format!("{}_{what}.csv", section.file_stem);
        let mut endings = vec!["domain_stats.csv".to_owned()];
        endings.extend(Section::with_statistics().into_iter().map(|it| file(it, "stats")));
        if self.has_rows {
            endings.extend(Section::all().into_iter().map(|it| file(it, "trace")));
            endings.extend(["agent_info.csv", "names.csv"].map(str::to_owned));
        }
        endings
    }

    fn begin(&mut self, process: Process) -> Result<ProcessFiles> {
        Ok(ProcessFiles::new(process, &self.options, self.has_rows))
    }

    #[inline]
    fn write(&mut self, files: &mut ProcessFiles, record: Record<'_>, event: &Event) -> Result<()> {
        files.write(record, event)
    }

    fn end(&mut self, files: ProcessFiles) -> Result<()> {
        files.finish()
    }
}

#[cfg(test)]
mod tests {
    use rocscope_plugin::testing::Harness;
    use rocscope_plugin::{OwnedRecord, Timing};

    use super::*;

    #[test]
    fn the_statistics_count_a_batchs_span_once() {
        let harness = Harness::<Csv>::start(&[("name", "x"), ("stats", "yes")]).unwrap();
        for (start, bytes) in [(1000, 10), (1000, 30), (5000, 7), (5000, 7)] {
            let mut copy = MemoryCopy::default();
            copy.bytes = bytes;
            copy.timing = Timing::SHARED;
            let record = OwnedRecord::new(MemoryOp::Copy).with_times(start, start + 400);
            harness.event(record.with_payload(&copy));
        }
        harness.finish().unwrap();
        let path = harness.output_folder().join("x_memory_copy_stats.csv");
        let stats = std::fs::read_to_string(path).unwrap();
        assert!(stats.contains(",4,800,200.000000,100.00,100,300,"), "{stats}");
    }
}
