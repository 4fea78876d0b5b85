//! What the domains that hook HSA share: its tables, the way to call it untraced, its agents, the
//! watching of the program's signals, and the thread that collects finished work.
//!
//! [`System`] has to be attached before any of them. It is the domain of agents, and it follows the
//! runtime's life.

pub mod agents;
pub mod copies;
pub mod poller;
mod properties;
pub mod signals;
mod tables;
pub mod timing;

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32};

use rocscope_core::{Domain, RuntimeTable, Tracer, guarded};
use rocscope_hsa_sys::{
    AmdExtTable, CoreApiTable, HSA_STATUS_SUCCESS, hsa_signal_condition_t, hsa_signal_t,
    hsa_signal_value_t, hsa_status_t, hsa_wait_state_t,
};
use rocscope_plugin::Reason;

pub use tables::{Slots, Tables};

#[doc(hidden)]
pub use rocscope_core::table::Next;

/// The name of HSA's table.
pub const TABLE: &str = "hsa";

/// The runtime, from `hsa_init` to the last `hsa_shut_down`.
pub struct Runtime {
    /// The core functions as they were before we wrapped any.
    pub core: CoreApiTable,
    /// AMD's functions as they were. Those that this runtime lacks are `None`.
    pub amd: AmdExtTable,
    /// The tracer of the process that started it.
    pub tracer: &'static Tracer,
}

/// Never freed: another thread may still be looking at it as the runtime shuts down.
static RUNTIME: AtomicPtr<Runtime> = AtomicPtr::new(std::ptr::null_mut());

/// How many `hsa_shut_down` calls it will take to shut the runtime down.
static REFERENCES: AtomicU32 = AtomicU32::new(0);

/// The runtime, if it is up. In a forked child it never is: the GPU's memory is not mapped there,
/// and our locks may be held for good.
#[inline]
pub fn runtime() -> Option<&'static Runtime> {
    // SAFETY: the pointer is null, or to a value that is never freed or changed.
    unsafe { RUNTIME.load(Acquire).as_ref() }.filter(|runtime| runtime.tracer.is_current())
}

/// `Some` if the status is success.
#[inline]
pub fn check(status: hsa_status_t) -> Option<()> {
    (status == HSA_STATUS_SUCCESS).then_some(())
}

/// Asks for one attribute through a `*_get_info` function, which is given where to put it.
pub fn attribute<T: Default>(
    get: impl FnOnce(*mut std::ffi::c_void) -> Option<hsa_status_t>,
) -> Option<T> {
    let mut value = T::default();
    check(get(std::ptr::from_mut(&mut value).cast())?)?;
    Some(value)
}

/// Declares functions that take the place of some in HSA's tables, and a function that installs
/// them. Each body is given the function that it replaces, under the name before the `;`. One body
/// may serve several slots of the same type.
#[macro_export]
macro_rules! hooks {
    (fn $install:ident; $( $table:ident [$($field:ident),+ $(,)?] $signature:tt -> $result:ty $body:block )*) => {
        /// # Safety
        /// No thread is calling through the tables yet.
        pub(crate) unsafe fn $install(tables: &$crate::Tables) {
            $($( $crate::hooks!(@one tables, $table, $field, $signature, $result, $body); )+)*
        }
    };
    (@one $tables:ident, $table:ident, $field:ident, ($next:ident; $($argument:ident: $type:ty),*), $result:ty, $body:block) => {{
        type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
        static NEXT: $crate::Next = $crate::Next::new();

        #[allow(clippy::unused_unit)]
        unsafe extern "C-unwind" fn hook($($argument: $type),*) -> $result {
            // SAFETY: the slot held a `Function`, as its type in the table shows below.
            let $next = unsafe { NEXT.get::<Function>() };
            $body
        }

        // SAFETY: the pointer is to the live table, and only the field's address is taken.
        let field: *mut Option<Function> = unsafe { &raw mut (*$tables.$table.table).$field };
        if let Some(slot) = $tables.$table.slot(field) {
            NEXT.wrap(slot, hook as *const ());
        }
    }};
}

hooks! { fn follow_life;
    core[hsa_init_fn] (next;) -> hsa_status_t {
        // SAFETY: the function has no preconditions.
        let status = unsafe { next() };
        REFERENCES.fetch_add(check(status).is_some().into(), AcqRel);
        status
    }

    // Once a wait has returned, the work that it waited for is in the trace, however the process ends.
    core[hsa_signal_wait_relaxed_fn, hsa_signal_wait_scacquire_fn] (
        next; signal: hsa_signal_t, condition: hsa_signal_condition_t, value: hsa_signal_value_t,
        timeout: u64, state: hsa_wait_state_t
    ) -> hsa_signal_value_t {
        // SAFETY: the arguments are the program's own.
        let value = unsafe { next(signal, condition, value, timeout, state) };
        runtime().and_then(|runtime| guarded(|| runtime.tracer.collect_after_wait()));
        value
    }

    // `OnUnload` would not do: it is not called when the table came by rocprofiler-register.
    core[hsa_shut_down_fn] (next;) -> hsa_status_t {
        let is_last = REFERENCES.fetch_update(AcqRel, Acquire, |count| count.checked_sub(1)) == Ok(1);
        if let Some(runtime) = runtime().filter(|_| is_last) {
            guarded(|| runtime.tracer.detach(TABLE));
        }
        // SAFETY: the function has no preconditions.
        unsafe { next() }
    }
}

/// The domain of agents.
pub struct System;

impl Domain for System {
    fn id(&self) -> rocscope_plugin::Domain {
        rocscope_plugin::Domain::System
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        let Some(tracer) = (table.name == TABLE).then(Tracer::get).flatten() else { return };
        // SAFETY: the caller vouches for the table.
        let Some(tables) = (unsafe { Tables::if_known(table) }) else {
            return tracer.note(rocscope_plugin::Domain::Hsa, Reason::NO_TABLE, 1);
        };
        let runtime = Box::leak(Box::new(Runtime {
            core: tables.core.copy(),
            amd: tables.amd.copy(),
            tracer,
        }));
        RUNTIME.store(runtime, Release);
        // The table arrives inside the first `hsa_init`, which no wrapper sees.
        REFERENCES.store(1, Relaxed);
        // SAFETY: the caller vouches that no thread is calling through it.
        unsafe {
            follow_life(&tables);
            signals::install(&tables);
        }
        agents::discover(runtime);
    }

    fn detach(&self, table: &str) {
        if table == TABLE {
            RUNTIME.store(std::ptr::null_mut(), Release);
        }
    }
}
