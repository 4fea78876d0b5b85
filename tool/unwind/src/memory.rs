//! Reading memory that may not be there.
//!
//! The kernel copies it for us and reports a bad address as an error, which costs a microsecond.
//! Only a range that is known to stay mapped, such as the calling thread's own stack, is read in place.

use std::ops::Range;

const PAGE_BYTES: u64 = 4096;
/// How much is copied at once for [`Memory::word`]. It divides a page, so it is all there or none is.
const WINDOW_BYTES: usize = 1024;
/// The kernel maps nothing within 128 MiB below the main thread's stack, so a stack pointer that is
/// within this distance of its top is on it.
const MAX_STACK_BYTES: u64 = 64 << 20;

/// A type for which any bytes are a value.
///
/// # Safety
/// It consists of integers, and has no padding.
pub(crate) unsafe trait Plain: Copy {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: each of these is integers without padding.
        unsafe impl Plain for $type {}
    )*};
}

plain!(u8, u32, i32, u64, libc::Elf64_Ehdr, libc::Elf64_Phdr, libc::Elf64_Sym);

// SAFETY: an array has no padding between its elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// Fills `into` from `address`, if all of that can be read.
pub(crate) fn copy(address: u64, into: &mut [u8]) -> Option<()> {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: address as *mut libc::c_void, iov_len: into.len() };
    // SAFETY: `local` is a live slice, and the kernel checks `remote`. The thread's id is used since
    // the process's would not do once the main thread has ended.
    let copied = unsafe {
        libc::syscall(libc::SYS_process_vm_readv, thread_id(), &local, 1_u64, &remote, 1_u64, 0_u64)
    };
    (usize::try_from(copied) == Ok(into.len())).then_some(())
}

pub(crate) fn read<T: Plain>(address: u64) -> Option<T> {
    // SAFETY: any bytes are a `T`, zeros included, and the slice covers exactly that value.
    unsafe {
        let mut value: T = std::mem::zeroed();
        copy(address, std::slice::from_raw_parts_mut((&raw mut value).cast(), size_of::<T>()))?;
        Some(value)
    }
}

pub(crate) fn read_bytes(address: u64, count: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; count];
    copy(address, &mut bytes)?;
    Some(bytes)
}

fn thread_id() -> i64 {
    // SAFETY: the call has no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) }
}

/// Reads words for one walk.
pub(crate) struct Memory {
    trusted_start: u64,
    /// A word that starts less than this far from `trusted_start` is read in place.
    trusted_starts: u64,
    window_start: Option<u64>,
    window: Vec<u8>,
}

impl Memory {
    pub(crate) fn new() -> Self {
        let window = vec![0; WINDOW_BYTES];
        Self { trusted_start: 0, trusted_starts: 0, window_start: None, window }
    }

    /// Begins a walk that reads everything through the kernel.
    pub(crate) fn begin_checked(&mut self) {
        self.trusted_starts = 0;
        self.window_start = None;
    }

    /// Begins a walk that reads `trusted` in place.
    ///
    /// # Safety
    /// Until the next walk begins, each word that is asked for within the range can be read.
    #[inline]
    pub(crate) unsafe fn begin_trusting(&mut self, trusted: Range<u64>) {
        self.trusted_start = trusted.start;
        self.trusted_starts = trusted.end.saturating_sub(trusted.start).saturating_sub(7);
        self.window_start = None;
    }

    /// The eight bytes at an address, which need not be aligned.
    #[inline(always)]
    pub(crate) fn word(&mut self, address: u64) -> Option<u64> {
        if address.wrapping_sub(self.trusted_start) < self.trusted_starts {
            // SAFETY: the caller of `begin_trusting` guarantees that the word can be read.
            return Some(unsafe { (address as *const u64).read_unaligned() });
        }
        self.checked_word(address)
    }

    /// The word at an offset from an address.
    #[inline(always)]
    pub(crate) fn field(&mut self, address: u64, offset: u64) -> Option<u64> {
        self.word(address.wrapping_add(offset))
    }

    #[cold]
    #[inline(never)]
    fn checked_word(&mut self, address: u64) -> Option<u64> {
        let offset = address as usize % WINDOW_BYTES;
        if offset > WINDOW_BYTES - 8 {
            return read(address);
        }
        let start = address - offset as u64;
        if self.window_start != Some(start) {
            self.window_start = None;
            copy(start, &mut self.window)?;
            self.window_start = Some(start);
        }
        self.window[offset..].first_chunk().copied().map(u64::from_le_bytes)
    }
}

/// The part of the calling thread's own stack that has been found readable. It stays so for as long
/// as the thread lives. A fiber's stack or a signal stack may be unmapped at any time, and is no part.
#[derive(Default)]
pub(crate) struct OwnStack {
    known: Range<u64>,
}

impl OwnStack {
    /// The known part, which has been extended to `pointer` if that is on this stack.
    #[inline]
    pub(crate) fn reaching(&mut self, pointer: u64) -> Range<u64> {
        if !self.known.contains(&pointer) {
            self.extend_to(pointer);
        }
        self.known.clone()
    }

    /// Tries one page after another from the top, so that the guard page ends the search.
    #[cold]
    fn extend_to(&mut self, pointer: u64) {
        if self.known.end == 0 {
            let top = top_of_stack();
            self.known = top..top;
        }
        if self.known.end.wrapping_sub(pointer) > MAX_STACK_BYTES {
            return;
        }
        while self.known.start > pointer {
            let page = (self.known.start - 1) & !(PAGE_BYTES - 1);
            if read::<u8>(page).is_none() {
                return;
            }
            self.known.start = page;
        }
    }
}

/// An address just above the calling thread's outermost frame. `pthread_getattr_np` would allocate.
fn top_of_stack() -> u64 {
    // SAFETY: neither call takes a pointer.
    unsafe {
        if thread_id() == i64::from(std::process::id()) {
            // The kernel puts these random bytes among the program's arguments.
            libc::getauxval(libc::AT_RANDOM)
        } else {
            // The C library puts a thread's descriptor at the top of its stack.
            libc::pthread_self()
        }
    }
}
