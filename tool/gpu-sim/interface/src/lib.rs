//! What goes into the simulated driver and what comes out: its settings and its journal.
//!
//! The driver itself replaces `open`, `ioctl` and `mmap` in whatever links it. The command and
//! the tests link this crate instead.

#![forbid(unsafe_code)]

pub mod journal;
mod settings;

pub use settings::{
    GFX_VARIABLE, GPUS_VARIABLE, Gfx, JOURNAL_VARIABLE, KERNEL_TIMES_VARIABLE, KernelTime,
    KernelTimes, MAX_GPUS, Settings, SettingsError, VARIABLES,
};
