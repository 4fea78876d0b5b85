//! What we ask of the dynamic linker. No traced call comes here, since most of it takes the linker's lock.

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::MaybeUninit;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::NonNull;

use libc::{RTLD_GLOBAL, RTLD_LAZY, RTLD_NOLOAD, dl_phdr_info};

/// An open library. It is never closed, because we keep its functions' addresses.
#[derive(Clone, Copy)]
pub(crate) struct Library(NonNull<c_void>);

impl Library {
    /// The loaded library with this path. That of the program is empty.
    pub(crate) fn loaded(path: &CStr) -> Option<Self> {
        let path = if path.is_empty() { std::ptr::null() } else { path.as_ptr() };
        // SAFETY: the path is null or a string, and no new library is loaded.
        NonNull::new(unsafe { libc::dlopen(path, RTLD_LAZY | RTLD_NOLOAD) }).map(Self)
    }

    /// The library that has this address.
    pub(crate) fn containing(address: usize) -> Option<Self> {
        let mut info = MaybeUninit::uninit();
        // SAFETY: if the call succeeds, it has filled `info`, whose path is a string.
        unsafe {
            let is_found = libc::dladdr(address as *const c_void, info.as_mut_ptr()) != 0;
            is_found.then(|| Self::loaded(CStr::from_ptr(info.assume_init().dli_fname)))?
        }
    }

    /// A symbol of the library's, or of one that it needs.
    pub(crate) fn symbol(self, name: &CStr) -> Option<NonZeroUsize> {
        look_up(self.0.as_ptr(), name)
    }
}

/// Loads a library, and makes its symbols global.
pub(crate) fn open(path: &CStr) -> Result<Library, String> {
    // SAFETY: the path is a string. It names the tracer, or a tool that the user has asked for. A failure
    // leaves its message with the calling thread.
    unsafe {
        let library = NonNull::new(libc::dlopen(path.as_ptr(), RTLD_LAZY | RTLD_GLOBAL));
        library.map(Library).ok_or_else(|| CStr::from_ptr(libc::dlerror()).to_string_lossy().into())
    }
}

pub(crate) fn global_symbol(name: &CStr) -> Option<NonZeroUsize> {
    look_up(libc::RTLD_DEFAULT, name)
}

fn look_up(library: *mut c_void, name: &CStr) -> Option<NonZeroUsize> {
    // SAFETY: the library is open or stands for all, and the name is a string.
    let address = NonZeroUsize::new(unsafe { libc::dlsym(library, name.as_ptr()) }.addr());
    if address.is_none() {
        forget_error();
    }
    address
}

/// The program must not find our failure in its next `dlerror`.
fn forget_error() {
    // SAFETY: the call only takes the calling thread's last message.
    unsafe { libc::dlerror() };
}

/// Makes `dlopen` of the name without a version give this library too, wherever else the program would
/// look. A link of that name lies beside us, and the linker remembers each name that has led to a file.
pub(crate) fn take_unversioned_name() {
    if Library::loaded(c"librocprofiler-sdk.so").is_none() {
        forget_error();
    }
}

/// A number that rises whenever a library is loaded.
pub(crate) fn loads_so_far() -> u64 {
    let mut loads = 0;
    for_each(&mut |library| loads = library.dlpi_adds);
    loads
}

/// The paths of the libraries that define or import a symbol. Opening a library may run its constructors
/// before their time, so a search opens only these.
pub(crate) fn mentioning(symbol: &CStr) -> Vec<CString> {
    let symbol = symbol.to_bytes_with_nul();
    let mut paths = Vec::new();
    for_each(&mut |library| {
        let Some(names) = symbol_names(library) else { return };
        // SAFETY: both slices are given with their lengths, and a library's path is a string.
        unsafe {
            let (start, wanted) = (names.as_ptr().cast(), symbol.as_ptr().cast());
            if !libc::memmem(start, names.len(), wanted, symbol.len()).is_null() {
                paths.push(CStr::from_ptr(library.dlpi_name).to_owned());
            }
        }
    });
    paths
}

/// The segment of a loaded library that has this address.
pub(crate) fn segment_around(address: usize) -> Option<Range<usize>> {
    let mut found = None;
    for_each(&mut |library| {
        let segment = segments(library, libc::PT_LOAD).find(|segment| segment.contains(&address));
        found = found.take().or(segment);
    });
    found
}

fn for_each(mut visit: &mut dyn FnMut(&dl_phdr_info)) {
    unsafe extern "C" fn step(library: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the linker passes a library's description, and the pointer that it was given.
        unsafe { (*visit.cast::<&mut dyn FnMut(&dl_phdr_info)>())(&*library) };
        0
    }
    // SAFETY: `step` casts the pointer back to its type, and uses it only during this call.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
}

fn segments(library: &dl_phdr_info, kind: u32) -> impl Iterator<Item = Range<usize>> {
    // SAFETY: the linker gives the number of headers along with their address.
    let headers =
        unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
    headers.iter().filter(move |header| header.p_type == kind).map(|header| {
        let start = library.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
        start..start + header.p_memsz as usize
    })
}

fn symbol_names(library: &dl_phdr_info) -> Option<&[u8]> {
    const DT_NULL: usize = 0;
    const DT_STRTAB: usize = 5;
    const DT_STRSZ: usize = 10;
    let section = segments(library, libc::PT_DYNAMIC).next()?;
    // SAFETY: a dynamic section is pairs of a tag and a value, and is mapped while its library is listed.
    let entries: &[[usize; 2]] =
        unsafe { std::slice::from_raw_parts(section.start as *const _, section.len() / 16) };
    let entries = entries.iter().take_while(|[tag, _]| *tag != DT_NULL);
    let value = |wanted| entries.clone().find(|[tag, _]| *tag == wanted).map(|[_, value]| *value);
    // The linker relocates the address in place, unless the section is read-only.
    let (base, names) = (library.dlpi_addr as usize, value(DT_STRTAB)?);
    let names = if names < base { base + names } else { names };
    // SAFETY: the section gives the address and the size of the library's string table.
    Some(unsafe { std::slice::from_raw_parts(names as *const u8, value(DT_STRSZ)?) })
}
