//! The domain of RCCL's calls: a generated wrapper for each function.
//!
//! We wrap the exports of a library whose file is RCCL's. That covers builds that register no table,
//! and the few functions that are in none. A table that is registered from any other file, such as a
//! program with RCCL linked into it, is wrapped in its place.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use rocscope_core::hooks::{ExportTable, Wrappers, slots_after_size};
use rocscope_core::os::dl::LoadedLibrary;
use rocscope_core::{Domain, LibraryNames, Nesting, RuntimeTable, Tracer};
use rocscope_plugin::{OperationSet, Reason};

use crate::collectives::Collectives;
use crate::hooks::{self, MAX_COPIES};

const DOMAIN: rocscope_plugin::Domain = rocscope_plugin::Domain::Rccl;
const NAMES: LibraryNames = LibraryNames { file: "librccl", table: Some("rccl") };
/// The work that an RCCL call launches belongs to the HIP calls inside it.
const NESTING: Nesting = Nesting::Any;

fn set_default_scope(_: Option<rocscope_core::Scope>, _: &str) {}

fn set_scope<T>(_: Option<rocscope_core::Scope>, _: rocscope_plugin::Operation, _: &T) {}

macro_rules! wrapper_modules {
    ($($module:ident $list:ident,)*) => {$(
        mod $module {
            use super::{DOMAIN, NESTING, set_default_scope, set_scope};
            $list!(rocscope_core::wrappers);
        }
    )*};
}

wrapper_modules! {
    first_api api_functions,
    first_other other_functions,
    second_api api_functions,
    second_other other_functions,
}

/// For each copy, the wrappers of RCCL's table and those of its other exports.
static WRAPPERS: [[&Wrappers; 2]; MAX_COPIES] = [
    [&first_api::WRAPPERS, &first_other::WRAPPERS],
    [&second_api::WRAPPERS, &second_other::WRAPPERS],
];

/// For each copy that is traced, the id of its library plus one.
static LIBRARIES: [AtomicUsize; MAX_COPIES] = [const { AtomicUsize::new(0) }; MAX_COPIES];

/// The domain of RCCL's calls.
pub struct RcclApi;

impl Domain for RcclApi {
    fn id(&self) -> rocscope_plugin::Domain {
        DOMAIN
    }

    /// A collective bears the id of its call, and that of its group's.
    fn sets_scope(&self) -> OperationSet {
        DOMAIN.into()
    }

    fn library(&self) -> Option<LibraryNames> {
        Some(NAMES)
    }

    unsafe fn attach_exports(&self, library: &LoadedLibrary) {
        // The files of RCCL's own plugins have names such as `librccl-net.so`.
        let has_functions = ExportTable::new(library, &first_api::WRAPPERS).has_functions();
        let Some(copy) = has_functions.then(|| new_copy(library)).flatten() else { return };
        let [api, other] = WRAPPERS[copy].map(|wrappers| ExportTable::new(library, wrappers));
        install(copy, api.slots(), other.slots());
        // SAFETY: each wrapper has its function's type, and the caller guarantees the moment.
        if unsafe { api.apply().and_then(|()| other.apply()) }.is_err() {
            note(Reason::NO_TABLE, 1);
        }
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        if Some(table.name) != NAMES.table {
            return;
        }
        let library = LoadedLibrary::containing(table.address.addr().get());
        let Some(copy) = library.as_ref().and_then(new_copy) else { return };
        // SAFETY: `attach` requires a live table of this name, which begins with its size.
        let slots = unsafe { slots_after_size(table) };
        note(Reason::UNKNOWN_FUNCTION, first_api::WRAPPERS.unknown(slots) as u64);
        install(copy, slots, &[]);
    }
}

fn install(copy: usize, api: &[AtomicPtr<()>], other: &[AtomicPtr<()>]) {
    const INSTALL_HOOKS: [hooks::Install; MAX_COPIES] = [hooks::install::<0>, hooks::install::<1>];

    rocscope_hip_api::watch::set_watcher(&Collectives);
    INSTALL_HOOKS[copy](api, other);
    let [api_wrappers, other_wrappers] = WRAPPERS[copy];
    api_wrappers.install(api, &[]);
    other_wrappers.install(other, &[]);
}

/// Gives a library the index of a copy, unless it is traced already or there is no room.
fn new_copy(library: &LoadedLibrary) -> Option<usize> {
    let key = library.id() + 1;
    for (copy, entry) in LIBRARIES.iter().enumerate() {
        match entry.compare_exchange(0, key, Relaxed, Relaxed) {
            Ok(_) => return Some(copy),
            Err(other) if other == key => return None,
            Err(_) => {}
        }
    }
    note(Reason::UNTRACED_COPY_OF_RUNTIME, 1);
    None
}

fn note(reason: Reason, count: u64) {
    // Making a tracer gives the process a trace, so it is only done to say something.
    if count > 0
        && let Some(tracer) = Tracer::get()
    {
        tracer.note(DOMAIN, reason, count);
    }
}
