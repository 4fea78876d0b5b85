//! Gives each table to the domains once, however many doors it comes by.
//!
//! A process may load several copies of a runtime, such as a wheel's beside the system's, so a table
//! is known by its address. The library of a table that we have wrapped is kept loaded. A program
//! that closes it and opens it again thus gets the same table, and no other can take its address.

use std::ffi::{CStr, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use rocscope_core::os::dl::{LoadedLibrary, MAX_COPIES};
use rocscope_core::settings::Settings;
use rocscope_core::{RuntimeTable, Tracer};
use rocscope_hip_api::{COMPILER_TABLE, RUNTIME_TABLE};
use rocscope_plugin::{Domain, Reason, Table};

use crate::DOMAINS;

/// How the file name of ROCr's library begins.
pub(crate) const HSA_LIBRARY: &str = "libhsa-runtime64";
/// An export that ROCr has had since 6.0, the first release whose tables we know.
const SINCE_HSA_6_0: &CStr = c"hsa_amd_vmem_map";

/// HIP's tables of `hip*` functions.
static HIP_TABLES: Arrived = Arrived::new();
/// HIP's other tables, and ROCTx's.
static OTHER_TABLES: Arrived = Arrived::new();

/// The table of the ROCr that the domains were last attached to.
static TRACED_HSA: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
/// The table of a ROCr that is left alone, as the ledger says already.
static UNTRACED_HSA: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// Addresses of tables. It has no lock, which a fork could leave held. It is only ever full long
/// after the domains have begun to refuse further copies.
struct Arrived([AtomicPtr<c_void>; 16 * MAX_COPIES]);

impl Arrived {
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

/// # Safety
/// The table is a live one of its name, and no thread is calling through it yet.
pub(crate) unsafe fn attach(table: RuntimeTable) {
    if table.name == rocscope_hsa_hooks::TABLE {
        // SAFETY: the caller's promises are what it needs.
        return unsafe { attach_hsa(table) };
    }
    let arrived = if table.name == RUNTIME_TABLE { &HIP_TABLES } else { &OTHER_TABLES };
    let is_new = arrived.insert(table.address.as_ptr());
    if !is_new || table.name == COMPILER_TABLE && !is_compiler_table_wanted() {
        return;
    }
    if let Some(library) = LoadedLibrary::containing(table.address.addr().get()) {
        library.keep_loaded();
    }
    // SAFETY: the caller vouches for the table, which no domain has yet.
    DOMAINS.iter().for_each(|domain| unsafe { domain.attach(table) });
}

/// HSA's table comes again with each `hsa_init` after a shut-down. The domains follow one running
/// ROCr at a time.
///
/// # Safety
/// As for [`attach`].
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
    // SAFETY: the caller vouches for the table, and no domain is attached to one of HSA's.
    DOMAINS.iter().for_each(|domain| unsafe { domain.attach(table) });
    if rocscope_hsa_hooks::runtime().is_none() {
        UNTRACED_HSA.store(address, Relaxed);
    }
    look_for_hip_at_last();
}

/// Its functions run in every process that links a kernel, and in each forked child as that exits.
/// Left alone, they start no tracer in those that do nothing else with ROCm.
fn is_compiler_table_wanted() -> bool {
    let settings = Settings::from_environment();
    let is_stored =
        settings.stored.iter().any(|operation| operation.table() == Some(Table::HipCompiler));
    is_stored || !settings.plugins.is_empty() || crate::embedded::is_in_use()
}

fn has_data_at(library: &LoadedLibrary, address: usize) -> bool {
    library.data.iter().any(|data| data.contains(&address))
}

fn has_table(hip: &LoadedLibrary) -> bool {
    HIP_TABLES.addresses().any(|table| has_data_at(hip, table))
}

/// Looks for the tables of a copy of HIP, unless it has handed them over. Returns whether we then
/// have them.
///
/// # Safety
/// The libraries that it needs are initialised, and no other thread is calling it.
pub(crate) unsafe fn locate_hip(hip: &LoadedLibrary) -> bool {
    if !has_table(hip) {
        // SAFETY: the caller's promises are what both need.
        unsafe { rocscope_hip_api::locate(hip).into_iter().for_each(|table| attach(table)) };
    }
    has_table(hip)
}

/// A copy of HIP that hands its tables to nobody is being initialised.
///
/// # Safety
/// As for [`locate_hip`].
pub(crate) unsafe fn on_hip_loaded(hip: &LoadedLibrary) {
    // SAFETY: the caller's promises are what it needs.
    let has_table = unsafe { locate_hip(hip) };
    // Until HSA starts, the process may yet turn out not to use ROCm.
    if !has_table && rocscope_hsa_hooks::runtime().is_some() {
        note(Domain::Hip, Reason::NO_TABLE);
    }
}

/// HSA is starting. If HIP is what starts it and we still have no table, this is the last chance,
/// and only the call that is now in progress is missed.
fn look_for_hip_at_last() {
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
