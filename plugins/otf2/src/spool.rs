//! Lists that grow in one temporary file, and are read back last item first.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use bytemuck::Pod;

/// How many of a list's latest items may be in memory.
const CHUNK_ITEMS: usize = 1024;

pub(crate) struct Spool {
    file: File,
    length: u64,
}

pub(crate) struct List<T> {
    latest: Vec<T>,
    /// Where its earlier items are in the file, a full chunk at each offset.
    chunks: Vec<u64>,
}

impl Spool {
    pub(crate) fn new(file: File) -> Self {
        Self { file, length: 0 }
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { latest: Vec::new(), chunks: Vec::new() }
    }
}

impl<T: Pod> List<T> {
    pub(crate) fn push(&mut self, spool: &mut Spool, item: T) -> io::Result<()> {
        if self.latest.len() == CHUNK_ITEMS {
            let bytes: &[u8] = bytemuck::cast_slice(&self.latest);
            spool.file.write_all_at(bytes, spool.length)?;
            self.chunks.push(spool.length);
            spool.length += bytes.len() as u64;
            self.latest.clear();
        }
        self.latest.push(item);
        Ok(())
    }

    pub(crate) fn pop(&mut self, spool: &Spool) -> io::Result<Option<T>> {
        if self.latest.is_empty()
            && let Some(offset) = self.chunks.pop()
        {
            self.latest.resize(CHUNK_ITEMS, T::zeroed());
            spool.file.read_exact_at(bytemuck::cast_slice_mut(&mut self.latest), offset)?;
        }
        Ok(self.latest.pop())
    }
}
