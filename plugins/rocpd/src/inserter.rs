//! Rows on their way into one table. SQLite takes longer to start and reset a statement than to store
//! a row, so each statement inserts many.

use std::ops::Range;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Result};
use serde::Serialize;

const BATCH_ROWS: usize = 64;

enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    /// A part of the batch's texts.
    Text(Range<usize>),
}

/// Values for the columns in turn, row after row.
#[derive(Default)]
pub(crate) struct Cells {
    cells: Vec<Cell>,
    /// UTF-8.
    texts: Vec<u8>,
}

impl Cells {
    /// SQLite's integers are signed, so addresses above 2^63 come out negative.
    #[inline]
    pub(crate) fn numbers<const N: usize>(&mut self, numbers: [u64; N]) -> &mut Self {
        self.cells.extend(numbers.map(|number| Cell::Integer(number.cast_signed())));
        self
    }

    pub(crate) fn optional(&mut self, number: Option<u64>) -> &mut Self {
        self.cells.push(number.map_or(Cell::Null, |number| Cell::Integer(number.cast_signed())));
        self
    }

    pub(crate) fn real(&mut self, number: f64) -> &mut Self {
        self.cells.push(Cell::Real(number));
        self
    }

    #[inline]
    pub(crate) fn text(&mut self, text: &str) -> &mut Self {
        self.text_with(|texts| texts.extend_from_slice(text.as_bytes()))
    }

    pub(crate) fn maybe_text(&mut self, text: Option<&str>) -> &mut Self {
        match text {
            Some(text) => self.text(text),
            None => self.optional(None),
        }
    }

    pub(crate) fn json(&mut self, value: &impl Serialize) -> &mut Self {
        self.text_with(|texts| {
            serde_json::to_writer(texts, value).expect("the objects' keys are all strings");
        })
    }

    /// The text that `write` appends.
    #[inline]
    fn text_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> &mut Self {
        let start = self.texts.len();
        write(&mut self.texts);
        self.cells.push(Cell::Text(start..self.texts.len()));
        self
    }
}

pub(crate) struct Inserter {
    width: usize,
    one_row: String,
    whole_batch: String,
    batch: Cells,
}

impl Inserter {
    /// `columns` has commas between the names. The `constants` are further columns, with their values.
    pub(crate) fn new(table: &str, constants: &[(&str, u64)], columns: &str) -> Self {
        let width = columns.split(',').count();
        let names: String = constants.iter().map(|(name, _)| format!("{name},")).collect();
        let values: String = constants.iter().map(|(_, value)| format!("{value},")).collect();
        let row = format!("({values}{})", vec!["?"; width].join(","));
        // Any other way to handle a conflict has SQLite keep a journal for each statement.
        let one_row = format!("INSERT OR FAIL INTO {table} ({names}{columns}) VALUES {row}");
        let whole_batch = one_row.clone() + &format!(",{row}").repeat(BATCH_ROWS - 1);
        Self { width, one_row, whole_batch, batch: Cells::default() }
    }

    #[inline]
    pub(crate) fn add(
        &mut self,
        database: &Connection,
        fill: impl FnOnce(&mut Cells),
    ) -> Result<()> {
        let before = self.batch.cells.len();
        fill(&mut self.batch);
        debug_assert_eq!(self.batch.cells.len() - before, self.width, "{}", self.one_row);
        if self.batch.cells.len() < self.width * BATCH_ROWS { Ok(()) } else { self.flush(database) }
    }

    pub(crate) fn flush(&mut self, database: &Connection) -> Result<()> {
        let Cells { cells, texts } = &mut self.batch;
        let mut statement = match cells.len() / self.width {
            0 => return Ok(()),
            BATCH_ROWS => database.prepare_cached(&self.whole_batch)?,
            _ => database.prepare_cached(&self.one_row)?,
        };
        for values in cells.chunks(statement.parameter_count()) {
            for (number, cell) in (1_usize..).zip(values) {
                let value = match cell {
                    Cell::Null => ValueRef::Null,
                    Cell::Integer(number) => ValueRef::Integer(*number),
                    Cell::Real(number) => ValueRef::Real(*number),
                    Cell::Text(part) => ValueRef::Text(&texts[part.clone()]),
                };
                statement.raw_bind_parameter(number, value)?;
            }
            statement.raw_execute()?;
        }
        cells.clear();
        texts.clear();
        Ok(())
    }
}
