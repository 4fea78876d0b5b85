//! Memory for what has to last as long as the command, but is hardly ever read again.
//!
//! A plugin may keep a definition that it has looked up, so none can be freed. An export of a job looks
//! up every kernel of every rank, and is done with them when that rank ends. So beyond the first few
//! megabytes they go into mappings of nameless temporary files. A full one's pages are handed back to
//! the kernel, which reads them in again if a plugin ever looks there.

use std::io;
use std::os::fd::AsRawFd;

use rocscope_core::os::disk;

/// Each chunk takes 4 MiB. The first is plain memory, so that most commands make no file.
const CHUNK_WORDS: usize = 512 * 1024;

#[derive(Default)]
pub(super) struct Spill {
    /// The part of the last chunk that is not written yet.
    room: &'static mut [u64],
    has_begun: bool,
    /// The last chunk's address and bytes, if it is a file.
    mapping: Option<(usize, usize)>,
}

impl Spill {
    /// Returns a copy that stays valid for good.
    pub(super) fn keep(&mut self, words: &[u64]) -> &'static [u64] {
        if words.len() > self.room.len() {
            self.begin_chunk(CHUNK_WORDS.max(words.len()));
        }
        let (copy, room) = std::mem::take(&mut self.room).split_at_mut(words.len());
        self.room = room;
        copy.copy_from_slice(words);
        copy
    }

    fn begin_chunk(&mut self, words: usize) {
        if let Some((address, bytes)) = self.mapping.take() {
            let address = std::ptr::with_exposed_provenance_mut(address);
            // SAFETY: this is a whole shared mapping of a file, whose contents the advice does not change.
            unsafe { libc::madvise(address, bytes, libc::MADV_DONTNEED) };
        }
        // With no room for temporary files, look-ups still have to work.
        let file = if self.has_begun { map_temporary_file(words).ok() } else { None };
        self.has_begun = true;
        self.mapping =
            file.as_ref().map(|file| (file.as_ptr().expose_provenance(), size_of_val(*file)));
        self.room = file.unwrap_or_else(|| vec![0; words].leak());
    }
}

fn map_temporary_file(words: usize) -> io::Result<&'static mut [u64]> {
    let bytes = words * size_of::<u64>();
    let file = tempfile::tempfile()?;
    // A store to a page that a full disk has no room for would raise SIGBUS.
    disk::reserve(&file, 0..bytes)?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a new mapping, at an address of the kernel's choice, overlaps nothing.
    let address = unsafe {
        libc::mmap(std::ptr::null_mut(), bytes, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
    };
    if address == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the mapping has that many words and is never unmapped. Its file has no name, so nothing
    // else can write to it.
    Ok(unsafe { std::slice::from_raw_parts_mut(address.cast(), words) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_stay_as_they_were_after_their_pages_are_handed_back() {
        let mut spill = Spill::default();
        let lengths = [3, CHUNK_WORDS - 1, 5, CHUNK_WORDS + 1, 7];
        let kept = lengths.map(|length| spill.keep(&vec![length as u64; length]));
        assert!(spill.mapping.is_some());
        for (copy, length) in kept.into_iter().zip(lengths) {
            assert!(copy == vec![length as u64; length], "{length}");
        }
    }
}
