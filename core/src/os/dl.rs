//! The shared libraries that the process has loaded, however it loaded them.

use std::cell::OnceCell;
use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use libloading::os::unix::{Library, RTLD_LAZY};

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
    /// The address of the dynamic section.
    dynamic: Option<usize>,
    code: Vec<Range<usize>>,
    data: Vec<Range<usize>>,
}

/// One library as `dl_iterate_phdr` describes it.
struct Listed<'a> {
    path: &'a [u8],
    base: usize,
    headers: &'a [libc::Elf64_Phdr],
}

impl Listed<'_> {
    fn is_named(&self, stem: &str) -> bool {
        let name = self.path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        name.starts_with(stem.as_bytes())
    }

    /// The addresses of the segments that are of this kind and have these flags.
    fn segments(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<usize>> {
        let headers = self.headers.iter();
        let matching =
            headers.filter(move |header| header.p_type == kind && header.p_flags & flags == flags);
        matching.map(|header| {
            let start = self.base.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        })
    }

    fn to_library(&self) -> LoadedLibrary {
        // The front of the data is made read-only once it is relocated.
        let relro = self.segments(libc::PT_GNU_RELRO, 0);
        let relro_end = relro.map(|segment| segment.end).max().unwrap_or(0);
        let data = self.segments(libc::PT_LOAD, libc::PF_W);
        let data = data.map(|data| data.start.max(relro_end)..data.end);
        LoadedLibrary {
            path: OsStr::from_bytes(self.path).to_owned(),
            handle: OnceCell::new(),
            base: self.base,
            dynamic: self.segments(libc::PT_DYNAMIC, 0).next().map(|dynamic| dynamic.start),
            code: self.segments(libc::PT_LOAD, libc::PF_X).collect(),
            data: data.filter(|data| !data.is_empty()).collect(),
        }
    }
}

/// Returns the libraries that pass the test, in the order in which they were loaded.
fn search(is_wanted: &dyn Fn(&Listed<'_>) -> bool) -> Vec<LoadedLibrary> {
    struct Search<'a> {
        is_wanted: &'a dyn Fn(&Listed<'_>) -> bool,
        found: Vec<LoadedLibrary>,
    }

    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the linker passes a description that is valid during this call.
        let info = unsafe { &*info };
        // SAFETY: the linker passes on the pointer that `search` gave it.
        let search = unsafe { &mut *search.cast::<Search<'_>>() };
        // SAFETY: the name is NUL-terminated, and is empty for the program itself. The linker gives
        // the number of headers along with their address.
        let listed = unsafe {
            Listed {
                path: CStr::from_ptr(info.dlpi_name).to_bytes(),
                base: info.dlpi_addr as usize,
                headers: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            }
        };
        if (search.is_wanted)(&listed) {
            search.found.push(listed.to_library());
        }
        0
    }

    let mut search = Search { is_wanted, found: Vec::new() };
    // SAFETY: `visit` casts the pointer back to a `Search`, and uses it only during this call.
    unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::from_mut(&mut search).cast()) };
    search.found
}

impl LoadedLibrary {
    /// Every library whose file name begins with `stem`. Unlike a search for a symbol, this finds
    /// those that were opened privately, as Python opens them.
    pub fn all(stem: &str) -> Vec<Self> {
        search(&|listed| listed.is_named(stem))
    }

    /// The first of [`all`](Self::all).
    pub fn find(stem: &str) -> Option<Self> {
        Self::all(stem).into_iter().next()
    }

    /// The library whose code or data is at this address.
    pub fn containing(address: usize) -> Option<Self> {
        let contains = |listed: &Listed<'_>| {
            listed.segments(libc::PT_LOAD, 0).any(|segment| segment.contains(&address))
        };
        search(&contains).pop()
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
        let name = name.to_bytes_with_nul();
        self.symbol_names().is_some_and(|names| names.windows(name.len()).any(|at| at == name))
    }

    fn symbol_names(&self) -> Option<&[u8]> {
        const DT_NULL: usize = 0;
        const DT_STRTAB: usize = 5;
        const DT_STRSZ: usize = 10;
        let dynamic = self.dynamic? as *const [usize; 2];
        // SAFETY: a dynamic section is pairs of a tag and a value, and reading stops at its last.
        let entries = (0..).map(|index| unsafe { dynamic.add(index).read() });
        let entries = entries.take_while(|[tag, _]| *tag != DT_NULL);
        let value =
            |wanted| entries.clone().find(|[tag, _]| *tag == wanted).map(|[_, value]| value);
        // The linker relocates the address in place, unless the section is read-only.
        let names = value(DT_STRTAB)?;
        let names = if names < self.base { self.base + names } else { names };
        // SAFETY: the section gives the address and the size of the library's string table.
        Some(unsafe { std::slice::from_raw_parts(names as *const u8, value(DT_STRSZ)?) })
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
