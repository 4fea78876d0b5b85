//! One of the file's long lists. Records of all kinds come mixed, and the file has each kind in a list
//! of its own, so each list grows in a hidden file until the process is over.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rocscope_export_kit::WholeFile;
use rocscope_plugin::Result;
use serde::Serialize;

const BUFFER_BYTES: usize = 256 * 1024;

pub(crate) struct Spool {
    /// The file that the list is for.
    path: PathBuf,
    /// It is never finished, so it goes when this is dropped.
    file: Option<WholeFile>,
    json: Vec<u8>,
}

impl Spool {
    pub(crate) fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), file: None, json: Vec::new() }
    }

    pub(crate) fn of(path: &Path, elements: impl Iterator<Item: Serialize>) -> Result<Self> {
        let mut spool = Self::new(path);
        for element in elements {
            spool.add(&element)?;
        }
        Ok(spool)
    }

    /// Adds an element, on a line of its own.
    pub(crate) fn add(&mut self, element: &impl Serialize) -> Result<()> {
        if self.file.is_some() || !self.json.is_empty() {
            self.json.push(b',');
        }
        self.json.push(b'\n');
        serde_json::to_writer(&mut self.json, element)?;
        if self.json.len() < BUFFER_BYTES { Ok(()) } else { self.spill() }
    }

    /// Writes the elements, with commas between them.
    pub(crate) fn write_to(self, output: &mut impl Write) -> io::Result<()> {
        if let Some(file) = &self.file {
            io::copy(&mut File::open(file.partial_path())?, output)?;
        }
        output.write_all(&self.json)
    }

    fn spill(&mut self) -> Result<()> {
        let file = self.file.take().map_or_else(|| WholeFile::create(self.path.clone()), Ok)?;
        file.open()?.write_all(&self.json).map_err(|error| file.explain(error))?;
        self.json.clear();
        self.file = Some(file);
        Ok(())
    }
}
