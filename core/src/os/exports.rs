//! Redirecting a loaded library's exported functions, and its calls to those of others.
//!
//! A program reaches an export through an address that the dynamic linker gave it: in a relocation
//! when the program or one of its libraries was loaded, or from `dlsym`. Preloading a function of
//! the same name would catch only the first, and would show the name to programs that lack the
//! library. So we change what the linker reads, which is the library's table of symbols, and the
//! addresses that it has already written. No code is modified.

use std::ffi::{CStr, c_int, c_void};
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Release;

use libc::{Elf64_Rela, Elf64_Sym};

use super::dl::LoadedLibrary;
use super::object::{DT_STRTAB, Object, for_each_object};

const PAGE_BYTES: usize = 4096;

const DT_PLTRELSZ: usize = 2;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;

/// The relocations that store a symbol's address: `R_X86_64_64`, `GLOB_DAT` and `JUMP_SLOT`.
const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];

/// The address of a function that the library itself defines. Unlike `dlsym`, this does not search
/// the libraries that it needs.
pub(crate) fn address_of(library: &LoadedLibrary, name: &str) -> Option<usize> {
    let mut found = None;
    for_each_object(&mut |object| {
        if object.base == library.id() {
            found = object.definition(name).map(|(_, address)| address);
        }
    });
    found
}

/// Sends every call of the named exports to other addresses, except for the calls that the library
/// has already bound to itself. A name that the library does not define is passed over.
///
/// # Safety
/// Each new address is a function of the export's type. The linker is relocating no library, which
/// holds while it runs a constructor.
pub unsafe fn redirect(library: &LoadedLibrary, new: &[(&str, usize)]) -> io::Result<()> {
    let mut result = Ok(());
    let mut write = |object: &Object<'_>, address: usize, value: usize| {
        // SAFETY: the word holds a function's address for the linker or the program, and the caller
        // guarantees that the new function can stand for that one.
        if let Err(error) = unsafe { object.write(address, value) } {
            result = Err(error);
        }
    };

    let mut moved = Vec::new();
    for_each_object(&mut |object| {
        for &(name, new_address) in new.iter().filter(|_| object.base == library.id()) {
            if let Some((value_field, old_address)) = object.definition(name) {
                // The linker adds the base to a symbol's value.
                write(object, value_field, new_address.wrapping_sub(object.base));
                moved.push((name, old_address, new_address));
            }
        }
    });
    for_each_object(&mut |object| {
        for (address, symbol) in object.bound_addresses().filter(|_| object.base != library.id()) {
            // SAFETY: the linker has written an aligned word there.
            let value = unsafe { (address as *const usize).read_volatile() };
            if !library.has_code_at(value) {
                continue;
            }
            let is_it = |(name, old, _): &&(&str, usize, usize)| {
                *old == value && object.symbol_name(symbol) == Some(name.as_bytes())
            };
            if let Some((.., new_address)) = moved.iter().find(is_it) {
                write(object, address, *new_address);
            }
        }
    });
    result
}

/// Sends the calls that one library makes to the named function to another address, wherever that
/// function is defined. Returns the address that those calls went to, unless there are none.
///
/// The old address may be the linker's stub for lazy binding. A call to that reaches the real function,
/// and undoes this change.
///
/// # Safety
/// The new address is a function of that type. The library is relocated.
pub unsafe fn redirect_import(library: &LoadedLibrary, name: &str, new: usize) -> Option<usize> {
    let mut old = None;
    for_each_object(&mut |object| {
        if object.base != library.id() {
            return;
        }
        for (address, symbol) in object.bound_addresses() {
            if object.symbol_name(symbol) == Some(name.as_bytes()) {
                // SAFETY: the linker has written an aligned word there.
                let value = unsafe { (address as *const usize).read_volatile() };
                // SAFETY: the caller guarantees that the new function can stand for the old one.
                if value != 0 && unsafe { object.write(address, new) }.is_ok() {
                    old = Some(value);
                }
            }
        }
    });
    old
}

