//! One CSV file, in rocprofv3's dialect: every text in double quotes, numbers bare, lines ending in LF.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rocscope_plugin::Result;

/// Rows are written when there are this many bytes of them. No file is kept open in between, as a
/// run may have more processes than there are descriptors.
const BUFFER_BYTES: usize = 128 * 1024;

/// A spreadsheet takes a cell that begins with one of these for a formula.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// A text as it stands in a file, quotes and all.
pub(crate) fn quoted(text: &str) -> String {
    let guard = if text.starts_with(FORMULA_STARTS) { "'" } else { "" };
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}

/// It has its final name only once it is whole, and leaves nothing if it is dropped before.
pub(crate) struct CsvFile {
    path: PathBuf,
    partial: PathBuf,
    is_begun: bool,
    rows: Vec<u8>,
}

impl CsvFile {
    pub(crate) fn new(prefix: &Path, name: &str, columns: &[&str]) -> Self {
        let with_ending = |ending: String| {
            PathBuf::from_iter([[prefix.as_os_str(), ending.as_ref()]
                .into_iter()
                .collect::<std::ffi::OsString>()])
        };
        let header: Vec<String> = columns.iter().map(|column| quoted(column)).collect();
        Self {
            path: with_ending(format!("_{name}.csv")),
            partial: with_ending(format!("_{name}.csv.{}.partial", std::process::id())),
            is_begun: false,
            rows: (header.join(",") + "\n").into_bytes(),
        }
    }

    /// Adds cells that are already [`quoted`] and joined.
    pub(crate) fn cells(&mut self, cells: &str) -> &mut Self {
        self.rows.extend(cells.as_bytes());
        self.rows.push(b',');
        self
    }

    pub(crate) fn numbers<const N: usize>(&mut self, numbers: [u64; N]) -> &mut Self {
        let mut digits = itoa::Buffer::new();
        numbers.into_iter().fold(self, |file, number| file.cells(digits.format(number)))
    }

    pub(crate) fn agent(&mut self, id: u64) -> &mut Self {
        self.rows.extend(
            [b"\"Agent ", itoa::Buffer::new().format(id).as_bytes(), b"\","].into_iter().flatten(),
        );
        self
    }

    pub(crate) fn end_row(&mut self) -> Result<()> {
        self.rows.pop();
        self.rows.push(b'\n');
        if self.rows.len() < BUFFER_BYTES {
            Ok(())
        } else {
            self.write_rows().map_err(|error| self.explain(&error))
        }
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.write_rows()
            .and_then(|()| std::fs::rename(&self.partial, &self.path))
            .map_err(|error| self.explain(&error))
    }

    fn write_rows(&mut self) -> io::Result<()> {
        if !std::mem::replace(&mut self.is_begun, true) {
            self.path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            File::create(&self.partial)?;
        }
        File::options().append(true).open(&self.partial)?.write_all(&self.rows)?;
        self.rows.clear();
        Ok(())
    }

    fn explain(&self, error: &io::Error) -> rocscope_plugin::Error {
        format!("cannot write {}: {error}", self.path.display()).into()
    }
}

impl Drop for CsvFile {
    fn drop(&mut self) {
        // After the rename there is nothing to remove.
        let _ = std::fs::remove_file(&self.partial);
    }
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn texts_stay_texts() {
        assert_eq!(quoted("say \"a,b\"\nc"), "\"say \"\"a,b\"\"\nc\"");
        assert_eq!(quoted("=1+1"), "\"'=1+1\"");
        assert_eq!(quoted("12"), "\"12\"");
    }
}
