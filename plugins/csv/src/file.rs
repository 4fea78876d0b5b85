//! One CSV file, in rocprofv3's dialect: every text in double quotes, numbers bare, lines ending in LF.

use rocscope_export_kit::{Background, Prefix, WholeFile, fields};
use rocscope_plugin::{Result, Value};

/// Rows are written when there are this many bytes of them.
const BUFFER_BYTES: usize = 512 * 1024;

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
    file: Background<WholeFile>,
    rows: Vec<u8>,
}

impl CsvFile {
    pub(crate) fn create(prefix: &Prefix, name: &str, columns: &[impl AsRef<str>]) -> Result<Self> {
        let header: Vec<String> = columns.iter().map(|column| quoted(column.as_ref())).collect();
        let file = Background::new(WholeFile::create(prefix.file(&format!("{name}.csv")))?);
        Ok(Self { file, rows: (header.join(",") + "\n").into_bytes() })
    }

    /// Adds a cell that is already [`quoted`], or is a number.
    #[inline]
    pub(crate) fn cell(&mut self, cell: &str) -> &mut Self {
        self.rows.extend(cell.as_bytes());
        self.rows.push(b',');
        self
    }

    /// Adds a text of our own, in which there is nothing to escape.
    #[inline]
    pub(crate) fn word(&mut self, word: &str) -> &mut Self {
        self.rows.push(b'"');
        self.rows.extend(word.as_bytes());
        self.rows.extend_from_slice(b"\",");
        self
    }

    #[inline]
    pub(crate) fn numbers<const N: usize>(&mut self, numbers: [u64; N]) -> &mut Self {
        for number in numbers {
            self.cell(itoa::Buffer::new().format(number));
        }
        self
    }

    /// Adds a cell for each field. One that does not apply is an empty text.
    pub(crate) fn fields(&mut self, fields: impl IntoIterator<Item = fields::Field>) {
        for (_, value) in fields {
            match value {
                Value::Void => self.word(""),
                Value::Unsigned(number) => self.numbers([number]),
                other => self.cell(&quoted(&fields::as_text(other).unwrap_or_default())),
            };
        }
    }

    pub(crate) fn end_row(&mut self) -> Result<()> {
        self.rows.pop();
        self.rows.push(b'\n');
        if self.rows.len() < BUFFER_BYTES { Ok(()) } else { self.file.hand_over(&mut self.rows) }
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.file.finish(&mut self.rows)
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
