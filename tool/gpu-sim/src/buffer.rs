//! Device memory as a file, which several mappings and several processes can share.
//!
//! A descriptor of the file stands for a DMA-BUF. What the driver would know about the buffer is
//! in the file too, so that any process that gets the descriptor can read it:
//!
//! ```text
//! the buffer's bytes | one page that starts with a `Label`
//! ```

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};

use bytemuck::{Pod, Zeroable};

use crate::errno::Errno;
use crate::gpu::Gpu;
use crate::memory::{Allocation, Memory};
use crate::memory_file::MemoryFile;

const PAGE_BYTES: u64 = 4096;
const MAGIC: [u8; 8] = *b"SIMBUF01";

/// Words that the runtime attaches to a buffer, as the render node's interface lays them out.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct Metadata {
    bytes: u32,
    words: [u32; 64],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct Label {
    magic: [u8; 8],
    pub(crate) bytes: u64,
    /// The id of the GPU that holds it. Host memory belongs to the first.
    pub(crate) gpu_id: u32,
    in_vram: u32,
    /// What the runtime passed when it made an IPC handle, and gets back when it opens one.
    pub(crate) runtime_flags: u32,
    pub(crate) metadata: Metadata,
}

impl Label {
    pub(crate) fn is_vram(&self) -> bool {
        self.in_vram != 0
    }
}

/// What lets another process find a buffer: the owner's process id and descriptor, and the inode.
pub(crate) type IpcHandle = [u32; 4];

pub(crate) struct Buffer {
    pub(crate) file: MemoryFile,
    pub(crate) bytes: u64,
}

impl Buffer {
    /// Moves an allocation's bytes into a new buffer, and maps that in their place.
    ///
    /// Device memory starts as anonymous memory, which is faster and takes no descriptor. Holding
    /// the page table exclusively keeps the hardware from writing during the move.
    pub(crate) fn take_over(allocation: Allocation, memory: &mut Memory) -> Result<Self, Errno> {
        let Allocation { address, bytes, vram_of, .. } = allocation;
        let file = MemoryFile::new(c"rocscope-simulated-buffer", bytes + PAGE_BYTES)?;
        let buffer = Self { file, bytes };
        buffer.change_label(|label| {
            label.magic = MAGIC;
            label.bytes = bytes;
            label.gpu_id = vram_of.unwrap_or(Gpu(0)).kfd_id();
            label.in_vram = vram_of.is_some().into();
        })?;
        if address == 0 {
            return Ok(buffer);
        }
        for offset in (0..bytes).step_by(PAGE_BYTES as usize) {
            let page = memory.read_bytes(address + offset, PAGE_BYTES.min(bytes - offset));
            let page = page.map_err(|_| Errno(libc::EFAULT))?;
            // A page of zeroes stays a hole, and takes no memory.
            if page != [0; PAGE_BYTES as usize] {
                buffer.file.file.write_all_at(&page, offset)?;
            }
        }
        // SAFETY: the range is the allocation's own, and shows the same bytes afterwards.
        unsafe { buffer.map_at(address, 0, bytes) }?;
        Ok(buffer)
    }

    /// The buffer that one of the program's descriptors stands for.
    pub(crate) fn behind(fd: RawFd) -> Result<Self, Errno> {
        if fd < 0 {
            return Err(Errno(libc::EBADF));
        }
        // SAFETY: the descriptor is only duplicated, which fails if it is not open.
        let own = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned()?;
        Self::in_file(own.into())
    }

    /// The buffer of an IPC handle. That works for as long as the owner keeps the allocation.
    pub(crate) fn named_by([process, fd, inode_low, inode_high]: IpcHandle) -> Result<Self, Errno> {
        let path = format!("/proc/{process}/fd/{fd}");
        let inode = u64::from(inode_low) | u64::from(inode_high) << 32;
        // By now the number may stand for some other file, which must not even be opened.
        if !std::fs::metadata(&path).is_ok_and(|file| file.is_file() && file.ino() == inode) {
            return Err(Errno::INVALID);
        }
        Self::in_file(File::options().read(true).write(true).open(path)?)
    }

    fn in_file(file: File) -> Result<Self, Errno> {
        let bytes = file.metadata()?.len().checked_sub(PAGE_BYTES).ok_or(Errno::INVALID)?;
        let buffer = Self { file: MemoryFile::adopt(file)?, bytes };
        if buffer.label()?.magic == MAGIC { Ok(buffer) } else { Err(Errno::INVALID) }
    }

    pub(crate) fn ipc_handle(&self) -> IpcHandle {
        let (fd, inode) = (self.file.file.as_raw_fd(), self.file.identity.inode());
        [std::process::id(), fd.cast_unsigned(), inode as u32, (inode >> 32) as u32]
    }

    pub(crate) fn label(&self) -> Result<Label, Errno> {
        let mut label = Label::zeroed();
        self.file.file.read_exact_at(bytemuck::bytes_of_mut(&mut label), self.bytes)?;
        Ok(label)
    }

    pub(crate) fn change_label(&self, change: impl FnOnce(&mut Label)) -> Result<(), Errno> {
        let mut label = self.label()?;
        change(&mut label);
        Ok(self.file.file.write_all_at(bytemuck::bytes_of(&label), self.bytes)?)
    }

    /// Maps a part of the buffer for the CPU, and so for the hardware's thread.
    ///
    /// # Safety
    /// Whatever is mapped in the range may be replaced.
    pub(crate) unsafe fn map_at(&self, address: u64, offset: u64, bytes: u64) -> Result<(), Errno> {
        if offset.saturating_add(bytes) > self.bytes {
            return Err(Errno::INVALID);
        }
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        let (fd, offset) = (self.file.file.as_raw_fd(), offset.cast_signed());
        // SAFETY: the caller gives up the range.
        match unsafe { libc::mmap(address as *mut _, bytes as usize, access, flags, fd, offset) } {
            libc::MAP_FAILED => Err(Errno::last()),
            _ => Ok(()),
        }
    }
}
