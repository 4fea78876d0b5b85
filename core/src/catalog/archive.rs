//! Every definition that a plugin may ask for, at an address that stays valid for ever.
//!
//! A plugin may look a kernel up long after its unload, and may keep the record that it is given. So
//! nothing can be freed. Instead the records go into chunks that are mappings of nameless temporary
//! files. A full chunk gets a sorted index at its end, and its pages are handed back to the kernel,
//! which reads them in again if a plugin ever looks there.
//!
//! The first chunk is plain memory, so that most programs make no file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use rocscope_plugin::Record;

use super::{Key, KeySet, key_of};
use crate::guard::guarded_cold;
use crate::os;

/// A chunk takes a megabyte, unless one record needs more.
const CHUNK_WORDS: usize = 128 * 1024;

#[derive(Default)]
pub(crate) struct Archive {
    /// With this set, inserting a new definition need not search every chunk.
    keys: KeySet,
    full: Vec<FullChunk>,
    /// The part of the last chunk that is not written yet.
    room: &'static mut [u64],
    /// The address and the size in bytes of the last chunk, if that is a file.
    mapping: Option<(usize, usize)>,
    /// The records in the last chunk.
    recent: BTreeMap<Key, Record<'static>>,
}

struct FullChunk {
    /// The chunk's records, sorted by key. This list lies in the chunk too.
    index: &'static [Record<'static>],
    /// The first and the last id of each operation. These let a search skip most chunks without
    /// touching their pages.
    spans: BTreeMap<u32, (u64, u64)>,
}

const INDEX_ENTRY_WORDS: usize = size_of::<Record<'static>>() / 8;

impl Archive {
    /// Keeps a copy of a definition, unless there is one with that key. Returns the kept record.
    pub(crate) fn insert(&mut self, definition: Record<'_>) -> io::Result<Record<'static>> {
        let key = key_of(definition);
        if let Some(kept) = self.get(key) {
            return Ok(kept);
        }
        let words = definition.words();
        if words.len() + (self.recent.len() + 1) * INDEX_ENTRY_WORDS > self.room.len() {
            let size = CHUNK_WORDS.max(words.len() + INDEX_ENTRY_WORDS);
            guarded_cold(|| self.begin_chunk(size)).ok_or(io::ErrorKind::Other)??;
        }
        let (copy, room) = std::mem::take(&mut self.room).split_at_mut(words.len());
        self.room = room;
        copy.copy_from_slice(words);
        let kept = Record::parse(copy).ok_or(io::ErrorKind::InvalidData)?;
        self.recent.insert(key, kept);
        self.keys.insert(key);
        Ok(kept)
    }

    pub(crate) fn get(&self, key: Key) -> Option<Record<'static>> {
        if !self.keys.contains(key) {
            return None;
        }
        let (operation, id) = key;
        let search = |chunk: &FullChunk| {
            chunk.spans.get(&operation).filter(|(first, last)| (*first..=*last).contains(&id))?;
            let at = chunk.index.binary_search_by_key(&key, |record| key_of(*record)).ok()?;
            Some(chunk.index[at])
        };
        self.recent.get(&key).copied().or_else(|| self.full.iter().rev().find_map(search))
    }

