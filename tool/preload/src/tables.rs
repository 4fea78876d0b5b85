//! Gives each table to the domains once, however many entry points it arrives through.
//!
//! A process may load several copies of a runtime, such as a wheel's beside the system's, so a table
//! is known by its address. The library of a table that we have wrapped is kept loaded. A program
//! that closes it and opens it again thus gets the same table, and no other can take its address.

use std::ffi::{CStr, c_void};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use rocscope_core::os::dl::{LoadedLibrary, MAX_COPIES};
use rocscope_core::settings::Settings;
use rocscope_core::{RuntimeTable, Tracer};
use rocscope_hip_api::{COMPILER_TABLE, RUNTIME_TABLE};
use rocscope_plugin::{Domain, Reason, Table};

use crate::{DOMAINS, resident};

/// How the file name of ROCr's library begins.
pub(crate) const HSA_LIBRARY: &str = "libhsa-runtime64";
/// An export that ROCr has had since 6.0, the first release whose tables we know.
const SINCE_HSA_6_0: &CStr = c"hsa_amd_vmem_map";

/// HIP's tables of `hip*` functions.
static HIP_TABLES: TableSet = TableSet::new();
/// HIP's other tables, and ROCTx's.
static OTHER_TABLES: TableSet = TableSet::new();

/// The program has started a plugin of its own, which may subscribe to anything.
pub(crate) static IS_EMBEDDED: AtomicBool = AtomicBool::new(false);

/// The table of the ROCr that the domains were last attached to.
static TRACED_HSA: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
/// The table of a ROCr that is not traced, and that the ledger has counted already.
static UNTRACED_HSA: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// The addresses of the tables that have arrived. The set has no lock, which a fork could leave held.
/// It fills up only long after the domains have begun to refuse further copies of a runtime.
struct TableSet([AtomicPtr<c_void>; 16 * MAX_COPIES]);

impl TableSet {
    const fn new() -> Self {
        Self([const { AtomicPtr::new(std::ptr::null_mut()) }; _])
    }

    /// Returns false if the address was there already.
    fn insert(&self, address: *mut c_void) -> bool {
        for entry in &self.0 {
            match entry.compare_exchange(std::ptr::null_mut(), address, AcqRel, Acquire) {
                Ok(_) => return true,
                Err(other) if other == address => return false,
                Err(_) => {}
            }
        }
        true
    }

    fn addresses(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|entry| entry.load(Acquire).addr()).take_while(|address| *address != 0)
    }
}

/// Attaches the domains to a table, unless they have it already.
///
/// # Safety
/// The table is a live one of its name, and no thread is calling through it yet.
pub(crate) unsafe fn attach(table: RuntimeTable) {
    if table.name == rocscope_hsa_hooks::TABLE {
        // SAFETY: `attach_hsa` has the same conditions as this function.
        return unsafe { attach_hsa(table) };
    }
    let known = if table.name == RUNTIME_TABLE { &HIP_TABLES } else { &OTHER_TABLES };
    let is_new = known.insert(table.address.as_ptr());
    if !is_new || table.name == COMPILER_TABLE && !is_compiler_table_wanted() {
        return;
    }
    if let Some(library) = LoadedLibrary::containing(table.address.addr().get()) {
        library.keep_loaded();
    }
    // SAFETY: the caller guarantees that the table is live and unused, and it has just arrived.
    unsafe { attach_domains(table) };
}

/// # Safety
/// The conditions of [`attach`] hold, and no domain is attached to the table.
unsafe fn attach_domains(table: RuntimeTable) {
    for domain in DOMAINS {
        // SAFETY: `Domain::attach` has the same conditions as this function.
        unsafe { domain.attach(table) };
    }
}

/// HSA's table comes again with each `hsa_init` after a shut-down. The domains follow one running
/// ROCr at a time.
///
/// # Safety
/// The conditions are those of [`attach`].
unsafe fn attach_hsa(table: RuntimeTable) {
    let address = table.address.as_ptr();
    if UNTRACED_HSA.load(Relaxed) == address {
        return;
    }
    if !rocscope_hsa_hooks::life::is_new_life() {
        if TRACED_HSA.load(Relaxed) != address {
            UNTRACED_HSA.store(address, Relaxed);
            note(Domain::Hsa, Reason::UNTRACED_COPY_OF_RUNTIME);
        }
        return;
    }
    let owns_table = |hsa: &&LoadedLibrary| has_data_at(hsa, address.addr());
    if LoadedLibrary::all(HSA_LIBRARY).iter().find(owns_table).is_some_and(is_too_old) {
        return;
    }
    TRACED_HSA.store(address, Relaxed);
    // SAFETY: the caller guarantees that the table is live and unused. A new life of ROCr begins with
    // every domain detached.
    unsafe { attach_domains(table) };
    if rocscope_hsa_hooks::runtime().is_none() {
        UNTRACED_HSA.store(address, Relaxed);
    }
    locate_missing_hip_tables();
}

