//! The entry points through which a runtime's tables reach the domains.
//!
//! | Entry point | Tables | Builds |
//! |---|---|---|
//! | `OnLoad` | HSA's | all, unless another tool has taken them from rocprofiler-register |
//! | our wrapper around rocprofiler-register's function | HSA's, HIP's, ROCTx's | AMD's |
//! | a search as the library is initialised | HIP's | the distributions' |
//! | a callback registered as the library is initialised | the old ROCTx library's calls | all |
//! | exports redirected as the library is initialised | those of a domain that names its library | all |
//!
//! [`crate::tables`] takes the tables from there.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rocscope_core::os::dl::{LoadedLibrary, next_symbol};
use rocscope_core::{RuntimeTable, guarded, guarded_cold};
use rocscope_hip_api::{COMPILER_TABLE, RUNTIME_TABLE};

use crate::install;
use crate::tables::{self, attach};

const REGISTER_LIBRARY: &str = "librocprofiler-register";
pub(crate) const REGISTER_SYMBOL: &CStr = c"rocprofiler_register_library_api_table";
/// rocprofiler-register's answer when no tool wants a table.
const NO_TOOLS: c_int = 1;

/// This symbol makes ROCr treat the library as a tool, although no variable names it.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 100;

/// ROCr calls this inside `hsa_init`.
#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(
    table: *mut c_void,
    _version: u64,
    _failed_count: u64,
    _failed_names: *const *const c_char,
) -> bool {
    install();
    if let Some(address) = NonNull::new(table) {
        // SAFETY: ROCr passes its own table, and the runtime is not open to other threads yet.
        guarded_cold(|| unsafe {
            attach(RuntimeTable { name: rocscope_hsa_hooks::TABLE, address });
            rocscope_hsa_hooks::life::expect_on_unload(address);
        });
    }
    true
}

/// ROCr calls this inside the last `hsa_shut_down`, if it has called `OnLoad`.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn OnUnload() {
    std::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym on_unload)
}

/// The return address `caller` distinguishes the traced ROCr from a second copy.
extern "C" fn on_unload(caller: usize) {
    guarded(|| rocscope_hsa_hooks::life::on_unload(caller));
}

type Register = unsafe extern "C" fn(
    *const c_char,
    *const c_void,
    u32,
    *mut *mut c_void,
    u64,
    *mut u64,
) -> c_int;

/// Interposes rocprofiler-register's function. That library gives the tables to only one tool, so we take
/// no part in its protocol. It serves the tool that it would have served, and then we wrap the tables too.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_register_library_api_table(
    name: *const c_char,
    import: *const c_void,
    version: u32,
    tables: *mut *mut c_void,
    count: u64,
    id: *mut u64,
) -> c_int {
    install();
    let real = guarded_cold(|| {
        next_symbol(REGISTER_SYMBOL)
            .or_else(|| LoadedLibrary::find(REGISTER_LIBRARY)?.symbol(REGISTER_SYMBOL))
    });
    // SAFETY: a symbol of that name has that type, and the arguments are the runtime's own.
    let call = |real| unsafe {
        std::mem::transmute::<NonNull<c_void>, Register>(real)(
            name, import, version, tables, count, id,
        )
    };
    let status = real.flatten().map_or(NO_TOOLS, call);
    // SAFETY: the runtime passes its name and that many live tables, before it first uses them.
    unsafe { rocscope_attach_tables_1(name, tables, count) };
    status
}

/// Takes the tables that a runtime registers. With no launcher we interpose nothing, and our
/// `librocprofiler-sdk` passes on those that rocprofiler-register gives it.
///
/// # Safety
/// Unless a pointer is null, they are a runtime's name and that many live tables, which are not in use yet.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocscope_attach_tables_1(
    name: *const c_char,
    tables: *mut *mut c_void,
    count: u64,
) {
    if name.is_null() || tables.is_null() {
        return;
    }
    install();
    // SAFETY: the caller guarantees the name and the tables.
    guarded_cold(|| unsafe {
        let name = CStr::from_ptr(name).to_bytes();
        let library_table = tables::library_table(name);
        let names: &[&'static str] = match name {
            b"hsa" => &[rocscope_hsa_hooks::TABLE],
            b"hip" => &[RUNTIME_TABLE],
            b"hip_compiler" => &[COMPILER_TABLE],
            b"roctx" => &rocscope_marker::TABLES,
            _ => library_table.as_slice(),
        };
        for (&name, &table) in names.iter().zip(std::slice::from_raw_parts(tables, count as usize))
        {
            if let Some(address) = NonNull::new(table) {
                attach(RuntimeTable { name, address });
            }
        }
    });
}

/// Every library calls this, if some library defines it, just before its own constructors. It is
/// meant for `gprof`, and is the only sign of a `dlopen` that comes before the library's first call.
/// Wrapping `dlopen` instead would change which RUNPATH it searches.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn __gmon_start__() {
    std::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym before_constructors)
}

extern "C" fn before_constructors(caller: usize) {
    const NOT_LOOKED_UP: usize = 0;
    const ABSENT: usize = 1;
    /// The address of the next definition of `__gmon_start__`, or one of the two values above.
    static NEXT: AtomicUsize = AtomicUsize::new(NOT_LOOKED_UP);
    install();
    guarded(|| {
        rocscope_core::note_constructors();
        if NEXT.load(Relaxed) == NOT_LOOKED_UP {
            let next = next_symbol(c"__gmon_start__").map_or(ABSENT, |next| next.addr().get());
            NEXT.store(next, Relaxed);
            rocscope_marker::find_linked_functions();
        }
        // SAFETY: a library calls this from its own code, just before its constructors.
        unsafe { on_initialisation(caller) };
    });
    let next = NEXT.load(Relaxed);
    if next != NOT_LOOKED_UP && next != ABSENT {
        // SAFETY: a symbol of that name has that type.
        unsafe { std::mem::transmute::<usize, extern "C" fn()>(next)() };
    }
}

/// Looks at the library that is about to run its constructors, if it is one of ROCm's.
///
/// # Safety
/// The address is in that library's code.
unsafe fn on_initialisation(caller: usize) {
    let calling = |stem| LoadedLibrary::all(stem).into_iter().find(|it| it.has_code_at(caller));
    // A HIP that registers itself hands its tables over at its first call. Asking for them sooner
    // would start other tools before they expect it.
    if let Some(hip) = calling(rocscope_hip_api::LIBRARY)
        && !hip.mentions(REGISTER_SYMBOL)
    {
        // SAFETY: the linker initialises a library after those that it needs, and before any use.
        unsafe { tables::on_hip_loaded(&hip) };
    }
    if let Some(hsa) = calling(tables::HSA_LIBRARY) {
        tables::on_hsa_loaded(&hsa);
    }
    // SAFETY: the linker has relocated all libraries before it initialises one, and nothing calls a
    // library before its constructors have run.
    unsafe { tables::attach_exports(|library| library.has_code_at(caller)) };
    if let Some(roctx) = calling(rocscope_marker::OLD_LIBRARY) {
        rocscope_marker::find_functions_in(&roctx);
        // SAFETY: the linker has relocated all libraries before it initialises one.
        unsafe { rocscope_marker::listen_to(&roctx) };
    }
    if let Some(roctx) = calling(rocscope_marker::NEW_LIBRARY) {
        rocscope_marker::find_functions_in(&roctx);
    }
}
