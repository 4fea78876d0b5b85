//! The command as someone meets it who comes from rocprofv3, on one GPU or on a cluster.

#![forbid(unsafe_code)]

mod clusters;
mod doctor;
mod earlier_files;
mod environment;
mod flags;
mod help;
mod input_files;
mod interrupts;
mod launch_scripts;
mod launching;
mod leaks;
mod names;
mod run;
mod scripts;
mod unpacking;
mod windows;
