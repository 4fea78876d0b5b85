//! The [buffers](crate::buffer) that this process holds, and their mappings.
//!
//! They serve two purposes. For IPC, one process exports an allocation and another imports it at
//! an address of its own. For virtual memory, as with `hipMemCreate` and `hipMemMap`, the runtime
//! allocates with no address, exports that from `/dev/kfd`, imports it into a render node, and maps
//! it there into a range that it has reserved.
//!
//! A buffer is held while an allocation or a render node refers to it. The kernel frees its pages
//! once no process holds or maps it.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::buffer::Buffer;
use crate::errno::Errno;
use crate::gpu::Gpu;
use crate::memory::{Allocation, Memory};
use crate::memory_file::Identity;

/// A buffer's handle is in these bits and above of the offset at which the CPU can map it.
const MMAP_OFFSET_SHIFT: u32 = 32;

#[derive(PartialEq, Eq, Hash)]
enum Holder {
    /// An allocation of `/dev/kfd`, by its handle.
    Allocation(u64),
    RenderNode(Gpu),
}

struct Held {
    buffer: Buffer,
    holders: FxHashSet<Holder>,
}

struct Mapping {
    /// Its handle in the page table.
    entry: u64,
    /// Each GPU maps a range for itself, and here they share one page table.
    users: u32,
}

#[derive(Default)]
pub(crate) struct SharedMemory {
    /// By the handle that every render node knows the buffer by.
    held: FxHashMap<u32, Held>,
    last_handle: u32,
    by_identity: FxHashMap<Identity, u32>,
    by_allocation: FxHashMap<u64, u32>,
    mappings: BTreeMap<u64, Mapping>,
}

impl SharedMemory {
    pub(crate) fn buffer(&self, handle: u32) -> Result<&Buffer, Errno> {
        self.held.get(&handle).map(|held| &held.buffer).ok_or(Errno(libc::ENOENT))
    }

    /// The buffer of an allocation, which is made at the first export.
    pub(crate) fn export(
        &mut self,
        memory: &mut Memory,
        allocation: u64,
    ) -> Result<&Buffer, Errno> {
        if !self.by_allocation.contains_key(&allocation) {
            let exported = memory.allocation(allocation)?;
            if exported.is_user_memory {
                return Err(Errno(libc::EPERM));
            }
            self.hold(Buffer::take_over(exported, memory)?, Holder::Allocation(allocation));
        }
        self.buffer(self.by_allocation[&allocation])
    }

    /// Makes an allocation of a buffer, at an address unless that is 0. Returns the allocation's
    /// handle, and the buffer's.
    ///
    /// # Safety
    /// The range is reserved for this allocation, and stays so until it has been freed.
    pub(crate) unsafe fn import(
        &mut self,
        memory: &mut Memory,
        buffer: Buffer,
        address: u64,
    ) -> Result<(u64, u32), Errno> {
        if address != 0 {
            // SAFETY: the caller gives up the range.
            unsafe { buffer.map_at(address, 0, buffer.bytes) }?;
        }
        // SAFETY: any range was mapped just now, and by the caller's promise it stays.
        let allocation = unsafe { memory.allocate(Allocation::view(address, buffer.bytes)) }?;
        Ok((allocation, self.hold(buffer, Holder::Allocation(allocation))))
    }

    pub(crate) fn release_allocation(&mut self, allocation: u64) {
        if let Some(handle) = self.by_allocation.remove(&allocation) {
            self.let_go(handle, &Holder::Allocation(allocation));
        }
    }

    /// A render node has one handle for a buffer, however often it imports it.
    pub(crate) fn open_handle(&mut self, buffer: Buffer, gpu: Gpu) -> u32 {
        self.hold(buffer, Holder::RenderNode(gpu))
    }

    pub(crate) fn close_handle(&mut self, handle: u32, gpu: Gpu) {
        self.let_go(handle, &Holder::RenderNode(gpu));
    }

    fn hold(&mut self, buffer: Buffer, holder: Holder) -> u32 {
        let handle = *self.by_identity.entry(buffer.file.identity).or_insert_with(|| {
            self.last_handle += 1;
            self.last_handle
        });
        if let Holder::Allocation(allocation) = holder {
            self.by_allocation.insert(allocation, handle);
        }
        let new = || Held { buffer, holders: FxHashSet::default() };
        self.held.entry(handle).or_insert_with(new).holders.insert(holder);
        handle
    }

    fn let_go(&mut self, handle: u32, holder: &Holder) {
        let Some(held) = self.held.get_mut(&handle) else { return };
        held.holders.remove(holder);
        if held.holders.is_empty() {
            self.by_identity.remove(&held.buffer.file.identity);
            self.held.remove(&handle);
        }
    }

    pub(crate) fn mmap_offset(handle: u32) -> u64 {
        u64::from(handle) << MMAP_OFFSET_SHIFT
    }

    /// The buffer that a render node shows at that offset, if any.
    pub(crate) fn buffer_at(&self, mmap_offset: u64) -> Option<&Buffer> {
        self.buffer((mmap_offset >> MMAP_OFFSET_SHIFT) as u32).ok()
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
        // SAFETY: the caller gives up the range.
        unsafe { self.buffer(handle)?.map_at(address, offset, bytes) }?;
        if let Some(mapping) = self.mappings.get_mut(&address) {
            mapping.users += 1;
            return Ok(());
        }
        // SAFETY: the range was mapped just now, and by the caller's promise it stays.
        let entry = unsafe { memory.allocate(Allocation::view(address, bytes)) }?;
        self.mappings.insert(address, Mapping { entry, users: 1 });
        Ok(())
    }

    /// The CPU's mapping stays, until the runtime maps over its reservation or frees it.
    pub(crate) fn unmap(&mut self, memory: &mut Memory, address: u64) -> Result<(), Errno> {
        let mapping = self.mappings.get_mut(&address).ok_or(Errno(libc::ENOENT))?;
        mapping.users -= 1;
        if mapping.users == 0 {
            memory.free(mapping.entry)?;
            self.mappings.remove(&address);
        }
        Ok(())
    }
}
