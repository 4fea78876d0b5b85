//! The shared libraries that the process has loaded, however it loaded them.

use std::cell::OnceCell;
use std::ffi::{CStr, OsStr, OsString, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use libloading::os::unix::{Library, RTLD_LAZY};

use super::object::{DT_STRTAB, Object, for_each_object};

/// Declares a function that returns the process's function of this name and type, if there was one
/// when our library was loaded. Unlike `dlsym`, it does not take the linker's lock.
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

/// How many copies of HIP, and of each ROCTx library, are traced in one process. Each copy needs
/// its own set of wrappers, and they are made at compile time.
pub const MAX_COPIES: usize = 4;

/// A library that is in memory.
pub struct LoadedLibrary {
    path: OsString,
    handle: OnceCell<Option<NonNull<c_void>>>,
    /// The offset that the linker has added to the addresses in the file.
    base: usize,
    /// The address and the size of the table of its symbols' names.
    symbol_names: Option<(*const u8, usize)>,
    code: Vec<Range<usize>>,
    data: Vec<Range<usize>>,
}

impl LoadedLibrary {
    fn new(object: &Object<'_>) -> Self {
        const DT_STRSZ: usize = 10;
        let loaded_with = |flag: u32| {
            let segments = object.segments(libc::PT_LOAD);
            segments.filter_map(move |(range, flags)| (flags & flag != 0).then_some(range))
        };
        // The front of the data is made read-only once it is relocated.
        let relro = object.segments(libc::PT_GNU_RELRO);
        let relro_end = relro.map(|(range, _)| range.end).max().unwrap_or(0);
        let data = loaded_with(libc::PF_W).map(|data| data.start.max(relro_end)..data.end);
        Self {
            path: OsStr::from_bytes(object.path).to_owned(),
            handle: OnceCell::new(),
            base: object.base,
            symbol_names: object.table(DT_STRTAB).zip(object.dynamic(DT_STRSZ)),
            code: loaded_with(libc::PF_X).collect(),
            data: data.filter(|data| !data.is_empty()).collect(),
        }
    }

    /// The libraries that pass the test, in the order in which they were loaded.
    fn search(is_wanted: impl Fn(&Object<'_>) -> bool) -> Vec<Self> {
        let mut found = Vec::new();
        for_each_object(&mut |object| {
            if is_wanted(object) {
                found.push(Self::new(object));
            }
        });
        found
    }

    /// Every library whose file name begins with `stem`. Unlike a search for a symbol, this finds
    /// those that were opened privately, as Python opens them.
    pub fn all(stem: &str) -> Vec<Self> {
        Self::search(|object| {
            let name = object.path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
            name.starts_with(stem.as_bytes())
        })
    }

    /// The first of [`all`](Self::all).
    pub fn find(stem: &str) -> Option<Self> {
        Self::all(stem).into_iter().next()
    }

    /// The library whose code or data is at this address.
    pub fn containing(address: usize) -> Option<Self> {
        let contains = |object: &Object<'_>| {
            object.segments(libc::PT_LOAD).any(|(range, _)| range.contains(&address))
        };
        Self::search(contains).pop()
    }

    /// The path by which the linker opened the library.
    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    /// The address ranges of the library's code.
    pub fn code(&self) -> &[Range<usize>] {
        &self.code
    }

    /// The address ranges of the library's data that stays writable.
    pub fn data(&self) -> &[Range<usize>] {
        &self.data
    }

    /// A number that no other loaded library has.
    pub fn id(&self) -> usize {
        self.base
    }

    /// Whether the library itself defines or imports this symbol. [`symbol`](Self::symbol) cannot
    /// tell, because it also searches the library's dependencies.
    pub fn mentions(&self, name: &CStr) -> bool {
        let Some((address, size)) = self.symbol_names else { return false };
        // SAFETY: the dynamic section gave the address and the size of the library's string table.
        let names = unsafe { std::slice::from_raw_parts(address, size) };
        let name = name.to_bytes_with_nul();
        names.windows(name.len()).any(|at| at == name)
    }

    /// Whether the address is in the library's code.
    pub fn has_code_at(&self, address: usize) -> bool {
        self.code.iter().any(|segment| segment.contains(&address))
    }

    /// Looks a symbol up in the library, which is then never unloaded.
    pub fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        lookup(self.handle()?.as_ptr(), name)
    }

    /// Keeps the library loaded even if the program closes it, so that pointers into it stay valid.
    pub fn keep_loaded(&self) {
        self.handle();
    }

    /// A handle of our own, which is never closed.
    fn handle(&self) -> Option<NonNull<c_void>> {
        *self.handle.get_or_init(|| {
            // SAFETY: the library is loaded already, so opening it runs none of its code.
            let library = unsafe { Library::open(Some(&self.path), RTLD_LAZY | libc::RTLD_NOLOAD) };
            NonNull::new(library.ok()?.into_raw())
        })
    }
}

/// The first definition of a symbol that is visible to the whole process.
pub fn global_symbol(name: &CStr) -> Option<NonNull<c_void>> {
    lookup(libc::RTLD_DEFAULT, name)
}

/// The next definition of a symbol that our library interposes.
pub fn next_symbol(name: &CStr) -> Option<NonNull<c_void>> {
    lookup(libc::RTLD_NEXT, name)
}

fn lookup(handle: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the handle is one of the linker's, and a `CStr` is NUL-terminated.
    let address = NonNull::new(unsafe { libc::dlsym(handle, name.as_ptr()) });
    if address.is_none() {
        // The program would otherwise take our failure for one of its own.
        // SAFETY: the call takes no arguments.
        unsafe { libc::dlerror() };
    }
    address
}
