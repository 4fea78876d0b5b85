//! What goes into the simulated driver and what comes out: its settings and its journal.
//!
//! The driver itself replaces `open`, `ioctl` and `mmap` in whatever links it. The command and
//! the tests link this crate instead.

#![forbid(unsafe_code)]

mod faults;
pub mod journal;
mod settings;

pub use faults::{DRIFT_LAG_NS, Fault, Faults, OFFSET_LAG_NS};
pub use settings::{
    FAULTS_VARIABLE, GFX_VARIABLE, GPUS_VARIABLE, Gfx, JOURNAL_VARIABLE, KERNEL_TIMES_VARIABLE,
    KernelTime, KernelTimes, MAX_GPUS, Settings, SettingsError, VARIABLES,
};
