//! One process's rows of one table: gathered by column, and written a row group at a time.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::data_type::{DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use rocscope_export_kit::WholeFile;
use rocscope_plugin::Result;

use crate::schema::{Kind, Schema};
use crate::texts::Texts;

const GROUP_ROWS: usize = 64 * 1024;
const GROUP_TEXT_BYTES: usize = 4 << 20;
/// A file's description of its row groups stays in memory until it is closed.
const FILE_GROUPS: usize = 256;

#[derive(Default)]
struct Column {
    /// Those that are not null. A real number is here as its bits.
    numbers: Vec<i64>,
    /// For each row of a column that may have nulls, 1 or 0.
    presence: Vec<i16>,
    texts: Texts,
}

/// What each of a process's tables is made with.
#[derive(Clone)]
pub(crate) struct Owner {
    pub(crate) folder: PathBuf,
    pub(crate) rank: u32,
    /// Unique in the run. It is every table's first column, and begins its files' names.
    pub(crate) key: String,
}

pub(crate) struct Table {
    owner: Owner,
    name: &'static str,
    kinds: Vec<(&'static str, Kind)>,
    columns: Vec<Column>,
    rows: usize,
    text_bytes: usize,
    /// The last is open, if there is a writer.
    files: Vec<WholeFile>,
    writer: Option<SerializedFileWriter<File>>,
}

/// Takes a value for each column in turn.
pub(crate) struct Row<'a> {
    columns: std::slice::IterMut<'a, Column>,
    text_bytes: &'a mut usize,
}

impl Row<'_> {
    /// For [`Kind::Number`]. Addresses above 2^63 come out negative, as Spark has no unsigned type.
    #[inline]
    pub(crate) fn numbers<const N: usize>(&mut self, numbers: [u64; N]) -> &mut Self {
        for (number, column) in numbers.into_iter().zip(&mut self.columns) {
            column.numbers.push(number.cast_signed());
        }
        self
    }

    /// For [`Kind::Optional`], and with a number's bits for [`Kind::Real`].
    #[inline]
    pub(crate) fn optional(&mut self, number: Option<u64>) -> &mut Self {
        if let Some(column) = self.columns.next() {
            column.presence.push(number.is_some().into());
            column.numbers.extend(number.map(u64::cast_signed));
        }
        self
    }

    /// For [`Kind::Optional`], where 0 stands for none.
    #[inline]
    pub(crate) fn ids<const N: usize>(&mut self, ids: [u64; N]) -> &mut Self {
        ids.into_iter().fold(self, |row, id| row.optional((id != 0).then_some(id)))
    }

    #[inline]
    pub(crate) fn text(&mut self, text: &str) -> &mut Self {
        self.maybe_text(Some(text))
    }

    #[inline]
    pub(crate) fn maybe_text(&mut self, text: Option<impl AsRef<str>>) -> &mut Self {
        match (self.columns.next(), text) {
            (Some(column), Some(text)) => *self.text_bytes += column.texts.push(text.as_ref()),
            (Some(column), None) => column.texts.push_null(),
            (None, _) => {}
        }
        self
    }

    /// A text that depends on nothing but this id.
    #[inline]
    pub(crate) fn text_by<T: AsRef<str>>(
        &mut self,
        id: impl Into<u64>,
        text: impl FnOnce() -> Option<T>,
    ) -> &mut Self {
        *self.text_bytes += self.columns.next().map_or(0, |it| it.texts.push_by(id.into(), text));
        self
    }
}

impl Table {
    pub(crate) fn new(owner: &Owner, schema: &Schema) -> Self {
        let own = schema.columns.iter().flat_map(|group| group.iter().copied());
        let kinds: Vec<_> = std::iter::once(("process", Kind::Text)).chain(own).collect();
        let columns = kinds.iter().map(|_| Column::default()).collect();
        let (rows, text_bytes, files, writer) = Default::default();
        Self {
            owner: owner.clone(),
            name: schema.name,
            kinds,
            columns,
            rows,
            text_bytes,
            files,
            writer,
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, fill: impl FnOnce(&mut Row<'_>)) -> Result<()> {
        let mut row = Row { columns: self.columns.iter_mut(), text_bytes: &mut self.text_bytes };
        fill(row.text_by(0_u64, || Some(&self.owner.key)));
        debug_assert_eq!(row.columns.len(), 0, "a row of {} lacks values", self.name);
        self.rows += 1;
        match self.rows < GROUP_ROWS && self.text_bytes < GROUP_TEXT_BYTES {
            true => Ok(()),
            false => self.write_rows(false),
        }
    }

    /// Writes the rest. A table with no rows gets a file too, so that a query over it still runs.
    pub(crate) fn close(mut self) -> Result<Closed> {
        if self.rows > 0 || self.writer.is_some() || self.files.is_empty() {
            self.write_rows(true)?;
        }
        let older = (self.files.len()..).map(|part| self.path(part));
        Ok(Closed { stale: older.take_while(|path| path.exists()).collect(), files: self.files })
    }

    fn path(&self, part: usize) -> PathBuf {
        let Owner { folder, rank, key } = &self.owner;
        folder.join(format!("{}/rank={rank}/{key}-{part}.parquet", self.name))
    }

    fn write_rows(&mut self, is_last: bool) -> Result<()> {
        let writer = match self.writer.take() {
            Some(writer) => Ok(writer),
            None => {
                let file = WholeFile::create(self.path(self.files.len()))?;
                let writer = self.begin_file(file.open()?);
                self.files.push(file);
                writer
            }
        };
        let written = writer.and_then(|mut writer| {
            if self.rows > 0 {
                self.write_group(&mut writer)?;
            }
            match is_last || writer.flushed_row_groups().len() == FILE_GROUPS {
                true => drop(writer.close()?),
                false => self.writer = Some(writer),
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
        let properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        // Times and ids differ little from row to row, so this leaves nothing for compression to find.
        let integers =
            self.kinds.iter().filter(|(_, it)| matches!(it, Kind::Number | Kind::Optional));
        let properties = integers.fold(properties, |properties, (name, _)| {
            properties.set_column_encoding((*name).into(), Encoding::DELTA_BINARY_PACKED)
        });
        SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build()))
    }

    fn write_group(&mut self, writer: &mut SerializedFileWriter<File>) -> Result<(), ParquetError> {
        let descriptors = writer.schema_descr().columns().to_vec();
        let mut group = writer.next_row_group()?;
        for ((column, (_, kind)), descriptor) in
            self.columns.iter_mut().zip(&self.kinds).zip(descriptors)
        {
            if *kind == Kind::Text {
                let (chunk, result) = column.texts.take_chunk(descriptor)?;
                group.append_column(&Bytes::from(chunk), result)?;
            } else if let Some(mut writer) = group.next_column()? {
                let presence = (*kind != Kind::Number).then_some(&column.presence[..]);
                if *kind == Kind::Real {
                    let bits = column.numbers.iter().map(|bits| bits.cast_unsigned());
                    let reals: Vec<f64> = bits.map(f64::from_bits).collect();
                    writer.typed::<DoubleType>().write_batch(&reals, presence, None)?;
                } else {
                    writer.typed::<Int64Type>().write_batch(&column.numbers, presence, None)?;
                }
                writer.close()?;
                column.numbers.clear();
                column.presence.clear();
            }
        }
        (self.rows, self.text_bytes) = (0, 0);
        group.close().map(drop)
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
