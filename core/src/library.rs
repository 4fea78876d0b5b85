//! The shared libraries that the process has loaded, however it loaded them.

use std::cell::OnceCell;
use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::ptr::NonNull;

use libloading::os::unix::{Library, RTLD_LAZY};

/// Declares a function that gives the process's function of this name and type, if it had one when
/// our library was loaded. Unlike `dlsym`, it does not take the dynamic linker's lock.
#[macro_export]
macro_rules! weak_function {
    (fn $function:ident() -> Option<$type:ty> = $symbol:literal) => {
        fn $function() -> Option<$type> {
            let address: usize;
            // SAFETY: the linker leaves a weak symbol's address in this slot, or else zero. The
            // declaration gives the function's type.
            unsafe {
                ::core::arch::asm!(
                    concat!(".weak ", $symbol),
                    concat!("mov {}, qword ptr [rip + ", $symbol, "@GOTPCREL]"),
                    out(reg) address,
                    options(pure, nomem, nostack, preserves_flags),
                );
                ::core::mem::transmute::<usize, Option<$type>>(address)
            }
        }
    };
}

/// A library that is in memory.
pub struct LoadedLibrary {
    path: OsString,
    handle: OnceCell<Option<NonNull<c_void>>>,
    /// The addresses of its code.
    pub code: Vec<Range<usize>>,
    /// The addresses of its data that stays writable.
    pub data: Vec<Range<usize>>,
}

impl LoadedLibrary {
    /// The first library whose file name begins with `stem`. Unlike a search for a symbol, this
    /// finds one that was opened privately, as Python opens them.
    pub fn find(stem: &str) -> Option<Self> {
        struct Search<'a> {
            stem: &'a str,
            found: Option<LoadedLibrary>,
        }

        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> c_int {
            // SAFETY: the linker passes a description that holds for this call, and our own pointer.
            let (info, search) = unsafe { (&*info, &mut *search.cast::<Search<'_>>()) };
            // SAFETY: the name is a string, which is empty for the program itself.
            let path = unsafe { CStr::from_ptr(info.dlpi_name) };
            let name = path.to_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default();
            if !name.starts_with(search.stem.as_bytes()) {
                return 0;
            }
            // SAFETY: the linker gives the number of headers along with their address.
            let headers =
                unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
            let segments = |kind: u32, flags: u32| {
                let start = |header: &libc::Elf64_Phdr| (info.dlpi_addr + header.p_vaddr) as usize;
                let matching = headers
                    .iter()
                    .filter(move |header| header.p_type == kind && header.p_flags & flags == flags);
                matching.map(move |header| start(header)..start(header) + header.p_memsz as usize)
            };
            // The front of the data is made read-only once it is relocated.
            let sealed_end =
                segments(libc::PT_GNU_RELRO, 0).map(|sealed| sealed.end).max().unwrap_or(0);
            let data = segments(libc::PT_LOAD, libc::PF_W)
                .map(|data| data.start.max(sealed_end)..data.end);
            search.found = Some(LoadedLibrary {
                handle: OnceCell::new(),
                path: OsStr::from_bytes(path.to_bytes()).to_owned(),
                code: segments(libc::PT_LOAD, libc::PF_X).collect(),
                data: data.filter(|data| !data.is_empty()).collect(),
            });
            1
        }

        let mut search = Search { stem, found: None };
        // SAFETY: `visit` takes the pointer for what it is, and only during this call.
        unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::from_mut(&mut search).cast()) };
        search.found
    }

    /// Whether the address is in its code.
    pub fn has_code_at(&self, address: usize) -> bool {
        self.code.iter().any(|segment| segment.contains(&address))
    }

    /// The address of one of its symbols. The library then stays loaded for good.
    pub fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the library is loaded already, so opening it runs none of its code.
        let open =
            || unsafe { Library::open(Some(&self.path), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok();
        lookup(
            self.handle.get_or_init(|| NonNull::new(open()?.into_raw())).as_ref()?.as_ptr(),
            name,
        )
    }
}

/// The first definition of a symbol that is visible to the whole process.
pub fn global_symbol(name: &CStr) -> Option<NonNull<c_void>> {
    lookup(libc::RTLD_DEFAULT, name)
}

/// The definition of a symbol that this library's own stands in front of.
pub fn next_symbol(name: &CStr) -> Option<NonNull<c_void>> {
    lookup(libc::RTLD_NEXT, name)
}

fn lookup(handle: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the handle is one of the linker's, and the name is a string.
    let address = NonNull::new(unsafe { libc::dlsym(handle, name.as_ptr()) });
    if address.is_none() {
        // SAFETY: it takes no arguments. The program would take our failure for one of its own.
        unsafe { libc::dlerror() };
    }
    address
}