    /// The definitions of one operation, in the order of their ids.
    pub(crate) fn all(&self, operation: u32) -> Vec<Record<'static>> {
        let mut all = Vec::new();
        for chunk in self.full.iter().filter(|chunk| chunk.spans.contains_key(&operation)) {
            let code = |record: &Record<'_>| record.operation().code();
            let first = chunk.index.partition_point(|record| code(record) < operation);
            all.extend(chunk.index[first..].iter().take_while(|record| code(record) == operation));
        }
        let recent = self.recent.range((operation, 0)..=(operation, u64::MAX));
        all.extend(recent.map(|(_, record)| *record));
        // Threads may define things in a different order from that of their ids.
        all.sort_by_key(|record| key_of(*record));
        all
    }

    fn begin_chunk(&mut self, words: usize) -> io::Result<()> {
        let bytes = 8 * words;
        // Plugins' look-ups have to work even without room for temporary files, so memory stands in.
        let file = if self.recent.is_empty() { None } else { map_temporary_file(bytes).ok() };
        let memory = file.map_or_else(|| os::leak_pages(bytes), Ok)?;
        self.close_chunk();
        // SAFETY: the mapping is new, has that many words, and is never unmapped.
        self.room = unsafe { std::slice::from_raw_parts_mut(memory, words) };
        self.mapping = file.map(|memory| (memory.expose_provenance(), bytes));
        Ok(())
    }

    fn close_chunk(&mut self) {
        let recent = std::mem::take(&mut self.recent);
        if recent.is_empty() {
            return;
        }
        let room = &mut std::mem::take(&mut self.room)[..recent.len() * INDEX_ENTRY_WORDS];
        let entries = room.as_mut_ptr().cast::<Record<'static>>();
        let mut spans = BTreeMap::new();
        for (at, (&(operation, id), record)) in recent.iter().enumerate() {
            let (_, last_id) = spans.entry(operation).or_insert((id, id));
            *last_id = id;
            // SAFETY: `room` has space for one entry for each record, and is aligned as a pointer is.
            unsafe { entries.add(at).write(*record) };
        }
        // SAFETY: the loop has written every entry, and nothing writes to the chunk again.
        let index = unsafe { std::slice::from_raw_parts(entries, recent.len()) };
        self.full.push(FullChunk { index, spans });
        if let Some((address, bytes)) = self.mapping.take() {
            let address = std::ptr::with_exposed_provenance_mut(address);
            // SAFETY: the mapping is a shared one of a file, so its contents stay as they are.
            unsafe { libc::madvise(address, bytes, libc::MADV_DONTNEED) };
        }
    }
}

/// Maps a new file of zeros, which goes away with the process.
fn map_temporary_file(bytes: usize) -> io::Result<*mut u64> {
    let mut options = File::options();
    options.read(true).write(true).mode(0o600).custom_flags(libc::O_TMPFILE);
    let file = options.open(std::env::temp_dir())?;
    os::disk::reserve(&file, 0..bytes)?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let descriptor = file.as_raw_fd();
    // SAFETY: a new mapping, at an address of the kernel's choice, overlaps nothing.
    let address =
        unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, libc::MAP_SHARED, descriptor, 0) };
    if address == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(address.cast()) }
}

#[cfg(test)]
mod tests {
    use rocscope_plugin::abi::PAYLOAD;
    use rocscope_plugin::{CodeObjectOp, Operation, OwnedRecord};

    use super::*;

    #[test]
    fn every_record_is_found_and_stays_where_it_was_after_many_chunks() {
        let operations: [Operation; 2] = [CodeObjectOp::Load.into(), CodeObjectOp::Unload.into()];
        let record = |at: u64| {
            // Each two ids come in the wrong order.
            let own =
                OwnedRecord::new(operations[at as usize % 2]).with_field(PAYLOAD, (at / 2) ^ 1);
            own.with_text(at.to_string().repeat(if at == 777 { 400_000 } else { 30 }))
        };
        let mut archive = Archive::default();
        let kept = Vec::from_iter((0..20_000).map(|at| archive.insert(record(at).as_record())));
        assert!(archive.full.len() >= 4 && archive.mapping.is_some());
        for (at, kept) in (0..).zip(kept) {
            let expected = record(at);
            let found = archive.get(key_of(expected.as_record())).unwrap();
            assert!(kept.unwrap().to_owned() == expected && found.to_owned() == expected);
        }
        let ids = archive.all(operations[1].code()).into_iter().map(|record| key_of(record).1);
        assert!(ids.eq(0..10_000) && archive.get((operations[0].code(), 10_000)).is_none());
    }
}
