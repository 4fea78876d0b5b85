//! What goes into the simulated driver and what comes out: its settings and its journal.
//!
//! The driver itself replaces `open`, `stat` and `ioctl` in whatever links it. The command and
//! the tests link this crate instead.

#![forbid(unsafe_code)]

mod crash;
mod faults;
mod gfx;
pub mod journal;
mod kernel_times;
mod settings;

pub use crash::{Crash, CrashKind};
pub use faults::{DRIFT_LAG_NS, Fault, Faults, OFFSET_LAG_NS};
pub use gfx::Gfx;
pub use kernel_times::{Cost, KernelTime, KernelTimes};
pub use settings::{
    CRASH_VARIABLE, FAULTS_VARIABLE, GFX_VARIABLE, GPUS_VARIABLE, JOURNAL_VARIABLE,
    KERNEL_TIMES_VARIABLE, MAX_GPUS, SEED_VARIABLE, Settings, SettingsError, VARIABLES,
};
