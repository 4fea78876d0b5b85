//! Mappings of a render node, which the runtime makes for device memory.
//!
//! The simulator exports no `mmap`. Allocators call that as they start, and some, such as tcmalloc,
//! define one that goes straight to the kernel, so a definition of ours could be passed over.
//! Instead, the runtime's own imports of `mmap` are pointed here when it opens a device.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{ptr, slice};

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info, off_t};

use super::in_c;
use crate::driver::{Device, Driver};
use crate::errno::{self, Errno};
use crate::guest;

/// Parts of the names of the libraries that map render nodes.
const RUNTIME_LIBRARIES: [&str; 3] = ["libhsa-runtime", "libhsakmt", "drm_amdgpu"];
const PAGE_BYTES: usize = 4096;

/// # Safety
/// As for `mmap`.
unsafe extern "C" fn map_for_runtime(
    address: *mut c_void,
    bytes: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> *mut c_void {
    let is_file = flags & libc::MAP_ANONYMOUS == 0;
    let device = is_file.then(|| errno::preserved(|| Driver::behind(fd))).flatten();
    let Some((driver, Device::Render(_))) = device else {
        // SAFETY: the caller keeps `mmap`'s contract.
        return unsafe { libc::mmap(address, bytes, protection, flags, fd, offset) };
    };
    let mapped = guest::run(|| {
        let shared = driver.shared_memory.lock().unwrap();
        let anonymous = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let (flags, fd) = match shared.buffer_at(offset.cast_unsigned()) {
            Some(buffer) => (flags, buffer.file.file.as_raw_fd()),
            None => (flags & libc::MAP_FIXED | anonymous, -1),
        };
        // Device memory is accessible whatever was asked for, since this process is the GPU too.
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the range is the caller's, who keeps `mmap`'s contract.
        match unsafe { libc::mmap(address, bytes, protection, flags, fd, 0) } {
            libc::MAP_FAILED => Err(Errno::last()),
            mapped => Ok(mapped),
        }
    });
    in_c(mapped, libc::MAP_FAILED)
}

/// Points the `mmap` of every loaded library of the runtime at [`map_for_runtime`].
pub(super) fn redirect_runtime() -> Result<(), Errno> {
    unsafe extern "C" fn visit(info: *mut dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the dynamic linker describes a library, and keeps it loaded during this call.
        let library = unsafe { Library::new(&*info) };
        let outcome = library.map_or(Ok(()), |library| library.redirect_mmap());
        outcome.map_or_else(|Errno(errno)| errno, |()| 0)
    }
    // SAFETY: `visit` has the right type, and uses no data.
    match unsafe { libc::dl_iterate_phdr(Some(visit), ptr::null_mut()) } {
        0 => Ok(()),
        errno => Err(Errno(errno)),
    }
}

/// ELF's `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: i64,
}

/// A library of the runtime, which stays loaded for `'a`.
struct Library<'a> {
    base: usize,
    segments: &'a [Elf64_Phdr],
    /// The dynamic section's tags and values. glibc has made the addresses among them absolute.
    dynamic: &'a [[usize; 2]],
}

impl<'a> Library<'a> {
    /// `None` for a library that is not the runtime's.
    ///
    /// # Safety
    /// `info` is the dynamic linker's description of a library that stays loaded for `'a`.
    unsafe fn new(info: &'a dl_phdr_info) -> Option<Self> {
        // SAFETY: the dynamic linker gives every library a name, if only an empty one.
        let path = unsafe { CStr::from_ptr(info.dlpi_name) }.to_string_lossy();
        let name = path.rsplit('/').next()?;
        RUNTIME_LIBRARIES.iter().find(|part| name.contains(**part))?;

        let base = info.dlpi_addr as usize;
        // SAFETY: the description points to that many program headers.
        let segments = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let segment = segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
        // SAFETY: that segment is loaded, and is an array of tags and values.
        let dynamic = unsafe { table(base + segment.p_vaddr as usize, segment.p_memsz as usize) };
        Some(Self { base, segments, dynamic })
    }

    fn value_of(&self, tag: usize) -> Option<usize> {
        let mut entries = self.dynamic.iter().take_while(|entry| entry[0] != 0);
        entries.find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    fn redirect_mmap(&self) -> Result<(), Errno> {
        /// The tags of the address and the size of each table of relocations.
        const RELOCATION_TABLES: [[usize; 2]; 2] = [[7, 8], [23, 2]];
        /// The kinds that put a function's address in the global offset table.
        const IMPORTS: [u32; 2] = [6, 7];

        for tags in RELOCATION_TABLES {
            let [Some(address), Some(bytes)] = tags.map(|tag| self.value_of(tag)) else { continue };
            // SAFETY: the dynamic section says that such a table is loaded there.
            let relocations: &[Relocation] = unsafe { table(address, bytes) };
            for import in relocations.iter().filter(|one| IMPORTS.contains(&one.kind)) {
                if self.name_of(import).is_some_and(|name| name == c"mmap" || name == c"mmap64") {
                    self.redirect(import)?;
                }
            }
        }
        Ok(())
    }

    fn name_of(&self, import: &Relocation) -> Option<&'a CStr> {
        const STRINGS: usize = 5;
        const SYMBOLS: usize = 6;

        let symbols = ptr::with_exposed_provenance::<Elf64_Sym>(self.value_of(SYMBOLS)?);
        let strings = ptr::with_exposed_provenance::<c_char>(self.value_of(STRINGS)?);
        // SAFETY: a relocation's symbol is in the symbol table, and its name in the string table.
        unsafe {
            let symbol = &*symbols.add(import.symbol as usize);
            Some(CStr::from_ptr(strings.add(symbol.st_name as usize)))
        }
    }

    /// `dl_iterate_phdr` holds a lock, so no other thread protects the page again meanwhile.
    fn redirect(&self, import: &Relocation) -> Result<(), Errno> {
        let address = self.base + import.offset;
        // SAFETY: an import's slot is an aligned word, which other threads only load.
        let slot = unsafe { AtomicUsize::from_ptr(ptr::with_exposed_provenance_mut(address)) };
        let page = address - address % PAGE_BYTES;
        let is_read_only = self.is_read_only_after_loading(page);
        if is_read_only {
            protect(page, libc::PROT_READ | libc::PROT_WRITE)?;
        }
        slot.store(map_for_runtime as *const () as usize, Ordering::Release);
        if is_read_only {
            protect(page, libc::PROT_READ)?;
        }
        Ok(())
    }

    /// glibc protects the pages that end within the RELRO segment.
    fn is_read_only_after_loading(&self, page: usize) -> bool {
        let last_byte = (page + PAGE_BYTES - 1 - self.base) as u64;
        self.segments.iter().any(|segment| {
            let range = segment.p_vaddr..segment.p_vaddr + segment.p_memsz;
            segment.p_type == libc::PT_GNU_RELRO && range.contains(&last_byte)
        })
    }
}

/// # Safety
/// That many bytes there are an aligned array of `T`, which stays unchanged for `'a`.
unsafe fn table<'a, T>(address: usize, bytes: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), bytes / size_of::<T>()) }
}

fn protect(page: usize, protection: c_int) -> Result<(), Errno> {
    // SAFETY: the page stays readable, and nothing else writes to it after loading.
    match unsafe { libc::mprotect(ptr::with_exposed_provenance_mut(page), PAGE_BYTES, protection) }
    {
        0 => Ok(()),
        _ => Err(Errno::last()),
    }
}
