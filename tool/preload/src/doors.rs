//! The ways by which a runtime's tables reach the domains.
//!
//! | Door | Tables | Builds |
//! |---|---|---|
//! | `OnLoad` | HSA's | all, unless another tool has taken them from rocprofiler-register |
//! | overheard on their way to rocprofiler-register | HSA's, HIP's, ROCTx's | AMD's |
//! | located as the library is initialised | HIP's | the distributions' |
//! | a callback registered as the library is initialised | the old ROCTx library's calls | all |

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rocscope_core::library::{LoadedLibrary, next_symbol};
use rocscope_core::settings::Settings;
use rocscope_core::{RuntimeTable, Tracer, guarded, guarded_cold};
use rocscope_hip_api::{COMPILER_TABLE, RUNTIME_TABLE};
use rocscope_plugin::{Domain, Reason, Table};

use crate::{DOMAINS, install};

const REGISTER_LIBRARY: &str = "librocprofiler-register.so";
const REGISTER_SYMBOL: &CStr = c"rocprofiler_register_library_api_table";
/// rocprofiler-register's answer when no tool wants a table.
const NO_TOOLS: c_int = 1;

const HSA_LIBRARY: &str = "libhsa-runtime64.so";
/// An export that ROCr has had since 6.0, the first release whose tables we know.
const SINCE_HSA_6_0: &CStr = c"hsa_amd_vmem_map";

/// HSA's table is not one that we know, and the ledger says so already.
static IS_HSA_REFUSED: AtomicBool = AtomicBool::new(false);

/// The tables that are wrapped for the life of the process, each with whether it has arrived.
static ARRIVED: [(&str, AtomicBool); 5] = {
    let [core, control, name] = rocscope_marker::TABLES;
    const fn not_yet(name: &str) -> (&str, AtomicBool) {
        (name, AtomicBool::new(false))
    }
    [
        not_yet(RUNTIME_TABLE),
        not_yet(COMPILER_TABLE),
        not_yet(core),
        not_yet(control),
        not_yet(name),
    ]
};

fn arrival(name: &str) -> Option<&'static AtomicBool> {
    ARRIVED.iter().find(|(known, _)| *known == name).map(|(_, has_arrived)| has_arrived)
}

fn has_hip_table() -> bool {
    arrival(RUNTIME_TABLE).is_some_and(|has_arrived| has_arrived.load(Relaxed))
}

/// Gives a table to the domains, once however many doors it comes by.
///
/// # Safety
/// The table is the live one of its name, and no thread is calling through it yet.
unsafe fn attach(table: RuntimeTable) {
    let is_new = match arrival(table.name) {
        Some(has_arrived) => !has_arrived.swap(true, AcqRel),
        // HSA's comes again with each `hsa_init` after a shut-down.
        None => rocscope_hsa_hooks::runtime().is_none() && !IS_HSA_REFUSED.load(Relaxed),
    };
    if !is_new || table.name == COMPILER_TABLE && !is_compiler_table_wanted() {
        return;
    }
    // SAFETY: the caller vouches for the table, which no domain has yet.
    DOMAINS.iter().for_each(|domain| unsafe { domain.attach(table) });
    if table.name == rocscope_hsa_hooks::TABLE {
        IS_HSA_REFUSED.store(rocscope_hsa_hooks::runtime().is_none(), Relaxed);
        look_for_hip_at_last();
    }
}

/// Its functions run in every process that links a kernel, and in each forked child as that exits.
/// Left alone, they start no tracer in those that do nothing else with ROCm.
fn is_compiler_table_wanted() -> bool {
    let settings = Settings::from_environment();
    let is_stored =
        settings.stored.iter().any(|operation| operation.table() == Some(Table::HipCompiler));
    is_stored || !settings.plugins.is_empty() || crate::embedded::is_in_use()
}

/// Looks for HIP's tables, if HIP is loaded and has not handed them over.
///
/// # Safety
/// The libraries that HIP needs are initialised, and no other thread is calling HIP.
pub(crate) unsafe fn locate_hip(hip: &LoadedLibrary) {
    if !has_hip_table() {
        // SAFETY: the caller's promises are what both need.
        unsafe { rocscope_hip_api::locate(hip).into_iter().for_each(|table| attach(table)) };
    }
}

/// Whether this build of HIP will hand its tables over at its first call. Asking for them sooner
/// would start other tools before they expect it. A search through a library's handle covers that
/// library and those that it needs, and so passes over our own definition.
fn registers_itself(hip: &LoadedLibrary) -> bool {
    hip.symbol(REGISTER_SYMBOL).is_some()
}

