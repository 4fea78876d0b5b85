//! One CSV file, in rocprofv3's dialect: every text in double quotes, numbers bare, lines ending in LF.

use std::io::Write;

use rocscope_export_kit::{Prefix, WholeFile};
use rocscope_plugin::Result;

/// Rows are written when there are this many bytes of them.
const BUFFER_BYTES: usize = 128 * 1024;

/// A spreadsheet takes a cell for a formula that begins with one of these, after any blanks. Some do
/// so for the full-width forms too.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// A text as it stands in a file, quotes and all.
pub(crate) fn quoted(text: &str) -> String {
    let is_formula =
        text.starts_with(['\t', '\r']) || text.trim_start().starts_with(FORMULA_STARTS);
    let guard = if is_formula { "'" } else { "" };
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}

pub(crate) struct CsvFile {
    file: WholeFile,
    rows: Vec<u8>,
}

impl CsvFile {
    pub(crate) fn create(prefix: &Prefix, name: &str, columns: &[&str]) -> Result<Self> {
        let header: Vec<String> = columns.iter().map(|column| quoted(column)).collect();
        let file = WholeFile::create(prefix.file(&format!("{name}.csv")))?;
        Ok(Self { file, rows: (header.join(",") + "\n").into_bytes() })
    }

    /// Adds a cell that is already [`quoted`], or is a number.
    pub(crate) fn cell(&mut self, cell: &str) -> &mut Self {
        self.rows.extend(cell.as_bytes());
        self.rows.push(b',');
        self
    }

    /// Adds a text of our own, in which there is nothing to escape.
    pub(crate) fn word(&mut self, word: &str) -> &mut Self {
        self.rows.push(b'"');
        self.rows.extend(word.as_bytes());
        self.cell("\"")
    }

    pub(crate) fn numbers<const N: usize>(&mut self, numbers: [u64; N]) -> &mut Self {
        let mut digits = itoa::Buffer::new();
        numbers.into_iter().fold(self, |file, number| file.cell(digits.format(number)))
    }

    pub(crate) fn end_row(&mut self) -> Result<()> {
        self.rows.pop();
        self.rows.push(b'\n');
        if self.rows.len() < BUFFER_BYTES { Ok(()) } else { self.write_rows() }
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.write_rows()?;
        self.file.finish()
    }

    fn write_rows(&mut self) -> Result<()> {
        self.file.open()?.write_all(&self.rows).map_err(|error| self.file.explain(error))?;
        self.rows.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn texts_stay_texts() {
        assert_eq!(quoted("say \"a,b\"\nc"), "\"say \"\"a,b\"\"\nc\"");
        assert_eq!(quoted("=1+1"), "\"'=1+1\"");
        assert_eq!(quoted(" @x"), "\"' @x\"");
        assert_eq!(quoted("12"), "\"12\"");
    }
}
