//! The GPUs' page table, through which the hardware makes every access.
//!
//! A GPU address is the same as the CPU address, except for registered user memory, which the
//! runtime may give a second address that only the GPU knows. The runtime frees an allocation
//! before it unmaps the pages, so they stay mapped for as long as the table is borrowed.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use bytemuck::Pod;
use rustc_hash::FxHashMap;

use crate::errno::Errno;
use crate::gpu::{Gpu, VRAM_BYTES};

/// The hardware reached for memory that no allocation holds, or that is misaligned.
#[derive(Debug, thiserror::Error)]
#[error("memory access fault at {address:#x} ({bytes} bytes)")]
pub(crate) struct PageFault {
    pub(crate) address: u64,
    pub(crate) bytes: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Allocation {
    /// Where the GPU sees it, or 0 if nowhere.
    pub(crate) address: u64,
    pub(crate) bytes: u64,
    /// Where the CPU sees it.
    pub(crate) host_address: u64,
    /// The GPU whose memory it uses up, if any.
    pub(crate) vram_of: Option<Gpu>,
    /// Whether the pages are the program's own, which the driver has only pinned.
    pub(crate) is_user_memory: bool,
}

impl Allocation {
    /// A view of memory that another allocation accounts for.
    pub(crate) fn view(address: u64, bytes: u64) -> Self {
        Self { address, bytes, host_address: address, vram_of: None, is_user_memory: false }
    }
}

#[derive(Default)]
pub(crate) struct Memory {
    by_handle: FxHashMap<u64, Allocation>,
    by_address: BTreeMap<u64, (u64, Allocation)>,
    last_handle: u64,
    vram_used: FxHashMap<Gpu, u64>,
}

impl Memory {
    /// Enters an allocation, and returns its handle.
    ///
    /// # Safety
    /// The host range stays mapped until it is freed, wherever the hardware is told to go in it.
    pub(crate) unsafe fn allocate(&mut self, allocation: Allocation) -> Result<u64, Errno> {
        let end = allocation.address.checked_add(allocation.bytes).ok_or(Errno::INVALID)?;
        if let Some(gpu) = allocation.vram_of {
            if allocation.bytes > self.vram_left(gpu) {
                return Err(Errno(libc::ENOMEM));
            }
            *self.vram_used.entry(gpu).or_default() += allocation.bytes;
        }
        self.last_handle += 1;
        self.by_handle.insert(self.last_handle, allocation);
        if allocation.address != 0 {
            // A runtime that was shut down and started again reuses addresses that it never freed.
            self.by_address.extract_if(allocation.address..end, |_, _| true).for_each(drop);
            self.by_address.insert(allocation.address, (self.last_handle, allocation));
        }
        Ok(self.last_handle)
    }

    pub(crate) fn free(&mut self, handle: u64) -> Result<(), Errno> {
        let allocation = self.by_handle.remove(&handle).ok_or(Errno::INVALID)?;
        if let Some(gpu) = allocation.vram_of {
            *self.vram_used.entry(gpu).or_default() -= allocation.bytes;
        }
        if self.by_address.get(&allocation.address).is_some_and(|&(owner, _)| owner == handle) {
            self.by_address.remove(&allocation.address);
        }
        Ok(())
    }

    pub(crate) fn allocation(&self, handle: u64) -> Result<Allocation, Errno> {
        self.by_handle.get(&handle).copied().ok_or(Errno::INVALID)
    }

    pub(crate) fn vram_left(&self, gpu: Gpu) -> u64 {
        VRAM_BYTES - self.vram_used.get(&gpu).unwrap_or(&0)
    }

    pub(crate) fn is_vram(&self, address: u64) -> bool {
        self.holder(address, 1).is_ok_and(|allocation| allocation.vram_of.is_some())
    }

    /// The allocation that holds the whole of a range.
    pub(crate) fn holder(&self, address: u64, bytes: u64) -> Result<&Allocation, PageFault> {
        let nearest = self.by_address.range(..=address).next_back().map(|(_, (_, found))| found);
        let holder = nearest.filter(|at| address.saturating_add(bytes) <= at.address + at.bytes);
        holder.ok_or(PageFault { address, bytes })
    }

    pub(crate) fn read<T: Pod>(&self, address: u64) -> Result<T, PageFault> {
        let source = self.translate(address, size_of::<T>() as u64)?;
        // SAFETY: the range is in a live allocation, and any bytes are a `T`.
        Ok(unsafe { source.cast::<T>().read_unaligned() })
    }

    pub(crate) fn read_bytes(&self, address: u64, bytes: u64) -> Result<Vec<u8>, PageFault> {
        let source = self.translate(address, bytes)?;
        // SAFETY: the range is in a live allocation.
        Ok(unsafe { std::slice::from_raw_parts(source, bytes as usize) }.to_vec())
    }

    /// A word that the program may be using at the same time.
    pub(crate) fn word<T: Word>(&self, address: u64) -> Result<&T, PageFault> {
        let bytes = size_of::<T>() as u64;
        let word = self.translate(address, bytes)?.cast::<T>();
        if !word.is_aligned() {
            return Err(PageFault { address, bytes });
        }
        // SAFETY: it is aligned and in a live allocation, and a `Word` is an atomic integer.
        Ok(unsafe { &*word })
    }

    pub(crate) fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<(), PageFault> {
        if bytes > 0 {
            let (to, from) = (self.translate(to, bytes)?, self.translate(from, bytes)?);
            // SAFETY: both ranges are in live allocations, and `ptr::copy` lets them overlap.
            unsafe { ptr::copy(from, to, bytes as usize) };
        }
        Ok(())
    }

    pub(crate) fn fill(&self, to: u64, bytes: u64, pattern: &[u8]) -> Result<(), PageFault> {
        if bytes == 0 || pattern.is_empty() {
            return Ok(());
        }
        let (to, bytes) = (self.translate(to, bytes)?, bytes as usize);
        let mut done = pattern.len().min(bytes);
        // SAFETY: the range is in a live allocation, and `done` is within it and the pattern.
        unsafe { ptr::copy(pattern.as_ptr(), to, done) };
        while done < bytes {
            let more = done.min(bytes - done);
            // SAFETY: `done + more` is within the range, and `more` is at most `done`.
            unsafe { ptr::copy_nonoverlapping(to, to.add(done), more) };
            done += more;
        }
        Ok(())
    }

    fn translate(&self, address: u64, bytes: u64) -> Result<*mut u8, PageFault> {
        let fault = || PageFault { address, bytes };
        let first = self.holder(address, 1).map_err(|_| fault())?;
        // A program may map buffers side by side, and use them as one.
        let mut last = first;
        while last.address + last.bytes < address.saturating_add(bytes) {
            let next = self.holder(last.address + last.bytes, 1).ok();
            last = next
                .filter(|next| next.host_address == last.host_address + last.bytes)
                .ok_or_else(fault)?;
        }
        let host_address = first.host_address + (address - first.address);
        Ok(ptr::with_exposed_provenance_mut(host_address as usize))
    }
}

/// # Safety
/// The type is an atomic integer: any bytes are one, and others may change them.
pub(crate) unsafe trait Word {}
// SAFETY: an atomic integer.
unsafe impl Word for AtomicU16 {}
// SAFETY: an atomic integer.
unsafe impl Word for AtomicU32 {}
// SAFETY: an atomic integer.
unsafe impl Word for AtomicU64 {}
