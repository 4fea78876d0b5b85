//! The program and its libraries as the dynamic linker lists them, with their ELF headers.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

use libc::Elf64_Phdr;

const DT_NULL: usize = 0;
pub(super) const DT_STRTAB: usize = 5;

/// A program or a library, while the linker lists it and so keeps it mapped.
pub(super) struct Object<'a> {
    /// It is empty for the program itself.
    pub(super) path: &'a [u8],
    /// The offset that the linker has added to the addresses in the file.
    pub(super) base: usize,
    headers: &'a [Elf64_Phdr],
}

/// Visits the objects in the order in which they were loaded.
pub(super) fn for_each_object(mut visitor: &mut dyn FnMut(&Object<'_>)) {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visitor: *mut c_void,
    ) -> c_int {
        // SAFETY: the linker passes our own pointer, and a description that holds for this call. That
        // has a NUL-terminated name, and the number of the headers along with their address.
        unsafe {
            let info = &*info;
            let path = CStr::from_ptr(info.dlpi_name).to_bytes();
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let visitor = &mut *visitor.cast::<&mut dyn FnMut(&Object<'_>)>();
            visitor(&Object { path, base: info.dlpi_addr as usize, headers });
        }
        0
    }
    // SAFETY: `visit` casts the pointer back to its type, and uses it only during this call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut visitor).cast()) };
}

impl Object<'_> {
    /// The addresses and the flags of the segments of this kind.
    pub(super) fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.base.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header.p_flags)
        })
    }

    /// The value of an entry of the dynamic section.
    pub(super) fn dynamic(&self, wanted: usize) -> Option<usize> {
        let (section, _) = self.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the segment is mapped, and is made of pairs of a tag and a value.
        let entries: &[[usize; 2]] =
            unsafe { std::slice::from_raw_parts(section.start as *const _, section.len() / 16) };
        let mut used = entries.iter().take_while(|[tag, _]| *tag != DT_NULL);
        used.find(|[tag, _]| *tag == wanted).map(|[_, value]| *value)
    }

    /// An entry that is an address. The linker relocates it in place unless the section is read-only.
    pub(super) fn table<T>(&self, tag: usize) -> Option<*const T> {
        let value = self.dynamic(tag).filter(|value| *value != 0)?;
        Some(if value < self.base { self.base + value } else { value } as *const T)
    }
}
