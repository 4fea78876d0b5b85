//! Device memory that the program maps for itself, as with `hipMemCreate` and `hipMemMap`.
//!
//! Such a buffer is allocated with no address. The runtime exports it from `/dev/kfd` as a
//! descriptor, imports that into a render node, and maps it there into a range that it has
//! reserved. Here a buffer is a file in memory, so that all its mappings show the same bytes, and
//! a render node knows it by the handle that `/dev/kfd` gave it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::os::fd::{AsRawFd, RawFd};

use crate::errno::Errno;
use crate::memory::{Allocation, Memory};
use crate::memory_file::{Identity, MemoryFile};

/// A buffer's handle is in these bits and above of the offset at which the CPU can map it.
const MMAP_OFFSET_SHIFT: u32 = 32;

struct Mapping {
    buffer: u64,
    /// Its handle in the page table.
    entry: u64,
    /// Each GPU maps a range for itself, and here they share one page table.
    users: u32,
}

#[derive(Default)]
pub(crate) struct VirtualMemory {
    buffers: BTreeMap<u64, MemoryFile>,
    by_address: BTreeMap<u64, Mapping>,
}

impl VirtualMemory {
    pub(crate) fn export(&mut self, handle: u64, bytes: u64) -> Result<RawFd, Errno> {
        if let Entry::Vacant(entry) = self.buffers.entry(handle) {
            entry.insert(MemoryFile::new(c"rocscope-simulated-buffer", bytes)?);
        }
        Ok(self.buffers[&handle].new_descriptor()?)
    }

    /// Another descriptor for a buffer that a render node knows.
    pub(crate) fn export_again(&self, handle: u32) -> Result<RawFd, Errno> {
        Ok(self.buffers.get(&handle.into()).ok_or(Errno(libc::ENOENT))?.new_descriptor()?)
    }

    /// The handle of the buffer that this process exported as `fd`.
    pub(crate) fn import(&self, fd: RawFd) -> Result<u32, Errno> {
        let identity = Identity::of(fd).ok_or(Errno(libc::EBADF))?;
        let found = self.buffers.iter().find(|(_, buffer)| buffer.identity == identity);
        found.and_then(|(&handle, _)| handle.try_into().ok()).ok_or(Errno::INVALID)
    }

    /// Frees a buffer's pages, which the CPU's mappings would otherwise keep.
    pub(crate) fn release(&mut self, handle: u64) -> Result<(), Errno> {
        let is_mapped = self.by_address.values().any(|mapping| mapping.buffer == handle);
        match self.buffers.remove(&handle) {
            Some(buffer) if !is_mapped => Ok(buffer.file.set_len(0)?),
            _ => Ok(()),
        }
    }

    pub(crate) fn mmap_offset(handle: u32) -> u64 {
        u64::from(handle) << MMAP_OFFSET_SHIFT
    }

    /// The file to map in place of a render node at that offset, if it is a buffer's.
    pub(crate) fn file_at(&self, mmap_offset: u64) -> Option<RawFd> {
        Some(self.buffers.get(&(mmap_offset >> MMAP_OFFSET_SHIFT))?.file.as_raw_fd())
    }

    /// # Safety
    /// The range is reserved for this mapping, and stays so until it has been unmapped.
    pub(crate) unsafe fn map(
        &mut self,
        memory: &mut Memory,
        handle: u32,
        offset: u64,
        address: u64,
        bytes: u64,
    ) -> Result<(), Errno> {
        let file = &self.buffers.get(&handle.into()).ok_or(Errno(libc::ENOENT))?.file;
        if offset.saturating_add(bytes) > file.metadata()?.len() {
            return Err(Errno::INVALID);
        }
        if let Some(mapping) = self.by_address.get_mut(&address) {
            mapping.users += 1;
            return Ok(());
        }
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
        let (fd, offset) = (file.as_raw_fd(), offset.cast_signed());
        // SAFETY: the caller gives up the range.
        if unsafe { libc::mmap(address as *mut _, bytes as usize, access, flags, fd, offset) }
            == libc::MAP_FAILED
        {
            return Err(Errno::last());
        }
        let allocation = Allocation { address, bytes, host_address: address, vram_of: None };
        // SAFETY: the range was mapped just now, and by the caller's promise it stays.
        let entry = unsafe { memory.allocate(allocation) }?;
        self.by_address.insert(address, Mapping { buffer: handle.into(), entry, users: 1 });
        Ok(())
    }

    /// The CPU's mapping stays, until the runtime maps over its reservation or frees it.
    pub(crate) fn unmap(&mut self, memory: &mut Memory, address: u64) -> Result<(), Errno> {
        let mapping = self.by_address.get_mut(&address).ok_or(Errno(libc::ENOENT))?;
        mapping.users -= 1;
        if mapping.users == 0 {
            memory.free(mapping.entry)?;
            self.by_address.remove(&address);
        }
        Ok(())
    }
}
