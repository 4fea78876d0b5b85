//! One process's files of one table, written a row group at a time.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use parquet::basic::Encoding;
use parquet::data_type::{ByteArrayType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use rocscope_export_kit::{Sink, WholeFile};
use rocscope_plugin::Result;

use crate::folder::Owner;
use crate::group::{Group, MAX_TEXT_BYTES, NULL};
use crate::schema::Kind;

/// A file's description of its row groups stays in memory until it is closed.
const FILE_GROUPS: usize = 256;
/// So many rows stay in the processor's nearest cache while each of their columns is taken.
const BLOCK_ROWS: usize = 64;

#[derive(Default)]
struct Column {
    /// Those that are not null.
    cells: Vec<i64>,
    /// For each row of a column that may have nulls, 1 or 0.
    presence: Vec<i16>,
}

pub(crate) struct Files {
    owner: Owner,
    name: &'static str,
    kinds: Vec<(&'static str, Kind)>,
    columns: Vec<Column>,
    /// The last is open, if there is a writer.
    files: Vec<WholeFile>,
    writer: Option<SerializedFileWriter<File>>,
}

impl Sink for Files {
    type Batch = Group;

    fn take(&mut self, group: &mut Group) -> Result<()> {
        self.write_rows(group, false)
    }
}

impl Files {
    pub(crate) fn new(owner: Owner, name: &'static str, kinds: Vec<(&'static str, Kind)>) -> Self {
        let columns = kinds.iter().map(|_| Column::default()).collect();
        Self { owner, name, kinds, columns, files: Vec::new(), writer: None }
    }

    /// Writes the rest. A table with no rows gets a file too, so that a query over it still runs.
    pub(crate) fn close(mut self, last: &mut Group) -> Result<Closed> {
        if !last.cells.is_empty() || self.writer.is_some() || self.files.is_empty() {
            self.write_rows(last, true)?;
        }
        let older = (self.files.len()..).map(|part| self.owner.path(self.name, part));
        Ok(Closed { stale: older.take_while(|path| path.exists()).collect(), files: self.files })
    }

    fn write_rows(&mut self, rows: &mut Group, is_last: bool) -> Result<()> {
        let writer = match self.writer.take() {
            Some(writer) => Ok(writer),
            None => {
                let file = WholeFile::create(self.owner.path(self.name, self.files.len()))?;
                let writer = self.begin_file(file.open()?);
                self.files.push(file);
                writer
            }
        };
        let written = writer.and_then(|mut writer| {
            if !rows.cells.is_empty() {
                self.write_group(&mut writer, rows)?;
            }
            if is_last || writer.flushed_row_groups().len() == FILE_GROUPS {
                writer.close()?;
            } else {
                self.writer = Some(writer);
            }
            Ok(())
        });
        written.map_err(|error| self.files[self.files.len() - 1].explain(error))
    }

    fn begin_file(&self, file: File) -> Result<SerializedFileWriter<File>, ParquetError> {
        let declare = |(name, kind): &(&str, Kind)| match kind {
            Kind::Number => format!("required int64 {name};"),
            Kind::Optional => format!("optional int64 {name};"),
            Kind::Real => format!("optional double {name};"),
            Kind::Text => format!("optional binary {name} (STRING);"),
        };
        let columns: String = self.kinds.iter().map(declare).collect();
        let schema = parse_message_type(&format!("message {} {{ {columns} }}", self.name))?;
        let mut properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            // Past this limit the library would write a long name out in every row.
            .set_dictionary_page_size_limit(2 * MAX_TEXT_BYTES)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        for &(name, kind) in &self.kinds {
            properties = match kind {
                // Times and ids differ little from row to row, so this leaves nothing to compress.
                Kind::Number | Kind::Optional => {
                    properties.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED)
                }
                Kind::Text => properties
                    .set_column_dictionary_enabled(name.into(), true)
                    .set_column_statistics_enabled(name.into(), EnabledStatistics::None),
                Kind::Real => properties,
            };
        }
        SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build()))
    }

    fn write_group(
        &mut self,
        writer: &mut SerializedFileWriter<File>,
        rows: &mut Group,
    ) -> Result<(), ParquetError> {
        self.take_columns(&rows.cells);
        rows.cells.clear();
        let mut group = writer.next_row_group()?;
        for (at, Column { cells, presence }) in self.columns.iter().enumerate() {
            let Some(mut writer) = group.next_column()? else { break };
            let presence = Some(&presence[..]);
            match self.kinds[at].1 {
                Kind::Number => writer.typed::<Int64Type>().write_batch(cells, None, None)?,
                Kind::Optional => writer.typed::<Int64Type>().write_batch(cells, presence, None)?,
                Kind::Real => {
                    let reals =
                        Vec::from_iter(cells.iter().map(|it| f64::from_bits(it.cast_unsigned())));
                    writer.typed::<DoubleType>().write_batch(&reals, presence, None)?
                }
                Kind::Text => {
                    let texts = rows.texts[at].take(cells);
                    writer.typed::<ByteArrayType>().write_batch(&texts, presence, None)?
                }
            };
            writer.close()?;
        }
        group.close().map(drop)
    }

    fn take_columns(&mut self, rows: &[u64]) {
        let width = self.columns.len();
        for column in &mut self.columns {
            column.cells.clear();
            column.presence.clear();
        }
        for block in rows.chunks(width * BLOCK_ROWS) {
            for (at, (column, (_, kind))) in self.columns.iter_mut().zip(&self.kinds).enumerate() {
                let before = column.cells.len();
                let cells = block.chunks_exact(width).map(|row| row[at]);
                column.cells.extend(cells.map(u64::cast_signed));
                if *kind == Kind::Number {
                    continue;
                }
                let is_there = |cell: &i64| cell.cast_unsigned() != NULL;
                let added = column.cells[before..].iter();
                column.presence.extend(added.map(|cell| i16::from(is_there(cell))));
                let mut kept = before;
                for next in before..column.cells.len() {
                    column.cells[kept] = column.cells[next];
                    kept += usize::from(is_there(&column.cells[next]));
                }
                column.cells.truncate(kept);
            }
        }
    }
}

/// A table whose files are whole, and still hidden.
pub(crate) struct Closed {
    files: Vec<WholeFile>,
    /// What an earlier export of more rows left beyond them.
    stale: Vec<PathBuf>,
}

impl Closed {
    pub(crate) fn finish(self) -> Result<()> {
        for path in self.stale {
            std::fs::remove_file(&path)
                .map_err(|error| format!("cannot remove {}: {error}", path.display()))?;
        }
        self.files.into_iter().try_for_each(WholeFile::finish)
    }
}
