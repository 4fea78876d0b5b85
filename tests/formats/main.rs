//! The exports, each read by the program that people read it with, and held against the records of
//! the trace and against what the traced programs are known to do.

#![forbid(unsafe_code)]

mod csv;
mod every_operation;
mod files;
mod json;
mod otf2;
mod parquet;
mod perfetto;
mod readers;
mod rocpd;
mod runs;
mod stacks;
