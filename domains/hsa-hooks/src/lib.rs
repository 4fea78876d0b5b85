//! What the domains that hook HSA share: its tables, the way to call it untraced, its agents, the
//! watching of the program's signals, and the thread that collects finished work.
//!
//! [`System`] has to be attached before any of them. It is the domain of agents, and it follows the
//! runtime's life.

pub mod agents;
pub mod copies;
mod driver;
pub mod faults;
mod hook;
pub mod life;
pub mod poller;
mod process_local;
mod properties;
mod runtime;
pub mod signals;
mod tables;
pub mod timing;
mod waits;

use rocscope_core::{Domain, RuntimeTable, Tracer};
use rocscope_hsa_sys::HSA_AMD_EXT_API_TABLE_STEP_VERSION;
use rocscope_plugin::Reason;

pub use process_local::ProcessLocal;
pub use runtime::{Runtime, attribute, check, runtime};
pub use tables::{Slots, TABLE, Tables};

#[doc(hidden)]
pub use rocscope_core::hooks::Next;

/// The domain of agents.
pub struct System;

impl Domain for System {
    fn id(&self) -> rocscope_plugin::Domain {
        rocscope_plugin::Domain::System
    }

    unsafe fn attach(&self, table: RuntimeTable) {
        let Some(tracer) = (table.name == TABLE).then(Tracer::get).flatten() else { return };
        // SAFETY: `attach` requires the table to be the live one of its name.
        let Some(tables) = (unsafe { Tables::of(table) }) else {
            return tracer.note(rocscope_plugin::Domain::Hsa, Reason::NO_TABLE, 1);
        };
        let runtime = Runtime::begin(&tables, tracer);
        if runtime.amd.version.step_id > HSA_AMD_EXT_API_TABLE_STEP_VERSION {
            tracer.note(rocscope_plugin::Domain::Hsa, Reason::NEWER_RUNTIME, 1);
        }
        // SAFETY: `attach` requires that no thread is calling through the table.
        unsafe {
            life::install(&tables);
            waits::install(&tables);
            signals::install(&tables);
        }
        faults::listen(runtime);
        runtime.ask_for_precise_timestamps();
        agents::discover(runtime);
    }

    fn detach(&self, table: &str) {
        if let Some(runtime) = runtime().filter(|_| table == TABLE) {
            runtime.end();
        }
    }
}
