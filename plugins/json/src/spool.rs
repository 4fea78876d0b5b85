//! One of the file's long lists. Records of all kinds come mixed, and the file has each kind in a list
//! of its own, so each list grows in a hidden file until the process is over.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use rocscope_export_kit::WholeFile;
use rocscope_plugin::Result;

const BUFFER_BYTES: usize = 256 * 1024;

pub(crate) struct Spool {
    /// The file that the list is for.
    path: PathBuf,
    /// It is never finished, so it goes when this is dropped.
    file: Option<WholeFile>,
    json: String,
    is_empty: bool,
}

impl Spool {
    pub(crate) fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), file: None, json: String::new(), is_empty: true }
    }

    /// Adds an object, with the members that `members` writes.
    #[inline]
    pub(crate) fn add(&mut self, members: impl FnOnce(&mut Members<'_>)) -> Result<()> {
        self.json += if std::mem::replace(&mut self.is_empty, false) { "\n{" } else { ",\n{" };
        members(&mut Members(&mut self.json));
        self.json.push('}');
        if self.json.len() < BUFFER_BYTES { Ok(()) } else { self.spill() }
    }

    /// Appends the list, brackets and all.
    pub(crate) fn write_to(self, whole: &mut File) -> std::io::Result<()> {
        whole.write_all(b"[")?;
        if let Some(file) = &self.file {
            std::io::copy(&mut File::open(file.partial_path())?, whole)?;
        }
        whole.write_all((self.json + "]").as_bytes())
    }

    fn spill(&mut self) -> Result<()> {
        let file = self.file.take().map_or_else(|| WholeFile::create(self.path.clone()), Ok)?;
        file.open()?.write_all(self.json.as_bytes()).map_err(|error| file.explain(error))?;
        self.json.clear();
        self.file = Some(file);
        Ok(())
    }
}

/// JSON text that is being written. Each value comes with all that stands before it, such as `,"kind":`.
pub(crate) struct Members<'a>(pub(crate) &'a mut String);

impl Members<'_> {
    #[inline]
    pub(crate) fn number(&mut self, before: &str, number: impl Into<u64>) -> &mut Self {
        self.raw(before).raw(itoa::Buffer::new().format(number.into()))
    }

    /// The form that ids have: an object with a `handle`.
    #[inline]
    pub(crate) fn handle(&mut self, before: &str, id: impl Into<u64>) -> &mut Self {
        self.raw(before).number(r#"{"handle":"#, id).raw("}")
    }

    pub(crate) fn text(&mut self, before: &str, text: &str) -> &mut Self {
        self.raw(before).raw(&serde_json::Value::from(text).to_string())
    }

    #[inline]
    pub(crate) fn raw(&mut self, json: &str) -> &mut Self {
        self.0.push_str(json);
        self
    }
}
