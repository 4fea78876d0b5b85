//! Memory that does not come from our heap.

use std::alloc::{GlobalAlloc, Layout, System, handle_alloc_error};
use std::io;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// Maps zeroed memory that is never freed. A page costs nothing until it is touched.
pub(crate) fn leak_pages(bytes: usize) -> io::Result<*mut u64> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new anonymous mapping, at an address of the kernel's choice, overlaps nothing.
    let address = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, kind, -1, 0) };
    if address == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(address.cast()) }
}

/// Leaks a value into the program's heap, on a list that a leak checker can follow. Use it for a
/// value that owns memory in that heap, because the checker does not search [ours](super::heap).
pub(crate) fn leak_visibly<T>(value: T) -> &'static T {
    struct Link<T> {
        value: T,
        _previous: *mut u8,
    }

    static LAST: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());
    let layout = Layout::new::<Link<T>>();
    // SAFETY: the layout is not empty. The block is checked and filled before it is used, and is
    // never freed.
    unsafe {
        let block = System.alloc(layout);
        if block.is_null() {
            handle_alloc_error(layout);
        }
        let link = block.cast::<Link<T>>();
        link.write(Link { value, _previous: LAST.swap(block, Relaxed) });
        &(*link).value
    }
}

/// Copies from an address in this process. Returns false, and raises no signal, if it is not mapped.
pub fn read_memory(address: u64, into: &mut [u8]) -> bool {
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let remote = libc::iovec { iov_base: address as *mut libc::c_void, iov_len: into.len() };
    // The process's id would stop working once its main thread has ended.
    let owner = super::thread_id().cast_signed();
    // SAFETY: `local` is a live slice, and the kernel checks `remote`.
    let copied = unsafe { libc::process_vm_readv(owner, &local, 1, &remote, 1, 0) };
    usize::try_from(copied) == Ok(into.len())
}

/// Like [`read_memory`], but also for memory that a device's driver has mapped.
///
/// Linux pins the pages on the remote side of such a copy, which it cannot do for a device's. It
/// accesses the local side as the process itself would. So here the source is the local side.
pub fn read_device_memory(address: u64, into: &mut [u8]) -> bool {
    let local = libc::iovec { iov_base: address as *mut libc::c_void, iov_len: into.len() };
    let remote = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let owner = libc::c_long::from(super::thread_id());
    // SAFETY: `remote` is a live slice, and the kernel checks `local`. The raw call keeps a sanitizer
    // from checking the source, which is not the program's own access.
    let copied = unsafe {
        libc::syscall(libc::SYS_process_vm_writev, owner, &local, 1_u64, &remote, 1_u64, 0_u64)
    };
    usize::try_from(copied) == Ok(into.len())
}

/// Has the processor fetch the cache line at this address, ready to be written.
#[inline(always)]
pub fn prefetch_for_write<T>(address: *const T) {
    // SAFETY: a prefetch of any address is harmless, and a processor that lacks it does nothing.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address as usize, options(nostack, nomem, preserves_flags));
    }
}