impl Object<'_> {
    fn symbol_name(&self, index: usize) -> Option<&[u8]> {
        let symbols = self.table::<Elf64_Sym>(DT_SYMTAB)?;
        let names = self.table::<libc::c_char>(DT_STRTAB)?;
        // SAFETY: the index comes from the object's own tables, and a name is NUL-terminated.
        Some(
            unsafe { CStr::from_ptr(names.add((*symbols.add(index)).st_name as usize)) }.to_bytes(),
        )
    }

    /// Finds a symbol that the object defines, as the linker does. Returns the address of the field
    /// that holds its value, and the address that it stands for.
    fn definition(&self, name: &str) -> Option<(usize, usize)> {
        let table = self.table::<u32>(DT_GNU_HASH)?;
        let symbols = self.table::<Elf64_Sym>(DT_SYMTAB)?;
        let hash = name
            .bytes()
            .fold(5381_u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: the table is four words, a Bloom filter of double words, the buckets, and then a
        // word for each symbol from `first_symbol` on. The last word of a bucket's chain is odd.
        unsafe {
            let [bucket_count, first_symbol, filter_size, _] = table.cast::<[u32; 4]>().read();
            let buckets = table.add(4 + 2 * filter_size as usize);
            let chains = buckets.add(bucket_count as usize);
            let mut index = buckets.add(hash.checked_rem(bucket_count)? as usize).read();
            loop {
                let link = chains.add(index.checked_sub(first_symbol)? as usize).read();
                let symbol = symbols.add(index as usize);
                let is_defined = (*symbol).st_shndx != 0;
                if is_defined && self.symbol_name(index as usize) == Some(name.as_bytes()) {
                    let address = self.base.wrapping_add((*symbol).st_value as usize);
                    return Some(((&raw const (*symbol).st_value).addr(), address));
                }
                if link % 2 == 1 {
                    return None;
                }
                index += 1;
            }
        }
    }

    /// Each word into which the linker writes a symbol's address, with the index of that symbol.
    fn bound_addresses(&self) -> impl Iterator<Item = (usize, usize)> {
        let list = |(table, size)| {
            let count = self.dynamic(size)? / size_of::<Elf64_Rela>();
            // SAFETY: the dynamic section gives the list's place and size.
            Some(unsafe { std::slice::from_raw_parts(self.table::<Elf64_Rela>(table)?, count) })
        };
        [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)]
            .into_iter()
            .filter_map(list)
            .flatten()
            .filter(|relocation| ADDRESS_RELOCATIONS.contains(&(relocation.r_info as u32)))
            .map(|it| (self.base.wrapping_add(it.r_offset as usize), (it.r_info >> 32) as usize))
            .filter(|(address, _)| address.is_multiple_of(size_of::<usize>()))
    }

    /// How the page at this address is protected.
    fn protection(&self, address: usize) -> c_int {
        let page_of = |address: usize| address / PAGE_BYTES;
        let mut sealed = self.segments(libc::PT_GNU_RELRO);
        if sealed.any(|(it, _)| (page_of(it.start)..page_of(it.end)).contains(&page_of(address))) {
            return libc::PROT_READ;
        }
        let segment = self.segments(libc::PT_LOAD).find(|(range, _)| range.contains(&address));
        let flags = segment.map_or(0, |(_, flags)| flags);
        let if_flag = |flag: u32, protection: c_int| if flags & flag == 0 { 0 } else { protection };
        libc::PROT_READ
            | if_flag(libc::PF_W, libc::PROT_WRITE)
            | if_flag(libc::PF_X, libc::PROT_EXEC)
    }

    /// Writes a word of the object, and leaves its page protected as it was.
    ///
    /// # Safety
    /// The address is an aligned word of the object, whose readers can take the new value.
    unsafe fn write(&self, address: usize, value: usize) -> io::Result<()> {
        let page = (address - address % PAGE_BYTES) as *mut c_void;
        let protect = |protection: c_int| {
            // SAFETY: the page is the object's, and keeps every access that it had.
            let status = unsafe { libc::mprotect(page, PAGE_BYTES, protection) };
            if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        let protection = self.protection(address);
        protect(protection | libc::PROT_WRITE)?;
        // SAFETY: the word is aligned, and its page is now writable.
        unsafe { AtomicUsize::from_ptr(address as *mut usize) }.store(value, Release);
        protect(protection)
    }
}