/// HSA is starting. If HIP is what starts it and we still have no table, this is the last chance,
/// and only the call that is now in progress is missed.
fn look_for_hip_at_last() {
    let Some(hip) = LoadedLibrary::find(rocscope_hip_api::LIBRARY) else { return };
    // SAFETY: HSA is initialised before HIP, and HIP lets no other call through while it starts.
    unsafe { locate_hip(&hip) };
    if !has_hip_table() {
        note_no_table(Domain::Hip);
    }
}

fn note_no_table(domain: Domain) {
    Tracer::get().inspect(|tracer| tracer.note(domain, Reason::NO_TABLE, 1));
}

/// A ROCr from before 6.0 may never call `OnLoad`, and its program would pass for one that does not
/// use ROCm. So it goes into the ledger as it is loaded, and so does the HIP that goes with it.
fn refuse_if_too_old(hsa: &LoadedLibrary) {
    if hsa.symbol(SINCE_HSA_6_0).is_none() && !IS_HSA_REFUSED.swap(true, Relaxed) {
        note_no_table(Domain::Hsa);
        if LoadedLibrary::find(rocscope_hip_api::LIBRARY).is_some() {
            note_no_table(Domain::Hip);
        }
    }
}

/// With this symbol, ROCr takes a library that is merely loaded for a tool.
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
        // SAFETY: it is ROCr's table, and the runtime is not open to other threads yet.
        guarded_cold(|| unsafe {
            attach(RuntimeTable { name: rocscope_hsa_hooks::TABLE, address })
        });
    }
    true
}

type Register = unsafe extern "C" fn(
    *const c_char,
    *const c_void,
    u32,
    *mut *mut c_void,
    u64,
    *mut u64,
) -> c_int;

/// Stands in front of rocprofiler-register. That gives the tables to one tool only, so we take no
/// part in its protocol: it serves whom it would have, and then we wrap them too.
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
    if name.is_null() || tables.is_null() {
        return status;
    }
    // SAFETY: the runtime passes its name and that many live tables, before it first uses them.
    guarded_cold(|| unsafe {
        let names: &[&'static str] = match CStr::from_ptr(name).to_bytes() {
            b"hsa" => &[rocscope_hsa_hooks::TABLE],
            b"hip" => &[RUNTIME_TABLE],
            b"hip_compiler" => &[COMPILER_TABLE],
            b"roctx" => &rocscope_marker::TABLES,
            _ => &[],
        };
        for (&name, &table) in names.iter().zip(std::slice::from_raw_parts(tables, count as usize))
        {
            NonNull::new(table).inspect(|address| attach(RuntimeTable { name, address: *address }));
        }
    });
    status
}

/// Every library calls this, if some library defines it, just before its own constructors. It is
/// meant for `gprof`, and is the one notice of a `dlopen` that comes before the library's first call.
/// Wrapping `dlopen` instead would change which RUNPATH it searches.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn __gmon_start__() {
    std::arch::naked_asm!("mov rdi, [rsp]", "jmp {}", sym before_constructors)
}

extern "C" fn before_constructors(caller: usize) {
    /// The next definition plus 1, or 0 if it has not been looked for.
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    install();
    guarded(|| {
        rocscope_core::note_constructors();
        let hip =
            (!has_hip_table()).then(|| LoadedLibrary::find(rocscope_hip_api::LIBRARY)).flatten();
        if let Some(hip) = hip.filter(|hip| hip.has_code_at(caller) && !registers_itself(hip)) {
            // SAFETY: the linker initialises a library after those that it needs, and before any use.
            unsafe { locate_hip(&hip) };
        }
        LoadedLibrary::find(HSA_LIBRARY)
            .filter(|hsa| hsa.has_code_at(caller))
            .inspect(refuse_if_too_old);
        LoadedLibrary::find(rocscope_marker::OLD_LIBRARY)
            .filter(|roctx| roctx.has_code_at(caller))
            .inspect(rocscope_marker::listen_to);
        if NEXT.load(Relaxed) == 0 {
            NEXT.store(
                next_symbol(c"__gmon_start__").map_or(0, |next| next.addr().get()) + 1,
                Relaxed,
            );
        }
    });
    if let next @ 2.. = NEXT.load(Relaxed) {
        // SAFETY: a symbol of that name has that type.
        unsafe { std::mem::transmute::<usize, extern "C" fn()>(next - 1)() };
    }
}
