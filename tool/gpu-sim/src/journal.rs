//! Writes the journal. Rows gather in memory, and the hardware flushes them before it lets the
//! program see that anything has finished.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;

use rocscope_gpu_sim_interface::journal::{self, HEADER, Row};

/// Does nothing when no journal was asked for.
#[derive(Default)]
pub(crate) struct Journal(Option<Mutex<Writer>>);

struct Writer {
    /// `None` after a failed write: a journal may end early, but has no holes.
    file: Option<File>,
    pending: Vec<u8>,
}

impl Journal {
    pub(crate) fn create(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let path = journal::path(folder, std::process::id());
        // Appending keeps what the same process did before an `exec`.
        let mut file = File::options().create(true).append(true).open(path)?;
        file.write_all(format!("{HEADER}\n").as_bytes())?;
        Ok(Self(Some(Mutex::new(Writer { file: Some(file), pending: Vec::new() }))))
    }

    pub(crate) fn add(&self, row: impl FnOnce() -> Row) {
        if let Some(writer) = &self.0 {
            writeln!(writer.lock().unwrap().pending, "{}", row()).expect("a vector takes it all");
        }
    }

    pub(crate) fn flush(&self) {
        let Some(writer) = &self.0 else { return };
        let Writer { file, pending } = &mut *writer.lock().unwrap();
        if let Some(Err(error)) = file.as_mut().map(|file| file.write_all(pending)) {
            crate::complain(format_args!("the journal ends here, as a write failed: {error}"));
            *file = None;
        }
        pending.clear();
    }
}