/// The functions of HIP's compiler table run in every process that links a kernel, and in each forked
/// child as it exits. If we wrapped them, they would start a tracer where ROCm is never used.
fn is_compiler_table_wanted() -> bool {
    // Settings that do not parse are reported when the tracer starts, and nothing is traced then.
    let settings = Settings::from_environment().unwrap_or_default();
    let is_stored =
        settings.stored.iter().any(|operation| operation.table() == Some(Table::HipCompiler));
    is_stored || has_plugins(&settings)
}

/// Whether the run may want the events of a domain whose library can be left untouched.
fn is_wanted(domain: Domain) -> bool {
    let settings = Settings::from_environment().unwrap_or_default();
    settings.stored.touches(domain) || has_plugins(&settings)
}

fn has_plugins(settings: &Settings) -> bool {
    !settings.plugins.is_empty() || IS_EMBEDDED.load(Relaxed) || resident::exists()
}

/// The name of a wanted domain's table, if rocprofiler-register knows the table by this one.
pub(crate) fn library_table(registered: &[u8]) -> Option<&'static str> {
    DOMAINS.iter().find_map(|domain| {
        let table = domain.library()?.table?;
        (table.as_bytes() == registered && is_wanted(domain.id())).then_some(table)
    })
}

/// Gives each wanted domain those of its loaded libraries that pass the test.
///
/// # Safety
/// The dynamic linker is relocating no library, and no thread is calling those that pass.
pub(crate) unsafe fn attach_exports(is_ready: impl Fn(&LoadedLibrary) -> bool) {
    for domain in DOMAINS {
        let Some(names) = domain.library() else { continue };
        for library in LoadedLibrary::all(names.file) {
            if is_ready(&library) && is_wanted(domain.id()) {
                // SAFETY: the caller guarantees both conditions.
                unsafe { domain.attach_exports(&library) };
            }
        }
    }
}

fn has_data_at(library: &LoadedLibrary, address: usize) -> bool {
    library.data().iter().any(|data| data.contains(&address))
}

fn has_table(hip: &LoadedLibrary) -> bool {
    HIP_TABLES.addresses().any(|table| has_data_at(hip, table))
}

/// Looks for the tables of a copy of HIP, unless it has handed them over. Returns whether we then
/// have them.
///
/// # Safety
/// The libraries that this HIP needs are initialised, and no other thread is calling it.
pub(crate) unsafe fn locate_hip(hip: &LoadedLibrary) -> bool {
    if !has_table(hip) {
        // SAFETY: `locate` has the same conditions as this function.
        for table in unsafe { rocscope_hip_api::locate(hip) } {
            // SAFETY: the table is this HIP's own, and no other thread is calling through it.
            unsafe { attach(table) };
        }
    }
    has_table(hip)
}

/// Called as a copy of HIP is initialised, if that copy hands its tables to nobody.
///
/// # Safety
/// The conditions are those of [`locate_hip`].
pub(crate) unsafe fn on_hip_loaded(hip: &LoadedLibrary) {
    // SAFETY: `locate_hip` has the same conditions as this function.
    let has_table = unsafe { locate_hip(hip) };
    // Until HSA starts, the process may yet turn out not to use ROCm.
    if !has_table && rocscope_hsa_hooks::runtime().is_some() {
        note(Domain::Hip, Reason::NO_TABLE);
    }
}

/// Called as HSA starts. If HIP is starting it and we still lack HIP's table, this is the last chance to
/// find it. Only the call that is now in progress is then missed.
fn locate_missing_hip_tables() {
    let copies = LoadedLibrary::all(rocscope_hip_api::LIBRARY);
    if HIP_TABLES.addresses().count() >= copies.len() {
        return;
    }
    for hip in copies {
        // SAFETY: HSA is initialised before HIP, and HIP lets no other call through while it starts.
        if !unsafe { locate_hip(&hip) } {
            note(Domain::Hip, Reason::NO_TABLE);
        }
    }
}

/// A ROCr from before 6.0 may never call `OnLoad`, and its program would pass for one that does not
/// use ROCm. So it goes into the ledger as it is loaded, and so does the HIP that goes with it.
pub(crate) fn on_hsa_loaded(hsa: &LoadedLibrary) {
    if is_too_old(hsa) {
        note(Domain::Hsa, Reason::NO_TABLE);
        if LoadedLibrary::all(rocscope_hip_api::LIBRARY).iter().any(|hip| !has_table(hip)) {
            note(Domain::Hip, Reason::NO_TABLE);
        }
    }
}

fn is_too_old(hsa: &LoadedLibrary) -> bool {
    hsa.symbol(SINCE_HSA_6_0).is_none()
}

fn note(domain: Domain, reason: Reason) {
    if let Some(tracer) = Tracer::get() {
        tracer.note(domain, reason, 1);
    }
}
