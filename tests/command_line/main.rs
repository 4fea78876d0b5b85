//! The command as someone meets it who comes from rocprofv3, on one GPU or on a cluster.

#![forbid(unsafe_code)]

mod clusters;
mod csv_files;
mod flags;
mod input_files;
mod interrupts;
mod names;
mod user;
mod windows;
